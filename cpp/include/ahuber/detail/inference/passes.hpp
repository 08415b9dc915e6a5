// The sums over rows behind a sandwich covariance. They run in memory and on partitions alike.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ahuber/detail/inference/scores.hpp"
#include "ahuber/results/linear_forms.hpp"

namespace ahuber::detail {

/// The Hessian H, which sums w x x' over the rows inside tau; what else `influence_matrix` needs; and the
/// scores' moments.
struct BreadPass {
  Scores scores;

  /// `inside` and `outside` count observations. The others sum w psi^2, w (y - r)^2 inside, and (w psi)^2.
  enum Sum : std::uint8_t { inside, outside, squared, fitted, second, sums };

  struct Summary {
    Matrix hessian;
    /// When pooled, the sum of w x x' psi / tau over the same rows, which is what h loses as the fit rises.
    Matrix lean;
    /// When corrected, the sums of w x outside tau, and of w x psi / tau inside.
    Matrix cross;
    Vector totals;
    std::int64_t last_cluster = -1;

    void merge(const Summary& other) {
      hessian += other.hessian;
      lean += other.lean;
      cross += other.cross;
      totals += other.totals;
      last_cluster = std::max(last_cluster, other.last_cluster);
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(hessian, lean, cross, totals, last_cluster);
    }
  };

  Summary start(Index columns) const {
    const Index side = scores.correction == Correction::pooled ? columns : 0;
    return {Matrix::Zero(columns, columns), Matrix::Zero(side, side), Matrix::Zero(columns, scores.scalars()),
            Vector::Zero(sums)};
  }
  PassCost cost(Index columns) const {
    return {scores.vectors() * columns / 2 + 2, scores.vectors() * columns * columns};
  }

  void add(Block& block, Summary& summary) const {
    double *curvatures = block.scratch(3), *clipped = curvatures + block.stride,
           *leaning = clipped + block.stride;
    block.residuals(scores.coefs.col(0), curvatures);
    const HuberLoss loss{scores.tau};
    const Doubles per_unit = Doubles::all(1 / scores.unit);
    Doubles totals[sums];
    std::fill_n(totals, sums, Doubles::zero());
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles residual = Doubles::load(curvatures + row), weight = Doubles::load(block.weights + row);
      const Doubles score = loss.score(residual) * per_unit, copies = scores.copies(weight);
      const Doubles prediction = (Doubles::load(block.y + row) - residual) * per_unit;
      const Doubles curvature = scores.curvature(residual, weight);
      const Doubles lean = loss.curvature(residual, weight * (residual * Doubles::all(1 / scores.tau)));
      totals[inside] += loss.curvature(residual, copies);
      totals[outside] += copies - loss.curvature(residual, copies);
      totals[squared] += weight * score * score;
      totals[fitted] += loss.curvature(residual, weight * prediction * prediction);
      totals[second] += weight * scores.weight_of_copy(weight) * score * score;
      curvature.store(curvatures + row);
      (weight - curvature).store(clipped + row);
      lean.store(leaning + row);
    }
    for (Index sum = 0; sum < sums; ++sum) summary.totals[sum] += totals[sum].sum();
    block.add_gram(curvatures, scores.precision, summary.hessian);
    if (summary.lean.size() > 0) block.add_gram(leaning, scores.precision, summary.lean);
    if (summary.cross.size() > 0) block.add_cross(clipped, summary.cross, scores.precision);
    if (const std::int64_t* codes = block.data->groups) {
      codes += block.first_row;
      summary.last_cluster = std::max(summary.last_cluster, *std::max_element(codes, codes + block.count));
    }
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(scores);
  }
};

/// One less a leverage is rounding below this, and so is the row's residual.
inline constexpr double least_freedom = 1e-8;

/// A unit that the fit absorbs whole would take every degree of freedom, so it counts as leaving this much.
inline constexpr double least_left = 0.1;
/// A parameter has `enough_degrees` unless some row holds this share of its variance.
inline constexpr double notable_share = 1 / enough_degrees;

/// An observation's leverage, from x' H^-1 x. A clipped row is not in the Hessian, so leaving it out changes
/// nothing there.
inline Doubles leverage_of(const Scores& scores, Doubles residual, Doubles weight, Doubles form) {
  return where_weighted(
      weight, scores.curvature(residual, scores.frequency ? min(weight, Doubles::all(1)) : weight) * form);
}

/// The meat M of independent rows, which sums the scores' outer products; and the sums behind their skewness.
struct MeatPass {
  Scores scores;
  /// Of the Hessian; empty when no leverage is needed.
  DesignMatrix whitener;
  /// H^-1 c for each parameter, scaled as in support.hpp; empty when their `largest_shares` are not needed.
  DesignMatrix loadings;
  bool with_meat = true, with_skew = true;
  /// HC3: divide each score by one less its leverage.
  bool leave_one_out = true;
  /// The mean of the squared psi, which stands in for that of a row of leverage one.
  double pooled_variance = 0;

  struct Summary {
    /// Gram matrices weighted by psi^2, and when pooled by c^2 and by psi c.
    std::vector<Matrix> grams;
    /// The scores times each scalar; and times the squared residual.
    std::vector<ScoreSums> by_scalar;
    ScoreSums skew;
    double squares = 0, pinned = 0, largest_leverage = 0;
    /// For each parameter, the most of its variance that one row holds, over one less that row's leverage.
    /// It is exact only above `notable_share`.
    Vector largest_shares = {};
    /// The sum of x times the row's leverage, weighted as in H; and that of the residuals' cubes.
    Matrix leverage_cross = {};
    double cubes = 0;

    void merge(const Summary& other) {
      for (std::size_t k = 0; k < grams.size(); ++k) grams[k] += other.grams[k];
      for (std::size_t k = 0; k < by_scalar.size(); ++k) by_scalar[k].merge(other.by_scalar[k]);
      skew.merge(other.skew);
      squares += other.squares;
      pinned += other.pinned;
      largest_leverage = std::max(largest_leverage, other.largest_leverage);
      largest_shares = largest_shares.cwiseMax(other.largest_shares);
      leverage_cross += other.leverage_cross;
      cubes += other.cubes;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(grams, by_scalar, skew, squares, pinned, largest_leverage, largest_shares, leverage_cross,
              cubes);
    }

    /// M, in the upper triangle.
    Matrix meat() && {
      if (by_scalar.empty()) return std::move(grams.front());
      const Index columns = grams.front().cols(), size = skew.size();
      Matrix whole = Matrix::Zero(size, size);
      whole.topLeftCorner(columns, columns) = grams[0];
      if (grams.size() > 1) {
        whole.block(columns, columns, columns, columns) = grams[1];
        whole.block(0, columns, columns, columns) = grams[2].selfadjointView<Eigen::Upper>();
      }
      Index col = size - static_cast<Index>(by_scalar.size());
      for (const ScoreSums& sums : by_scalar) sums.stack(0, whole.col(col++).data());
      return whole;
    }
  };

  Index gram_count() const { return with_meat ? 2 * scores.vectors() - 1 : 0; }

  Summary start(Index columns) const {
    const ScoreSums none(scores, 1);
    return {std::vector<Matrix>(gram_count(), Matrix::Zero(columns, columns)),
            std::vector<ScoreSums>(with_meat ? scores.scalars() : 0, none),
            none,
            0,
            0,
            0,
            Vector::Zero(loadings.empty() ? 0 : columns),
            Matrix::Zero(columns, 1)};
  }
  PassCost cost(Index columns) const {
    return {(gram_count() + 1) * columns / 2 + 5, gram_count() * columns * columns};
  }

  void add(Block& block, Summary& summary) const {
    const Scores::Rows rows = scores.compute(block, 4, scores.precision);
    double *weights = rows.spare + block.stride, *pinned = weights + block.stride,
           *factors = pinned + block.stride;
    if (with_skew) add_skew(block, rows, factors, summary);
    if (weigh_rows(block, rows, weights, pinned, factors, summary) && !loadings.empty())
      block.raise_to_largest(factors, loadings, summary.largest_shares.data());
    if (with_skew && !whitener.empty()) block.add_cross(rows.spare, summary.leverage_cross, scores.precision);
    const double *psi = rows.parts, *c = psi + block.stride;
    for (std::size_t k = 0; k < summary.grams.size(); ++k) {
      const double *left = k == 1 ? c : psi, *right = k == 0 ? psi : c;
      for (Index row = 0; row < block.size; ++row)
        factors[row] = weights[row] * left[row] * right[row] + (k == 0 ? pinned[row] : 0);
      block.add_gram(factors, scores.precision, summary.grams[k]);
    }
    const double* scalar = rows.parts + scores.vectors() * block.stride;
    for (ScoreSums& sums : summary.by_scalar) {
      for (Index row = 0; row < block.size; ++row) factors[row] = weights[row] * scalar[row];
      sums.add(block, rows, factors, nullptr);
      scalar += block.stride;
    }
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(scores, whitener, loadings, with_meat, with_skew, leave_one_out, pooled_variance);
  }

 private:
  void add_skew(Block& block, const Scores::Rows& rows, double* factors, Summary& summary) const {
    Doubles squares = Doubles::zero(), cubes = squares;
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles weight = Doubles::load(block.weights + row), own = scores.weight_of_copy(weight);
      const Doubles light = scores.light_residual(Doubles::load(rows.residuals + row));
      squares += weight * own * light * light;
      cubes += weight * own * light * light * light;
      (weight * own * own * light * light).store(factors + row);
    }
    summary.squares += squares.sum();
    summary.cubes += cubes.sum();
    summary.skew.add(block, rows, factors, nullptr);
  }

  /// Writes the weight of each row's outer product, the variance that stands in for a pinned row's, and the
  /// weight of a notable row's shares; and in the first spare, its part in `leverage_cross`. Returns whether
  /// there is such a row.
  bool weigh_rows(Block& block, const Scores::Rows& rows, double* weights, double* pinned, double* notable,
                  Summary& summary) const {
    if (!whitener.empty()) {
      block.leverages(whitener, weights);
    } else {
      std::fill_n(weights, block.size, 0.0);
    }
    const Doubles least = Doubles::all(least_freedom), one = Doubles::all(1);
    Doubles count = Doubles::zero(), largest = count, most_notable = count;
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles weight = Doubles::load(block.weights + row),
                    plain = weight * scores.weight_of_copy(weight);
      const Doubles residual = Doubles::load(rows.residuals + row), form = Doubles::load(weights + row);
      const Doubles leverage = leverage_of(scores, residual, weight, form);
      // No row holds more of any parameter's variance than its leverage, times its sampling weight.
      const Doubles share = leverage_of(scores, residual, weight, max(scores.weight_of_copy(weight), one)) /
                            max(one - leverage, Doubles::all(least_left));
      const Doubles if_notable = where_at_most(Doubles::all(notable_share), share * form, share);
      if_notable.store(notable + row);
      const Doubles copy_leverage = where_weighted(weight, scores.weight_of_copy(weight) * form);
      (scores.curvature(residual, weight) * copy_leverage).store(rows.spare + row);
      most_notable = max(most_notable, if_notable);
      const Doubles freedom = leave_one_out ? max(one - leverage, least) : one;
      const Doubles is_pinned = where_at_most(freedom, least, one);
      count += is_pinned;
      largest = max(largest, leverage);
      ((one - is_pinned) * plain / (freedom * freedom)).store(weights + row);
      (is_pinned * plain * Doubles::all(pooled_variance)).store(pinned + row);
    }
    summary.pinned += count.sum();
    summary.largest_leverage = std::max(summary.largest_leverage, largest.largest());
    return most_notable.largest() > 0;
  }
};

/// Some of the clusters. Taking a range at a time bounds a pass's summary.
struct ClusterRange {
  std::int64_t first = 0, count = 0;
  /// Each row's code, where the data do not hold it. It stays behind when the pass travels.
  const std::int64_t* codes = nullptr;

  /// Each row's place in the range, or -1. Empty if no row has one.
  std::vector<Index> slots(const Block& block) const {
    const std::int64_t* all = codes != nullptr ? codes : block.data->groups;
    require(all != nullptr, "cluster errors need groups");
    std::vector<Index> found;
    for (Index row = 0; row < block.count; ++row) {
      const std::int64_t code = all[block.first_row + row];
      if (code < first || code - first >= count || block.weights[row] == 0) continue;
      found.resize(block.count, -1);
      found[row] = code - first;
    }
    return found;
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(first, count);
  }
};

/// The weighted sum of the scores in each cluster of a range.
struct ClusterPass {
  Scores scores;
  ClusterRange range;

  struct Summary {
    ScoreSums sums;
    Vector weights;

    void merge(const Summary& other) {
      sums.merge(other.sums);
      weights += other.weights;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(sums, weights);
    }
  };

  Summary start(Index /*columns*/) const {
    return {ScoreSums(scores, range.count), Vector::Zero(range.count)};
  }
  PassCost cost(Index /*columns*/) const { return {4 * scores.vectors(), (scores.size() + 1) * range.count}; }

  void add(Block& block, Summary& summary) const {
    const std::vector<Index> slots = range.slots(block);
    if (slots.empty()) return;
    for (Index row = 0; row < block.count; ++row) {
      if (slots[row] >= 0) summary.weights[slots[row]] += block.weights[row];
    }
    summary.sums.add(block, scores.compute(block, 1), block.weights, slots.data());
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(scores, range);
  }
};

}  // namespace ahuber::detail
