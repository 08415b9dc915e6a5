#pragma once

#include <algorithm>

#include "ahuber/errors.hpp"

namespace ahuber::detail {

/// n: the count of rows of positive weight, or the total of frequency weights if that is more. Weights are
/// rescaled to add up to it.
inline double sample_size(Index weighted_rows, double total_weight, WeightType type) {
  const auto rows = static_cast<double>(weighted_rows);
  return type == WeightType::frequency ? std::max(rows, total_weight) : rows;
}

inline void require_usable_total(double total_weight) {
  require(total_weight > 0, "weights are all zero");
  require(total_weight < 1e300 && total_weight > 1e-290, "weights are too large or too small to add up");
}

}  // namespace ahuber::detail
