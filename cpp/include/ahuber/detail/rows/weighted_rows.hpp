// A tile's rows with their weights in the tile's precision, less those of no weight where that saves work.
#pragma once

#include <algorithm>
#include <vector>

#include "ahuber/detail/rows/block.hpp"

namespace ahuber::detail {

/// Copies a block's row vector of `size` entries, and pads it with zeros as a panel of `Scalar` needs.
template <class Scalar>
void convert_rows(const double* from, Index size, Scalar* to) {
  for (Index row = 0; row < size; row += Doubles::width) store_doubles(Doubles::load(from + row), to + row);
  std::fill(to + size, to + round_up(size, row_multiple<Scalar>), Scalar{0});
}

template <class Scalar>
class WeightedRows {
 public:
  Panel<Scalar> panel{};
  /// The rows in use. The weights are zero from there to the end of the padding.
  Index height = 0;

  const Scalar* weights() const { return buffer_.data(); }
  /// Room for `strip_width` of the panel's columns.
  Scalar* spare() { return buffer_.data() + panel.stride; }

  /// Takes `size` rows of `x`, each of which is to meet `products` vectors.
  WeightedRows& take(Panel<Scalar> x, Index size, const double* row_weights, Index products) {
    // Picking a row out costs about as much as its products with this many vectors.
    constexpr Index picking_cost = 3 * Pack<Scalar>::width;
    const Index kept = 4 * products > picking_cost ? count_weighted(row_weights, size) : size;
    const Index padded = round_up(kept, row_multiple<Scalar>);
    const bool picks = (size - padded) * products > picking_cost * kept;
    const Index length = x.stride * (1 + strip_width + (picks ? x.cols : 0));
    if (buffer_.size() < length) buffer_.resize(length);
    panel = x;
    height = picks ? padded : size;
    if (picks) {
      pick(size, row_weights, kept);
    } else {
      convert_rows(row_weights, size, buffer_.data());
    }
    return *this;
  }

 private:
  static Index count_weighted(const double* row_weights, Index size) {
    Doubles count = Doubles::zero();
    for (Index row = 0; row < size; row += Doubles::width)
      count += where_weighted(abs(Doubles::load(row_weights + row)), Doubles::all(1));
    return static_cast<Index>(count.sum());
  }

  void pick(Index size, const double* row_weights, Index kept) {
    picked_.resize(size + 1);
    for (Index row = 0, found = 0; row < size; ++row) {
      picked_[found] = row;
      found += row_weights[row] != 0 ? 1 : 0;
    }
    const auto copy = [kept, end = height, picked = picked_.data()](const auto* source, Scalar* target) {
      for (Index at = 0; at < kept; ++at) target[at] = static_cast<Scalar>(source[picked[at]]);
      std::fill(target + kept, target + end, Scalar{0});
    };
    Scalar* columns = spare() + panel.stride * strip_width;
    copy(row_weights, buffer_.data());
    for (Index col = 0; col < panel.cols; ++col) copy(panel.col(col), columns + col * panel.stride);
    panel.data = columns;
  }

  Eigen::Matrix<Scalar, Eigen::Dynamic, 1> buffer_;
  std::vector<Index> picked_;
};

}  // namespace ahuber::detail
