#pragma once

#include <numeric>
#include <vector>

#include "ahuber/detail/data/column_transform.hpp"
#include "ahuber/detail/data/matrix_view.hpp"
#include "ahuber/detail/linalg/line_products.hpp"

namespace ahuber::detail {

using Indices = std::vector<Index>;

/// Column numbers that someone else owns.
struct ColumnList {
  const Index* data;
  Index size;

  ColumnList(const Index* first, Index count) : data(first), size(count) {}
  ColumnList(const Indices& indices) : data(indices.data()), size(static_cast<Index>(indices.size())) {}
  Index operator[](Index position) const { return data[position]; }
  ColumnList part(Range range) const { return {data + range.begin, range.size()}; }
};

/// X as the penalised solvers see it. Products are with the clipped and centred columns; scaling is left to
/// the caller. Vectors over rows are padded, with zeros in those that are read.
class Columns {
 public:
  Columns(Index row_count, Index column_count) : rows(row_count), cols(column_count), all(cols) {
    std::iota(all.begin(), all.end(), 0);
  }
  Columns(const Columns&) = delete;
  Columns& operator=(const Columns&) = delete;
  virtual ~Columns() = default;

  /// out[v][k] += column list[k] . vectors[v]; with `squared`, of the column's squares.
  virtual void add_cross(const ColumnTransform& transform, ColumnList list, InVectors vectors, OutVectors out,
                         bool squared, ThreadPool& pool) const = 0;
  /// out += sum of coefs[k] * column list[k].
  virtual void add_multiple(const ColumnTransform& transform, ColumnList list, const double* coefs,
                            double* out, ThreadPool& pool) const = 0;
  /// Writes those rows of column list[k], scaled too, from targets[k] on.
  virtual void load(const ColumnTransform& transform, ColumnList list, Range range,
                    double* const* targets) const = 0;
  /// The entries that a product with these columns reads.
  virtual Index entries(ColumnList list) const = 0;
  virtual Index bytes() const = 0;
  virtual bool is_dense() const = 0;
  /// Whether products would be faster on a contiguous copy of the columns.
  virtual bool gains_by_copies() const = 0;

  const Index rows, cols;
  Indices all;
};

/// Weighted means and standard deviations of the clipped columns, for padded weights that sum to 1. Without
/// an intercept nothing is centred, and the root mean square stands in. A column that does not vary gets a
/// scale of zero.
inline ColumnTransform standardize(const Columns& columns, Bounds bounds, const Vector& weights, bool centred,
                                   ThreadPool& pool) {
  ColumnTransform transform{std::move(bounds), Vector::Zero(columns.cols), Vector::Ones(columns.cols)};
  const auto average = [&](bool squared) {
    Vector sums = Vector::Zero(columns.cols);
    columns.add_cross(transform, columns.all, {weights.data()}, {sums.data()}, squared, pool);
    return sums;
  };
  if (centred) {
    // Means are taken about one of the rows, so that a constant column centres to exact zeros.
    const Index pivot = std::max_element(weights.data(), weights.data() + columns.rows) - weights.data();
    Vector row(columns.cols);
    std::vector<double*> targets(columns.cols);
    for (const Index column : columns.all) targets[column] = &row[column];
    columns.load(transform, columns.all, {pivot, pivot + 1}, targets.data());
    transform.centre = row;
    transform.centre += average(false);
  }
  const Vector variances = average(true);
  // A column such as the row sums of shares varies only by the rounding of its mean.
  constexpr double rounding = 8 * epsilon;
  for (const Index column : columns.all) {
    transform.scale[column] = variances[column] > square(rounding * transform.centre[column])
                                  ? 1 / std::sqrt(variances[column])
                                  : 0;
    // The caller finds the cause: NaN, inf or overflow.
    if (!std::isfinite(variances[column])) transform.scale[column] = infinity;
  }
  return transform;
}

}  // namespace ahuber::detail
