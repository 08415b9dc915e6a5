#pragma once

#include <vector>

#include "ahuber/detail/linalg/gram.hpp"
#include "ahuber/detail/penalized/path_points.hpp"

namespace ahuber::detail {

/// A few hundred test rows of one split, by columns: the standardised X, then ones, y and the weights.
struct Tile {
  const double* data;
  /// `count` rows are padded with zeros to `size`. `offset` is the first one's place among all the test rows.
  Index cols, stride, count, size, offset;

  const double* y() const { return data + (cols + 1) * stride; }
  const double* weights() const { return y() + stride; }

  /// out[v] = the listed columns times column v of `coefs`
  void multiply(const Indices& list, const Matrix& coefs, OutVectors out) const {
    for_each_product(Lines{data, stride, list.data(), coefs.rows()}, size, panel_of(coefs),
                     [out](Index row, Index vector, Doubles value) { value.store(out[vector] + row); });
  }

  /// out[v][k] += column list[k] . vectors[v]
  void add_cross(const Indices& list, InVectors vectors, OutVectors out) const {
    add_dots(Lines{data, stride, list.data()}, {0, static_cast<Index>(list.size())}, {0, size}, vectors, out);
  }

 private:
  struct Lines {
    const double* data;
    Index stride;
    const Index* list;
    Index cols = 0;

    const double* start(Index line) const { return data + list[line] * stride; }
    const double* col(Index line) const { return start(line); }
    static EIGEN_ALWAYS_INLINE Doubles load(const double* start, Index row) {
      return Doubles::load(start + row);
    }
  };
};

/// The coefficients of a few points on the columns that any of them uses, so that one product serves them
/// all.
struct PointGroup {
  /// More would push their fitted values out of the nearest cache.
  static constexpr Index most = 6;

  Indices columns;
  Matrix coefs;

  /// Takes `count` points, from `first` on.
  PointGroup(const std::vector<PathPoint>& points, Index first, Index count) {
    for (Index point = first; point < first + count; ++point)
      columns.insert(columns.end(), points[point].columns.begin(), points[point].columns.end());
    std::sort(columns.begin(), columns.end());
    columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
    coefs = Matrix::Zero(static_cast<Index>(columns.size()), count);
    for (Index member = 0; member < count; ++member) {
      const PathPoint& point = points[first + member];
      for (std::size_t position = 0; position < point.columns.size(); ++position) {
        const auto place = std::lower_bound(columns.begin(), columns.end(), point.columns[position]);
        coefs(place - columns.begin(), member) = point.coefs[position];
      }
    }
  }
};

/// The rows in the order of the splits that test them, so that one pass gives every split's share of a sum.
/// A small X is copied once; a large one, which must be dense, is gathered again in each pass.
class FoldTiles {
 public:
  static bool is_copied(const Columns& columns, Index times) {
    return times * columns.rows <= small_matrix_bytes / 8 / (columns.cols + 3);
  }

  /// Consecutive tiles of one split. They follow from the shape, so the thread count changes no sum.
  struct Piece {
    Index split;
    Range tiles;
  };

  FoldTiles(const PenalizedProblem& problem, const std::vector<Split>& splits, Index tests_of_each_row)
      : repeats(static_cast<double>(tests_of_each_row)),
        problem_(problem),
        cols_(problem.columns->cols),
        height_(cols_ <= 128 ? 256 : 128),
        stride_(height_ + line_padding),
        scratch_(problem.pool.size()) {
    constexpr Index piece_entries = 1 << 19, most_pieces = 8;
    for (const Split& split : splits) {
      const auto count = static_cast<Index>(split.test.size()), first = static_cast<Index>(spans_.size());
      for (Index row = 0; row < count; row += height_)
        spans_.push_back({split.test.data() + row, std::min(height_, count - row), rows + row});
      const Index tiles = divide_up(count, height_),
                  parts = std::min({2 + count * cols_ / piece_entries, most_pieces, tiles});
      for (Index part = 0; part < parts; ++part)
        pieces.push_back(
            {&split - splits.data(), {first + tiles * part / parts, first + tiles * (part + 1) / parts}});
      rows += count;
    }
    if (is_copied(*problem.columns, tests_of_each_row)) copy();
  }

  /// Calls `visit(piece's index, tile, fitted)` for every tile. `fitted` has room for a `PointGroup`'s
  /// values.
  template <class Visit>
  void for_each(const Visit& visit) {
    problem_.pool.run(static_cast<Index>(pieces.size()), [&](Index piece, int worker) {
      Matrix fitted(stride_, PointGroup::most);
      for (Index index = pieces[piece].tiles.begin; index < pieces[piece].tiles.end; ++index) {
        visit(piece, tile(index, worker), fitted);
        problem_.pool.poll();
      }
    });
  }

  /// Each split's sum of w x x' over its test rows, in the upper triangle, with the intercept last.
  std::vector<Matrix> grams() {
    std::vector<Matrix> sums(pieces.back().split + 1);
    problem_.pool.run(static_cast<Index>(sums.size()), [&](Index split, int worker) {
      Matrix spare(stride_, strip_width);
      Lookahead none;
      sums[split] = Matrix::Zero(cols_ + 1, cols_ + 1);
      for (const Piece& piece : pieces) {
        for (Index index = piece.tiles.begin; piece.split == split && index < piece.tiles.end; ++index) {
          const Tile part = tile(index, worker);
          add_weighted_gram<double>({part.data, cols_ + 1, stride_}, part.weights(), part.size, spare.data(),
                                    sums[split], none, problem_.pool);
          problem_.pool.poll();
        }
      }
    });
    return sums;
  }

  /// How many splits test each row. A sum over the tiles counts it so often.
  const double repeats;
  std::vector<Piece> pieces;
  /// The count of test rows.
  Index rows = 0;

 private:
  struct Span {
    const Index* rows;
    Index count, offset;
  };

  Index tile_size() const { return stride_ * (cols_ + 3); }

  Tile tile(Index index, int worker) {
    const Span& span = spans_[index];
    if (copy_.size() == 0) {
      scratch_[worker].resize(tile_size());
      gather(span, scratch_[worker].data());
    }
    return {copy_.size() > 0 ? &copy_(0, index) : scratch_[worker].data(),
            cols_,
            stride_,
            span.count,
            round_up(span.count, row_multiple<double>),
            span.offset};
  }

  void copy() {
    copy_.resize(tile_size(), static_cast<Index>(spans_.size()));
    problem_.pool.run(copy_.cols(), [&](Index index, int) { gather(spans_[index], &copy_(0, index)); });
    if (problem_.columns->is_dense()) return;
    problem_.pool.run(cols_, [&](Index column, int) {
      Vector values(problem_.columns->rows);
      double* const target = values.data();
      problem_.columns->load(problem_.transform, {&column, 1}, {0, values.size()}, &target);
      for (Index index = 0; index < copy_.cols(); ++index) {
        for (Index row = 0; row < spans_[index].count; ++row)
          copy_(column * stride_ + row, index) = values[spans_[index].rows[row]];
      }
    });
  }

  /// Writes a tile, but for the columns of a sparse X.
  void gather(const Span& span, double* out) const {
    if (const auto* doubles = std::get_if<DenseView<double>>(&problem_.x)) gather(*doubles, span, out);
    if (const auto* floats = std::get_if<DenseView<float>>(&problem_.x)) gather(*floats, span, out);
    for (Index row = 0; row < span.count; ++row) {
      out[cols_ * stride_ + row] = 1;
      out[(cols_ + 1) * stride_ + row] = problem_.y.values[span.rows[row]];
      out[(cols_ + 2) * stride_ + row] = problem_.weights[span.rows[row]];
    }
    for (Index column = 0; column < cols_ + 3; ++column)
      std::fill(out + column * stride_ + span.count,
                out + column * stride_ + round_up(span.count, row_multiple<double>), 0.0);
  }

  template <class Scalar>
  void gather(const DenseView<Scalar>& x, const Span& span, double* out) const {
    // Across rows, short runs use each cache line that they fetch for all the columns that lie in it.
    const Index step = std::abs(x.row_stride) <= std::abs(x.col_stride) ? span.count : 16;
    const ColumnTransform& transform = problem_.transform;
    for (Index begin = 0; begin < span.count; begin += step) {
      const Index end = std::min(begin + step, span.count);
      for (Index column = 0; column < cols_; ++column) {
        for (Index row = begin; row < end; ++row)
          out[column * stride_ + row] = transform.standardize(x(span.rows[row], column), column);
      }
    }
  }

  const PenalizedProblem& problem_;
  const Index cols_, height_, stride_;
  std::vector<Span> spans_;
  Matrix copy_;
  std::vector<Vector> scratch_;
};

}  // namespace ahuber::detail
