// The censored equation, sum w min(r^2 / tau^2, 1) = z (Wang, Zheng, Zhou and Zhou 2021).
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/stats/histogram.hpp"

namespace ahuber::detail {

/// Whether one value, of weight `tied`, is half or more of a sample of size n.
inline bool mostly_tied(double n, double tied) { return tied >= 0.5 * n * (1 - rank_slack); }

/// The equation has no root once z reaches the count of residuals that a fit cannot bring to zero, so z is
/// held to half the residual degrees of `freedom`. When most of y is one value, the rest is all the
/// information on the mean, so little of it may be clipped: a tenth, and `extra` rows more, up to half.
inline double feasible_z(double z, double n, double tied, double freedom, double extra = 0) {
  const double untied = n - tied;
  const double most =
      mostly_tied(n, tied) ? std::max(std::min(0.1 * untied + extra, 0.5 * untied), 0.5) : infinity;
  return std::max(std::min({z, 0.5 * freedom, most}), 0.0);
}

/// The root for magnitudes in rising order, with z held under their total weight so that there is one.
inline double censored_root(const std::vector<WeightedValue>& magnitudes, double z) {
  double above = total_weight(magnitudes);
  z = std::min(z, 0.9 * above);
  // `below` is the sum of squares so far in units of `value`, which keeps it finite.
  double value = 0, below = 0;
  for (const WeightedValue& point : magnitudes) {
    const double rescaled = below * square(value / point.value);
    if (rescaled + above < z) break;
    value = point.value;
    below = rescaled + point.weight;
    above -= point.weight;
  }
  return z > above ? value * std::sqrt(below / (z - above)) : value;
}

}  // namespace ahuber::detail
