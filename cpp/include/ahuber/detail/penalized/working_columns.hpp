#pragma once

#include <vector>

#include "ahuber/detail/penalized/columns.hpp"

namespace ahuber::detail {

/// Below this size a solver may keep a copy of any of X's columns, and folds run side by side.
inline constexpr Index small_matrix_bytes = Index{100} << 20;

/// The standardised design of one solver. Columns that it keeps using are copied to contiguous doubles,
/// within a budget that holds the whole fit to a fifth of a large X; past it they are read in place. Column
/// `cols` is the intercept, and comes first in any list that holds it.
class WorkingColumns {
 public:
  WorkingColumns(const Columns& columns, const ColumnTransform& column_transform, ThreadPool& threads)
      : source(columns),
        transform(column_transform),
        pool(threads),
        length(padded(columns.rows)),
        copy_of_(columns.cols + 1, nullptr) {
    constexpr Index solver_vectors = 14;
    const Index vector_bytes = 8 * length;
    const bool is_small = source.bytes() <= small_matrix_bytes;
    if (source.gains_by_copies()) {
      capacity_ =
          is_small ? small_matrix_bytes / vector_bytes : source.bytes() / 5 / vector_bytes - solver_vectors;
    }
    batch = std::clamp<Index>(std::max(source.bytes() / 32, Index{8} << 20) / vector_bytes, 1, most_vectors);
  }

  Index intercept() const { return source.cols; }

  /// Copies these columns if they fit, at the cost of any others that are not in `kept`, and tells
  /// whether they did.
  bool keep(const Indices& list, const Indices& kept) {
    Indices missing;
    for (const Index column : list) {
      if (copy_of_[column] == nullptr) missing.push_back(column);
    }
    const auto needed = static_cast<Index>(missing.size());
    if (needed == 0) return true;
    if (static_cast<Index>(list.size()) > capacity_) return false;
    if (static_cast<Index>(held_.size()) + needed > capacity_) evict(list, kept);
    if (static_cast<Index>(held_.size()) + needed > capacity_) return false;
    reserve(needed);
    std::sort(missing.begin(), missing.end());
    for (const Index column : missing) {
      copy_of_[column] = spare_.back();
      spare_.pop_back();
      held_.push_back(column);
    }
    const Index pieces = 1 + needed * source.rows / 30000, step = padded(divide_up(source.rows, pieces));
    pool.run(divide_up(source.rows, step), [&](Index piece, int) {
      std::vector<double*> targets;
      targets.reserve(missing.size());
      for (const Index column : missing) targets.push_back(copy_of_[column] + piece * step);
      load_from_source(missing, {piece * step, std::min((piece + 1) * step, source.rows)}, targets.data());
    });
    for (const Index column : missing)
      std::fill(copy_of_[column] + source.rows, copy_of_[column] + length, 0.0);
    return true;
  }

  /// Takes memory that is used elsewhere out of a large X's budget.
  void give_up(Index bytes) {
    if (source.bytes() > 2 * small_matrix_bytes) capacity_ -= bytes / (8 * length);
  }

  /// out[v][k] = column list[k] . vectors[v]
  void cross(ColumnList list, InVectors vectors, OutVectors out) {
    for (Index vector = 0; vector < out.count; ++vector) std::fill_n(out[vector], list.size, 0.0);
    if (!find_copies(list)) return add_cross_in_place(list, vectors, out, false);
    add_in_pieces(pool, {list.size, length, false}, out, [&](Range lines, Range rows, OutVectors target) {
      add_dots(copies(), lines, rows, vectors, target);
    });
  }

  /// out[k] = the squares of column list[k] . weights
  void cross_squares(ColumnList list, const double* weights, double* out) const {
    std::fill_n(out, list.size, 0.0);
    add_cross_in_place(list, {weights}, {out}, true);
  }

  /// out += sum of coefs[k] * column list[k]
  void add_multiple(ColumnList list, const double* coefs, double* out) {
    if (find_copies(list)) {
      return add_in_pieces(pool, {length, list.size, true}, {out},
                           [&](Range rows, Range lines, OutVectors target) {
                             add_combinations(copies(), lines, rows, {coefs}, target);
                           });
    }
    const Index first = leading_intercept(list);
    if (first == 1) Eigen::Map<Vector>(out, source.rows).array() += coefs[0];
    std::vector<double> scaled(coefs, coefs + list.size);
    for (Index position = first; position < list.size; ++position) {
      scaled[position] *= transform.scale[list[position]];
    }
    source.add_multiple(transform, list.part({first, list.size}), scaled.data() + first, out, pool);
  }

  /// Writes those rows of column list[k] from targets[k] on.
  void load(ColumnList list, Range rows, double* const* targets) {
    if (!find_copies(list)) return load_from_source(list, rows, targets);
    for (Index position = 0; position < list.size; ++position) {
      std::copy(table_[position] + rows.begin, table_[position] + rows.end, targets[position]);
    }
  }

  /// out[v][k] = entry (rows[v], list[k])
  void load_rows(ColumnList list, const Index* rows, OutVectors out) {
    if (find_copies(list)) {
      for (Index position = 0; position < list.size; ++position) {
        for (Index vector = 0; vector < out.count; ++vector)
          out[vector][position] = table_[position][rows[vector]];
      }
      return;
    }
    std::vector<double*> targets(list.size);
    for (Index vector = 0; vector < out.count; ++vector) {
      std::iota(targets.begin(), targets.end(), out[vector]);
      load_from_source(list, {rows[vector], rows[vector] + 1}, targets.data());
    }
  }

  Index entries(ColumnList list) const {
    return source.entries(list.part({leading_intercept(list), list.size}));
  }

  const Columns& source;
  const ColumnTransform& transform;
  ThreadPool& pool;
  /// The padded number of rows.
  const Index length;
  /// How many vectors over rows one product may hold at once.
  Index batch = 1;

 private:
  Index leading_intercept(ColumnList list) const { return list.size > 0 && list[0] == intercept() ? 1 : 0; }

  PlainLines copies() const { return {nullptr, 0, table_.data()}; }

  bool find_copies(ColumnList list) {
    table_.resize(list.size);
    for (Index position = 0; position < list.size; ++position) {
      table_[position] = copy_of_[list[position]];
      if (table_[position] == nullptr) return false;
    }
    return true;
  }

  void add_cross_in_place(ColumnList list, InVectors vectors, OutVectors out, bool squared) const {
    const Index first = leading_intercept(list);
    source.add_cross(transform, list.part({first, list.size}), vectors, out.from(first), squared, pool);
    for (Index vector = 0; vector < out.count; ++vector) {
      Doubles sums = Doubles::zero();
      for (Index row = 0; first == 1 && row < length; row += Doubles::width)
        sums += Doubles::load(vectors[vector] + row);
      if (first == 1) out[vector][0] = sums.sum();
      for (Index position = first; position < list.size; ++position) {
        const double scale = transform.scale[list[position]];
        out[vector][position] *= squared ? scale * scale : scale;
      }
    }
  }

  /// The intercept may also come last, as it does in a sorted list.
  void load_from_source(ColumnList list, Range rows, double* const* targets) const {
    Range rest{leading_intercept(list), list.size};
    if (rest.begin == 1) std::fill_n(targets[0], rows.size(), 1.0);
    if (rest.size() > 0 && list[rest.end - 1] == intercept())
      std::fill_n(targets[--rest.end], rows.size(), 1.0);
    source.load(transform, list.part(rest), rows, targets + rest.begin);
  }

  void evict(const Indices& list, const Indices& kept) {
    std::vector<bool> wanted(copy_of_.size());
    for (const Index column : list) wanted[column] = true;
    for (const Index column : kept) wanted[column] = true;
    const auto unwanted =
        std::partition(held_.begin(), held_.end(), [&](Index column) { return wanted[column]; });
    for (auto column = unwanted; column != held_.end(); ++column) {
      spare_.push_back(std::exchange(copy_of_[*column], nullptr));
    }
    held_.erase(unwanted, held_.end());
  }

  void reserve(Index needed) {
    const auto spare = static_cast<Index>(spare_.size()), total = spare + static_cast<Index>(held_.size());
    if (spare >= needed) return;
    const Index room = std::min(capacity_, source.cols + 1) - total;
    Matrix& block =
        blocks_.emplace_back(length, std::min(room, std::max({needed - spare, total / 2, Index{32}})));
    for (Index column = block.cols(); column-- > 0;) spare_.push_back(block.col(column).data());
  }

  Index capacity_ = 0;
  std::vector<Matrix> blocks_;
  std::vector<double*> copy_of_, spare_;
  std::vector<const double*> table_;
  Indices held_;
};

}  // namespace ahuber::detail
