#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ahuber/detail/penalized/working_columns.hpp"

namespace ahuber::detail {

/// Bounds on X' (w psi) for every column from a copy of a dense X in one byte an entry, which is an eighth of
/// the memory traffic. With A = sqrt(w) X = Q + E and v = sqrt(w) psi = c v0 + u, where A'v0 is known
/// exactly, |A'v - c A'v0 - Q'u| <= |E| |u| column by column. The caller computes exactly what the bound
/// leaves in doubt.
class ColumnScreen {
 public:
  ColumnScreen(WorkingColumns& columns, const Vector& weights)
      : columns_(columns),
        cols_(columns.source.cols),
        length_(round_up(columns.source.rows, 64)),
        tiles_(divide_up(length_, tile_rows)),
        roots_(Vector::Zero(length_)),
        reference_(roots_),
        offset_(roots_),
        reference_gradient_(Vector::Zero(cols_)),
        errors_(cols_),
        steps_(cols_, tiles_),
        entries_(length_ * cols_),
        rounded_(length_) {
    roots_.head(columns.length) = weights.cwiseSqrt();
    Matrix squared_errors(cols_, tiles_);
    const Index groups = divide_up(cols_, group_columns);
    std::vector<Matrix> buffers(columns.pool.size());
    columns.pool.run(groups * tiles_, [&](Index task, int worker) {
      const Index first = task % groups * group_columns;
      round_tile({first, std::min(first + group_columns, cols_)}, task / groups, buffers[worker],
                 squared_errors);
    });
    errors_.setZero();
    for (Index tile = 0; tile < tiles_; ++tile) errors_ += squared_errors.col(tile);
    errors_ = errors_.cwiseSqrt();
  }

  /// Records an exact negative gradient, for scores w psi. The bounds are tight while the scores stay near a
  /// multiple of these.
  void set_reference(const Vector& score, const double* negative_gradient) {
    unweigh(score, reference_);
    reference_gradient_ = Eigen::Map<const Vector>(negative_gradient, cols_);
  }

  /// Writes an estimate of each negative gradient, and returns the factor by which `errors()` bound how far
  /// off they are.
  double estimate(const Vector& score, double* negative_gradient) {
    unweigh(score, offset_);
    const double norm = dot(reference_, reference_),
                 multiple = norm > 0 ? dot(offset_, reference_) / norm : 0;
    offset_ -= multiple * reference_;
    const double size = std::sqrt(dot(offset_, offset_));
    Vector units(tiles_);
    for (Index tile = 0; tile < tiles_; ++tile) {
      const Range rows = rows_of_tile(tile);
      units[tile] = std::max(offset_.segment(rows.begin, rows.size()).cwiseAbs().maxCoeff() / 32767, 1e-300);
      const double inverse = 1 / units[tile];
      for (Index row = rows.begin; row < rows.end; ++row) {
        rounded_[row] = static_cast<std::int16_t>(nearest(offset_[row] * inverse));
        offset_[row] -= rounded_[row] * units[tile];
      }
    }
    // Columns have unit length, so rounding u adds at most its own error to each.
    rounding_error_ = 1.1 * std::sqrt(dot(offset_, offset_));
    const Index step = round_up(divide_up(cols_, length_ * cols_ > 1000000 ? 4 : 1), 4);
    columns_.pool.run(divide_up(cols_, step), [&](Index piece, int) {
      const Range part{piece * step, std::min(cols_, (piece + 1) * step)};
      for (Index column = part.begin; column < part.end; ++column)
        negative_gradient[column] = multiple * reference_gradient_[column];
      for (Index tile = 0; tile < tiles_; ++tile) add_tile(tile, part, units[tile], negative_gradient);
    });
    return size;
  }

  const Vector& errors() const { return errors_; }
  /// To be added to each bound.
  double rounding_error() const { return rounding_error_; }

 private:
  /// 127 * 32767 * 512 fits in 32 bits.
  static constexpr Index tile_rows = 512, group_columns = 64;

  /// Adding and removing 1.5 * 2^52 rounds with instructions that every level can vectorise.
  static constexpr double rounding_shift = 6755399441055744.0;
  static double nearest(double value) { return (value + rounding_shift) - rounding_shift; }

  static double dot(const Vector& left, const Vector& right) {
    double sum = 0;
    add_dots(PlainLines{left.data()}, {0, 1}, {0, left.size()}, {right.data()}, {&sum});
    return sum;
  }

  Range rows_of_tile(Index tile) const {
    return {tile * tile_rows, std::min(length_, (tile + 1) * tile_rows)};
  }
  Index start_of(Index tile, Index column) const {
    return tile * tile_rows * cols_ + column * rows_of_tile(tile).size();
  }

  void unweigh(const Vector& score, Vector& out) const {
    for (Index row = 0; row < columns_.length; ++row) out[row] = score[row] / std::max(roots_[row], 1e-300);
  }

  void round_tile(Range group, Index tile, Matrix& buffer, Matrix& squared_errors) {
    const Range rows = rows_of_tile(tile);
    if (buffer.size() == 0) buffer = Matrix::Zero(tile_rows + line_padding, group_columns);
    double* targets[group_columns];
    for (Index position = 0; position < group.size(); ++position)
      targets[position] = buffer.col(position).data();
    columns_.source.load(columns_.transform, ColumnList(columns_.source.all).part(group),
                         {rows.begin, std::min(rows.end, columns_.source.rows)}, targets);
    const Index count = rows.size();
    for (Index column = group.begin; column < group.end; ++column) {
      double* values = targets[column - group.begin];
      Doubles largest = Doubles::zero(), squares = largest;
      for (Index row = 0; row < count; row += Doubles::width) {
        const Doubles weighted = Doubles::load(values + row) * Doubles::load(&roots_[rows.begin + row]);
        weighted.store(values + row);
        largest = max(largest, abs(weighted));
      }
      const double step = steps_(column, tile) = std::max(largest.largest() / 127, 1e-300);
      const Doubles inverse = Doubles::all(1 / step), shift = Doubles::all(rounding_shift);
      for (Index row = 0; row < count; row += Doubles::width) {
        const Doubles exact = Doubles::load(values + row) * inverse, whole = (exact + shift) - shift;
        whole.store(values + row);
        squares = multiply_add(exact - whole, exact - whole, squares);
      }
      std::int8_t* target = &entries_[start_of(tile, column)];
      for (Index row = 0; row < count; ++row)
        target[row] = static_cast<std::int8_t>(static_cast<int>(values[row]));
      squared_errors(column, tile) = squares.sum() * step * step;
    }
  }

  void add_tile(Index tile, Range part, double unit, double* negative_gradient) const {
    const Index count = rows_of_tile(tile).size() / 64 * 64;
    const std::int16_t* values = &rounded_[tile * tile_rows];
    const std::int8_t* entries = &entries_[start_of(tile, part.begin)];
    for (Index column = part.begin; column < part.end; ++column, entries += count) {
      std::int32_t sum = 0;
      for (Index row = 0; row < count; ++row) sum += static_cast<std::int16_t>(entries[row]) * values[row];
      negative_gradient[column] += sum * unit * steps_(column, tile);
    }
  }

  WorkingColumns& columns_;
  const Index cols_, length_, tiles_;
  Vector roots_, reference_, offset_, reference_gradient_, errors_;
  Matrix steps_;
  Eigen::Matrix<std::int8_t, Eigen::Dynamic, 1> entries_;
  std::vector<std::int16_t> rounded_;
  double rounding_error_ = 0;
};

}  // namespace ahuber::detail
