// Tails of the F and Student distributions, from the continued fraction of the incomplete beta function.
#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/types.hpp"

namespace ahuber::detail {

/// Stirling's series, after raising x to where it is exact to rounding. std::lgamma writes to a global.
inline double log_gamma(double x) {
  constexpr double log_root_two_pi = 0.91893853320467274;
  double product = 1;
  while (x < 20) product *= x++;
  const double step = 1 / (x * x);
  const double series = (1.0 / 12 - step * (1.0 / 360 - step * (1.0 / 1260 - step / 1680))) / x;
  return (x - 0.5) * std::log(x) - x + log_root_two_pi + series - std::log(product);
}

/// F(numerator, denominator). The square of Student's t is F(1, degrees of freedom).
class FDistribution {
 public:
  FDistribution(double numerator, double denominator)
      : a_(std::min(denominator, most_degrees) / 2),
        b_(numerator / 2),
        log_beta_(log_gamma(a_) + log_gamma(b_) - log_gamma(a_ + b_)) {}

  /// P(F > value)
  double tail(double value) const {
    if (value <= 0) return 1;
    return value < infinity ? std::exp(log_tail(value)) : 0;
  }

  /// The value whose tail is `probability`, which lies strictly between 0 and 1.
  double inverse_tail(double probability) const {
    // The log of the tail is concave in the log of the value, so Newton's method converges from any start.
    double value = 4;
    for (int iteration = 0; iteration < most_steps; ++iteration) {
      const double reached = log_tail(value);
      const double step = (reached - std::log(probability)) * std::exp(reached - log_slope(value));
      value *= std::exp(step);
      if (std::abs(step) < 1e-8) break;
    }
    return value;
  }

 private:
  // Past this, rounding in log_beta_ costs more accuracy than further degrees of freedom would gain.
  static constexpr double most_degrees = 1e8;
  static constexpr int most_steps = 200, most_terms = 20000;

  /// log(-d tail / d log value) = log(x^a (1 - x)^b / B(a, b)), where x = a / (a + b value).
  double log_slope(double value) const {
    const double odds = b_ * value / a_;
    return -a_ * std::log1p(odds) - b_ * std::log1p(1 / odds) - log_beta_;
  }

  double log_tail(double value) const {
    const double odds = b_ * value / a_, x = 1 / (1 + odds);
    if (x < (a_ + 1) / (a_ + b_ + 2)) return log_slope(value) - std::log(a_ * fraction(a_, b_, x));
    return std::log1p(-std::exp(log_slope(value)) / (b_ * fraction(b_, a_, odds * x)));
  }

  /// 1 + d1 / (1 + d2 / (1 + ...)), by the ratios of successive numerators and denominators.
  static double fraction(double a, double b, double x) {
    const auto nonzero = [](double value) { return value == 0 ? 1e-300 : value; };
    double result = 1, numerators = 1, denominators = 0;
    const auto extend = [&](double term) {
      numerators = nonzero(1 + term / numerators);
      denominators = 1 / nonzero(1 + term * denominators);
      result *= numerators * denominators;
      return std::abs(numerators * denominators - 1);
    };
    for (int pair = 0; pair < most_terms; ++pair) {
      const double m = pair, middle = a + 2 * m + 1;
      const double odd = extend(-(a + m) * (a + b + m) * x / ((middle - 1) * middle));
      const double even = extend((m + 1) * (b - m - 1) * x / (middle * (middle + 1)));
      if (odd + even < 4 * epsilon) break;
    }
    return result;
  }

  double a_, b_, log_beta_;
};

}  // namespace ahuber::detail
