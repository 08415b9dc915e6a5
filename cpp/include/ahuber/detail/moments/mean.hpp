#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "ahuber/detail/data/matrix_view.hpp"
#include "ahuber/detail/moments/window_sums.hpp"

namespace ahuber::detail {

/// Whether a value recurs within three places, as one does if it makes up half of them.
inline bool has_close_repeat(const double* values, Index count) {
  bool found = false;
  for (Index step = 1; step <= 3; ++step) {
    for (Index row = step; row < count; ++row) found |= values[row] == values[row - step];
  }
  return found;
}

/// A value that is not clipped, and is the tied one whenever ties lower `feasible_z`; or NaN if some value is
/// not finite. Fewer than z values are clipped, so the median of any 4 z is not. Ties that matter leave
/// fewer than z / 0.1 other values, so they hold the median of twice as many.
inline double central_value(const double* values, Index count, double z) {
  Index sampled = std::min(count, static_cast<Index>(2 * z / clipped_share_of_untied) + 3);
  if (!has_close_repeat(values, sampled)) sampled = std::min(count, static_cast<Index>(4 * z) + 3);
  std::array<double, 1000> sample;  // z is at most log n + 2, which is under 46
  double *const first = sample.data(), *const middle = first + sampled / 2,
                *const last = std::copy_n(values, sampled, first);
  if (!std::all_of(first, last, [](double value) { return std::isfinite(value); })) return std::nan("");
  std::nth_element(first, middle, last);
  // A value that is exactly half of the sample may fill its lower half.
  return sampled % 2 == 0 && std::count(first, middle, *first) == sampled / 2 ? *first : *middle;
}

struct Location : CensoredMean {
  /// How many values equal the central one.
  double tied = 0;
};

/// The censored mean, at z = log n + `extra`, of `stored` values and `count - stored` zeros, which must be a
/// majority if there are any. NaN if a value is not finite.
inline Location locate(const double* values, Index stored, Index count, ThreadPool& pool, double extra = 0) {
  const auto n = static_cast<double>(count);
  const double z = std::log(n) + extra, centre = stored == count ? central_value(values, count, z) : 0;

  const Index whole = stored - stored % Doubles::width;
  std::array<double, Doubles::width> tail;
  tail.fill(centre);
  std::copy(values + whole, values + stored, tail.begin());
  const auto add_all = [&](WindowSums sums) {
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
  double unit = 1;
  const WindowSums all = sums_in_safe_unit(finite_window, unit, add_all);
  if (all.total(n).weight < n) return {};
  const double tied = n - all.nonzero();
  if (tied == n) return {{centre, 0}, tied};
  const auto scan = [&](Window window) { return sums_in_safe_unit(window, unit, add_all).total(n); };
  const CensoredMean offset = censored_mean(all.total(n), feasible_z(z, n, tied, n - 1), scan);
  return {{centre + offset.mean, offset.tau}, tied};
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
        means[first] = locate(x.at(0, first), x.rows, x.rows, pool).mean;
        return;
      }
    }
    Matrix& buffer = buffers[static_cast<std::size_t>(worker)];
    buffer.resize(x.rows, group);
    Poller poll(pool);
    for (Index row = 0; row < x.rows; ++row) {
      poll(width);
      for (Index col = 0; col < width; ++col) buffer(row, col) = x(row, first + col);
    }
    for (Index col = 0; col < width; ++col)
      means[first + col] = locate(&buffer(0, col), x.rows, x.rows, pool).mean;
  };
  pool.run(divide_up(x.cols, group), estimate_group, parallel);
  return means;
}

inline Vector means_of_columns(const SparseView& x, bool transposed, ThreadPool& pool) {
  const Index rows = transposed ? x.cols : x.rows, cols = transposed ? x.rows : x.cols;
  std::vector<std::vector<double>> columns(static_cast<std::size_t>(cols));
  for_each_entry(x, pool, [&](Index row, Index col, double value) {
    columns[static_cast<std::size_t>(transposed ? row : col)].push_back(value);
  });
  Vector means(cols);
  const auto estimate = [&](Index col, int /*worker*/) {
    std::vector<double>& values = columns[static_cast<std::size_t>(col)];
    if (2 * static_cast<Index>(values.size()) >= rows) values.resize(static_cast<std::size_t>(rows));
    means[col] = locate(values.data(), static_cast<Index>(values.size()), rows, pool).mean;
  };
  pool.run(cols, estimate, x.capacity > 100'000);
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
  for_each_entry(x, pool, check);
  throw InvalidArgument("x has values whose differences overflow; rescale it");
}

}  // namespace ahuber::detail
