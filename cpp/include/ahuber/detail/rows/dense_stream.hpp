// Products of X with one or two vectors, read straight from the caller's memory. They do so little arithmetic
// that copying the rows to a tile would double their time.
#pragma once

#include <algorithm>

#include "ahuber/detail/data/working_coordinates.hpp"
#include "ahuber/detail/linalg/panel_products.hpp"

namespace ahuber::detail {

template <class Scalar>
bool can_stream(const DenseView<Scalar>& x, const WorkingCoordinates& coordinates) {
  const bool contiguous = x.row_stride == 1 || (x.col_stride == 1 && x.cols >= Doubles::width);
  return contiguous && x.cols > 0 && coordinates.bounds.empty() && coordinates.derived.empty();
}

/// `count` rows, a multiple of `row_multiple`, of an X that `can_stream`.
template <class Scalar>
class Stream {
 public:
  Stream(const DenseView<Scalar>& x, const WorkingCoordinates& coordinates, Index first_row, Index count,
         Vector& spare)
      : x_{x.at(first_row, 0), count, x.cols, x.row_stride, x.col_stride},
        coordinates_(coordinates),
        padded_(round_up(x.cols, width)),
        spare_(spare) {
    spare_.resize(2 * padded_);
  }

  /// out = X coefs
  void multiply(const double* coefs, double* out) {
    // Each pack of a row meets its own pack of slopes. The last pack overlaps the one before, so its slopes
    // start with zeros.
    spare_.setZero();
    for (Index col = 0; col < x_.cols; ++col)
      spare_[slot(col)] = coefs[col + coordinates_.offset()] * coordinates_.scale[col];
    std::fill_n(out, x_.rows, coordinates_.intercept ? coefs[0] : 0.0);
    if (x_.row_stride != 1) return multiply_rows(out);
    for (Index col = 0; col < x_.cols; col += group) {
      with_constant<group>(x_.cols - col,
                           [&](auto columns) { multiply_columns<decltype(columns)::value>(col, out); });
    }
  }

  /// Adds X' values to `Count` columns of sums.
  template <int Count>
  void add_cross(Panel<double> values, double* sums) {
    spare_.setZero();
    if (x_.row_stride != 1) {
      cross_rows<Count>(values);
    } else {
      for (Index col = 0; col < x_.cols; col += group) {
        with_constant<group>(x_.cols - col, [&](auto columns) {
          cross_columns<decltype(columns)::value, Count>(col, values);
        });
      }
    }
    for (int k = 0; k < Count; ++k, sums += coordinates_.size()) {
      if (coordinates_.intercept) sums[0] += total(values.col(k));
      const double* unscaled = spare_.data() + k * padded_;
      for (Index col = 0; col < x_.cols; ++col)
        sums[col + coordinates_.offset()] += unscaled[slot(col)] * coordinates_.scale[col];
    }
  }

 private:
  static constexpr int width = Doubles::width, group = 4;

  Index slot(Index col) const { return col < padded_ - width ? col : col + padded_ - x_.cols; }

  double total(const double* values) const {
    Doubles sum = Doubles::zero();
    for (Index row = 0; row < x_.rows; row += width) sum += Doubles::load(values + row);
    return sum.sum();
  }

  AHUBER_KERNEL void multiply_rows(double* out) const {
    const DenseView<Scalar> x = x_;
    const double *centres = coordinates_.centre.data(), *slopes = spare_.data();
    for (Index row = 0; row < x.rows; row += width) {
      Doubles sums[width];
      unroll<width>([&](int i) { sums[i] = Doubles::zero(); });
      for (Index next = 0; next < x.cols; next += width) {
        const Index col = std::min(next, x.cols - width);
        const Doubles centre = Doubles::load(centres + col), slope = Doubles::load(slopes + next);
        unroll<width>([&](int i) {
          prefetch(x.at(row, 0), (col + i) * width + prefetch_distance<Scalar>);
          sums[i] = multiply_add(load_doubles(x.at(row + i, 0) + col) - centre, slope, sums[i]);
        });
      }
      transpose(sums);
      Doubles fitted = Doubles::load(out + row);
      unroll<width>([&](int i) { fitted += sums[i]; });
      fitted.store(out + row);
    }
  }

  template <int Count>
  AHUBER_KERNEL void cross_rows(Panel<double> values) {
    constexpr int height = accumulator_registers / 3;
    const DenseView<Scalar> x = x_;
    const Index padded = padded_;
    const double* centres = coordinates_.centre.data();
    double* out = spare_.data();
    for (Index row = 0; row < x.rows; row += height) {
      Doubles factors[Count][height];
      unroll<Count>([&](int k) {
        unroll<height>([&](int i) { factors[k][i] = Doubles::all(values.col(k)[row + i]); });
      });
      for (Index next = 0; next < x.cols; next += width) {
        const Index col = std::min(next, x.cols - width);
        const Doubles centre = Doubles::load(centres + col);
        Doubles sums[Count];
        unroll<Count>([&](int k) { sums[k] = Doubles::zero(); });
        unroll<height>([&](int i) {
          const Doubles value = load_doubles(x.at(row + i, 0) + col) - centre;
          unroll<Count>([&](int k) { sums[k] = multiply_add(value, factors[k][i], sums[k]); });
        });
        unroll<Count>([&](int k) {
          (sums[k] + Doubles::load(out + k * padded + next)).store(out + k * padded + next);
        });
      }
    }
  }

  template <int Columns>
  AHUBER_KERNEL void multiply_columns(Index first, double* out) const {
    const DenseView<Scalar> x = x_;
    // The next group of columns, which after the last one is the first of the next block.
    const Index ahead = first + group < x.cols ? group * x.col_stride : x.rows - first * x.col_stride;
    Doubles centres[Columns], slopes[Columns];
    unroll<Columns>([&](int j) {
      centres[j] = Doubles::all(coordinates_.centre[first + j]);
      slopes[j] = Doubles::all(spare_[slot(first + j)]);
    });
    for (Index row = 0; row < x.rows; row += width) {
      Doubles sum = Doubles::load(out + row);
      unroll<Columns>([&](int j) {
        const Scalar* source = x.at(0, first + j) + row;
        prefetch(source, ahead);
        sum = multiply_add(load_doubles(source) - centres[j], slopes[j], sum);
      });
      sum.store(out + row);
    }
  }

  template <int Columns, int Count>
  AHUBER_KERNEL void cross_columns(Index first, Panel<double> values) {
    const DenseView<Scalar> x = x_;
    Doubles centres[Columns], sums[Columns][Count];
    unroll<Columns>([&](int j) {
      centres[j] = Doubles::all(coordinates_.centre[first + j]);
      unroll<Count>([&](int k) { sums[j][k] = Doubles::zero(); });
    });
    for (Index row = 0; row < x.rows; row += width) {
      unroll<Columns>([&](int j) {
        const Doubles value = load_doubles(x.at(0, first + j) + row) - centres[j];
        unroll<Count>(
            [&](int k) { sums[j][k] = multiply_add(value, Doubles::load(values.col(k) + row), sums[j][k]); });
      });
    }
    unroll<Columns>([&](int j) {
      unroll<Count>([&](int k) { spare_[k * padded_ + slot(first + j)] = sums[j][k].sum(); });
    });
  }

  DenseView<Scalar> x_;
  const WorkingCoordinates& coordinates_;
  Index padded_;
  Vector& spare_;
};

}  // namespace ahuber::detail
