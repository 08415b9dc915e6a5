#pragma once

#include <algorithm>

#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber::detail {

/// left * right, in bands of columns that threads share and an interrupt can stop between. Rows of zeros at
/// either end of a band are skipped, which halves the work for a triangular `right`.
inline Matrix product(const Matrix& left, const Matrix& right, ThreadPool& pool) {
  constexpr Index least_parallel_work = Index{1} << 20, most_band_work = Index{1} << 30;
  // Each band packs `left` again, so wide ones are faster, as far as an interrupt can wait for one.
  const Index band =
      std::clamp<Index>(std::min(right.cols() / 8, most_band_work / (left.size() + 1)), 32, 256);
  Matrix result(left.rows(), right.cols());
  const auto task = [&](Index group, int) {
    const Index first = group * band, width = std::min(band, right.cols() - first);
    const auto is_zero = [&](Index row) { return (right.row(row).segment(first, width).array() == 0).all(); };
    Index top = 0, end = right.rows();
    while (top < end && is_zero(top)) ++top;
    while (top < end && is_zero(end - 1)) --end;
    result.middleCols(first, width).noalias() =
        left.middleCols(top, end - top) * right.block(top, first, end - top, width);
  };
  pool.run(divide_up(right.cols(), band), task, left.size() * right.cols() > least_parallel_work);
  return result;
}

}  // namespace ahuber::detail
