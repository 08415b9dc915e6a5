// The meat of the sandwich when rows are correlated within clusters or along time.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "ahuber/detail/inference/passes.hpp"
#include "ahuber/detail/linalg/outer_sum.hpp"

namespace ahuber::detail {

struct ClusterMeat {
  Matrix meat;
  /// Those with any weight.
  Index clusters = 0;
};

/// The sum of s s' over clusters, s being a cluster's sum of w psi x. Codes run from 0 to `codes - 1`.
inline ClusterMeat cluster_meat(PassRunner& rows, const Anchor& anchor, Index codes) {
  // A summary holds 32 MB, or in memory up to an eighth of a dense X.
  const Index entries = std::clamp(rows.data().rows() * rows.columns() / 8, Index{1} << 22, Index{1} << 25);
  const Index step = std::max<Index>(entries / rows.columns(), 1);
  OuterSum sum(rows.columns(), rows.pool());
  Index clusters = 0;
  for (Index first = 0; first < codes; first += step) {
    const ClusterPass::Summary range = rows.run(ClusterPass{anchor, first, std::min(step, codes - first)});
    for (Index cluster = 0; cluster < range.weights.size(); ++cluster) {
      if (range.weights[cluster] == 0) continue;
      sum.add(range.scores.col(cluster).data());
      ++clusters;
    }
  }
  return {sum.finish(), clusters};
}

/// Newey and West's meat. With Bartlett's weights it is the sum of s s' / (lags + 1), where s is the sum of
/// the scores in a window that slides over the rows, so it costs one Gram matrix however many lags there are.
class SlidingWindow {
 public:
  SlidingWindow(Index columns, Index lags, ThreadPool& pool)
      : recent_(Matrix::Zero(columns, lags + 1)),
        window_(Vector::Zero(columns)),
        sum_(columns, pool),
        pool_(pool) {}

  /// Moves past `repeats` observations with the same score.
  void advance(const double* score, double repeats) {
    const auto moves = static_cast<Index>(std::min(repeats, static_cast<double>(recent_.cols())));
    const VectorView arriving(score, window_.size());
    for (Index move = 1; move <= moves; ++move) {
      window_ += arriving - recent_.col(oldest_);
      recent_.col(oldest_) = arriving;
      if (++oldest_ == recent_.cols()) oldest_ = 0;
      // Once the repeats fill the window, it no longer changes.
      sum_.add(window_.data(), move < moves ? 1 : std::sqrt(repeats - static_cast<double>(moves - 1)));
      if (++steps_ % 4096 == 0) pool_.poll();
    }
  }

  Matrix finish() {
    const Vector nothing = Vector::Zero(window_.size());
    advance(nothing.data(), static_cast<double>(recent_.cols() - 1));
    return sum_.finish() / static_cast<double>(recent_.cols());
  }

 private:
  Matrix recent_;
  Vector window_;
  Index oldest_ = 0, steps_ = 0;
  OuterSum sum_;
  ThreadPool& pool_;
};

/// The meat of rows in time order. Rows of no weight are left out, and frequency weights repeat a row in
/// place.
inline Matrix serial_meat(PassRunner& rows, const Anchor& anchor, Index lags) {
  constexpr double most_entries = 1 << 28;
  if (static_cast<double>(rows.columns()) * static_cast<double>(lags) > most_entries) {
    throw TooLarge(
        "maxlags times the number of columns must be under 2^28; use cluster errors on blocks of time");
  }
  SlidingWindow window(rows.columns(), lags, rows.pool());
  const Index height = rows.design().block_height(true);
  const auto block = rows.design().make_block(rows.pool());
  std::vector<Index> slots(height);
  std::iota(slots.begin(), slots.end(), 0);
  Matrix scores(rows.columns(), height);
  for (Index first = 0; first < rows.data().rows(); first += height) {
    rows.pool().poll();
    block->load(rows.data(), rows.scaling().y_centre, rows.scaling().weight_scale, first, height);
    double* factors = block->scratch(1);
    anchor.weighted_scores(*block, factors);
    for (Index row = 0; row < block->count && anchor.frequency; ++row) {
      const double repeats = block->weights[row];
      require(repeats == std::floor(repeats), "HAC errors need frequency weights to be whole numbers");
      factors[row] /= std::max(repeats, 1.0);
    }
    scores.setZero();
    block->add_to_columns(factors, slots.data(), scores);
    for (Index row = 0; row < block->count; ++row) {
      if (block->weights[row] > 0)
        window.advance(scores.col(row).data(), anchor.frequency ? block->weights[row] : 1);
    }
  }
  return window.finish();
}

}  // namespace ahuber::detail
