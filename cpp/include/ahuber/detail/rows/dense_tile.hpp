// Copies a few rows of X, in any layout and precision, into a cache-sized column-major tile. The
// kernels that do much arithmetic are written once, for that tile.
#pragma once

#include "ahuber/detail/data/working_coordinates.hpp"
#include "ahuber/detail/linalg/panel_products.hpp"

namespace ahuber::detail {

template <class Scalar, class Target, bool Clipped>
struct TileLoader {
  const DenseView<Scalar>& x;
  const WorkingCoordinates& coordinates;
  Index first_row, count;
  /// Where X's first column goes.
  Target* tile;
  Index stride;

  void by_columns(Index rows) const {
    for (Index col = 0; col < x.cols; ++col) {
      const auto transform = coordinates.down_column<Clipped>(col);
      const Scalar* source = x.at(first_row, col);
      // Each column is a short run of memory, too short for the hardware to see the next one coming.
      const Index ahead =
          std::max<Index>(prefetch_distance<Scalar> / std::max<Index>(rows, 64), 1) * x.col_stride;
      Target* target = tile + col * stride;
      for (Index row = 0; row < rows; row += Doubles::width) {
        prefetch(source, row + ahead);
        store_doubles(transform.standardize(load_doubles(source + row)), target + row);
      }
    }
  }

  AHUBER_KERNEL void by_rows(Index rows) const {
    constexpr int width = Doubles::width;
    const Index step = x.row_stride, cols = x.cols;
    const bool whole_rows = step < cols + width;
    for (Index row = 0; row < rows; row += width) {
      const Scalar* source = x.at(first_row + row, 0);
      for (Index next = 0; next < cols; next += width) {
        const Index col = std::min(next, cols - width);
        const auto transform = coordinates.along_row<Clipped>(col);
        Doubles square[width];
        unroll<width>([&](int i) {
          prefetch(source,
                   whole_rows ? (col + i) * width + prefetch_distance<Scalar> : (i + 2 * width) * step + col);
          square[i] = transform.standardize(load_doubles(source + i * step + col));
        });
        transpose(square);
        Target* target = tile + col * stride + row;
        unroll<width>([&, gap = stride](int i) { store_doubles(square[i], target + i * gap); });
      }
    }
  }

  void by_entries(Index from_row) const {
    for (Index col = 0; col < x.cols; ++col) {
      Target* target = tile + col * stride;
      const Scalar* source = x.at(first_row, col);
      const double centre = coordinates.centre[col], scale = coordinates.scale[col];
      for (Index row = from_row; row < count; ++row) {
        const double value = source[row * x.row_stride];
        target[row] =
            static_cast<Target>(((Clipped ? coordinates.clip(value, col) : value) - centre) * scale);
      }
    }
  }

  void load() const {
    Index packed = count - count % Doubles::width;
    if (x.row_stride == 1) {
      by_columns(packed);
    } else if (x.col_stride == 1 && x.cols >= Doubles::width) {
      by_rows(packed);
    } else {
      packed = 0;
    }
    if (packed < count) by_entries(packed);
  }
};

/// `count` rows from `first_row`, if X has them and they are contiguous in either order.
template <class Scalar>
Lookahead lookahead(const DenseView<Scalar>& x, Index first_row, Index count) {
  constexpr auto bytes = static_cast<Index>(sizeof(Scalar)), run = static_cast<Index>(sizeof(double));
  if (first_row + count > x.rows || x.cols == 0) return {};
  const auto address = reinterpret_cast<std::uintptr_t>(x.at(first_row, 0));
  if (x.row_stride == 1) return {address, x.cols, x.col_stride * bytes};
  return {address, x.col_stride == 1 && x.row_stride == x.cols ? x.cols * bytes / run : 0, count * run};
}

/// Fills `tile` with `count` rows of the working design, padded with zeros. Derived columns need doubles.
template <class Scalar, class Target>
void load_tile(const DenseView<Scalar>& x, const WorkingCoordinates& coordinates, Index first_row,
               Index count, Target* tile, Index stride) {
  Target* columns = tile + coordinates.offset() * stride;
  if (coordinates.bounds.empty()) {
    TileLoader<Scalar, Target, false>{x, coordinates, first_row, count, columns, stride}.load();
  } else {
    TileLoader<Scalar, Target, true>{x, coordinates, first_row, count, columns, stride}.load();
  }
  if (coordinates.intercept) std::fill_n(tile, count, Target{1});
  const Index size = round_up(count, row_multiple<Target>);
  for (Index col = 0; col < coordinates.size() && count < size; ++col) {
    std::fill(tile + col * stride + count, tile + col * stride + size, Target{0});
  }
  if constexpr (std::is_same_v<Target, double>) {
    if (coordinates.derived.empty()) return;
    Matrix derived(size, coordinates.combinations.cols());
    multiply_panels({tile, coordinates.size(), stride}, size, panel_of(coordinates.combinations),
                    derived.data(), size);
    for (Index k = 0; k < derived.cols(); ++k)
      std::copy_n(&derived(0, k), size, tile + coordinates.derived[k] * stride);
  }
}

}  // namespace ahuber::detail
