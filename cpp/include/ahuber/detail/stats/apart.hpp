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

}  // namespace ahuber::detail
