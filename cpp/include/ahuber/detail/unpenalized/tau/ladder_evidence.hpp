// The sums over rows, in one pass, by which route.hpp judges the ladder.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ahuber/detail/unpenalized/tau/spread.hpp"

namespace ahuber::detail {

/// u = psi(r) / tau is a rung's score. A step leads from the rung above, with score u', down to this one, and
/// g is the change that it makes in the fitted values about their level, over the upper tau. w is a row's
/// weight, and v is w for frequency weights and w^2 for sampling weights.
struct EvidencePass {
  /// One column or entry for each rung.
  Matrix coefs;
  Vector taus, levels;
  /// With absorbed effects, the first rows of `coefs`: g then leaves the effects out. It does not travel.
  Matrix slopes;
  /// A row moves the level by its score times this and tau: one over the weight inside, less the parameters.
  Vector influences;
  /// Of the last rung, whose residuals it is handed.
  SpreadPass spread;
  /// The last rung's |r| are counted in this range.
  Window tail;
  bool frequency_weights = false;
  Precision precision = Precision::full;
  /// The rows' clusters, where the data do not hold them. It stays behind when the pass travels.
  const std::int64_t* groups = nullptr;

  /// The rows of `Summary::rungs`.
  enum RungSum : std::uint8_t {
    squares,             ///< v u^2
    change,              ///< v a^2, where a is the step's change in a row's influence on the level
    lower_along,         ///< v g^2 u^2
    mixed_along,         ///< v g^2 u u'
    upper_along,         ///< v g^2 u'^2
    lower_inside_along,  ///< w g^2 over the rows inside this tau
    upper_inside_along,  ///< w g^2 over the rows inside the upper tau
    change_along,        ///< v g^2 a^2
    fourths,             ///< v g^4
    rung_sums
  };
  /// Clusters are dealt into this many sums, which are still independent and bound the summary's size.
  static constexpr std::uint64_t cluster_sums = 1021;

  struct Summary {
    Matrix rungs;
    SpreadPass::Summary spread;
    /// The sum of v.
    double variance_weight = 0;
    /// The positive residuals, and the negative ones' magnitudes.
    Histogram above, below;
    /// For each step, the clusters' sums of w a and of w g a. Empty without clusters.
    Matrix clusters;
    /// With c the sign of a residual beyond the spread's cap, and otherwise 0: X'Wc, and the sums of w c and
    /// w |c|.
    Matrix far_cross;
    double far_net = 0, far_weight = 0;

    void merge(const Summary& other) {
      rungs += other.rungs;
      spread.merge(other.spread);
      variance_weight += other.variance_weight;
      above.merge(other.above);
      below.merge(other.below);
      far_cross += other.far_cross;
      far_net += other.far_net;
      far_weight += other.far_weight;
      if (clusters.size() == 0) {
        clusters = other.clusters;
      } else if (other.clusters.size() > 0) {
        clusters += other.clusters;
      }
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(rungs, spread, variance_weight, above, below, clusters, far_cross, far_net, far_weight);
    }
  };

  Summary start(Index columns) const {
    return {Matrix::Zero(rung_sums, coefs.cols()),
            SpreadPass::start(columns),
            0,
            Histogram(tail),
            Histogram(tail),
            {},
            Matrix::Zero(columns, 1)};
  }
  PassCost cost(Index columns) const { return {coefs.cols() + 2, columns, precision}; }

  void add(Block& block, Summary& summary) const {
    const Index count = coefs.cols();
    double *fitted = block.scratch(count + 2 + slopes.cols()), *spare = fitted + count * block.stride;
    double* by_slopes = slopes.size() > 0 ? spare + 2 * block.stride : fitted;
    if (slopes.size() > 0) block.multiply(slopes, by_slopes);
    block.multiply(coefs, fitted, precision);
    for (Index rung = 0; rung < count; ++rung) {
      add_step(block, fitted, by_slopes, rung, spare, summary.rungs.col(rung).data());
      add_clusters(block, rung, spare, summary.clusters);
    }
    add_residuals(block, spare - block.stride, summary);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs, taus, levels, influences, spread, tail, frequency_weights, precision);
  }

 private:
  Doubles variance_weight_of(Doubles weight) const { return frequency_weights ? weight : weight * weight; }

  /// Leaves w a and w g a in `changes`. The first rung's step is from itself.
  void add_step(const Block& block, const double* fitted, const double* by_slopes, Index rung,
                double* changes, double* out) const {
    const Index upper = std::max<Index>(rung - 1, 0);
    const HuberLoss lower_loss{taus[rung]}, upper_loss{taus[upper]};
    const Doubles per_lower = Doubles::all(1 / taus[rung]), per_upper = Doubles::all(1 / taus[upper]);
    const Doubles lower_influence = Doubles::all(influences[rung] * (taus[rung] / taus[upper]));
    const Doubles upper_influence = Doubles::all(influences[upper]);
    const Doubles shift = Doubles::all(slopes.size() > 0 ? 0 : levels[upper] - levels[rung]);
    Doubles sums[rung_sums];
    unroll<rung_sums>([&](int sum) { sums[sum] = Doubles::zero(); });
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles y = Doubles::load(block.y + row), w = Doubles::load(block.weights + row);
      const Doubles lower_fit = Doubles::load(fitted + rung * block.stride + row);
      const Doubles upper_fit = Doubles::load(fitted + upper * block.stride + row);
      const Doubles u = lower_loss.score(y - lower_fit) * per_lower;
      const Doubles upper_u = upper_loss.score(y - upper_fit) * per_upper;
      const Doubles moved = Doubles::load(by_slopes + upper * block.stride + row) -
                            Doubles::load(by_slopes + rung * block.stride + row);
      const Doubles g = where_weighted(w, (moved - shift) * per_upper);
      const Doubles a = upper_influence * upper_u - lower_influence * u;
      const Doubles v = variance_weight_of(w), v_along = v * g * g, w_along = w * g * g;
      sums[squares] += v * u * u;
      sums[change] += v * a * a;
      sums[lower_along] += v_along * u * u;
      sums[mixed_along] += v_along * u * upper_u;
      sums[upper_along] += v_along * upper_u * upper_u;
      sums[lower_inside_along] += lower_loss.curvature(y - lower_fit, w_along);
      sums[upper_inside_along] += upper_loss.curvature(y - upper_fit, w_along);
      sums[change_along] += v_along * a * a;
      sums[fourths] += v_along * g * g;
      (w * a).store(changes + row);
      (w * a * g).store(changes + block.stride + row);
    }
    unroll<rung_sums>([&](int sum) { out[sum] += sums[sum].sum(); });
  }

  void add_clusters(const Block& block, Index rung, const double* changes, Matrix& sums) const {
    const std::int64_t* labels = groups != nullptr ? groups : block.data->groups;
    if (labels == nullptr || rung == 0) return;
    if (sums.size() == 0) sums.setZero(cluster_sums, 2 * coefs.cols());
    for (Index row = 0; row < block.count; ++row) {
      const auto cluster =
          static_cast<Index>(static_cast<std::uint64_t>(labels[block.first_row + row]) % cluster_sums);
      sums(cluster, 2 * rung) += changes[row];
      sums(cluster, 2 * rung + 1) += changes[block.stride + row];
    }
  }

  /// `values` holds the last rung's fitted values, and has room for two more row vectors.
  void add_residuals(Block& block, double* values, Summary& summary) const {
    double *negated = values + block.stride, *signs = negated + block.stride;
    const Doubles cap = Doubles::all(spread.cap);
    Doubles variance_weight = Doubles::zero(), net = variance_weight, beyond = net;
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles w = Doubles::load(block.weights + row);
      const Doubles residual = where_weighted(w, Doubles::load(block.y + row) - Doubles::load(values + row));
      variance_weight += variance_weight_of(w);
      const Doubles sign =
          where_at_most(cap, residual, w) - where_at_most(cap, Doubles::zero() - residual, w);
      net += sign;
      beyond += abs(sign);
      sign.store(signs + row);
      residual.store(values + row);
      (Doubles::zero() - residual).store(negated + row);
    }
    summary.variance_weight += variance_weight.sum();
    summary.far_net += net.sum();
    summary.far_weight += beyond.sum();
    block.add_cross(signs, summary.far_cross, precision);
    summary.above.add(values, block.weights, block.size);
    summary.below.add(negated, block.weights, block.size);
    spread.add(block, values, summary.spread);
  }
};

}  // namespace ahuber::detail
