// Hashes of the caller's values and their places, which show whether the data have changed since a fit. They
// use integers alone, so every CPU and memory layout gives the same, and they add up over any split of rows.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "ahuber/detail/data/working_coordinates.hpp"
#include "ahuber/detail/stats/histogram.hpp"

namespace ahuber::detail {

inline std::uint64_t hash_at(std::uint64_t bits, Index position) {
  const std::uint64_t salt = static_cast<std::uint64_t>(position + 1) * 0x9E3779B97F4A7C15U;
  const std::uint64_t mixed = ((bits ^ (bits >> 32)) + salt) * 0xD6E8FEB86659FD93U;
  return mixed ^ (mixed >> 29);
}

/// The product of a keyed value's two halves, which is one vector instruction (the NH hash).
inline std::uint64_t hash_entry(double value, std::uint64_t key) {
  const std::uint64_t keyed = bits_of(value) + key;
  return std::uint64_t{static_cast<std::uint32_t>(keyed)} * static_cast<std::uint32_t>(keyed >> 32);
}

/// The hash of `count` rows of X from `first`.
template <class Scalar>
std::uint64_t fingerprint_rows(const DenseView<Scalar>& x, Index first, Index count, ThreadPool& /*pool*/) {
  constexpr Index height = 256, ahead = 2;
  std::vector<std::uint64_t> keys(x.cols);
  for (Index col = 0; col < x.cols; ++col) keys[col] = hash_at(0, col);
  std::uint64_t total = 0;
  for (Index top = first; top < first + count; top += height) {
    const Index rows = std::min(height, first + count - top);
    std::array<std::uint64_t, height> sums{};
    for (Index col = 0; col < x.cols && x.row_stride == 1; ++col) {
      const Scalar* values = x.at(top, col);
      const std::uint64_t key = keys[col];
      // A short run ends before the hardware sees it coming.
      for (Index row = 0; row < rows; row += 64 / static_cast<Index>(sizeof(Scalar)))
        prefetch(values, row + (col + ahead < x.cols ? ahead * x.col_stride
                                                     : (ahead - x.cols) * x.col_stride + height));
      for (Index row = 0; row < rows; ++row) sums[row] += hash_entry(values[row], key);
    }
    for (Index row = 0; row < rows; ++row) {
      std::uint64_t sum = sums[row];
      if (x.row_stride != 1 && x.col_stride == 1) {
        const Scalar* values = x.at(top + row, 0);
        for (Index col = 0; col < x.cols; ++col) sum += hash_entry(values[col], keys[col]);
      } else if (x.row_stride != 1) {
        for (Index col = 0; col < x.cols; ++col) sum += hash_entry(x(top + row, col), keys[col]);
      }
      total += hash_at(sum, top + row);
    }
  }
  return total;
}

/// A sparse X may be stored by columns, so its first rows answer for all.
inline std::uint64_t fingerprint_rows(const SparseView& x, Index first, Index /*count*/, ThreadPool& pool) {
  std::uint64_t total = 0;
  if (first > 0) return total;
  for_each_entry(x, pool, [&](Index row, Index col, double value) {
    total += hash_at(hash_entry(value, hash_at(0, col)), row);
  });
  return total;
}

inline std::uint64_t fingerprint_rows(const MatrixView& x, Index first, Index count, ThreadPool& pool) {
  return std::visit([&](const auto& view) { return fingerprint_rows(view, first, count, pool); }, x);
}

/// The hash of y and the weights in `count` rows from `first`.
inline std::uint64_t fingerprint_response(const Dataset& data, Index first, Index count) {
  std::uint64_t of_y = 0, of_weights = 0;
  for (Index row = first; row < first + count; ++row) of_y += hash_at(bits_of(data.y[row]), row);
  for (Index row = first; row < first + count && data.weights != nullptr; ++row)
    of_weights += hash_at(bits_of(data.weights[row]), row);
  return 3 * of_y + 5 * of_weights;
}

/// The hash of all of X.
inline std::uint64_t fingerprint(const MatrixView& x, ThreadPool& pool) {
  constexpr Index task_entries = Index{1} << 20;
  const Index rows = rows_of(x), height = round_up(task_entries / (cols_of(x) + 1) + 1, 64);
  std::vector<std::uint64_t> parts(divide_up(rows, height));
  pool.run(static_cast<Index>(parts.size()), [&](Index part, int) {
    parts[part] = fingerprint_rows(x, part * height, std::min(height, rows - part * height), pool);
  });
  return std::accumulate(parts.begin(), parts.end(), std::uint64_t{0});
}

/// What `Fit::fingerprint` holds after a fit on these rows.
inline std::uint64_t fingerprint(const Dataset& data, ThreadPool& pool) {
  return fingerprint(data.x, pool) + fingerprint_response(data, 0, data.rows());
}

}  // namespace ahuber::detail
