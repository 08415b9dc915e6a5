#pragma once

#include <cmath>
#include <vector>

#include "ahuber/detail/linalg/line_products.hpp"
#include "ahuber/detail/stats/median.hpp"
#include "ahuber/model/huber_loss.hpp"

namespace ahuber::detail {

/// Robust summaries of weighted residuals in memory. Both vectors are padded with zeros, the weights sum to
/// 1, and the residuals' squares are finite.
class WeightedSample {
 public:
  WeightedSample(const Vector& values, const Vector& weights) : values_(values), weights_(weights) {}

  double median() const {
    std::vector<WeightedValue> points = gather([](double value) { return value; }, false);
    return weighted_median(points);
  }

  /// median |r - centre| / 0.6745. With `untied`, among the values that differ from the centre, or 0 if none
  /// does.
  double robust_scale(double centre, bool untied = false) const {
    std::vector<WeightedValue> points =
        gather([&](double value) { return std::abs(value - centre); }, untied);
    return points.empty() ? 0 : weighted_median(points) / normal_mad;
  }

  /// Weighted sums over the values within tau of the centre, and the weights on either side of them.
  struct Inside {
    double weight, sum, squares, above, below;
  };
  Inside inside(double centre, double tau) const {
    const Doubles shift = Doubles::all(centre), limit = Doubles::all(tau), zero = Doubles::zero();
    Doubles weight = zero, sum = zero, squares = zero, above = zero, below = zero;
    for (Index row = 0; row < values_.size(); row += Doubles::width) {
      const Doubles value = Doubles::load(&values_[row]) - shift, all = Doubles::load(&weights_[row]);
      const Doubles kept = where_at_most(abs(value), limit, all),
                    high = where_at_most(zero, value, all - kept);
      weight += kept;
      sum = multiply_add(kept, value, sum);
      squares = multiply_add(kept * value, value, squares);
      above += high;
      below += all - kept - high;
    }
    return {weight.sum(), sum.sum(), squares.sum(), above.sum(), below.sum()};
  }

  /// The root of  sum w min((r - centre)^2 / tau^2, 1) = share, or 0 if too few values differ from the
  /// centre.
  double censored_tau(double centre, double share) const {
    double tau = infinity;
    for (int round = 0; round < 200; ++round) {
      const Inside sums = inside(centre, tau);
      const double room = share - sums.above - sums.below;
      const double next = room > 0 ? std::sqrt(sums.squares / room) : tau;
      if (!(next < tau)) break;
      tau = next;
    }
    return tau;
  }

  /// The Huber location at a fixed tau, by Newton steps inside a bracket.
  double location(double tau, double start) const {
    double low = -infinity, high = infinity, centre = start, reach = tau;
    for (int round = 0; round < 200; ++round) {
      const Inside sums = inside(centre, tau);
      const double pull = sums.sum + (sums.above == sums.below ? 0 : tau * (sums.above - sums.below));
      if (std::abs(pull) <= 1e-13 * (std::sqrt(sums.squares) + (sums.above + sums.below > 0 ? tau : 0)))
        break;
      (pull > 0 ? low : high) = centre;
      double next = centre + std::clamp(pull / sums.weight, -reach, reach);
      reach *= 2;
      if (next == centre) break;
      if (!(low < next && next < high)) next = 0.5 * (low + high);
      if (next == low || next == high) break;
      centre = next;
    }
    return centre;
  }

  /// The location whose tau solves the censored equation about it.
  double censored_mean(double share) const {
    double centre = 0;
    for (int round = 0; round < 30; ++round) {
      const double tau = censored_tau(centre, share);
      if (!(tau > 0)) break;
      const double previous = std::exchange(centre, location(tau, centre));
      if (std::abs(centre - previous) <= 1e-9 * tau * std::sqrt(share)) break;
    }
    return centre;
  }

 private:
  template <class Map>
  std::vector<WeightedValue> gather(const Map& map, bool skip_zeros) const {
    std::vector<WeightedValue> points;
    points.reserve(values_.size());
    for (Index row = 0; row < values_.size(); ++row) {
      const double value = map(values_[row]);
      if (weights_[row] > 0 && !(skip_zeros && value == 0)) points.push_back({value, weights_[row]});
    }
    return points;
  }

  const Vector &values_, &weights_;
};

}  // namespace ahuber::detail
