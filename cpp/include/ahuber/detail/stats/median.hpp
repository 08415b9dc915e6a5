#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "ahuber/types.hpp"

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

/// Moves the points that pass `test` to the front and returns their end and weight. It has no branch, since
/// on unsorted data half of them would be mispredicted.
template <class Test>
std::pair<WeightedValue*, double> move_to_front(WeightedValue* first, const WeightedValue* last,
                                                const Test& test) {
  double weight = 0;
  for (WeightedValue* point = first; point != last; ++point) {
    const WeightedValue moved = *point;
    const bool passes = test(moved.value);
    *point = *first;
    *first = moved;
    first += static_cast<int>(passes);
    weight += moved.weight * static_cast<double>(static_cast<int>(passes));
  }
  return {first, weight};
}

/// The median of points with positive weights; for whole weights, that of the repeated values. Reorders
/// `points`, which must not be empty or hold a NaN.
inline double weighted_median(std::vector<WeightedValue>& points) {
  double half = 0;
  for (const WeightedValue& point : points) half += 0.5 * point.weight;
  double rank = half * (1 - rank_slack), next_above = infinity;
  WeightedValue *first = points.data(), *last = first + points.size();
  // Pivots from a fixed sequence, which no order in the data lines up with.
  for (std::uint64_t state = 1;; state = state * 6364136223846793005U + 1442695040888963407U) {
    const double pivot = first[(state >> 33) % static_cast<std::uint64_t>(last - first)].value;
    const auto [less_end, less] = move_to_front(first, last, [pivot](double value) { return value < pivot; });
    if (less_end != first && less >= rank) {
      last = less_end;
      next_above = pivot;
      continue;
    }
    const auto [equal_end, equal] =
        move_to_front(less_end, last, [pivot](double value) { return value <= pivot; });
    rank -= less + equal;
    first = equal_end;
    if (rank > 0 && first != last) continue;
    for (; first != last; ++first) next_above = std::min(next_above, first->value);
    const bool halved = rank > -2 * rank_slack * half && next_above < infinity;
    return halved ? 0.5 * pivot + 0.5 * next_above : pivot;
  }
}

}  // namespace ahuber::detail
