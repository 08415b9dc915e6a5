#pragma once

#include <cmath>
#include <utility>

#include "ahuber/detail/linalg/panel_products.hpp"
#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber::detail {

/// A = R'R over the columns that are independent of the ones before them. The others are skipped, and are
/// zero in every solution. Eigen's factorisations can neither skip in order nor be interrupted.
class Cholesky {
 public:
  Cholesky() = default;

  /// Reads the upper triangle of `matrix`, and skips column j when its pivot is at most `least_pivots[j]`.
  Cholesky(Matrix matrix, Vector least_pivots, ThreadPool& pool)
      : upper_(std::move(matrix)), pivots_(std::move(least_pivots)), reciprocals_(upper_.cols()) {
    for (Index first = 0; first < size(); first += band) {
      const Index end = std::min(first + band, size());
      if (first > 0) subtract_finished_rows(first, end, pool);
      for (Index col = first; col < end; ++col) factor_column(first, col, pivots_[col]);
      if (end < size()) solve_band(first);
    }
  }

  Index size() const { return upper_.cols(); }
  Index rank() const { return (reciprocals_.array() > 0).count(); }
  bool skipped(Index col) const { return reciprocals_[col] == 0; }
  /// The squared distance of a column from the span of the kept columns before it.
  double pivot(Index col) const { return pivots_[col]; }
  /// That as a share of the column's squared length.
  double own_share(Index col) const {
    return pivots_[col] / (pivots_[col] + dot(&upper_(0, col), &upper_(0, col), col));
  }

  /// R^-T v, whose squared norm is v' A^-1 v.
  Vector whiten(Vector values) const {
    forward(0, size(), values.data());
    return values;
  }

  /// R^-1 v
  Vector unwhiten(Vector values) const {
    backward(size(), values.data());
    return values;
  }

  Vector solve(Vector values) const { return unwhiten(whiten(std::move(values))); }

  /// R v times `scale`, where the squared norm of R v is v' A v.
  Vector root_times(const double* values, double scale) const {
    Vector product = Vector::Zero(size());
    for (Index col = 0; col < size(); ++col) {
      const double value = skipped(col) ? 0 : scale * values[col], *column = &upper_(0, col);
      for (Index row = 0; row <= col; ++row) product[row] += value * column[row];
    }
    return product;
  }

  /// R' v, over the columns kept.
  Vector root_transposed_times(Vector values) const {
    for (Index col = size(); col-- > 0;)
      values[col] = skipped(col) ? 0 : dot(&upper_(0, col), values.data(), col + 1);
    return values;
  }

  /// R', which is lower triangular, with A = R'R over the skipped columns too.
  Matrix lower_root() && {
    upper_.transposeInPlace();
    upper_.triangularView<Eigen::StrictlyUpper>().setZero();
    return std::move(upper_);
  }

  /// R^-1: upper triangular, with A^-1 = R^-1 R^-T.
  Matrix inverse_root(ThreadPool& pool) const {
    Matrix inverse = Matrix::Identity(size(), size());
    const auto task = [&](Index group, int) {
      // The longest columns go first, which evens out the threads.
      const Index first = (divide_up(size(), band) - 1 - group) * band,
                  width = std::min(band, size() - first);
      Eigen::Matrix<double, band, band> solved;
      for (Index top = first; top >= 0; top -= band) {
        const Index end = std::min(top + band, size());
        for (Index col = first; col < first + width; ++col) {
          for (Index row = std::min(col + 1, end); row-- > top;) eliminate(top, row, inverse.col(col).data());
        }
        if (top == 0) break;
        solved.topLeftCorner(end - top, width) = inverse.block(top, first, end - top, width);
        subtract_product(panel_of(upper_).middle(top, band), top, panel_of(solved).middle(0, width),
                         &inverse(0, first), size());
        if (top % (8 * band) == 0) pool.poll();
      }
    };
    pool.run(divide_up(size(), band), task, size() > 128);
    return inverse;
  }

  /// A^-1
  Matrix inverse(ThreadPool& pool) const { return times_transpose(inverse_root(pool), pool); }

  /// U U' for an upper triangular U.
  static Matrix times_transpose(const Matrix& upper, ThreadPool& pool) {
    const Index size = upper.cols();
    Matrix lower = Matrix::Zero(round_up(size, band), size), product = Matrix::Zero(size, size);
    lower.topRows(size) = upper.transpose();
    const auto task = [&](Index group, int) {
      const Index first = group * band;
      const Panel<double> below{&lower(first, 0), size, lower.rows()};
      add_cross_product(below.middle(0, first + band), below.middle(first, band), lower.rows() - first,
                        &product(0, first), size);
    };
    pool.run(divide_up(size, band), task, size > 128);
    return product.selfadjointView<Eigen::Upper>();
  }

 private:
  static constexpr Index band = row_multiple<double>;

  void forward(Index first, Index end, double* values) const {
    for (Index row = first; row < end; ++row) {
      values[row] = (values[row] - dot(&upper_(first, row), values + first, row - first)) * reciprocals_[row];
    }
  }

  /// Solves for one entry, and takes it out of those from `top` up to it.
  void eliminate(Index top, Index row, double* values) const {
    const double solved = values[row] *= reciprocals_[row];
    const double* column = &upper_(0, row);
    Index above = top;
    for (; above + Doubles::width <= row; above += Doubles::width) {
      multiply_add(Doubles::load(column + above), Doubles::all(-solved), Doubles::load(values + above))
          .store(values + above);
    }
    for (; above < row; ++above) values[above] -= solved * column[above];
  }

  void backward(Index end, double* values) const {
    for (Index row = end - 1; row >= 0; --row) eliminate(0, row, values);
  }

  static double dot(const double* left, const double* right, Index length) {
    Index at = 0;
    double sum = 0;
    if (length >= Doubles::width) {
      Doubles sums = Doubles::zero();
      for (; at + Doubles::width <= length; at += Doubles::width) {
        sums = multiply_add(Doubles::load(left + at), Doubles::load(right + at), sums);
      }
      sum = sums.sum();
    }
    for (; at < length; ++at) sum += left[at] * right[at];
    return sum;
  }

  void factor_column(Index first, Index col, double least_pivot) {
    double* column = &upper_(0, col);
    forward(first, col, column);
    pivots_[col] = column[col] - dot(column + first, column + first, col - first);
    const bool kept = pivots_[col] > least_pivot;
    column[col] = kept ? std::sqrt(pivots_[col]) : 0;
    reciprocals_[col] = kept ? 1 / column[col] : 0;
  }

  void subtract_finished_rows(Index first, Index end, ThreadPool& pool) {
    const Panel<double> finished = panel_of(upper_);
    const auto task = [&](Index group, int) {
      const Panel<double> right = finished.middle(first + group * band, band);
      Eigen::Matrix<double, band, band> sums = Eigen::Matrix<double, band, band>::Zero();
      add_cross_product(finished.middle(first, band), right, first, sums.data(), band);
      upper_.block(first, first + group * band, end - first, right.cols) -=
          sums.topLeftCorner(end - first, right.cols);
    };
    pool.run(divide_up(size() - first, band), task, first * (size() - first) > 20000);
  }

  void solve_band(Index first) {
    Matrix inverse = Matrix::Zero(band, band);
    Vector unit(first + band);
    for (Index col = 0; col < band; ++col) {
      unit.tail(band) = Vector::Unit(band, col);
      forward(first, first + band, unit.data());
      inverse.col(col) = unit.tail(band);
    }
    const Index rest = size() - first - band;
    const Matrix pending = upper_.block(first, first + band, band, rest);
    multiply_panels(panel_of(inverse), band, panel_of(pending), &upper_(first, first + band), size());
  }

  Matrix upper_;
  Vector pivots_, reciprocals_;
};

}  // namespace ahuber::detail
