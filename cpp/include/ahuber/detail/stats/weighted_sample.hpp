#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/linalg/line_products.hpp"
#include "ahuber/detail/stats/apart.hpp"
#include "ahuber/detail/stats/censored_equation.hpp"
#include "ahuber/detail/stats/median.hpp"
#include "ahuber/model/huber_loss.hpp"

namespace ahuber::detail {

/// Robust summaries of weighted residuals in memory. Both vectors are padded with zeros, the weights sum to
/// 1, and the residuals' squares are finite.
class WeightedSample {
 public:
  WeightedSample(const Vector& values, const Vector& weights) : values_(values), weights_(weights) {
    assert_padded(values.size());
    eigen_assert(weights.size() == values.size());
  }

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

  /// The sums of r - centre over the values within tau of the centre.
  InsideSums inside(double centre, double tau) const { return sums_in({-tau, tau}, centre); }

  /// The root of  sum w min((r - centre)^2 / tau^2, 1) = share, or 0 if too few values differ from the
  /// centre.
  double censored_tau(double centre, double share) const {
    double tau = infinity;
    while (true) {
      const InsideSums sums = inside(centre, tau);
      const double next = censored_step(sums.squares, sums.above + sums.below, share).value_or(tau);
      if (!(next < tau)) return tau;
      tau = next;
    }
  }

  /// The Huber location at a fixed tau, by Newton steps inside a bracket.
  double location(double tau, double start) const {
    constexpr int most_steps = 200;
    constexpr double tolerance = 1e-13;
    double low = -infinity, high = infinity, centre = start, longest_step = tau;
    for (int step = 0; step < most_steps; ++step) {
      const InsideSums sums = inside(centre, tau);
      const double score = sums.sum + (sums.above == sums.below ? 0 : tau * (sums.above - sums.below));
      if (std::abs(score) <= tolerance * (std::sqrt(sums.squares) + (sums.above + sums.below > 0 ? tau : 0)))
        break;
      (score > 0 ? low : high) = centre;
      double next = centre + std::clamp(score / sums.weight, -longest_step, longest_step);
      longest_step *= 2;
      if (next == centre) break;
      if (!(low < next && next < high)) next = 0.5 * (low + high);
      if (next == low || next == high) break;
      centre = next;
    }
    return centre;
  }

  /// The location whose tau solves the censored equation about it, at z = `share` of the weight.
  double censored_mean(double share) const {
    const auto scan = [this](Window window) { return sums_in(window, 0); };
    const InsideSums all = scan({});
    return share > 0 ? detail::censored_mean(all, share, scan).mean : all.sum;
  }

  /// The sentinels of a sample of n rows, of which `tied` have the same y.
  Sentinels sentinels(double n, double tied) const { return find_sentinels(largest_magnitudes(n), n, tied); }

  /// The count of such a sample's rows that stand apart on one side, further than `floor` from the centre.
  double rows_apart(double centre, double floor, double n, double tied) const {
    std::vector<WeightedValue> distant;
    for (Index row = 0; row < values_.size(); ++row) {
      const double value = values_[row] - centre;
      if (std::abs(value) > floor && weights_[row] > 0)
        distant.push_back({std::abs(value), std::copysign(n * weights_[row], value)});
    }
    return weight_apart(std::move(distant), floor, 0.5 * (n - tied));
  }

  /// The mean step of a fit at `tau`: sentinels stay at that cap, and the rest is clipped at `light_level`.
  double light_mean(double n, double tied, double tau) const {
    const double share = feasible_z(light_level, n, tied, n - 1) / n, least = sentinels(n, tied).least;
    if (least == infinity) return censored_mean(share);
    const Vector capped = values_.unaryExpr(
        [&](double value) { return std::abs(value) < least ? value : HuberLoss{tau}.score(value); });
    return WeightedSample(capped, weights_).censored_mean(share);
  }

 private:
  /// The largest |r| in falling order, with weights that count rows and add up to just over log n.
  std::vector<WeightedValue> largest_magnitudes(double n) const {
    const double needed = std::log(n);
    const auto larger = [](const WeightedValue& a, const WeightedValue& b) { return a.value > b.value; };
    std::vector<WeightedValue> heap;
    double held = 0, least = -1;
    for (Index row = 0; row < values_.size(); ++row) {
      if (std::abs(values_[row]) <= least || weights_[row] == 0) continue;
      // The cap keeps a heavy row from rounding the others out of `held`.
      heap.push_back({std::abs(values_[row]), std::min(n * weights_[row], needed + 1)});
      held += heap.back().weight;
      std::push_heap(heap.begin(), heap.end(), larger);
      for (; heap.size() > 1 && held - heap.front().weight > needed; heap.pop_back()) {
        held -= heap.front().weight;
        std::pop_heap(heap.begin(), heap.end(), larger);
      }
      if (held > needed) least = heap.front().value;
    }
    std::sort_heap(heap.begin(), heap.end(), larger);
    return heap;
  }

  /// The sums of r - centre over the values for which it lies in the window.
  InsideSums sums_in(Window window, double centre) const {
    const Doubles shift = Doubles::all(centre), lower = Doubles::all(window.lower),
                  upper = Doubles::all(window.upper);
    Doubles weight = Doubles::zero(), sum = weight, squares = weight, above = weight, below = weight;
    for (Index row = 0; row < values_.size(); row += Doubles::width) {
      const Doubles value = Doubles::load(&values_[row]) - shift, all = Doubles::load(&weights_[row]);
      const Doubles not_above = where_at_most(value, upper, all),
                    kept = where_at_most(lower, value, not_above);
      weight += kept;
      sum = multiply_add(kept, value, sum);
      squares = multiply_add(kept * value, value, squares);
      above += all - not_above;
      below += not_above - kept;
    }
    return {weight.sum(), sum.sum(), squares.sum(), above.sum(), below.sum()};
  }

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
