// Register-blocked products of tall, column-major panels. They need no packing, which is most of the cost of
// a general product when one side has only a few columns.
#pragma once

#include <algorithm>
#include <cstdint>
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
  if (panel.cols == 0) return Vector::Zero(count);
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

/// Calls `emit(row, column, pack)` with every pack of `left * right`. `Left` has `cols` and `col`, as a panel
/// does.
template <int Columns, class Left, class Scalar, class Emit>
AHUBER_KERNEL void product_kernel(Left left, Index rows, Panel<Scalar> right, const Emit& emit) {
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
template <class Left, class Scalar, class Emit>
void for_each_product(Left left, Index rows, Panel<Scalar> right, const Emit& emit) {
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

/// Memory that will be read next, in runs of one double for each row. Kernels that work in the cache fetch
/// one run each, so that the bus is not idle meanwhile.
struct Lookahead {
  std::uintptr_t address = 0;
  Index runs = 0, bytes_between = 0;

  /// The next run, or `otherwise`.
  const double* take(const void* otherwise) {
    if (runs == 0) return static_cast<const double*>(otherwise);
    --runs;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<const double*>(
        std::exchange(address, address + static_cast<std::uintptr_t>(bytes_between)));
  }
};

/// `cross_kernel` meets this many columns on the left with this many on the right.
inline constexpr int left_group = 4, right_group = accumulator_registers / left_group;
/// Columns on the right that stay in the first cache while those on the left go by.
inline constexpr Index strip_width = 12;

template <int Lefts, int Rights, class Scalar>
AHUBER_KERNEL void cross_kernel(const Scalar* left, Index left_stride, const Scalar* right,
                                Index right_stride, Index rows, double* out, Index out_stride,
                                const double* ahead) {
  using Packed = Pack<Scalar>;
  Packed sums[Rights][Lefts];
  unroll<Rights>([&](int k) { unroll<Lefts>([&](int j) { sums[k][j] = Packed::zero(); }); });
  for (Index row = 0; row < rows; row += Packed::width) {
    prefetch(ahead, row);
    Packed values[Rights];
    unroll<Rights>([&](int k) { values[k] = Packed::load(right + k * right_stride + row).held(); });
    unroll<Lefts>([&](int j) {
      const Packed factor = Packed::load(left + j * left_stride + row).held();
      unroll<Rights>([&](int k) { sums[k][j] = multiply_add(values[k], factor, sums[k][j]); });
    });
  }
  unroll<Rights>([&](int k) {
    if constexpr (Lefts == left_group) {
      add_four_sums(sums[k], out + k * out_stride);
    } else {
      unroll<Lefts>([&](int j) { out[k * out_stride + j] += sums[k][j].sum(); });
    }
  });
}

/// out += left' * right. Entry (j, k) may be left out where j > k + `diagonal`.
template <class Scalar>
void add_cross_product(Panel<Scalar> left, Panel<Scalar> right, Index rows, double* out, Index out_stride,
                       Lookahead* ahead = nullptr, Index diagonal = std::numeric_limits<int>::max()) {
  assert_padded<Scalar>(rows);
  Lookahead none;
  if (ahead == nullptr) ahead = &none;
  for (Index strip = 0; strip < right.cols; strip += strip_width) {
    const Index end = std::min(strip + strip_width, right.cols);
    for (Index j = 0; j < std::min(left.cols, end + diagonal); j += left_group) {
      with_constant<left_group>(left.cols - j, [&](auto lefts) {
        for (Index k = std::max(strip, j - diagonal), count = 0; k < end; k += count) {
          // A last column on its own would keep too few sums in flight.
          count = end - k == right_group + 1 ? right_group - 1 : right_group;
          with_constant<right_group>(std::min(count, end - k), [&](auto rights) {
            cross_kernel<decltype(lefts)::value, decltype(rights)::value>(
                left.col(j), left.stride, right.col(k), right.stride, rows, out + k * out_stride + j,
                out_stride, ahead->take(right.col(k)));
          });
        }
      });
    }
  }
}

}  // namespace ahuber::detail
