#pragma once

#include <memory>
#include <optional>

#include "ahuber/detail/data/sample_size.hpp"
#include "ahuber/detail/penalized/dense_columns.hpp"
#include "ahuber/detail/penalized/response.hpp"
#include "ahuber/detail/penalized/sparse_columns.hpp"
#include "ahuber/detail/rows/initial_scan.hpp"
#include "ahuber/detail/rows/truncation.hpp"

namespace ahuber::detail {

inline std::unique_ptr<Columns> columns_of(const MatrixView& x, ThreadPool& pool) {
  if (const auto* sparse = std::get_if<SparseView>(&x)) return std::make_unique<SparseColumns>(*sparse, pool);
  if (const auto* floats = std::get_if<DenseView<float>>(&x))
    return std::make_unique<DenseColumns<float>>(*floats);
  return std::make_unique<DenseColumns<double>>(std::get<DenseView<double>>(x));
}

/// Checked data for penalised fits.
class PenalizedProblem {
 public:
  /// `options.weights` is not read: `data` holds the weights.
  PenalizedProblem(const Dataset& data, const CommonOptions& options, ThreadPool& threads)
      : x(data.x), pool(threads), fit_intercept(options.fit_intercept) {
    require(data.rows() > 0, "X and y have no rows");
    require(cols_of(x) > 0, "X has no columns");
    require_valid_response(data);
    set_weights(data, options.weight_type);
    y = ScaledResponse(data.y, data.rows(), weights, fit_intercept, options.tau);
    columns = columns_of(x, pool);
    // Clipping would hide an infinite entry.
    if (!options.truncate.bounds.empty()) require_finite_columns();
    truncate(options.truncate);
  }

  void truncate(const Truncation& given) {
    truncation = given;
    bounds = bounds_for(weights, scales_);
    transform = transform_for(weights, bounds);
  }

  /// The truncation's bounds for these rows. `scales` keeps their medians and spreads for later calls.
  Bounds bounds_for(const Vector& row_weights, std::optional<RobustScales>& scales) const {
    if (truncation.scales == infinity) return truncation.bounds;
    if (!scales) scales = robust_scales(x, row_weights.data(), pool);
    return scales->bounds(truncation.scales);
  }

  ColumnTransform transform_for(const Vector& row_weights, const Bounds& limits) const {
    ColumnTransform found = standardize(*columns, limits, row_weights, fit_intercept, pool);
    if (found.scale.allFinite()) return found;
    require_finite(x);
    // Rows of no weight may hold anything, so they are clipped to the range of the others.
    found = standardize(*columns, narrowed_to_weighted_rows(limits), row_weights, fit_intercept, pool);
    require(found.scale.allFinite(), "X has values so large that their squares overflow; rescale it");
    return found;
  }

  /// z / n for a censored equation.
  double censored_share(double z) const { return feasible_z(std::max(z, 0.5), n, n * y.tied, n) / n; }
  bool mostly_tied() const { return detail::mostly_tied(1, y.tied) && y.tied < 1 - rank_slack; }

  MatrixView x;
  ThreadPool& pool;
  bool fit_intercept;
  std::unique_ptr<Columns> columns;
  /// The truncation, and its bounds on all the rows.
  Truncation truncation;
  Bounds bounds;
  ColumnTransform transform;
  /// Padded with zeros, and summing to 1.
  Vector weights;
  ScaledResponse y;
  /// The `sample_size`.
  double n = 0;
  /// The variance of a row over that of a weighted mean: Kish's count for sampling weights, and else n.
  double variance_divisor = 0;

 private:
  void set_weights(const Dataset& data, WeightType type) {
    weights = Vector::Zero(padded(data.rows()));
    double total = 0, squares = 0;
    for (Index row = 0; row < data.rows(); ++row) total += data.weight(row);
    require_usable_total(total);
    for (Index row = 0; row < data.rows(); ++row) squares += square(weights[row] = data.weight(row) / total);
    n = sample_size((weights.array() > 0).count(), total, type);
    // Rounded, so that equal weights give the count of rows exactly.
    variance_divisor =
        data.weights == nullptr || type == WeightType::frequency ? n : static_cast<float>(1 / squares);
  }

  void require_finite_columns() const {
    const ColumnTransform identity{{}, Vector::Zero(columns->cols), {}};
    Vector means = identity.centre;
    columns->add_cross(identity, columns->all, {weights.data()}, {means.data()}, false, pool);
    if (!means.allFinite()) require_finite(x);
  }

  Bounds narrowed_to_weighted_rows(const Bounds& limits) const {
    // A sparse X has zeros that are not visited.
    const double first = columns->is_dense() ? infinity : 0;
    Bounds range{Vector::Constant(columns->cols, first), Vector::Constant(columns->cols, -first)};
    for_each_entry(x, pool, [&](Index row, Index column, double value) {
      if (weights[row] == 0) return;
      range.lower[column] = std::min(range.lower[column], value);
      range.upper[column] = std::max(range.upper[column], value);
    });
    if (limits.empty()) return range;
    return {range.lower.cwiseMax(limits.lower).cwiseMin(limits.upper),
            range.upper.cwiseMax(limits.lower).cwiseMin(limits.upper)};
  }

  std::optional<RobustScales> scales_;
};

}  // namespace ahuber::detail
