// With absorbed effects, the solver minimises over the slopes and the minors alone. Each pass first gives
// every group its exact effect at those coefficients. The loss that is left is as convex as the whole, and
// far smoother: no single group can hold up a line search.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "ahuber/detail/rows/absorbed_design.hpp"
#include "ahuber/detail/stats/huber_location.hpp"
#include "ahuber/detail/unpenalized/evaluation.hpp"

namespace ahuber::detail {

/// The groups' effects at one probe: a guess at them, and where to write them.
struct GroupEffects {
  const double* guess;
  double* solved;
};

/// The sums of an `Evaluation` whose coefficients end after the minors.
class ProfiledEvaluation {
 public:
  using Summary = Evaluation::Summary;

  ProfiledEvaluation(const AbsorbedDesign& design, const Evaluation& pass, std::vector<GroupEffects> effects)
      : design_(design), pass_(pass), effects_(std::move(effects)) {}

  Summary run(PassRunner& rows) {
    std::vector<Vector> curvatures;
    curvatures.reserve(pass_.probes.size());
    for (const Probe& probe : pass_.probes)
      curvatures_.push_back(curvatures.emplace_back(probe.with_hessian ? design_.layout.rows() : 0).data());
    Summary summary = rows.run_in_batches(*this, design_.layout.batch_starts);
    for (std::size_t k = 0; k < curvatures.size(); ++k) {
      if (pass_.probes[k].with_hessian) set_hessian(std::move(curvatures[k]), summary.totals[k], rows.pool());
    }
    return summary;
  }

  Summary start(Index /*columns*/) const {
    return {Matrix::Zero(pass_.coefs.rows(), pass_.cross_columns()),
            std::vector<Totals>(pass_.probes.size())};
  }
  PassCost cost(Index /*columns*/) const { return {3 * pass_.coefs.cols(), pass_.coefs.size()}; }

  void add(Block& block, Summary& summary) const {
    double *scores = block.scratch(3), *outside = scores + block.stride, *inside = outside + block.stride;
    for (Index k = 0; k < pass_.coefs.cols(); ++k) {
      const Probe& probe = pass_.probes[k];
      design_.multiply(block, panel_of(pass_.coefs).middle(k, 1), pass_.coefs.rows(), scores);
      add_group_effects(block, {probe.tau}, effects_[k], scores, outside);
      if (probe.with_hessian) {
        weigh_rows(block, {probe.tau}, std::max(probe.damping, least_damping), scores, inside);
        std::copy_n(inside, block.count, curvatures_[k] + block.first_row);
      }
      if (pass_.with_signs) weigh_rows(block, {probe.tau}, 0, scores, inside);
      score_rows(block, probe, scores, outside, summary.totals[k]);
      if (pass_.with_signs) balance_groups(block, inside, outside, summary.totals[k]);
      design_.add_cross(block, {scores, pass_.with_signs ? 2 : 1, block.stride}, false,
                        summary.cross.data() + k * summary.cross.rows(), pass_.coefs.size());
    }
  }

 private:
  /// Conjugate gradients cannot tell that a Hessian is singular, so none is allowed to be.
  static constexpr double least_damping = 1e-4;

  void add_group_effects(const Block& block, HuberLoss loss, GroupEffects effects, double* fitted,
                         double* offsets) const {
    for (Index row = 0; row < block.count; ++row) offsets[row] = block.y[row] - fitted[row];
    std::fill_n(offsets + block.count, Doubles::width, 0.0);
    HuberLocation location(loss);
    design_.layout.for_each_group(block.first_row, block.count, [&](Index group, Index begin, Index end) {
      effects.solved[group] =
          location.solve(offsets + begin, block.weights + begin, end - begin, effects.guess[group]);
    });
    const Code* slots = design_.layout.row_slots[0].data() + block.first_row;
    for (Index row = 0; row < block.count; ++row)
      fitted[row] += effects.solved[slots[row] - design_.layout.minors];
  }

  /// A group's rows inside tau have a mean score that balances its rows outside. That mean follows tau just
  /// as their scores do, so it is counted with them.
  void balance_groups(const Block& block, const double* inside, double* outside, Totals& totals) const {
    double squares = 0;
    design_.layout.for_each_group(block.first_row, block.count, [&](Index, Index begin, Index end) {
      double imbalance = 0, weight = 0;
      for (Index row = begin; row < end; ++row) {
        imbalance += outside[row];
        weight += inside[row];
      }
      const double mean = weight > 0 ? -imbalance / weight : 0;
      for (Index row = begin; row < end; ++row) outside[row] += inside[row] * mean;
      squares -= imbalance * mean;
    });
    totals.inside_squares -= squares;
  }

  void set_hessian(Vector curvatures, Totals& totals, ThreadPool& pool) const {
    auto block =
        std::make_shared<EffectBlock>(EffectBlock{{design_.layout, std::move(curvatures), pool}, {}});
    Matrix x = design_.x;
    block->partial_out(x, 1, pool);
    x.topRows(design_.layout.rows()).array().colwise() *= block->system.weights().array().sqrt();
    totals.hessian.setZero(x.cols(), x.cols());
    add_gram(panel_of(x), x.rows(), totals.hessian, pool, true);
    totals.effects = std::move(block);
  }

  const AbsorbedDesign& design_;
  const Evaluation& pass_;
  std::vector<GroupEffects> effects_;
  std::vector<double*> curvatures_;
};

}  // namespace ahuber::detail
