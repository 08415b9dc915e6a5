// How many rows or clusters are behind each parameter, after Bell and McCaffrey (2002).
//
// A parameter weighs row i by a_i = x_i' H^-1 c. Under independent noise of constant spread, a row or cluster
// holds the share A of its variance, and the fit absorbs the part l of that. So the sandwich sees
// sum A (1 - l), with about 1 / sum (A^2 / (1 - l)) degrees of freedom. That is exact for a group's mean.
#pragma once

#include <algorithm>
#include <vector>

#include "ahuber/detail/inference/passes.hpp"

namespace ahuber::detail {

/// For each parameter, the sums of A, of A (1 - l) and of A^2 / (1 - l).
struct SupportSums {
  Vector total, seen, concentration;
  /// For HC3, the sum of A over the rows of leverage one, and what it would be over those outside tau.
  Vector pinned, outside;

  explicit SupportSums(Index parameters = 0)
      : total(Vector::Zero(parameters)), seen(total), concentration(total), pinned(total), outside(total) {}

  /// A row that is alone only because its fellows are clipped says nothing of their noise.
  Vector visible() const {
    return (total.array() > 0).select((seen - pinned.cwiseMin(outside)).cwiseQuotient(total), 1.0);
  }
  Vector degrees() const {
    return (total.array() > 0).select(total.cwiseAbs2().cwiseQuotient(concentration).cwiseMax(1.0), infinity);
  }

  void merge(const SupportSums& other) {
    total += other.total;
    seen += other.seen;
    concentration += other.concentration;
    pinned += other.pinned;
    outside += other.outside;
  }
  template <class Archive>
  void fields(Archive& archive) {
    archive(total, seen, concentration, pinned, outside);
  }
};

/// Calls `use(parameter, a)` for each column of `loadings`, a few at a time so that they stay in the cache.
/// `spare` has room for `loadings_at_once` row vectors.
inline constexpr Index loadings_at_once = 48;

template <class Use>
void for_each_loading(Block& block, const Matrix& loadings, double* spare, const Use& use) {
  for (Index first = 0; first < loadings.cols(); first += loadings_at_once) {
    const Index count = std::min(loadings_at_once, loadings.cols() - first);
    block.multiply(loadings.middleCols(first, count), spare);
    for (Index k = 0; k < count; ++k) use(first + k, spare + k * block.stride);
    if (first > 0) block.pool.poll();
  }
}

struct RowSupportPass {
  Scores scores;
  DesignMatrix whitener;
  /// H^-1 c for each parameter.
  Matrix loadings;
  /// HC3 gives a row of leverage one the others' variance, which is as good as known.
  bool leave_one_out = true;

  using Summary = SupportSums;
  Summary start(Index /*columns*/) const { return SupportSums(loadings.cols()); }
  PassCost cost(Index columns) const { return {columns / 2 + loadings.cols(), 3 * loadings.cols()}; }

  void add(Block& block, Summary& summary) const {
    double *shares = block.scratch(4 + loadings_at_once), *left = shares + block.stride,
           *rarities = left + block.stride, *outside = rarities + block.stride;
    block.residuals(scores.coefs.col(0), shares);
    block.leverages(whitener, left);
    const Doubles one = Doubles::all(1);
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles residual = Doubles::load(shares + row), weight = Doubles::load(block.weights + row);
      const Doubles freedom = one - leverage_of(scores, residual, weight, Doubles::load(left + row));
      const Doubles own = scores.weight_of_copy(weight), share = scores.curvature(residual, weight) * own;
      const Doubles rarity = share * own * own / max(freedom, Doubles::all(least_left));
      share.store(shares + row);
      (weight * own - share).store(outside + row);
      (leave_one_out ? one : freedom).store(left + row);
      (leave_one_out ? where_at_most(Doubles::all(least_freedom), freedom, rarity) : rarity)
          .store(rarities + row);
    }
    for_each_loading(block, loadings, outside + block.stride, [&](Index parameter, const double* values) {
      const Doubles zero = Doubles::zero();
      Doubles total = zero, seen = zero, concentration = zero, pinned = zero, clipped = zero;
      for (Index row = 0; row < block.size; row += Doubles::width) {
        const Doubles a = where_weighted(Doubles::load(block.weights + row), Doubles::load(values + row));
        const Doubles share = Doubles::load(shares + row) * a * a, rarity = Doubles::load(rarities + row);
        total += share;
        seen += share * Doubles::load(left + row);
        concentration += rarity * a * a * a * a;
        pinned += where_at_most(rarity, zero, share);
        clipped += Doubles::load(outside + row) * a * a;
      }
      summary.pinned[parameter] += pinned.sum();
      summary.outside[parameter] += clipped.sum();
      summary.total[parameter] += total.sum();
      summary.seen[parameter] += seen.sum();
      summary.concentration[parameter] += concentration.sum();
    });
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(scores, whitener, loadings, leave_one_out);
  }
};

/// The part of the Hessian that is of the rows of leverage one.
struct PinnedPass {
  Scores scores;
  DesignMatrix whitener;

  using Summary = GramPass::Summary;
  static Summary start(Index columns) { return GramPass::start(columns); }
  static PassCost cost(Index columns) { return GramPass::cost(columns); }

  void add(Block& block, Summary& summary) const {
    double *weights = block.scratch(2), *forms = weights + block.stride;
    block.residuals(scores.coefs.col(0), weights);
    block.leverages(whitener, forms);
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles residual = Doubles::load(weights + row), weight = Doubles::load(block.weights + row);
      const Doubles leverage = leverage_of(scores, residual, weight, Doubles::load(forms + row));
      where_at_most(Doubles::all(1 - least_freedom), leverage, scores.curvature(residual, weight))
          .store(weights + row);
    }
    block.add_gram(weights, Precision::full, summary.gram);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(scores, whitener);
  }
};

}  // namespace ahuber::detail
