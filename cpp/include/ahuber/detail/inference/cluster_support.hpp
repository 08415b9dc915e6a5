// The sums of support.hpp when the units are clusters.
#pragma once

#include <algorithm>
#include <vector>

#include "ahuber/detail/inference/dependence.hpp"
#include "ahuber/detail/inference/support.hpp"

namespace ahuber::detail {

/// The sum of the leverages in each cluster of a range. It bounds both A and l, for every parameter.
struct ClusterLeveragePass {
  Scores scores;
  DesignMatrix whitener;
  ClusterRange range;

  struct Summary {
    Vector leverages;

    void merge(const Summary& other) { leverages += other.leverages; }
    template <class Archive>
    void fields(Archive& archive) {
      archive(leverages);
    }
  };

  Summary start(Index /*columns*/) const { return {Vector::Zero(range.count)}; }
  PassCost cost(Index columns) const { return {columns / 2 + 1, range.count}; }

  void add(Block& block, Summary& summary) const {
    const std::vector<Index> slots = range.slots(block);
    if (slots.empty()) return;
    double *weights = block.scratch(2), *forms = weights + block.stride;
    scores.write_curvatures(block, weights);
    block.leverages(whitener, forms);
    for (Index row = 0; row < block.count; ++row) {
      if (slots[row] >= 0) summary.leverages[slots[row]] += weights[row] * forms[row];
    }
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(scores, whitener, range);
  }
};

/// For each cluster of a range, with w the rows' weights in the Hessian: the sums of w, of w x, and of w a^2.
struct ClusterSupportPass {
  Scores scores;
  /// H^-1 c for each parameter, scaled so that the sum of w a^2 over all rows is 1.
  Matrix loadings;
  ClusterRange range;

  struct Summary {
    Vector weights;
    Matrix totals;
    /// One column for each parameter.
    Matrix squares;

    void merge(const Summary& other) {
      weights += other.weights;
      totals += other.totals;
      squares += other.squares;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(weights, totals, squares);
    }
  };

  Summary start(Index columns) const {
    return {Vector::Zero(range.count), Matrix::Zero(columns, range.count),
            Matrix::Zero(range.count, loadings.cols())};
  }
  PassCost cost(Index columns) const { return {columns + 4, (2 * columns + 1) * range.count}; }

  void add(Block& block, Summary& summary) const {
    const std::vector<Index> slots = range.slots(block);
    if (slots.empty()) return;
    double* weights = block.scratch(1 + loadings_at_once);
    scores.write_curvatures(block, weights);
    for (Index row = 0; row < block.count; ++row) {
      if (slots[row] >= 0) summary.weights[slots[row]] += weights[row];
    }
    block.add_to_columns(weights, slots.data(), summary.totals);
    for_each_loading(block, loadings, weights + block.stride, [&](Index parameter, const double* a) {
      double* squares = summary.squares.col(parameter).data();
      for (Index row = 0; row < block.count; ++row) {
        if (slots[row] >= 0) squares[slots[row]] += weights[row] * square(a[row]);
      }
    });
  }

  /// The fit absorbs a cluster's part at least along that part itself, and along the cluster's mean as far as
  /// the columns span its indicator.
  void add_clusters(const Summary& found, const Cholesky& hessian, SupportSums& sums,
                    ThreadPool& pool) const {
    Poller poll(pool);
    for (Index cluster = 0; cluster < range.count; ++cluster) {
      const double weight = found.weights[cluster];
      if (weight == 0) continue;
      const double spanned = hessian.whiten(found.totals.col(cluster)).squaredNorm() / weight;
      for (Index parameter = 0; parameter < loadings.cols(); ++parameter) {
        const double share = found.squares(cluster, parameter);
        if (share == 0) continue;
        const double along_mean = square(loadings.col(parameter).dot(found.totals.col(cluster))) / weight;
        const double left = std::max(1 - std::max(share, spanned * along_mean / share), 0.0);
        sums.total[parameter] += share;
        sums.seen[parameter] += share * left;
        sums.concentration[parameter] += square(share) / std::max(left, least_left);
      }
      poll(loadings.size());
    }
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(scores, loadings, range);
  }
};

struct ClusterSupport {
  PassRunner& rows;
  const Scores& scores;
  const Cholesky& hessian;
  const DesignMatrix& whitener;

  /// Whether no cluster's leverage h is so large as to make a parameter weak, since the degrees of freedom
  /// are at least (1 - h) / h. That is far quicker to learn than the degrees themselves.
  bool is_evenly_spread(const Clusters& clusters) const {
    // The leverages add up to the rank, so a mean near the limit leaves no hope.
    constexpr double most_leverage = 1 / (enough_degrees + 2), least_room = 2;
    bool even = most_leverage * static_cast<double>(clusters.count) >=
                least_room * static_cast<double>(hessian.rank());
    clusters.for_each_range(rows, 1, [&](const ClusterRange& range) {
      even =
          even && rows.run(ClusterLeveragePass{scores, whitener, range}).leverages.maxCoeff() < most_leverage;
    });
    return even;
  }

  SupportSums measure(const Clusters& clusters, const Matrix& loadings) const {
    SupportSums sums(loadings.cols());
    clusters.for_each_range(rows, 2 * rows.columns(), [&](const ClusterRange& range) {
      const ClusterSupportPass pass{scores, loadings, range};
      pass.add_clusters(rows.run(pass), hessian, sums, rows.pool());
    });
    return sums;
  }
};

}  // namespace ahuber::detail
