#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "ahuber/errors.hpp"

namespace ahuber {

enum class TauRule : std::uint8_t {
  fixed,        ///< A number in y's units: the exact minimiser, with no mean step.
  automatic,    ///< Clips hard only where that is shown to be free, and gives back what it clipped.
  tuning_free,  ///< The root of sum min(r^2 / tau^2, 1) = d + log n, then the mean step.
  classical,    ///< 1.345 * median|r| / 0.6745, with no mean step.
};

/// Whether a rule estimates the mean, and so corrects its Huber fit for what was clipped.
inline bool targets_mean(TauRule rule) { return rule == TauRule::automatic || rule == TauRule::tuning_free; }

/// The Huber threshold: a rule, or a number (`options.tau = 2.5`).
struct Tau {
  TauRule rule = TauRule::automatic;
  double value = 0;

  Tau() = default;
  Tau(TauRule chosen) : rule(chosen) {}
  Tau(double fixed) : rule(TauRule::fixed), value(fixed) {}
};

/// Limits to which each column of X is clipped. Both are empty when nothing is clipped.
struct Bounds {
  Vector lower, upper;

  bool empty() const { return lower.size() == 0; }

  void check(Index columns) const {
    if (empty() && upper.size() == 0) return;
    detail::require(lower.size() == columns && upper.size() == columns,
                    "truncate needs one lower and one upper bound for each column of X");
    detail::require(
        (lower.array() <= upper.array() && lower.array() < infinity && upper.array() > -infinity).all(),
        "truncate needs lower <= upper, with no NaN");
  }
};

/// Truncated covariates: robust scales about each column's median, or bounds in X's units.
struct Truncation {
  double scales = infinity;
  Bounds bounds;

  Truncation() = default;
  Truncation(double robust_scales) : scales(robust_scales) {}
  Truncation(Bounds literal) : bounds(std::move(literal)) {}
};

/// How a call may use the machine. Neither field changes any bit of a result.
struct Execution {
  /// 0 means the CPUs available, capped by OMP_NUM_THREADS.
  int threads = 0;
  /// Polled about every 20 ms on the calling thread; true ends the call with `Interrupted`.
  std::function<bool()> should_stop;
};

/// What every fit accepts.
struct CommonOptions {
  Tau tau;
  /// One non-negative weight for each row; empty for equal weights.
  Vector weights;
  WeightType weight_type = WeightType::sampling;
  Truncation truncate;
  bool fit_intercept = true;
  Solver solver = Solver::automatic;
  /// Relative optimality at which to stop. Each entry point documents its measure and its default.
  std::optional<double> tolerance;
  std::optional<Index> max_iterations;
  Execution execution;

  void check(Index columns) const {
    detail::require(tau.rule != TauRule::fixed || tau.value > 0, "tau must be positive");
    detail::require(truncate.scales > 0, "truncate must be a positive number of robust scales");
    detail::require(!tolerance || (*tolerance > 0 && std::isfinite(*tolerance)), "tol must be positive");
    detail::require(!max_iterations || *max_iterations > 0, "max_iter must be at least 1");
    truncate.bounds.check(columns);
  }
};

/// Integer labels: one row for each row of X, and one column for each factor.
using Labels = Eigen::Matrix<std::int64_t, Eigen::Dynamic, Eigen::Dynamic>;

/// `solver` is `automatic` or `irls`. The default `tolerance` is 1e-8, for the cosine between psi(r) and the
/// span of X.
struct Options : CommonOptions {
  /// Each row's cluster, as any integers; empty for independent rows. The default rule's tests respect them.
  std::vector<std::int64_t> groups;
  /// Factors whose effects are solved with the slopes, in place of an intercept; empty for none.
  Labels absorb;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it extends the base's
  void check(Index columns) const {
    CommonOptions::check(columns);
    detail::require(solver != Solver::lamm, "solver 'lamm' is for penalised fits; use 'auto' or 'irls'");
  }
};

}  // namespace ahuber
