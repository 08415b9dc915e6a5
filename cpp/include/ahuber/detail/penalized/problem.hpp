#pragma once

#include <memory>

#include "ahuber/detail/penalized/dense_columns.hpp"
#include "ahuber/detail/penalized/sparse_columns.hpp"
#include "ahuber/detail/rows/initial_scan.hpp"
#include "ahuber/detail/rows/truncation.hpp"
#include "ahuber/detail/stats/weighted_sample.hpp"

namespace ahuber::detail {

/// Checked data for penalised fits, with y in robust scales about its median. Taus and alphas inside the
/// solvers are in those units too.
class PenalizedProblem {
 public:
  /// Scaled responses are held within this, so that their squares are finite.
  static constexpr double largest_response = 1e100;

  /// `options.weights` is not read: `data` holds the weights.
  PenalizedProblem(const Dataset& data, const CommonOptions& options, ThreadPool& threads)
      : x(data.x), pool(threads), fit_intercept(options.fit_intercept) {
    require(data.rows() > 0, "X and y have no rows");
    require(cols_of(x) > 0, "X has no columns");
    require_valid_response(data);
    set_weights(data, options.weight_type);
    set_response(data, options.tau);
    if (const auto* sparse = std::get_if<SparseView>(&x)) {
      columns = std::make_unique<SparseColumns>(*sparse, pool);
    } else if (const auto* floats = std::get_if<DenseView<float>>(&x)) {
      columns = std::make_unique<DenseColumns<float>>(*floats);
    } else {
      columns = std::make_unique<DenseColumns<double>>(std::get<DenseView<double>>(x));
    }
    const Truncation& truncate = options.truncate;
    // Clipping would hide an infinite entry.
    if (!truncate.bounds.empty()) require_finite_columns();
    transform = transform_for(
        weights, truncate.scales < infinity ? scales_for(weights).bounds(truncate.scales) : truncate.bounds);
  }

  RobustScales scales_for(const Vector& row_weights) const {
    return robust_scales(x, row_weights.data(), pool);
  }

  ColumnTransform transform_for(const Vector& row_weights, Bounds bounds) const {
    ColumnTransform found = standardize(*columns, std::move(bounds), row_weights, fit_intercept, pool);
    if (found.scale.allFinite()) return found;
    require_finite(x);
    throw InvalidArgument("X has values so large that their squares overflow; rescale it");
  }

  /// z / n for a censored equation, with z held to what leaves it a root well clear of zero. When most of y
  /// is one value, the rest is all the information on the mean, so little of it may be clipped.
  double censored_share(double z) const {
    const double share = std::min(std::max(z, 0.5) / n, 0.5), untied = 1 - tied;
    return mostly_tied() ? std::min({share, std::max(0.1 * untied, 0.5 / n), 0.5 * untied}) : share;
  }
  bool mostly_tied() const { return tied >= 0.5 * (1 - rank_slack) && tied < 1 - rank_slack; }

  MatrixView x;
  ThreadPool& pool;
  bool fit_intercept;
  std::unique_ptr<Columns> columns;
  ColumnTransform transform;
  /// Padded with zeros. The weights sum to 1.
  Vector y, weights;
  double y_centre = 0, y_scale = 1;
  /// The sample size: the total of frequency weights, if no less than their count, or else Kish's effective
  /// count of rows.
  double n = 0;
  /// The weight on y's median.
  double tied = 0;

 private:
  void set_weights(const Dataset& data, WeightType type) {
    weights = Vector::Zero(padded(data.rows()));
    double total = 0, squares = 0;
    for (Index row = 0; row < data.rows(); ++row) total += data.weight(row);
    require(total > 0, "weights are all zero");
    require(total < 1e300 && total > 1e-290, "weights are too large or too small to add up");
    for (Index row = 0; row < data.rows(); ++row) squares += square(weights[row] = data.weight(row) / total);
    // Rounded, so that equal weights give the count of rows exactly.
    n = data.weights == nullptr ? total : static_cast<float>(1 / squares);
    if (type == WeightType::frequency)
      n = std::max(static_cast<double>((weights.array() > 0).count()), total);
  }

  void set_response(const Dataset& data, Tau tau) {
    y = Vector::Zero(weights.size());
    std::copy_n(data.y, data.rows(), y.data());
    const WeightedSample law(y, weights);
    const double median = law.median();
    y_centre = fit_intercept ? median : 0;
    double largest_deviation = 0;
    for (Index row = 0; row < data.rows(); ++row) {
      if (y[row] == median) tied += weights[row];
      if (weights[row] > 0) largest_deviation = std::max(largest_deviation, std::abs(y[row] - y_centre));
    }
    require(std::isfinite(largest_deviation), "y has values so far apart that they overflow");
    y_scale = largest_deviation > 0 ? std::min(law.robust_scale(y_centre, true), largest_deviation)
                                    : std::max(std::abs(median), 1.0);
    // A huge y that a given tau does not clip must keep its value.
    if (tau.rule == TauRule::fixed && std::min(tau.value, largest_deviation) > 1e50 * y_scale)
      y_scale = std::min(tau.value, largest_deviation);
    for (Index row = 0; row < data.rows(); ++row) {
      y[row] = std::clamp((y[row] - y_centre) / y_scale, -largest_response, largest_response);
    }
  }

  void require_finite_columns() const {
    const ColumnTransform identity{{}, Vector::Zero(columns->cols), {}};
    Vector means = identity.centre;
    columns->add_cross(identity, columns->all, {weights.data()}, {means.data()}, false, pool);
    if (!means.allFinite()) require_finite(x);
  }
};

}  // namespace ahuber::detail
