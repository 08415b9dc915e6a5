// The element-wise Huber covariance of Ke, Minsker, Ren, Sun and Zhou (2019).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "ahuber/detail/data/matrix_view.hpp"
#include "ahuber/detail/moments/window_sums.hpp"
#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber::detail {

inline constexpr Index max_covariance_columns = 20'000;
/// The covariance works on a dense copy, which a sparse X may make this large at most.
inline constexpr double max_densified_entries = 5e8;

/// X's rows on a circle, each paired with the next `reach`. Up to 256 rows that is every pair; past that, 16
/// pairs per row or more, which adds about 3% to the variance under normal data.
class RowPairs {
 public:
  RowPairs(const MatrixView& x, ThreadPool& pool)
      : rows_(rows_of(x)),
        reach_(std::min(rows_ / 2, std::max<Index>(16, 32768 / rows_))),
        values_(rows_ + reach_ + Doubles::width, cols_of(x)) {
    pool.run(values_.cols(), [&](Index col, int /*worker*/) { values_.col(col).setZero(); }, false);
    Index seen = 0;
    const auto store = [&](Index row, Index col, double value) {
      if (!std::isfinite(value)) throw_not_finite("X", value, row, col);
      if (++seen % 65536 == 0) pool.poll();
      values_(row, col) = value;
    };
    std::visit([&](const auto& view) { view.for_each_entry(store); }, x);
    if (reach_ < rows_ / 2) scatter_rows(pool);
    values_.middleRows(rows_, reach_) = values_.topRows(reach_);
  }

  double count() const { return static_cast<double>((reach_ - 1) * rows_ + pairs_at(reach_)); }

  /// Adds (x_ij - x_lj)(x_ik - x_lk) for every pair (i, l).
  WindowSums add_products(Index j, Index k, WindowSums sums, ThreadPool& pool) const {
    const double *left = &values_(0, j), *right = &values_(0, k);
    std::array<double, Doubles::width> lanes;
    std::iota(lanes.begin(), lanes.end(), 1.0);
    for (Index step = 1; step <= reach_; ++step) {
      if (rows_ > 100'000) pool.poll();
      const auto products = [&](Index row) {
        return (Doubles::load(left + row) - Doubles::load(left + row + step)) *
               (Doubles::load(right + row) - Doubles::load(right + row + step));
      };
      const Index pairs = pairs_at(step), rest = pairs % Doubles::width;
      for (Index row = 0; row < pairs - rest; row += Doubles::width) sums.add(products(row));
      const Doubles filled = Doubles::all(static_cast<double>(rest));
      sums.add(where_at_most(Doubles::load(lanes.data()), filled, products(pairs - rest)));
    }
    return sums;
  }

 private:
  /// Rows opposite each other on the circle would otherwise meet twice.
  Index pairs_at(Index step) const { return 2 * step == rows_ ? step : rows_; }

  /// Neighbours in sorted or trending data are alike, so the circle's order is a fixed shuffle of the sorted
  /// rows: unrelated to their values, and the same for any order of the input.
  void scatter_rows(ThreadPool& pool) {
    std::vector<std::pair<double, Index>> order(static_cast<std::size_t>(rows_));
    for (Index row = 0; row < rows_; ++row) order[static_cast<std::size_t>(row)] = {values_(row, 0), row};
    Index compared = 0;
    std::sort(order.begin(), order.end(), [&](const auto& a, const auto& b) {
      if (++compared % 65536 == 0) pool.poll();
      if (a.first != b.first) return a.first < b.first;
      Index col = 0;
      while (col + 1 < values_.cols() && values_(a.second, col) == values_(b.second, col)) ++col;
      return values_(a.second, col) < values_(b.second, col);
    });
    // std::shuffle differs between standard libraries.
    std::mt19937_64 random(order.size());
    for (std::size_t left = order.size(); left > 1; --left) {
      if (left % 65536 == 0) pool.poll();
      std::swap(order[left - 1], order[random() % left]);
    }
    const auto reorder = [&](Index col, int /*worker*/) {
      const Vector column = values_.col(col);
      for (Index row = 0; row < rows_; ++row) {
        if (row % 65536 == 65535) pool.poll();
        values_(row, col) = column[order[static_cast<std::size_t>(row)].second];
      }
    };
    pool.run(values_.cols(), reorder, values_.size() > 100'000);
  }

  Index rows_, reach_;
  Matrix values_;
};

inline void check_covariance_size(const MatrixView& x) {
  const Index rows = rows_of(x), cols = cols_of(x);
  require(rows >= 2, "X needs at least 2 rows for a covariance");
  require(cols >= 1, "X has no columns");
  if (cols > max_covariance_columns) {
    throw TooLarge("X has " + std::to_string(cols) + " columns, and huber_covariance takes at most " +
                   std::to_string(max_covariance_columns) + "; pass a subset of them");
  }
  if (std::holds_alternative<SparseView>(x) &&
      static_cast<double>(rows) * static_cast<double>(cols) > max_densified_entries) {
    throw TooLarge(
        "huber_covariance needs a dense copy of X, which would pass 5e8 entries; pass fewer columns");
  }
}

/// Writes the d x d covariance to `out`. Call `check_covariance_size` first.
inline void covariance_into(const MatrixView& x, const Execution& execution, double* out) {
  ThreadPool pool(execution);
  const RowPairs pairs(x, pool);
  const Index cols = cols_of(x);
  const auto n = static_cast<double>(rows_of(x)), d = static_cast<double>(cols);
  const double level = pairs.count() * (2 * std::log(d) + std::log(n)) / n;
  const auto estimate_column = [&](Index k, int /*worker*/) {
    for (Index j = k; j < cols; ++j) {
      pool.poll();
      double unit = 1;
      const auto add_all = [&](const WindowSums& sums) { return pairs.add_products(j, k, sums, pool); };
      const auto scan = [&](Window window) {
        return sums_in_safe_unit(window, unit, add_all).total(pairs.count());
      };
      const WindowSums all = sums_in_safe_unit(finite_window, unit, add_all);
      const double z =
          std::min(level, 0.5 * (all.nonzero() + 1 < pairs.count() ? all.nonzero() : pairs.count()));
      const double value =
          all.nonzero() == 0 ? 0 : 0.5 * censored_mean(all.total(pairs.count()), z, scan).mean;
      require(std::isfinite(value), "X is so large that its covariance overflows; rescale it");
      out[j * cols + k] = out[k * cols + j] = value;
    }
  };
  pool.run(cols, estimate_column, pairs.count() * d * d > 100'000);
}

}  // namespace ahuber::detail
