// From a Huber fit to an estimate of the mean: measures the excess that it clipped.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/stats/apart.hpp"
#include "ahuber/detail/stats/mean_step.hpp"
#include "ahuber/detail/unpenalized/tau/censored.hpp"

namespace ahuber::detail {

/// Lists the few residuals beyond `bound` and sums the others, which is all that a lightly clipped mean
/// needs.
struct TailPass {
  Matrix coefs;
  double tau = infinity, bound = infinity;

  struct Summary {
    std::vector<WeightedValue> tail;
    /// Over the rows within the bound, the sums of w, w r / bound and w (r / bound)^2; and of w psi(r) / tau
    /// over all.
    Eigen::Vector4d sums = Eigen::Vector4d::Zero();
    double largest_within = 0;

    void merge(const Summary& other) {
      tail.insert(tail.end(), other.tail.begin(), other.tail.end());
      sums += other.sums;
      largest_within = std::max(largest_within, other.largest_within);
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(tail, sums, largest_within);
    }
  };

  static Summary start(Index /*columns*/) { return {}; }
  static PassCost cost(Index /*columns*/) { return {}; }

  void add(Block& block, Summary& summary) const {
    double* residuals = block.scratch(1);
    block.residuals(coefs, residuals);
    const Doubles per_bound = Doubles::all(1 / bound), per_tau = Doubles::all(1 / tau);
    const Doubles beyond = Doubles::all(std::nextafter(bound, infinity));
    Doubles weights = Doubles::zero(), sum = weights, squares = weights, scores = weights, largest = weights;
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles residual = Doubles::load(residuals + row), weight = Doubles::load(block.weights + row);
      const Doubles within = HuberLoss{bound}.curvature(residual, residual), scaled = within * per_bound;
      weights += HuberLoss{bound}.curvature(residual, weight);
      sum += weight * scaled;
      squares += weight * scaled * scaled;
      scores += weight * (HuberLoss{tau}.score(residual) * per_tau);
      largest = max(largest, abs(within));
      if (!any_between(abs(residual), beyond, Doubles::all(infinity))) continue;
      for (Index at = row; at < row + Doubles::width; ++at) {
        if (std::abs(residuals[at]) > bound) summary.tail.push_back({residuals[at], block.weights[at]});
      }
    }
    summary.sums += Eigen::Vector4d(weights.sum(), sum.sum(), squares.sum(), scores.sum());
    summary.largest_within = std::max(summary.largest_within, largest.largest());
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs, tau, bound);
  }
};

/// A fit's residuals, summarised by a `TailPass`.
class ResidualTail {
 public:
  /// `tuning_free_tau` clips more than any mean step, so residuals within half of it are never clipped.
  ResidualTail(UnpenalizedProblem& problem, const Solution& fit, double tuning_free_tau)
      : problem_(problem),
        pass_{fit.coefs, fit.tau, 0.5 * tuning_free_tau},
        found_(problem.rows.run(pass_)) {}

  /// The published step: the censored mean at z = log n.
  MeanStep published_step() const { return step(std::log(problem_.response.n), infinity); }

  /// The default's step: sentinels stay at the cap, and the rest is clipped at z = 2.
  MeanStep light_step() const {
    std::vector<WeightedValue> falling = found_.tail;
    for (WeightedValue& point : falling) point.value = std::abs(point.value);
    std::sort(falling.begin(), falling.end(), [](const auto& a, const auto& b) { return a.value > b.value; });
    falling.push_back({found_.largest_within, 1});
    const Response& response = problem_.response;
    return step(light_level, find_sentinels(falling, response.n, response.tied_weight).least);
  }

 private:
  MeanStep step(double z, double sentinel) const {
    const auto scan = [&](Window window) { return sums_in(window, sentinel); };
    const Window window = censored_mean(scan({}), feasible_z(problem_, z), scan).window();
    const double n = problem_.response.n;
    double mean = 0.5 * window.lower + 0.5 * window.upper;
    if (!std::isfinite(mean)) mean = found_.sums[1] / n * pass_.bound;
    return {std::isfinite(window.upper - window.lower) ? window : Window{}, sentinel,
            mean - found_.sums[3] / n * pass_.tau};
  }

  InsideSums sums_in(Window window, double sentinel) const {
    const auto counted = [&](double value) {
      return std::abs(value) < sentinel ? value : HuberLoss{pass_.tau}.score(value);
    };
    InsideSums sums{found_.sums[0], 0, 0, 0, 0, pass_.bound};
    for (const WeightedValue& point : found_.tail) {
      const double value = counted(point.value);
      if (window.lower <= value && value <= window.upper) sums.unit = std::max(sums.unit, std::abs(value));
    }
    sums.sum = found_.sums[1] * (pass_.bound / sums.unit);
    sums.squares = found_.sums[2] * square(pass_.bound / sums.unit);
    for (const WeightedValue& point : found_.tail) {
      const double value = counted(point.value);
      if (value < window.lower || value > window.upper) {
        (value > window.upper ? sums.above : sums.below) += point.weight;
        continue;
      }
      sums.weight += point.weight;
      sums.sum += point.weight * (value / sums.unit);
      sums.squares += point.weight * square(value / sums.unit);
    }
    return sums;
  }

  const UnpenalizedProblem& problem_;
  TailPass pass_;
  TailPass::Summary found_;
};

}  // namespace ahuber::detail
