#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "ahuber/detail/data/matrix_view.hpp"
#include "ahuber/detail/linalg/panel_products.hpp"
#include "ahuber/results/estimates.hpp"

namespace ahuber::detail {

/// With more degrees of freedom than this, or than half the usual ones, those serve, as in other software. A
/// 5% test then rejects at most 6.4%.
inline constexpr double enough_degrees = 20;
/// They do not if the sandwich sees less than this share of the variance.
inline constexpr double enough_visible = 0.5;

inline bool is_weak(double degrees, double visible, double usual_degrees) {
  return degrees < std::min(enough_degrees, usual_degrees / 2) || visible < enough_visible;
}

/// What inference knows of the parameters, with one row for each. Any combination of parameters needs only
/// that combination of the rows.
struct LinearForms {
  /// The first columns. `centre` is the lightly clipped fit where there is one, and otherwise the estimate.
  /// `skew` is the sum of the rows' influences, each weighted by its share of the squared residuals. Over a
  /// standard error it is the skewness that comes of unequal spreads, as `design_skew` is that of unequal
  /// groups.
  enum Column : std::uint8_t { estimate, centre, skew, design_skew, leading };
  /// Then come these blocks of columns.
  enum Block : std::uint8_t {
    root,        ///< A root of the covariance.
    light_root,  ///< The same for the lightly clipped fit.
    model_root,  ///< The same if the noise were independent, with constant spread.
    weak,        ///< For each parameter that few rows or clusters are behind, its error under that model.
    null,        ///< Changes of the parameters that change no fitted value.
    blocks
  };

  Matrix values;
  /// The columns in each block.
  Eigen::Matrix<Index, blocks, 1> widths = Eigen::Matrix<Index, blocks, 1>::Zero();
  /// For each `weak` parameter: its degrees of freedom, and the share of its variance that the sandwich sees.
  Vector weak_degrees, weak_visible;
  /// For the others.
  double degrees_of_freedom = 1;

  Index first(Block block) const { return leading + widths.head(block).sum(); }

  bool consistent() const {
    return values.rows() > 0 && widths.minCoeff() >= 0 && values.cols() == first(blocks) &&
           weak_degrees.size() == widths[weak] && weak_visible.size() == widths[weak];
  }

  /// Describes `count` combinations, given as the rows of `combined`.
  void describe(Panel<double> combined, Index count, Estimate* out) const {
    // Below this, a change along a null direction is rounding. It is relative to the model's standard error.
    constexpr double estimable = 1e-6;
    const Vector errors = lengths(combined, root, count), light_errors = lengths(combined, light_root, count);
    const Vector model_errors = lengths(combined, model_root, count),
                 weak_errors = lengths(combined, weak, count);
    const Vector null_changes = lengths(combined, null, count);
    for (Index row = 0; row < count; ++row) {
      Estimate& entry = out[row];
      // Variances are sums over all rows, so one below epsilon times the model's is rounding.
      const double least = std::sqrt(epsilon) * model_errors[row];
      entry = {combined.col(estimate)[row], std::max(errors[row], least), degrees_of_freedom,
               combined.col(centre)[row]};
      lengthen(entry, std::max(light_errors[row], least), combined.col(skew)[row],
               combined.col(design_skew)[row], model_errors[row]);
      if (weak_errors[row] > 0)
        allow_for_few(entry, {combined.col(first(weak)) + row, widths[weak], combined.stride},
                      weak_errors[row], model_errors[row]);
      if (null_changes[row] > estimable * model_errors[row]) withhold(entry, Support::aliased);
    }
  }

  static void withhold(Estimate& entry, Support reason) {
    entry.support = reason;
    entry.standard_error = entry.below = entry.above = std::numeric_limits<double>::quiet_NaN();
  }

 private:
  Vector lengths(Panel<double> combined, Block block, Index count) const {
    return row_lengths(combined.middle(first(block), widths[block]), count);
  }

  /// A sample that missed the long tail has too small an estimate and too small an error. So the side that
  /// the skewness g points to is longer by 1 + 0.74 |g|, the first term of the Cornish-Fisher expansion of a
  /// t statistic at 95%: (2 z^2 + 1) / (6 z). With a lightly clipped fit, only the side on which it lies is
  /// longer.
  void lengthen(Estimate& entry, double light_error, double skew_form, double design_form,
                double model_error) const {
    constexpr double cornish_fisher = 0.74;
    const bool has_light_fit = widths[light_root] > 0;
    const double error = has_light_fit ? light_error : entry.standard_error;
    const double skewness = error > 0 ? std::clamp(skew_form / error, -1.0, 1.0) : 0;
    const double by_design =
        error > 0 ? std::clamp(design_form / std::max(error, model_error), -1.0, 1.0) : 0;
    entry.below = error * (1 + cornish_fisher * std::max({-skewness, -by_design, 0.0}));
    entry.above = error * (1 + cornish_fisher * std::max({skewness, by_design, 0.0}));
    // Where the two fits agree, the skewness picks the side, and not rounding.
    constexpr double agreement = 1e-3;
    const bool lies_above = entry.centre - entry.estimate + agreement * error * skewness > 0;
    if (has_light_fit) (lies_above ? entry.below : entry.above) = 0;
  }

  /// Welch and Satterthwaite's rule, over the weak parameters' shares of the model's variance. Their `parts`
  /// have the length `weak_error`.
  void allow_for_few(Estimate& entry, Panel<double> parts, double weak_error, double model_error) const {
    // One treated cluster or row shows under a quarter of its variance, and two show half.
    constexpr double least_visible = 1.0 / 3;
    // Parts that far exceed the whole cancel, as a small reference group does between two others, and so does
    // what is weak in them; unless the error is so small as to show that noise went unseen.
    const bool cancel = weak_error > 2 * model_error && entry.standard_error > least_visible * model_error;
    const double whole =
        cancel ? weak_error * (weak_error / (2 * model_error)) : std::max(model_error, weak_error);
    double rest = 1, inverse_degrees = 0, visible = 1;
    for (Index k = 0; k < parts.cols; ++k) {
      const double share = square(*parts.col(k) / whole);
      rest -= share;
      inverse_degrees += square(share) / weak_degrees[k];
      visible -= share * (1 - weak_visible[k]);
    }
    const double degrees = 1 / (inverse_degrees + square(rest) / degrees_of_freedom);
    if (!is_weak(degrees, visible, degrees_of_freedom)) return;
    entry.degrees_of_freedom = std::min(degrees_of_freedom, degrees);
    if (visible < least_visible) return withhold(entry, Support::unseen);
    entry.below /= std::sqrt(visible);
    entry.above /= std::sqrt(visible);
  }
};

}  // namespace ahuber::detail
