#pragma once

#include <algorithm>
#include <vector>

#include "ahuber/core/types.hpp"

namespace ahuber::detail {

/// The median absolute deviation of a standard normal variable.
inline constexpr double normal_mad = 0.6744897501960817;

/// The classical threshold in robust scales: 95% efficient under normal noise.
inline constexpr double classical_scales = 1.345;

struct WeightedValue {
  double value, weight;

  template <class Archive>
  void fields(Archive& archive) {
    archive(value, weight);
  }
};

/// Sums of weights carry rounding, so a cumulative weight this close to half counts as exactly half.
inline constexpr double rank_slack = 1e-12;

/// The least value whose cumulative weight reaches `rank`, in linear time. Reorders `points`, which must not
/// be empty.
inline double value_at_rank(std::vector<WeightedValue>& points, double rank) {
  auto first = points.begin(), last = points.end();
  while (last - first > 1) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, [](const auto& a, const auto& b) { return a.value < b.value; });
    double below = 0;
    for (auto point = first; point != middle; ++point) below += point->weight;
    if (below >= rank) {
      last = middle;
    } else {
      rank -= below;
      first = middle;
    }
  }
  return first->value;
}

/// The median of points with positive weights; for whole weights, that of the repeated values.
inline double weighted_median(std::vector<WeightedValue>& points) {
  double half = 0;
  for (const WeightedValue& point : points) half += 0.5 * point.weight;
  return 0.5 * value_at_rank(points, half * (1 - rank_slack)) +
         0.5 * value_at_rank(points, half * (1 + rank_slack));
}

}  // namespace ahuber::detail
