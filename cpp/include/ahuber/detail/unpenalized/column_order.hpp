#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "ahuber/detail/linalg/cholesky.hpp"

namespace ahuber::detail {

/// A Gram matrix resolves a column only when this share of its squared norm is its own.
inline constexpr double least_own_share = 1e-6;

/// Admits columns from the most independent to the least. Taken in their own order, the near copies in a
/// smooth basis would depend on one another with enormous coefficients.
class ColumnOrder {
 public:
  /// `squares` are the columns' squared norms before any was replaced by its residual.
  ColumnOrder(Vector squares, ThreadPool& pool)
      : squares_(std::move(squares)), order_(squares_.size()), pool_(pool) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  /// Admits the columns that a well-conditioned factor, in the columns' own order, has kept.
  void trust(const Cholesky& factor) {
    admitted_ =
        std::stable_partition(order_.begin(), order_.end(), [&](Index col) { return !factor.skipped(col); }) -
        order_.begin();
  }

  /// Admits all that `gram` resolves, and returns the other columns that may be more than `noise`.
  std::vector<Index> admit(const Matrix& gram, const Vector& noise) {
    for (double level = infinity;;) {
      if (factor(gram, noise, level)) factor(gram, noise, infinity);
      std::vector<Index> doubtful;
      double best = 0, resolution = 0;
      for (Index place = admitted_; place < gram.cols(); ++place) {
        const Index col = order_[place];
        if (std::max(factor_.pivot(place), 1e-13 * gram(col, col)) <= square(noise[col])) continue;
        doubtful.push_back(col);
        if (factor_.pivot(place) > square(noise[col]))
          best = std::max(best, factor_.pivot(place) / squares_[col]);
        resolution = std::max(resolution, least_own_share * gram(col, col) / squares_[col]);
      }
      if (best <= resolution || level <= resolution) return doubtful;
      level = std::max(std::min(level, best) / 20, resolution);
    }
  }

  std::vector<Index> left_out() const { return {order_.begin() + admitted_, order_.end()}; }

  /// The least share of its squared norm that an admitted column has as its own.
  double least_share() const {
    double least = 1;
    for (Index place = 0; place < admitted_; ++place)
      least = std::min(least, factor_.pivot(place) / squares_[order_[place]]);
    return least;
  }

  /// The combination of columns that is `col` less its projection on those admitted.
  Vector residual(const Matrix& gram, Index col) const {
    Vector overlaps = Vector::Zero(gram.cols()), combination(gram.cols());
    for (Index place = 0; place < admitted_; ++place) overlaps[place] = entry(gram, order_[place], col);
    combination(order_) = -factor_.solve(std::move(overlaps));
    combination[col] = 1;
    return combination;
  }

 private:
  static double entry(const Matrix& upper, Index one, Index other) {
    return upper(std::min(one, other), std::max(one, other));
  }

  /// Returns whether any new column had more than `level` of its squared norm as its own.
  bool factor(const Matrix& gram, const Vector& noise, double level) {
    const Index size = gram.cols();
    Matrix ordered = Matrix::Zero(size, size);
    Vector least_pivots = Vector::Zero(size);
    Poller poll(pool_);
    for (Index place = 0; place < size; ++place) {
      const Index col = order_[place];
      for (Index row = 0; row <= place; ++row) ordered(row, place) = entry(gram, order_[row], col);
      if (place >= admitted_)
        least_pivots[place] =
            squares_[col] > 0 ? std::max(level * squares_[col], square(noise[col])) : infinity;
      poll(place);
    }
    factor_ = Cholesky(std::move(ordered), least_pivots, pool_);
    std::vector<bool> kept(size);
    for (Index place = 0; place < size; ++place) kept[order_[place]] = !factor_.skipped(place);
    const auto rest = order_.begin() + admitted_;
    const Index added =
        std::stable_partition(rest, order_.end(), [&](Index col) { return kept[col]; }) - rest;
    admitted_ += added;
    return added > 0;
  }

  Vector squares_;
  std::vector<Index> order_;
  Index admitted_ = 0;
  Cholesky factor_;
  ThreadPool& pool_;
};

}  // namespace ahuber::detail
