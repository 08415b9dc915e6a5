// The censored Huber mean of values held in memory: the root (mu, tau) of
//   sum psi_tau(x - mu) = 0,   sum min((x - mu)^2 / tau^2, 1) = z.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "ahuber/detail/linalg/simd.hpp"

namespace ahuber::detail {

/// Counts of the values outside an interval, and sums over those inside it, in multiples of `unit`.
class IntervalSums {
 public:
  IntervalSums(double lower, double upper, double unit)
      : lower_(Doubles::all(lower)), upper_(Doubles::all(upper)), inverse_unit_(Doubles::all(1 / unit)) {}

  EIGEN_ALWAYS_INLINE void add(Doubles values) {
    const Doubles one = Doubles::all(1);
    const Doubles inside = where_at_most(lower_, values, where_at_most(values, upper_, values));
    const Doubles scaled = inside * inverse_unit_;
    lanes_ += Doubles::width;
    not_above_ += where_at_most(values, upper_, one);
    not_below_ += where_at_most(lower_, values, one);
    zeros_ += where_at_most(abs(values), Doubles::zero(), one);
    largest_ = max(largest_, abs(inside));
    sum_ += scaled;
    squares_ = multiply_add(scaled, scaled, squares_);
  }

  double above() const { return static_cast<double>(lanes_) - not_above_.sum(); }
  double below() const { return static_cast<double>(lanes_) - not_below_.sum(); }
  double nonzero() const { return static_cast<double>(lanes_) - zeros_.sum(); }
  double largest() const { return largest_.largest(); }
  double sum() const { return sum_.sum(); }
  double squares() const { return squares_.sum(); }

 private:
  Doubles lower_, upper_, inverse_unit_;
  Doubles not_above_ = Doubles::zero(), not_below_ = not_above_, zeros_ = not_above_, largest_ = not_above_,
          sum_ = not_above_, squares_ = not_above_;
  Index lanes_ = 0;
};

struct CensoredMean {
  /// NaN if so many values are not finite that the equations have no root.
  double mean = std::numeric_limits<double>::quiet_NaN();
  bool all_finite = true;
};

/// `scan(IntervalSums)` returns its argument with `count` values added. They must be offsets from a central
/// point, such as their median; zeros may be left out or added as padding.
///
/// Given which values lie outside mu +- tau the equations have a closed form. Starting with all inside, each
/// solution's interval lies within the last, so the scans end at the exact root with no line search.
template <class Scan>
CensoredMean censored_mean(const Scan& scan, double count, double level) {
  constexpr double safe_range = 1e100;
  double upper = std::numeric_limits<double>::max(), lower = -upper, unit = 1, outside = -1;
  CensoredMean result;
  while (true) {
    const IntervalSums sums = scan(IntervalSums(lower, upper, unit));
    const double above = sums.above(), below = sums.below();
    if (above + below == outside) return result;
    const double largest = std::max(sums.largest(), std::numeric_limits<double>::min());
    if (sums.largest() > 0 && (largest > unit * safe_range || largest * safe_range < unit)) {
      unit = largest;
      continue;
    }
    if (outside < 0) {
      result.all_finite = above + below == 0;
      if (sums.nonzero() == 0) return {0, true};
      // A level near the count of untied values would pull tau, and the mean with it, onto the ties.
      level = std::min(level, 0.5 * (sums.nonzero() + 1 < count ? sums.nonzero() : count));
    }
    outside = above + below;
    const double inside = count - outside, centre = sums.sum() / inside, pull = (above - below) / inside;
    const double room = level - outside - square(pull) * inside;
    if (!(room > 0)) return result;
    const double tau = std::sqrt(std::max(sums.squares() - centre * sums.sum(), 0.0) / room);
    const double mean = centre + tau * pull;
    result.mean = mean * unit;
    lower = std::max(lower, std::min((mean - tau) * unit, 0.0));
    upper = std::min(upper, std::max((mean + tau) * unit, 0.0));
  }
}

}  // namespace ahuber::detail
