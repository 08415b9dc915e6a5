#pragma once

#include <cstdlib>

#include "ahuber/detail/penalized/columns.hpp"

namespace ahuber::detail {

/// Dense X of any strides, read in place.
template <class Scalar>
class DenseColumns final : public Columns {
 public:
  explicit DenseColumns(const DenseView<Scalar>& x) : Columns(x.rows, x.cols), x_(x) {}

  void add_cross(const ColumnTransform& transform, ColumnList list, InVectors vectors, OutVectors out,
                 bool squared, ThreadPool& pool) const override {
    const Reader reader(x_, transform, squared);
    const auto add_gathered = [&](ColumnList some, Range range, OutVectors target) {
      for_each_tile(reader, some, range, [&](PlainLines tile, Range lines, Range part) {
        add_dots(tile, {0, lines.size()}, {0, padded(part.size())}, vectors.from(part.begin),
                 target.from(lines.begin));
      });
    };
    if (!streams_rows(list)) {
      return add_in_pieces(
          pool, {list.size, rows, false}, out, [&](Range lines, Range range, OutVectors target) {
            const Index split = x_.row_stride == 1 ? whole_packs(range) : range.begin;
            add_dots(ColumnLines{reader, list}, lines, {range.begin, split}, vectors, target);
            add_gathered(list.part(lines), {split, range.end}, target.from(lines.begin));
          });
    }
    Matrix sums = Matrix::Zero(padded(cols), out.count);
    add_in_pieces(pool, {cols, rows, true}, {sums.data(), sums.rows(), out.count},
                  [&](Range part, Range range, OutVectors target) {
                    const Index split = whole_packs(part);
                    add_combinations(RowLines{reader}, range, {part.begin, split}, vectors, target);
                    add_gathered(ColumnList(all).part({split, part.end}), range, target.from(split));
                  });
    for (Index vector = 0; vector < out.count; ++vector) {
      for (Index position = 0; position < list.size; ++position)
        out[vector][position] += sums(list[position], vector);
    }
  }

  void add_multiple(const ColumnTransform& transform, ColumnList list, const double* coefs, double* out,
                    ThreadPool& pool) const override {
    const Reader reader(x_, transform, false);
    const auto add_gathered = [&](ColumnList some, const double* factors, Range range, OutVectors target) {
      for_each_tile(reader, some, range, [&](PlainLines tile, Range lines, Range part) {
        add_combinations(tile, {0, lines.size()}, {0, padded(part.size())}, {factors + lines.begin},
                         target.from(part.begin));
      });
    };
    if (!streams_rows(list)) {
      return add_in_pieces(
          pool, {rows, list.size, true}, {out}, [&](Range range, Range lines, OutVectors target) {
            const Index split = x_.row_stride == 1 ? whole_packs(range) : range.begin;
            add_combinations(ColumnLines{reader, list}, lines, {range.begin, split}, {coefs}, target);
            add_gathered(list.part(lines), coefs + lines.begin, {split, range.end}, target);
          });
    }
    Vector spread = Vector::Zero(cols);
    for (Index position = 0; position < list.size; ++position) spread[list[position]] = coefs[position];
    add_in_pieces(pool, {rows, cols, false}, {out}, [&](Range range, Range part, OutVectors target) {
      const Index split = whole_packs(part);
      add_dots(RowLines{reader}, range, {part.begin, split}, {spread.data()}, target);
      add_gathered(ColumnList(all).part({split, part.end}), spread.data() + split, range, target);
    });
  }

  void load(const ColumnTransform& transform, ColumnList list, Range range,
            double* const* targets) const override {
    const Reader reader(x_, transform, false);
    // Across rows, short runs use each cache line that they fetch for all the columns that lie in it.
    const Index step = std::abs(x_.row_stride) <= std::abs(x_.col_stride) ? range.size() : 32;
    for (Index begin = range.begin; begin < range.end; begin += step) {
      for (Index position = 0; position < list.size; ++position) {
        reader.copy(list[position], {begin, std::min(begin + step, range.end)},
                    transform.scale[list[position]], targets[position] + (begin - range.begin));
      }
    }
  }

  Index entries(ColumnList list) const override { return rows * list.size; }
  Index bytes() const override { return rows * cols * static_cast<Index>(sizeof(Scalar)); }
  bool is_dense() const override { return true; }
  bool gains_by_copies() const override { return x_.row_stride != 1 || rows < 4096; }

 private:
  struct Reader {
    DenseView<Scalar> x;
    const double *centre, *lower, *upper;
    bool clipped, squared, plain;

    Reader(const DenseView<Scalar>& view, const ColumnTransform& transform, bool squares)
        : x(view),
          centre(transform.centre.data()),
          lower(transform.bounds.lower.data()),
          upper(transform.bounds.upper.data()),
          clipped(!transform.bounds.empty()),
          squared(squares),
          plain(!clipped && !squared) {}

    /// `of(array)` gives the lanes' values of a per-column array.
    template <class Of>
    EIGEN_ALWAYS_INLINE Doubles read(const Scalar* from, const Of& of) const {
      Doubles values = load_doubles(from);
      if (plain) return values - of(centre);
      if (clipped) values = clamp(values, of(lower), of(upper));
      values = values - of(centre);
      return squared ? values * values : values;
    }

    void copy(Index column, Range range, double factor, double* target) const {
      const double low = clipped ? lower[column] : -infinity, high = clipped ? upper[column] : infinity;
      const double shift = centre[column];
      const Scalar* from = x.at(range.begin, column);
      const Index count = range.size(), stride = x.row_stride;
      for (Index row = 0; row < count; ++row) {
        target[row] = (std::min(std::max<double>(from[row * stride], low), high) - shift) * factor;
      }
      for (Index row = 0; squared && row < count; ++row) target[row] *= target[row];
    }
  };

  struct ColumnLines {
    Reader reader;
    ColumnList list;

    struct Start {
      const Scalar* data;
      Index column;
    };
    Start start(Index line) const { return {reader.x.at(0, list[line]), list[line]}; }
    EIGEN_ALWAYS_INLINE Doubles load(Start start, Index row) const {
      return reader.read(start.data + row,
                         [&](const double* array) { return Doubles::all(array[start.column]); });
    }
  };

  struct RowLines {
    Reader reader;

    /// Short rows read side by side defeat the hardware's prefetching, so each fetches a later one.
    struct Start {
      const Scalar *data, *later;
    };
    Start start(Index row) const {
      return {reader.x.at(row, 0),
              reader.x.at(std::min(row + (reader.x.cols < 2048 ? 16 : 0), reader.x.rows - 1), 0)};
    }
    EIGEN_ALWAYS_INLINE Doubles load(Start start, Index column) const {
      Eigen::internal::prefetch(start.later + column);
      return reader.read(start.data + column,
                         [&](const double* array) { return Doubles::load(array + column); });
    }
  };

  static Index whole_packs(Range range) { return range.end - range.size() % line_padding; }

  /// Reading whole rows beats picking entries from them, unless few columns are wanted.
  bool streams_rows(ColumnList list) const {
    return x_.col_stride == 1 && x_.row_stride != 1 && 16 * list.size > cols;
  }

  /// Whatever is not a whole contiguous pack is gathered: `use(tile, positions in the list, rows)`.
  template <class Use>
  static void for_each_tile(const Reader& reader, ColumnList list, Range range, const Use& use) {
    constexpr Index height = 128, width = 16;
    alignas(64) double tile[height * width];
    for (Index begin = range.begin; begin < range.end; begin += height) {
      const Range part{begin, std::min(begin + height, range.end)};
      for (Index first = 0; first < list.size; first += width) {
        const Range lines{first, std::min(first + width, list.size)};
        for (Index line = 0; line < lines.size(); ++line) {
          std::fill_n(tile + line * height + padded(part.size()) - line_padding, line_padding, 0.0);
          reader.copy(list[first + line], part, 1, tile + line * height);
        }
        use(PlainLines{tile, height}, lines, part);
      }
    }
  }

  DenseView<Scalar> x_;
};

}  // namespace ahuber::detail
