// The columns behind a covariance: each clipped by thresholds that no other column affects.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/data/matrix_view.hpp"
#include "ahuber/detail/linalg/gram.hpp"
#include "ahuber/detail/moments/mean.hpp"
#include "ahuber/detail/stats/weighted_sample.hpp"

namespace ahuber::detail {

/// A dense copy of X whose columns are centred and have unit length, or are zero if constant. Their Gram
/// matrix is a correlation matrix, so it is positive semi-definite however they have been clipped.
class ClippedColumns {
 public:
  /// Clips each column lightly, as its variance needs.
  ClippedColumns(const MatrixView& x, ThreadPool& pool)
      : pool_(pool),
        rows_(rows_of(x)),
        // An odd number of cache lines spreads the entries of a row over the cache.
        values_(padded(rows_) | line_padding, cols_of(x)),
        weights_(Vector::Zero(values_.rows())),
        deviations_(Vector::Zero(values_.cols())),
        correlation_windows_(static_cast<std::size_t>(values_.cols())) {
    weights_.head(rows_).setConstant(1 / n());
    for_each_column([&](Index col) { values_.col(col).setZero(); });
    for_each_entry(x, pool, [&](Index row, Index col, double value) {
      if (!std::isfinite(value)) throw_not_finite("X", value, row, col);
      values_(row, col) = value;
    });
    for_each_column([&](Index col) { clip_for_variance(col); });
  }

  double n() const { return static_cast<double>(rows_); }
  /// The standard deviations of the lightly clipped columns.
  const Vector& deviations() const { return deviations_; }
  /// How many columns are not constant.
  double varying() const { return static_cast<double>((deviations_.array() > 0).count()); }
  /// A vector over the rows, padded as `row_sums` are, as a sample.
  WeightedSample sample_of(const Vector& row_values) const { return {row_values, weights_}; }

  /// Clips each column further, as its products with others need.
  void clip_for_correlations() {
    for_each_column([&](Index col) {
      clip(col, correlation_windows_[static_cast<std::size_t>(col)]);
      normalize(col);
    });
  }

  void scale_rows(const Vector& factors) {
    for_each_column([&](Index col) {
      values_.col(col).array() *= factors.array();
      normalize(col);
    });
  }

  /// Each row's sum of squares, and of fourth powers.
  struct RowSums {
    Vector squares, fourth_powers;
  };
  RowSums row_sums() const {
    RowSums sums{Vector::Zero(values_.rows()), Vector::Zero(values_.rows())};
    Poller poll(pool_);
    for (Index col = 0; col < values_.cols(); ++col) {
      poll(rows_);
      sums.squares.array() += values_.col(col).array().square();
      sums.fourth_powers.array() += values_.col(col).array().square().square();
    }
    return sums;
  }

  /// The correlations in the upper triangle; the lower one is undefined.
  Matrix correlations() const {
    constexpr Index block_rows = 512, parallel_work = Index{1} << 20;
    const Index cols = values_.cols();
    Matrix gram(cols, cols);
    for_each_column([&](Index col) { gram.col(col).setZero(); });
    for (Index first = 0; first < values_.rows(); first += block_rows) {
      pool_.poll();
      const Index height = std::min(block_rows, values_.rows() - first);
      add_gram(panel_of(values_.middleRows(first, height)), height, gram, pool_,
               height * cols * cols > parallel_work);
    }
    return gram;
  }

 private:
  /// Normal data seldom pass this many standard deviations, so their variances are the sample's.
  static constexpr double least_variance_threshold = 4;
  /// Squares are held to this, so that their own squares are finite. It moves no threshold under its root.
  static constexpr double largest_square = 1e100;
  static constexpr Index long_column = 100'000;

  template <class Task>
  void for_each_column(const Task& task) const {
    constexpr Index parallel_entries = 20'000;
    pool_.run(
        values_.cols(), [&](Index col, int /*worker*/) { task(col); }, values_.size() > parallel_entries);
  }

  /// Every pass over a column starts here, so this is where they poll.
  auto column(Index col) {
    if (rows_ > long_column) pool_.poll();
    return values_.col(col).head(rows_).array();
  }
  void clip(Index col, Window window) { column(col) = column(col).max(window.lower).min(window.upper); }

  struct Normalized {
    double centre, length;
  };
  Normalized normalize(Index col) {
    const double centre = column(col).mean();
    const double length = std::sqrt((column(col) - centre).square().sum());
    column(col) = (column(col) - centre) * (length > 0 ? 1 / length : 0);
    return {centre, length};
  }

  /// Offsets from the mean at which to clip, in multiples of `unit`.
  struct Thresholds {
    double unit, for_variance, for_correlations;
  };

  /// A threshold c solves the censored equation for the squares, sum min((x - mean)^4 / c^4, 1) = z.
  /// Sentinels are added to z, so that they leave the rest its usual level.
  Thresholds thresholds_of(Index col, const Location& location, double unit) {
    Vector squares = Vector::Zero(values_.rows());
    squares.head(rows_) = ((column(col) - location.mean) / unit).square().min(largest_square);
    const WeightedSample sample = sample_of(squares);
    const double sentinels = sample.sentinels(n(), location.tied).count;
    const auto squared_threshold = [&](double z) {
      pool_.poll();
      return sample.censored_tau(0, feasible_z(z + sentinels, n(), location.tied, n() - 1) / n());
    };
    const double light = squared_threshold(light_level);
    if (square(light) > largest_square) return thresholds_of(col, location, unit * std::sqrt(light));
    const double deviation = std::sqrt(squares.cwiseMin(light).sum() / n());
    return {unit, std::max(std::sqrt(light), least_variance_threshold * deviation),
            std::sqrt(squared_threshold(std::log(n())))};
  }

  void clip_for_variance(Index col) {
    const char* overflow = "X is so large that its covariance overflows; rescale it";
    // The higher level keeps log n sentinels from moving the centre.
    const Location location = locate(&values_(0, col), rows_, rows_, pool_, light_level);
    require(std::isfinite(location.tau), overflow);
    if (location.tau == 0) {
      column(col).setZero();
      return;
    }
    const auto [unit, for_variance, for_correlations] = thresholds_of(col, location, location.tau);
    column(col) = (column(col) - location.mean) / unit;
    clip(col, {-for_variance, for_variance});
    const auto [centre, length] = normalize(col);
    deviations_[col] = unit * (length / std::sqrt(n() - 1));
    require(std::isfinite(square(deviations_[col])), overflow);
    correlation_windows_[static_cast<std::size_t>(col)] = {(-for_correlations - centre) / length,
                                                           (for_correlations - centre) / length};
  }

  ThreadPool& pool_;
  Index rows_;
  Matrix values_;
  Vector weights_, deviations_;
  std::vector<Window> correlation_windows_;
};

}  // namespace ahuber::detail
