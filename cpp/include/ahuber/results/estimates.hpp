// Intervals and p-values for one number at a time. Each p-value inverts its interval exactly.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/stats/distributions.hpp"
#include "ahuber/errors.hpp"

namespace ahuber {
namespace detail {

/// Evidence that an estimate of a mean errs more on one side. A sample that has missed the noise's long tail
/// has both its estimate and its standard error too small, and no sign of that in its own third moment. So
/// the skew is taken from all residuals, and the design says on which side it acts. Every term vanishes as n
/// grows.
struct Lean {
  /// The noise's skew times the skew of the weights that the estimate puts on the rows.
  double leverage = 0;
  /// The same if those weights were all equal. It stands in where the estimate rests on rows of low leverage.
  double level = 0;
  /// The t statistic of the estimate's pull on |residual|, signed by the noise's skew.
  double spread = 0;
  /// The share of the error that the few largest residuals make. They have already pulled the estimate their
  /// way.
  double outlier = 0;
  double skewness = 0;

  /// The factor on the standard error below (side -1) or above (side 1). The constants were chosen by
  /// simulation, for the best coverage at a mean width under that of least squares.
  double stretch(double side) const {
    const auto towards = [side](double value) { return std::max(side * value, 0.0); };
    const double unseen_tail = 55 * square(towards(leverage)) + 10 * towards(level) +
                               1.1 * skewness * std::min(towards(spread), 2.0);
    // The floor makes up for the row that was clipped. Going under one error fails when the skew's sign
    // varies.
    return 1 + std::max(std::min(unseen_tail - 2 * towards(outlier) - 0.25, 3.0), 0.12 * towards(outlier));
  }
};

}  // namespace detail

/// An estimate and its uncertainty.
struct Estimate {
  double estimate = 0;
  /// The same quantity in the fit that the standard error belongs to.
  double centre = 0;
  double standard_error = 0;
  /// The standard error with the allowance for skew on each side.
  double below = 0, above = 0;

  /// The bound below (side -1) or above (side 1): `centre` plus `quantile` errors, moved out where need be to
  /// hold the estimate. Under one error it closes in on the estimate, so that p-values have no jump.
  double bound(double side, double quantile) const {
    const double error = side > 0 ? above : below, shift = side * (centre - estimate);
    const double reach = std::min(shift + quantile * error, quantile * (error + std::max(shift, 0.0)));
    return estimate + side * std::max(reach, quantile * least_reach * error);
  }

  /// The quantile at which a bound meets `value`; positive when the estimate is above it.
  double statistic(double value) const {
    if (value == estimate) return 0;
    const double side = value > estimate ? 1 : -1, gap = std::abs(value - estimate);
    const double error = side > 0 ? above : below, shift = side * (centre - estimate);
    if (error == 0) return -side * infinity;
    return -side * std::min(std::max((gap - shift) / error, gap / (error + std::max(shift, 0.0))),
                            gap / (least_reach * error));
  }

  static constexpr double least_reach = 0.125;
};

/// Several estimates, each on its own.
struct Estimates {
  std::vector<Estimate> entries;
  double degrees_of_freedom = 1;

  Index size() const { return static_cast<Index>(entries.size()); }

  Vector estimates() const {
    return each([](const Estimate& margin) { return margin.estimate; });
  }

  Vector standard_errors() const {
    return each([](const Estimate& margin) { return margin.standard_error; });
  }

  /// The t statistics against zero.
  Vector statistics() const {
    return each([](const Estimate& margin) { return margin.statistic(0); });
  }

  /// Two-sided, against zero.
  Vector pvalues() const {
    const detail::FDistribution squared(1, degrees_of_freedom);
    return each([&](const Estimate& margin) { return squared.tail(detail::square(margin.statistic(0))); });
  }

  /// Lower bounds in the first column and upper bounds in the second.
  Matrix intervals(double level = 0.95) const {
    detail::require(level > 0 && level < 1, "level must lie strictly between 0 and 1, such as 0.95");
    const double quantile =
        1 - level < 1 ? std::sqrt(detail::FDistribution(1, degrees_of_freedom).inverse_tail(1 - level)) : 0;
    Matrix bounds(size(), 2);
    bounds.col(0) = each([&](const Estimate& margin) { return margin.bound(-1, quantile); });
    bounds.col(1) = each([&](const Estimate& margin) { return margin.bound(1, quantile); });
    return bounds;
  }

 private:
  template <class Read>
  Vector each(const Read& read) const {
    Vector values(size());
    std::transform(entries.begin(), entries.end(), values.data(), read);
    return values;
  }
};

}  // namespace ahuber
