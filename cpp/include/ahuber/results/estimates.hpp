// Intervals and p-values for one number at a time. Each p-value inverts its interval exactly.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "ahuber/detail/stats/distributions.hpp"
#include "ahuber/errors.hpp"

namespace ahuber {

/// Whether the data give an estimate a standard error.
enum class Support : std::uint8_t {
  supported,
  aliased,  ///< The columns do not determine it.
  unseen,   ///< The fit absorbs the noise of the one row or cluster that it rests on.
};

/// An estimate and its uncertainty.
struct Estimate {
  double estimate = 0;
  /// NaN unless `support` is `supported`, and then so are the bounds and the p-value.
  double standard_error = 0;
  /// Of its t distribution: fewer than the fit's when few rows or clusters are behind it.
  double degrees_of_freedom = 1;
  /// The interval is the Wald one, lengthened to reach `centre` less so many errors `below` and plus so many
  /// `above`.
  double centre = 0, below = 0, above = 0;
  Support support = Support::supported;

  /// The bound below (side -1) or above (side 1) at a quantile of the t distribution.
  double bound(double side, double quantile) const {
    const double longer = side * (centre - estimate) + quantile * (side > 0 ? above : below);
    return estimate + side * std::max(quantile * standard_error, longer);
  }

  /// The quantile at which a bound meets `value`.
  double quantile_at(double value) const {
    if (support != Support::supported) return standard_error;
    const double side = value > estimate ? 1 : -1, past_centre = side * (value - centre);
    if (value == estimate || past_centre <= 0) return 0;
    return std::min(std::abs(value - estimate) / standard_error, past_centre / (side > 0 ? above : below));
  }

  /// Two-sided, against zero.
  double pvalue() const {
    if (support != Support::supported) return standard_error;
    return detail::FDistribution(1, degrees_of_freedom).tail(detail::square(quantile_at(0)));
  }
};

/// Several estimates, each on its own.
struct Estimates {
  std::vector<Estimate> entries;

  Index size() const { return static_cast<Index>(entries.size()); }

  Vector estimates() const {
    return each([](const Estimate& entry) { return entry.estimate; });
  }

  Vector standard_errors() const {
    return each([](const Estimate& entry) { return entry.standard_error; });
  }

  /// Each estimate over its standard error.
  Vector statistics() const {
    return each([](const Estimate& entry) {
      return entry.estimate == 0 && entry.standard_error == 0 ? 0 : entry.estimate / entry.standard_error;
    });
  }

  /// Two-sided, against zero.
  Vector pvalues() const {
    return each([](const Estimate& entry) { return entry.pvalue(); });
  }

  /// Lower bounds in the first column and upper bounds in the second.
  Matrix intervals(double level = 0.95) const {
    detail::require(level > 0 && level < 1, "level must lie strictly between 0 and 1, such as 0.95");
    Matrix bounds(size(), 2);
    double degrees = 0, quantile = 0;
    for (Index row = 0; row < size(); ++row) {
      const Estimate& entry = entries[row];
      if (entry.degrees_of_freedom != degrees && 1 - level < 1) {
        degrees = entry.degrees_of_freedom;
        quantile = std::sqrt(detail::FDistribution(1, degrees).inverse_tail(1 - level));
      }
      bounds.row(row) << entry.bound(-1, quantile), entry.bound(1, quantile);
    }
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
