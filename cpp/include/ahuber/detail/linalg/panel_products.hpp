// Register-blocked products of tall, column-major panels. They need no packing, which is most of the cost of
// a general product when one side has only a few columns.
#pragma once

#include <algorithm>
#include <limits>

#include "ahuber/detail/linalg/simd.hpp"

namespace ahuber::detail {

/// Columns that start `stride` elements apart.
template <class Scalar>
struct Panel {
  const Scalar* data;
  Index cols, stride;

  const Scalar* col(Index index) const { return data + index * stride; }
  Panel middle(Index first, Index count) const { return {col(first), std::min(count, cols - first), stride}; }
};

template <class Stored>
Panel<typename Stored::Scalar> panel_of(const Stored& matrix) {
  return {matrix.data(), matrix.cols(), matrix.outerStride()};
}

/// The lengths of the first `count` rows, with no overflow in any units.
inline Vector row_lengths(Panel<double> panel, Index count) {
  const auto column = [&](Index col) { return VectorView(panel.col(col), count).array(); };
  Vector largest = Vector::Constant(count, std::numeric_limits<double>::min());
  for (Index col = 0; col < panel.cols; ++col) largest = largest.array().max(column(col).abs());
  Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(count);
  const Eigen::ArrayXd scale = largest.array().inverse();
  for (Index col = 0; col < panel.cols; ++col) sums += (column(col) * scale).square();
  largest.array() *= sums.sqrt();
  return largest;
}

inline constexpr int wide_group = 6;
inline constexpr int narrow_group = accumulator_registers / wide_group;

/// Panel heights are multiples of this, at every vector width.
template <class Scalar>
inline constexpr Index row_multiple = 256 / sizeof(Scalar);

/// Calls `emit(row, column, pack)` with every pack of `left * right`.
template <int Columns, class Scalar, class Emit>
AHUBER_KERNEL void product_kernel(Panel<Scalar> left, Index rows, Panel<Scalar> right, const Emit& emit) {
  using Packed = Pack<Scalar>;
  assert_padded<Scalar>(rows, narrow_group);
  for (Index row = 0; row < rows; row += narrow_group * Packed::width) {
    Packed sums[Columns][narrow_group];
    unroll<Columns>([&](int k) { unroll<narrow_group>([&](int i) { sums[k][i] = Packed::zero(); }); });
    for (Index inner = 0; inner < left.cols; ++inner) {
      Packed values[narrow_group];
      unroll<narrow_group>(
          [&](int i) { values[i] = Packed::load(left.col(inner) + row + i * Packed::width); });
      unroll<Columns>([&](int k) {
        const Packed factor = Packed::all(right.col(k)[inner]);
        unroll<narrow_group>([&](int i) { sums[k][i] = multiply_add(values[i], factor, sums[k][i]); });
      });
    }
    unroll<Columns>(
        [&](int k) { unroll<narrow_group>([&](int i) { emit(row + i * Packed::width, k, sums[k][i]); }); });
  }
}

/// Calls `emit(row, column, pack)` with every pack of `left * right`, for any number of columns.
template <class Scalar, class Emit>
void for_each_product(Panel<Scalar> left, Index rows, Panel<Scalar> right, const Emit& emit) {
  for (Index first = 0; first < right.cols; first += wide_group) {
    const auto shifted = [emit, first](Index row, int k, Pack<Scalar> value) { emit(row, first + k, value); };
    with_constant<wide_group>(right.cols - first, [&](auto columns) {
      product_kernel<decltype(columns)::value>(left, rows, right.middle(first, columns), shifted);
    });
  }
}

/// out = left * right
inline void multiply_panels(Panel<double> left, Index rows, Panel<double> right, double* out,
                            Index out_stride) {
  for_each_product(left, rows, right,
                   [=](Index row, Index col, Doubles value) { value.store(out + col * out_stride + row); });
}

/// out -= left * right
inline void subtract_product(Panel<double> left, Index rows, Panel<double> right, double* out,
                             Index out_stride) {
  for_each_product(left, rows, right, [=](Index row, Index col, Doubles value) {
    double* target = out + col * out_stride + row;
    (Doubles::load(target) - value).store(target);
  });
}

/// Adds to `out` the rows' squared norms in `left * upper`, over the `wide_group` columns from `first`.
template <class Scalar>
void add_row_norms(Panel<Scalar> left, Index rows, Panel<Scalar> upper, Index first, Scalar* out) {
  const auto add = [out](Index row, int, Pack<Scalar> value) {
    multiply_add(value, value, Pack<Scalar>::load(out + row)).store(out + row);
  };
  with_constant<wide_group>(upper.cols - first, [&](auto columns) {
    product_kernel<decltype(columns)::value>(left.middle(0, first + columns), rows,
                                             upper.middle(first, columns), add);
  });
}

template <int Lefts, int Rights, class Scalar>
AHUBER_KERNEL void cross_kernel(Panel<Scalar> left, Panel<Scalar> right, Index rows, double* out,
                                Index out_stride) {
  using Packed = Pack<Scalar>;
  Packed sums[Rights][Lefts];
  unroll<Rights>([&](int k) { unroll<Lefts>([&](int j) { sums[k][j] = Packed::zero(); }); });
  for (Index row = 0; row < rows; row += Packed::width) {
    Packed values[Rights];
    unroll<Rights>([&](int k) { values[k] = Packed::load(right.col(k) + row); });
    unroll<Lefts>([&](int j) {
      const Packed factor = Packed::load(left.col(j) + row);
      unroll<Rights>([&](int k) { sums[k][j] = multiply_add(values[k], factor, sums[k][j]); });
    });
  }
  unroll<Rights>([&](int k) { unroll<Lefts>([&](int j) { out[k * out_stride + j] += sums[k][j].sum(); }); });
}

/// out += left' * right
template <class Scalar>
void add_cross_product(Panel<Scalar> left, Panel<Scalar> right, Index rows, double* out, Index out_stride) {
  assert_padded<Scalar>(rows);
  for (Index k = 0; k < right.cols; k += narrow_group) {
    with_constant<narrow_group>(right.cols - k, [&](auto rights) {
      for (Index j = 0; j < left.cols; j += wide_group) {
        with_constant<wide_group>(left.cols - j, [&](auto lefts) {
          cross_kernel<decltype(lefts)::value, decltype(rights)::value>(
              left.middle(j, lefts), right.middle(k, rights), rows, out + k * out_stride + j, out_stride);
        });
      }
    });
  }
}

}  // namespace ahuber::detail
