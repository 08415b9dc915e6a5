#pragma once

#include "ahuber/detail/data/column_transform.hpp"
#include "ahuber/model/penalty.hpp"

namespace ahuber::detail {

/// Ridge never selects nothing, so its grid starts where that of an elastic net with this ratio would.
inline constexpr double least_grid_l1_ratio = 1e-3;

/// The penalty of each standardised column at any alpha. The intercept is the last column.
class ColumnPenalties {
 public:
  /// Alphas have been divided by y's scale, which `ridge_scale` may undo for the ridge term.
  ColumnPenalties(const Penalty& penalty, const ColumnTransform& transform, double ridge_scale)
      : units(Vector::Ones(transform.scale.size() + 1)),
        factors(Vector::Zero(units.size())),
        mirrors(-units),
        l1_ratio_(penalty.l1_ratio),
        ridge_scale_(ridge_scale) {
    const Index intercept = transform.scale.size();
    for (Index column = 0; column < intercept; ++column) {
      const double scale = transform.scale[column];
      factors[column] = scale > 0 ? penalty.factor(column) : infinity;
      if (factors[column] == infinity) continue;
      ++usable;
      if (penalty.is_positive(column)) mirrors[column] = 0;
      if (!penalty.standardize) units[column] = scale;
      // The intercept's gradient adds to an uncentred column's in proportion to its mean.
      units[intercept] =
          std::min(units[intercept], units[column] / std::abs(transform.centre[column] * scale));
    }
  }

  /// alpha * l1_ratio * factor
  double level(Index column, double alpha) const { return alpha * factors[column] * l1_ratio_; }

  CoordinatePenalty at(Index column, double alpha) const {
    const double unit = units[column], lasso = level(column, alpha);
    return {unit * lasso, (alpha * factors[column] - lasso) * ridge_scale_ * unit * unit,
            mirrors[column] == 0};
  }

  /// The part of a negative gradient that could move a coefficient off zero.
  double pressure(Index column, double negative_gradient) const {
    return std::max(negative_gradient, mirrors[column] * negative_gradient);
  }
  /// Times a pressure, the level at which a penalised column would enter.
  double inverse_level(Index column) const {
    return 1 / (std::max(l1_ratio_, least_grid_l1_ratio) * factors[column] * units[column]);
  }
  /// The level above which a column at zero violates optimality.
  double threshold(double alpha) const { return alpha * std::min(1.0, l1_ratio_ / least_grid_l1_ratio); }

  /// A standardised coefficient times its unit is the one that is penalised.
  Vector units;
  /// Infinite for a column that is left out or does not vary.
  Vector factors;
  /// -1, or 0 for a coefficient that may not be negative.
  Vector mirrors;
  /// The count of columns with finite factors.
  Index usable = 0;

 private:
  double l1_ratio_, ridge_scale_;
};

}  // namespace ahuber::detail
