#pragma once

#include <cstdint>
#include <limits>

#include "ahuber/detail/penalized/columns.hpp"

namespace ahuber::detail {

/// Sparse X, held by columns. A transformed column is a constant, what its zeros become, plus sparse
/// differences from that, so that neither centring nor clipping fills it in.
class SparseColumns final : public Columns {
 public:
  SparseColumns(const SparseView& x, ThreadPool& pool) : Columns(x.rows, x.cols), starts_(cols + 1, 0) {
    if (rows > std::numeric_limits<std::int32_t>::max()) {
      throw TooLarge("a penalised fit takes at most 2,147,483,647 rows of a sparse X");
    }
    for_each_entry(x, pool, [&](Index, Index column, double) { ++starts_[column + 1]; });
    // A mostly full column may sit far from zero, as dates do. Storing all of it centres each entry exactly.
    for (const Index column : all) {
      starts_[column + 1] = starts_[column] + (2 * starts_[column + 1] > rows ? rows : starts_[column + 1]);
    }
    row_of_.resize(starts_.back());
    values_.resize(starts_.back());
    for (const Index column : all) {
      if (is_full(column)) std::iota(&row_of_[starts_[column]], &row_of_[starts_[column]] + rows, 0);
    }
    Indices next(starts_);
    for_each_entry(x, pool, [&](Index row, Index column, double value) {
      const Index entry = is_full(column) ? starts_[column] + row : next[column]++;
      row_of_[entry] = static_cast<std::int32_t>(row);
      values_[entry] = value;
    });
  }

  void add_cross(const ColumnTransform& transform, ColumnList list, InVectors vectors, OutVectors out,
                 bool squared, ThreadPool& pool) const override {
    const Index pieces = std::min(list.size, 1 + entries(list) / 100000);
    for (Index vector = 0; vector < vectors.count; ++vector) {
      const double* values = vectors[vector];
      const double total = sum_of(values);
      pool.run(pieces, [&](Index piece, int) {
        for (Index position = list.size * piece / pieces; position < list.size * (piece + 1) / pieces;
             ++position) {
          out[vector][position] += squared ? dot_of_squares(transform, list[position], values, total)
                                           : dot(transform, list[position], values, total);
        }
      });
    }
  }

  void add_multiple(const ColumnTransform& transform, ColumnList list, const double* coefs, double* out,
                    ThreadPool& pool) const override {
    // Each piece scatters into a vector of its own, which pays only when the entries far outnumber the rows.
    const Index work = entries(list);
    const Index pieces = work < 100000 + 2 * rows ? 1 : work < 64 * rows ? 2 : 4;
    Matrix partial(rows, pieces - 1);
    double constants[4] = {};
    pool.run(pieces, [&](Index piece, int) {
      double* target = piece == 0 ? out : partial.col(piece - 1).setZero().data();
      double constant = 0;
      Poller poll(pool);
      for (Index position = list.size * piece / pieces; position < list.size * (piece + 1) / pieces;
           ++position) {
        poll(stored(list[position]));
        const double coef = coefs[position];
        constant += coef * visit(transform, list[position],
                                 [&](Index row, double value) { target[row] += coef * value; });
      }
      constants[piece] = constant;
    });
    Eigen::Map<Vector> sums(out, rows);
    sums.array() += constants[0] + constants[1] + constants[2] + constants[3];
    for (Index piece = 1; piece < pieces; ++piece) sums += partial.col(piece - 1);
  }

  void load(const ColumnTransform& transform, ColumnList list, Range range,
            double* const* targets) const override {
    for (Index position = 0; position < list.size; ++position) {
      const Index column = list[position];
      const double scale = transform.scale[column], centre = transform.centre[column];
      double* target = targets[position];
      std::fill_n(target, range.size(), (transform.clip(0, column) - centre) * scale);
      for (Index entry = starts_[column]; entry < starts_[column + 1]; ++entry) {
        const Index row = row_of_[entry];
        if (row < range.begin || row >= range.end) continue;
        target[row - range.begin] = (transform.clip(values_[entry], column) - centre) * scale;
      }
    }
  }

  Index entries(ColumnList list) const override {
    Index count = 0;
    for (Index position = 0; position < list.size; ++position) count += stored(list[position]);
    return count;
  }
  Index bytes() const override { return 12 * starts_.back(); }
  bool is_dense() const override { return false; }
  bool gains_by_copies() const override { return false; }

 private:
  Index stored(Index column) const { return starts_[column + 1] - starts_[column]; }
  bool is_full(Index column) const { return stored(column) == rows; }

  /// Calls `use(row, difference)` for each stored entry, and returns the column's constant.
  template <class Use>
  EIGEN_ALWAYS_INLINE double visit(const ColumnTransform& transform, Index column, const Use& use) const {
    const double base = is_full(column) ? transform.centre[column] : transform.clip(0, column);
    const std::int32_t* row = row_of_.data() + starts_[column];
    const double* value = values_.data() + starts_[column];
    const Index count = stored(column);
    if (transform.bounds.empty()) {
      for (Index entry = 0; entry < count; ++entry) use(row[entry], value[entry] - base);
    } else {
      const double low = transform.bounds.lower[column], high = transform.bounds.upper[column];
      for (Index entry = 0; entry < count; ++entry)
        use(row[entry], std::min(std::max(value[entry], low), high) - base);
    }
    return base - transform.centre[column];
  }

  double dot(const ColumnTransform& transform, Index column, const double* vector, double total) const {
    // Sums that take turns do not wait for one another.
    double first = 0, second = 0, third = 0;
    const double constant = visit(transform, column, [&](Index row, double value) {
      first = std::exchange(second, std::exchange(third, first + value * vector[row]));
    });
    return first + second + third + constant * total;
  }

  double dot_of_squares(const ColumnTransform& transform, Index column, const double* weights,
                        double total) const {
    const double constant = visit(transform, column, [](Index, double) {});
    double sum = 0, stored_weight = 0;
    visit(transform, column, [&](Index row, double value) {
      sum += square(value + constant) * weights[row];
      stored_weight += weights[row];
    });
    // When the zeros carry no weight, the difference is rounding alone.
    const double rest = total - stored_weight;
    return sum + (rest > 1e-12 * total ? rest * square(constant) : 0);
  }

  double sum_of(const double* vector) const {
    Doubles sums = Doubles::zero();
    for (Index row = 0; row < rows; row += Doubles::width) sums += Doubles::load(vector + row);
    return sums.sum();
  }

  Indices starts_;
  std::vector<std::int32_t> row_of_;
  std::vector<double> values_;
};

}  // namespace ahuber::detail
