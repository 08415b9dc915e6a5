// Values that a wide gap sets apart from the rest, as sentinels and typing errors are.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/stats/median.hpp"

namespace ahuber::detail {

/// The z of the default's mean step. It clips only a value that holds over half the sum of squares.
inline constexpr double light_level = 2;

/// Under a Pareto tail of index a, the k largest values are g times the next with probability g^(-a k).
inline constexpr double sentinel_gap = 20;

/// Just over 0.8, at which counts of rows would tie.
inline constexpr double one_sided_share = 0.8001;

struct Sentinels {
  /// Their least magnitude, and their weight.
  double least = infinity, count = 0;
};

/// Up to log n values that stand 20 times above the next. `falling` holds the largest magnitudes, with
/// weights that count rows. Where a value of weight `tied` is common, the others are not sentinels for
/// standing above it.
inline Sentinels find_sentinels(const std::vector<WeightedValue>& falling, double n, double tied) {
  const double most = std::min(std::log(n), 0.25 * (n - tied));
  Sentinels found;
  double count = 0;
  for (std::size_t rank = 0; rank + 1 < falling.size(); ++rank) {
    count += falling[rank].weight;
    if (count > most) break;
    if (falling[rank].value > sentinel_gap * falling[rank + 1].value) found = {falling[rank].value, count};
  }
  return found;
}

/// The weight of the rows beyond a gap that a heavy tail seldom has: 20 times for one row, 4.5 for two, and 3
/// for more. `distant` holds the magnitudes above `floor`, with weights that count rows and have the values'
/// signs. The rows must weigh at most `most`, and their net sign be at least the share `one_sided` of them.
inline double weight_apart(std::vector<WeightedValue> distant, double floor, double most,
                           double one_sided = one_sided_share) {
  constexpr double least_gap = 3;
  std::sort(distant.begin(), distant.end(), [](const auto& a, const auto& b) { return a.value > b.value; });
  distant.push_back({floor, 0});
  double total = 0, net = 0, apart = 0;
  for (std::size_t rank = 0; rank + 1 < distant.size(); ++rank) {
    total += std::abs(distant[rank].weight);
    net += distant[rank].weight;
    if (total > most) break;
    const double gap = distant[rank].value / distant[rank + 1].value;
    if (gap > least_gap && total * std::log(gap) > std::log(sentinel_gap) &&
        std::abs(net) >= one_sided * total)
      apart = total;
  }
  return apart;
}

}  // namespace ahuber::detail
