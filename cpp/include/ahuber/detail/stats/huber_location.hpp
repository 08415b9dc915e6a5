#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ahuber/detail/stats/median.hpp"
#include "ahuber/model/huber_loss.hpp"

namespace ahuber::detail {

/// The root of sum w psi(x - a) = 0 at a fixed tau, for one short run of values after another. Where an
/// interval of roots has no value within tau, it returns the middle.
class HuberLocation {
 public:
  explicit HuberLocation(HuberLoss loss) : loss_(loss) {}

  /// The weights are positive. A pack past the end of both runs is read, and there the values must be finite.
  EIGEN_ALWAYS_INLINE double solve(const double* values, const double* weights, Index count, double guess) {
    for (int trial = 0; trial < most_bold_steps; ++trial) {
      const Step step = newton_step(values, weights, count, guess);
      if (!(step.curvature > 0)) break;
      guess += step.length();
      if (step.exact()) return guess;
    }
    return solve_from_median(values, weights, count);
  }

 private:
  static constexpr int most_bold_steps = 4, most_steps = 100;
  /// Newton steps land on the edge of an interval of roots, so a value this near to tau counts as outside.
  static constexpr double inner_share = 1 - 1e-9;

  struct Step {
    /// The last is the distance to the nearest kink.
    double score, curvature, margin;

    double length() const { return score / curvature; }
    bool exact() const { return std::abs(score) < inner_share * inner_share * margin * curvature; }
  };

  EIGEN_ALWAYS_INLINE Step newton_step(const double* values, const double* weights, Index count,
                                       double location) const {
    static constexpr double lanes[] = {1, 2, 3, 4, 5, 6, 7, 8};
    static_assert(Doubles::width <= 8);
    const HuberLoss loss = loss_, inner{inner_share * loss.tau};
    const Doubles zero = Doubles::zero(), unbounded = Doubles::all(infinity);
    Doubles score = zero, curvature = zero, margin = unbounded,
            left = Doubles::all(static_cast<double>(count));
    for (Index at = 0; at < count; at += Doubles::width, left += Doubles::all(-Doubles::width)) {
      const Doubles weight = where_at_most(Doubles::load(lanes), left, Doubles::load(weights + at));
      const Doubles residual = Doubles::load(values + at) - Doubles::all(location);
      score = multiply_add(weight, loss.score(residual), score);
      curvature += inner.curvature(residual, weight);
      margin =
          min(margin, abs(abs(residual) - Doubles::all(loss.tau)) + where_at_most(weight, zero, unbounded));
    }
    return {score.sum(), curvature.sum(), -(zero - margin).largest()};
  }

  /// The root lies within tau of the median, so Newton steps can be kept in a bracket.
  EIGEN_DONT_INLINE double solve_from_median(const double* values, const double* weights, Index count) {
    points_.clear();
    for (Index at = 0; at < count; ++at) {
      if (!std::isfinite(values[at])) return values[at];
      points_.push_back({values[at], weights[at]});
    }
    double location = weighted_median(points_), low = location - loss_.tau, high = location + loss_.tau;
    for (int trial = 0; trial < most_steps; ++trial) {
      const Step step = newton_step(values, weights, count, location);
      if (trial == 0 && !(step.curvature > 0)) break;
      if (step.exact()) return location + step.length();
      (step.score > 0 ? low : high) = location;
      const double next = location + step.length();
      if (std::abs(next - location) <= 4 * epsilon * (std::abs(location) + loss_.tau)) break;
      const double previous =
          std::exchange(location, low < next && next < high ? next : 0.5 * low + 0.5 * high);
      if (location == previous) break;
    }
    return location;
  }

  HuberLoss loss_;
  std::vector<WeightedValue> points_;
};

}  // namespace ahuber::detail
