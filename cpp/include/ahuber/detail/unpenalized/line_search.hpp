#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/types.hpp"

namespace ahuber::detail {

/// Shortens a step that overshot the minimum of a convex function. It steers by slopes, since one huge
/// outlier hides every change in the loss.
class LineSearch {
 public:
  LineSearch() = default;
  LineSearch(double value, double slope) : first_value_(value), first_slope_(slope), low_{0, value, slope} {}

  /// The fraction of the step to try next.
  double length() const { return length_; }

  /// The whole step was taken and the slope hardly changed.
  bool reached_no_kink() const { return trials_ == 0 && last_slope_ < 0.9 * first_slope_; }
  /// No length was found at which the function falls.
  bool failed() const { return trials_ >= most_trials && low_.length == 0; }

  /// Takes the function at `length()`. Returns true to keep that point, or moves `length()`.
  bool accepts(double value, double slope) {
    last_slope_ = slope;
    const double steepness = -first_slope_, rounding = 1e-12 * std::abs(first_value_);
    if (slope <= 0) {
      if (trials_ == 0 || trials_ >= most_trials || -slope <= flat_enough * steepness) return true;
      low_ = {length_, value, slope};
    } else {
      const double wanted = first_value_ - least_decrease * length_ * steepness;
      if (!(value > wanted + rounding) &&
          slope <= (trials_ == 0 ? whole_step_slope : flat_enough) * steepness)
        return true;
      high_ = {length_, value, slope};
    }
    length_ = ++trials_ >= most_trials ? low_.length : next_length();
    return false;
  }

 private:
  static constexpr int most_trials = 24;
  /// Wolfe's conditions, as shares of the first slope: the fall in value, and the slope that may be left by a
  /// shortened step and by a whole one.
  static constexpr double least_decrease = 0.1, flat_enough = 0.3, whole_step_slope = 0.7;

  struct End {
    double length, value, slope;
  };

  double next_length() const {
    const double width = high_.length - low_.length, bend = width * (high_.slope - low_.slope);
    if (bend > 1e-10 * std::abs(high_.value)) {
      // The tangents meet half-way along a parabola, and otherwise near a sharp kink.
      const double meeting = (low_.value - high_.value + width * high_.slope) / bend;
      if (meeting > 0 && meeting < 1 && std::abs(meeting - 0.5) > 0.1) return low_.length + meeting * width;
    }
    const double secant = std::isfinite(high_.slope) ? low_.slope / (low_.slope - high_.slope) : 0;
    // Past its kinks the slope levels off, and the secant alone would only halve the step.
    if (low_.length == 0)
      return high_.length * std::max(secant, 1e-3) * std::ldexp(1.0, -std::min(trials_ - 1, 8));
    if (high_.length > 4 * low_.length) return std::sqrt(low_.length * high_.length);
    return low_.length + std::clamp(secant, 0.1, 0.9) * width;
  }

  double first_value_ = 0, first_slope_ = 0, last_slope_ = 0, length_ = 1;
  End low_{0, 0, 0}, high_{1, 0, 0};
  int trials_ = 0;
};

}  // namespace ahuber::detail
