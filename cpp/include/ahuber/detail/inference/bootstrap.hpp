// The multiplier bootstrap (Chen and Zhou 2020): refits at the same tau, with random weights of mean one and
// variance one.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <vector>

#include "ahuber/detail/inference/passes.hpp"
#include "ahuber/detail/linalg/outer_sum.hpp"
#include "ahuber/detail/unpenalized/newton.hpp"
#include "ahuber/inference_options.hpp"

namespace ahuber::detail {

/// Random weights that depend on the seed, the replicate and the row or cluster alone, so on no thread.
class Multipliers {
 public:
  Multipliers(std::uint64_t seed, Index replicate)
      : key_(scramble(scramble(seed) + static_cast<std::uint64_t>(replicate))) {}

  /// The mean of `copies` multipliers: mean 1 and variance 1 / copies. It takes two values, about 0 and 2 for
  /// one copy. The lower stays above zero so that no refit loses a rare column.
  double draw(Index unit, double copies = 1) const {
    constexpr double fall = 0.98, chance_of_fall = 1 / (1 + fall * fall);
    constexpr auto cut = static_cast<std::uint64_t>(chance_of_fall * 0x1p64);
    const double step =
        scramble(key_ + static_cast<std::uint64_t>(unit) * 0x9E3779B97F4A7C15U) < cut ? -fall : 1 / fall;
    return 1 + (copies > 1 ? step / std::sqrt(copies) : step);
  }

 private:
  /// The output function of Steele, Lea and Flood's SplitMix64.
  static std::uint64_t scramble(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
  }

  std::uint64_t key_;
};

/// `groups` holds each row's cluster, or is null.
inline void draw_weights(const PassRunner& rows, const std::int64_t* groups, bool frequency,
                         const Multipliers& multipliers, Vector& weights) {
  const Dataset& data = rows.data();
  weights.resize(data.rows());
  if (groups == nullptr && data.weights == nullptr) {
    for (Index row = 0; row < weights.size(); ++row) weights[row] = multipliers.draw(row);
    return;
  }
  const double copies_per_weight = frequency ? rows.scaling().weight_scale : 0;
  // Rows of no weight take no draw, so that they are the same as dropped rows.
  for (Index row = 0, unit = 0; row < weights.size(); ++row) {
    const double weight = data.weight(row);
    weights[row] = weight * (groups != nullptr ? multipliers.draw(groups[row])
                                               : multipliers.draw(unit, weight * copies_per_weight));
    unit += weight > 0 ? 1 : 0;
  }
}

/// Each refit's working coefficients less the fit's, in the scores' unit. `correct(drawn weights, change)`
/// turns the change of the Huber fit into that of the estimate.
template <class Correct>
Matrix bootstrap_deviations(UnpenalizedProblem& problem, const Scores& scores, const Vector& start,
                            const std::int64_t* groups, const InferenceOptions& options,
                            const Correct& correct) {
  constexpr double most_entries = 1 << 27;
  const PassRunner& rows = problem.rows;
  const Index columns = scores.coefs.rows();
  if (static_cast<double>(options.replicates) * static_cast<double>(columns) > most_entries) {
    throw TooLarge("the bootstrap's replicates times the number of columns must be under 2^27");
  }
  // This leaves each refit within 1e-5 standard errors.
  const SolverLimits limits{std::max(1e-5 / std::sqrt(problem.response.n), 1e-10), 1000 + 10 * columns};
  ThreadPool& pool = rows.pool();
  Matrix deviations(columns, options.replicates);
  std::vector<Vector> weights(pool.size());
  std::atomic<Index> unreported{0};
  const auto report = [&] {
    if (options.on_progress) options.on_progress(unreported.exchange(0));
  };
  pool.run(options.replicates, [&](Index replicate, int worker) {
    draw_weights(rows, groups, scores.frequency, Multipliers(options.seed, replicate), weights[worker]);
    UnpenalizedProblem drawn{rows.with_response(rows.data().y, weights[worker].data()), problem.gram,
                             problem.response};
    const Solution refit = solve(drawn, Threshold::fixed(scores.tau), limits, start, scores.tau);
    if (!(refit.optimality < 100 * limits.tolerance))
      throw NoInference("a bootstrap refit did not converge; use a larger tau");
    deviations.col(replicate) =
        correct(weights[worker].data(), (refit.coefs - start).head(columns) / scores.unit);
    ++unreported;
    if (worker == 0) report();
  });
  report();
  return deviations;
}

/// The weighted sum of the scores over rows in memory.
struct ScoreSumPass {
  const Scores& scores;

  using Summary = ScoreSums;
  Summary start(Index /*columns*/) const { return {scores, 1}; }
  PassCost cost(Index /*columns*/) const { return {scores.coefs.cols() + 1, scores.size()}; }
  void add(Block& block, Summary& summary) const {
    summary.add(block, scores.compute(block, 1), block.weights, nullptr);
  }
};

/// The sample covariance of the columns, in the upper triangle.
inline Matrix covariance_of_columns(const Matrix& draws, ThreadPool& pool) {
  Vector mean = Vector::Zero(draws.rows()), centred;
  for (Index col = 0; col < draws.cols(); ++col) mean += draws.col(col) / static_cast<double>(draws.cols());
  OuterSum sum(draws.rows(), pool);
  for (Index col = 0; col < draws.cols(); ++col) {
    centred = draws.col(col) - mean;
    sum.add(centred.data());
  }
  return sum.finish() / static_cast<double>(draws.cols() - 1);
}

}  // namespace ahuber::detail
