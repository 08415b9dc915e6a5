// The censored equation, sum w min(r^2 / tau^2, 1) = z (Wang, Zheng, Zhou and Zhou 2021).
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "ahuber/detail/stats/histogram.hpp"

namespace ahuber::detail {

/// Whether one value, of weight `tied`, is half or more of a sample of size n.
inline bool mostly_tied(double n, double tied) { return tied >= 0.5 * n * (1 - rank_slack); }

/// The share of a mostly tied sample's other values that may be clipped.
inline constexpr double clipped_share_of_untied = 0.1;

/// The equation has no root once z reaches the count of residuals that a fit cannot bring to zero, so z is
/// held to half the residual degrees of `freedom`. When most of y is one value, the rest is all the
/// information on the mean, so little of it may be clipped: a tenth, and `extra` rows more, up to half.
inline double feasible_z(double z, double n, double tied, double freedom, double extra = 0) {
  const double untied = n - tied;
  const double most = mostly_tied(n, tied)
                          ? std::max(std::min(clipped_share_of_untied * untied + extra, 0.5 * untied),
                                     untied > 0 ? std::min(0.5, 0.5 * untied) : 0.5)
                          : infinity;
  return std::max(std::min({z, 0.5 * freedom, most}), 0.0);
}

/// The closed form once it is known which values are clipped: `squares` / tau^2 + `outside` = z, where
/// `squares` is over the others. Nothing if the clipped weight leaves no room.
inline std::optional<double> censored_step(double squares, double outside, double z) {
  if (!(z > outside)) return std::nullopt;
  return std::sqrt(squares / (z - outside));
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
  return value * censored_step(below, above, z).value_or(1);
}

/// Weighted sums over the values inside a window, and the weights on either side of it.
struct InsideSums {
  double weight = 0, sum = 0, squares = 0, above = 0, below = 0;
  /// `sum` and `squares` are of the values divided by this.
  double unit = 1;
};

struct CensoredMean {
  double mean = std::numeric_limits<double>::quiet_NaN(), tau = mean;

  Window window() const { return {mean - tau, mean + tau}; }
};

/// The root of the censored equation about the mean, and of sum w psi(x - mean) = 0, if the values to clip
/// are those that `sums` has outside. The clipped values move the mean from the inside's by tau * `tilt`.
inline std::optional<CensoredMean> censored_mean_step(const InsideSums& sums, double z) {
  const double centre = sums.sum / sums.weight, tilt = (sums.above - sums.below) / sums.weight;
  const std::optional<double> tau = censored_step(std::max(sums.squares - centre * sums.sum, 0.0),
                                                  sums.above + sums.below + square(tilt) * sums.weight, z);
  if (!tau) return std::nullopt;
  return CensoredMean{(centre + *tau * tilt) * sums.unit, *tau * sums.unit};
}

/// The censored mean of values that lie about zero, given their `sums` with all finite ones inside, and
/// `scan(Window)`, which returns the sums for a window. NaN if too many values are not finite.
///
/// Each step's window lies within the last, so the scans end at the exact root with no line search.
template <class Scan>
CensoredMean censored_mean(InsideSums sums, double z, const Scan& scan) {
  CensoredMean root;
  for (double outside = -1;; sums = scan(root.window())) {
    const std::optional<CensoredMean> next = censored_mean_step(sums, z);
    if (!next) return root;
    root = *next;
    if (sums.above + sums.below <= outside) return root;
    outside = sums.above + sums.below;
  }
}

}  // namespace ahuber::detail
