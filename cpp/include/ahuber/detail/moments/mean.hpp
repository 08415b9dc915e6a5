#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "ahuber/detail/data/matrix_view.hpp"
#include "ahuber/detail/runtime/thread_pool.hpp"
#include "ahuber/detail/stats/censored_mean.hpp"

namespace ahuber::detail {

/// The Huber mean of `stored` values and `count - stored` zeros, which must be a majority if there are any.
/// NaN if a value is not finite.
inline double mean_of_values(const double* values, Index stored, Index count, ThreadPool& pool) {
  const double level = std::log(static_cast<double>(count));
  // Fewer than `level` values are clipped, so the median of any 4 `level` is not; and it is the tied value
  // whenever ties are common enough to matter.
  std::array<double, 180> sample;
  const Index sampled = std::min(stored, static_cast<Index>(4 * level) + 3);
  for (Index row = 0; row < sampled; ++row) {
    if (!std::isfinite(values[row])) return std::nan("");
    sample[static_cast<std::size_t>(row)] = values[row];
  }
  double centre = 0;
  if (stored == count) {
    std::nth_element(sample.begin(), sample.begin() + sampled / 2, sample.begin() + sampled);
    centre = sample[static_cast<std::size_t>(sampled / 2)];
  }

  const Index whole = stored - stored % Doubles::width;
  std::array<double, Doubles::width> tail;
  tail.fill(centre);
  std::copy(values + whole, values + stored, tail.begin());
  const auto scan = [&](IntervalSums sums) {
    constexpr Index rows_per_poll = Index{1} << 20;
    const Doubles origin = Doubles::all(centre);
    for (Index begin = 0; begin < whole; begin += rows_per_poll) {
      if (begin > 0) pool.poll();
      const Index end = std::min(whole, begin + rows_per_poll);
      for (Index row = begin; row < end; row += Doubles::width)
        sums.add(Doubles::load(values + row) - origin);
    }
    sums.add(Doubles::load(tail.data()) - origin);
    return sums;
  };
  const CensoredMean offset = censored_mean(scan, static_cast<double>(count), level);
  return offset.all_finite ? centre + offset.mean : std::nan("");
}

template <class Scalar>
Vector means_of_columns(DenseView<Scalar> x, bool transposed, ThreadPool& pool) {
  if (transposed) x = {x.data, x.cols, x.rows, x.col_stride, x.row_stride};
  // Columns that share cache lines are gathered together.
  const Index group = std::abs(x.col_stride) == 1 ? std::clamp<Index>(x.cols / 8, 1, 8) : 1;
  const bool parallel = x.rows * x.cols > 100'000;
  std::vector<Matrix> buffers(static_cast<std::size_t>(parallel ? pool.size() : 1));
  Vector means(x.cols);
  const auto estimate_group = [&](Index task, int worker) {
    const Index first = task * group, width = std::min(group, x.cols - first);
    if constexpr (std::is_same_v<Scalar, double>) {
      if (x.row_stride == 1 && width == 1) {
        means[first] = mean_of_values(x.at(0, first), x.rows, x.rows, pool);
        return;
      }
    }
    Matrix& buffer = buffers[static_cast<std::size_t>(worker)];
    buffer.resize(x.rows, group);
    for (Index row = 0; row < x.rows; ++row) {
      if (row % 65536 == 65535) pool.poll();
      for (Index col = 0; col < width; ++col) buffer(row, col) = x(row, first + col);
    }
    for (Index col = 0; col < width; ++col)
      means[first + col] = mean_of_values(&buffer(0, col), x.rows, x.rows, pool);
  };
  pool.run(divide_up(x.cols, group), estimate_group, parallel);
  return means;
}

inline Vector means_of_columns(const SparseView& x, bool transposed, ThreadPool& pool) {
  const Index rows = transposed ? x.cols : x.rows, cols = transposed ? x.rows : x.cols;
  std::vector<std::vector<double>> columns(static_cast<std::size_t>(cols));
  Index seen = 0;
  x.for_each_entry([&](Index row, Index col, double value) {
    if (++seen % 65536 == 0) pool.poll();
    columns[static_cast<std::size_t>(transposed ? row : col)].push_back(value);
  });
  Vector means(cols);
  const auto estimate = [&](Index col, int /*worker*/) {
    std::vector<double>& values = columns[static_cast<std::size_t>(col)];
    if (2 * static_cast<Index>(values.size()) >= rows) values.resize(static_cast<std::size_t>(rows));
    means[col] = mean_of_values(values.data(), static_cast<Index>(values.size()), rows, pool);
  };
  pool.run(cols, estimate, seen > 100'000);
  return means;
}

/// The Huber mean of each column, or of each row if `transposed`.
inline Vector huber_means(const MatrixView& x, bool transposed, const Execution& execution) {
  require((transposed ? cols_of(x) : rows_of(x)) > 0, "x has no values to average");
  ThreadPool pool(execution);
  Vector means = std::visit([&](const auto& view) { return means_of_columns(view, transposed, pool); }, x);
  if (means.allFinite()) return means;
  const Index cols = cols_of(x);
  const auto check = [&](Index row, Index col, double value) {
    if (!std::isfinite(value)) throw_not_finite("x", value, row, cols > 1 ? col : -1);
  };
  std::visit([&](const auto& view) { view.for_each_entry(check); }, x);
  throw InvalidArgument("x has values whose differences overflow; rescale it");
}

}  // namespace ahuber::detail
