#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <limits>

static_assert(EIGEN_VERSION_AT_LEAST(3, 4, 0),
              "ahuber needs Eigen 3.4 or later; it bundles one that will do");

namespace ahuber {

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double epsilon = std::numeric_limits<double>::epsilon();

/// Why a solver stopped.
enum class Termination : std::uint8_t {
  converged,        ///< The optimality measure met the tolerance.
  iteration_limit,  ///< `max_iterations` ran out first.
  stalled,          ///< Rounding left no step that improves the objective.
};

inline const char* to_string(Termination termination) {
  switch (termination) {
    case Termination::converged:
      return "converged";
    case Termination::iteration_limit:
      return "iteration_limit";
    default:
      return "stalled";
  }
}

/// `irls` (unpenalised) and `lamm` (penalised) are the paper's algorithms; `automatic` is the fastest way
/// to the same optimum.
enum class Solver : std::uint8_t { automatic, irls, lamm };

/// Sampling weights are relative, so their scale changes nothing; frequency weights equal repeated rows.
enum class WeightType : std::uint8_t { sampling, frequency };

namespace detail {

/// A contiguous vector of doubles that someone else owns, such as y or the weights.
using VectorView = Eigen::Map<const Vector>;

inline Index divide_up(Index count, Index step) { return (count + step - 1) / step; }
inline Index round_up(Index count, Index step) { return divide_up(count, step) * step; }
inline double square(double value) { return value * value; }

}  // namespace detail
}  // namespace ahuber
