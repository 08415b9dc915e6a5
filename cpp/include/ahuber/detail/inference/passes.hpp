// The sums over rows behind a sandwich covariance H^-1 M H^-1. They run in memory and on partitions alike.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ahuber/detail/rows/pass_runner.hpp"
#include "ahuber/model/huber_loss.hpp"

namespace ahuber::detail {

/// The fit whose scores psi(r) are summed.
struct Anchor {
  /// One column, in the working coordinates.
  Matrix coefs;
  double tau = infinity;
  /// Scores are divided by this, so that their cubes neither overflow nor vanish.
  double unit = 1;
  /// A row of weight w is w rows, and not one row that counts w times.
  bool frequency = false;

  Doubles score(Doubles residual) const {
    return huber_score(residual, Doubles::all(tau)) * Doubles::all(1 / unit);
  }
  /// `value` for the rows inside tau, and zero for the clipped ones.
  Doubles inside(Doubles residual, Doubles value) const {
    return where_at_most(abs(residual), Doubles::all(tau), value);
  }
  /// The independent observations that rows stand for, and the weight of each; their product is the row's
  /// weight.
  Doubles copies(Doubles weight) const {
    return frequency ? weight
                     : where_at_most(Doubles::all(std::numeric_limits<double>::denorm_min()), weight,
                                     Doubles::all(1));
  }
  Doubles weight_of_copy(Doubles weight) const { return frequency ? Doubles::all(1) : weight; }

  /// Writes weight times score for each row of the block.
  void weighted_scores(Block& block, double* out) const {
    block.residuals(coefs, out);
    for (Index row = 0; row < block.size; row += Doubles::width) {
      (score(Doubles::load(out + row)) * Doubles::load(block.weights + row)).store(out + row);
    }
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs, tau, unit, frequency);
  }
};

/// The Hessian H, which sums w x x' over the rows inside tau, and the moments of the scores.
struct BreadPass {
  Anchor anchor;

  /// `inside` and `outside` count observations. The next three are sums of w |psi|, w psi^2 and w (y - r)^2.
  /// The last three sum u^2, u |u| and u^3 over observations, u being an observation's weight times its
  /// score.
  enum Sum : std::uint8_t { inside, outside, absolute, squared, fitted, second, signed_second, third, sums };

  struct Summary {
    Matrix hessian;
    Vector totals;
    std::int64_t last_cluster = -1;

    void merge(const Summary& other) {
      hessian += other.hessian;
      totals += other.totals;
      last_cluster = std::max(last_cluster, other.last_cluster);
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(hessian, totals, last_cluster);
    }
  };

  static Summary start(Index columns) { return {Matrix::Zero(columns, columns), Vector::Zero(sums)}; }
  static PassCost cost(Index columns) { return {columns / 2 + 2, columns * columns}; }

  void add(Block& block, Summary& summary) const {
    double* values = block.scratch(1);
    block.residuals(anchor.coefs, values);
    Doubles totals[sums];
    std::fill_n(totals, sums, Doubles::zero());
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles residual = Doubles::load(values + row), weight = Doubles::load(block.weights + row);
      const Doubles score = anchor.score(residual), copies = anchor.copies(weight);
      const Doubles weighted = anchor.weight_of_copy(weight) * score;
      const Doubles prediction = (Doubles::load(block.y + row) - residual) * Doubles::all(1 / anchor.unit);
      totals[inside] += anchor.inside(residual, copies);
      totals[outside] += copies - anchor.inside(residual, copies);
      totals[absolute] += weight * abs(score);
      totals[squared] += weight * score * score;
      totals[fitted] += anchor.inside(residual, weight * prediction * prediction);
      totals[second] += copies * weighted * weighted;
      totals[signed_second] += copies * weighted * abs(weighted);
      totals[third] += copies * weighted * weighted * weighted;
      anchor.inside(residual, weight).store(values + row);
    }
    for (Index sum = 0; sum < sums; ++sum) summary.totals[sum] += totals[sum].sum();
    block.add_gram(values, Precision::full, summary.hessian);
    if (const std::int64_t* codes = block.data->groups) {
      codes += block.first_row;
      summary.last_cluster = std::max(summary.last_cluster, *std::max_element(codes, codes + block.count));
    }
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(anchor);
  }
};

/// The meat M of independent rows, and the sums that `Lean` is made from.
struct MeatPass {
  Anchor anchor;
  /// Of the Hessian; empty when no leverage is needed.
  Matrix whitener;
  bool with_meat = true, with_leans = true;
  /// HC3: divide each score by one less its leverage.
  bool leave_one_out = true;
  /// The mean of the squared scores.
  double pooled_variance = 0;
  /// The leverage that a row of weight one has for no other reason than the number of slopes.
  double common_leverage = 0;
  /// Where |psi| is capped when it measures a row's spread.
  double spread_cap = 0;

  static constexpr Index leans = 4;
  enum Sum : std::uint8_t { pinned, spread, spread_squared, sums };

  struct Summary {
    Matrix meat;
    /// Sums of w x times the excess leverage, the weight, the spread, and u^2 psi.
    Matrix leans;
    Vector totals;

    void merge(const Summary& other) {
      meat += other.meat;
      leans += other.leans;
      totals += other.totals;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(meat, leans, totals);
    }
  };

  Summary start(Index columns) const {
    const Index side = with_meat ? columns : 0;
    return {Matrix::Zero(side, side), Matrix::Zero(columns, leans), Vector::Zero(sums)};
  }
  static PassCost cost(Index columns) { return {columns + 5, columns * columns}; }

  void add(Block& block, Summary& summary) const {
    // One less a leverage is rounding below this, and so is the row's residual.
    const Doubles least_freedom = Doubles::all(1e-8), one = Doubles::all(1);
    double* values = block.scratch(1 + leans);
    double *leverages = values + block.stride, *levels = leverages + block.stride;
    double *spreads = levels + block.stride, *cubes = spreads + block.stride;
    block.residuals(anchor.coefs, values);
    if (whitener.size() > 0) {
      block.leverages(whitener, leverages);
    } else {
      std::fill_n(leverages, block.size, 0.0);
    }
    Doubles totals[sums];
    std::fill_n(totals, sums, Doubles::zero());
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles residual = Doubles::load(values + row), weight = Doubles::load(block.weights + row);
      const Doubles score = anchor.score(residual), own = anchor.weight_of_copy(weight);
      const Doubles removed = anchor.frequency ? min(weight, one) : weight;
      // A clipped row is not in the Hessian, so leaving it out changes nothing there.
      const Doubles leverage = anchor.inside(residual, removed * Doubles::load(leverages + row));
      Doubles variance = score * score;
      if (leave_one_out) {
        const Doubles freedom = max(one - leverage, least_freedom);
        const Doubles is_pinned = where_at_most(freedom, least_freedom, one);
        variance =
            (one - is_pinned) * variance / (freedom * freedom) + is_pinned * Doubles::all(pooled_variance);
        totals[pinned] += is_pinned;
      }
      const Doubles size = min(abs(score), Doubles::all(spread_cap));
      totals[spread] += weight * size;
      totals[spread_squared] += weight * size * size;
      (weight * own * variance).store(values + row);
      (weight * anchor.inside(residual, leverage - own * Doubles::all(common_leverage)))
          .store(leverages + row);
      (weight * own).store(levels + row);
      (weight * size).store(spreads + row);
      (weight * own * own * score * score * score).store(cubes + row);
    }
    for (Index sum = 0; sum < sums; ++sum) summary.totals[sum] += totals[sum].sum();
    if (with_meat) block.add_gram(values, Precision::full, summary.meat);
    if (with_leans) block.add_cross(leverages, summary.leans);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(anchor, whitener, with_meat, with_leans, leave_one_out, pooled_variance, common_leverage,
            spread_cap);
  }
};

/// The sum of w psi x in each of `count` clusters from `first`. Taking a range at a time bounds the summary.
struct ClusterPass {
  Anchor anchor;
  std::int64_t first = 0, count = 0;

  struct Summary {
    Matrix scores;
    Vector weights;

    void merge(const Summary& other) {
      scores += other.scores;
      weights += other.weights;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(scores, weights);
    }
  };

  Summary start(Index columns) const { return {Matrix::Zero(columns, count), Vector::Zero(count)}; }
  PassCost cost(Index columns) const { return {4, (columns + 1) * count}; }

  void add(Block& block, Summary& summary) const {
    require(block.data->groups != nullptr, "cluster errors need groups");
    std::vector<Index> slots(block.count, -1);
    for (Index row = 0; row < block.count; ++row) {
      const std::int64_t code = block.data->groups[block.first_row + row];
      if (code < first || code - first >= count || block.weights[row] == 0) continue;
      slots[row] = code - first;
      summary.weights[slots[row]] += block.weights[row];
    }
    double* scores = block.scratch(1);
    anchor.weighted_scores(block, scores);
    block.add_to_columns(scores, slots.data(), summary.scores);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(anchor, first, count);
  }
};

}  // namespace ahuber::detail
