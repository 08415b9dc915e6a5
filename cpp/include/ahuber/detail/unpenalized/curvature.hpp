#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "ahuber/detail/unpenalized/evaluation.hpp"
#include "ahuber/detail/unpenalized/problem.hpp"

namespace ahuber::detail {

/// The solver's model of the Hessian, the Gram matrix of the rows inside tau. It starts as the full Gram
/// matrix times their share, learns from each step (L-BFGS), and is replaced when an exact one is computed.
class Curvature {
 public:
  Curvature(const GramFactor& gram, double total_weight) : gram_(&gram), base_weight_(total_weight) {}

  /// Takes the Hessian out of `totals`. Returns false, and changes nothing, if it is singular where X is not.
  bool replace(Totals& totals, Precision precision, ThreadPool& pool) {
    // The share of its squared norm under which a pivot is rounding.
    const double least_share = precision == Precision::single ? 1e-4 : 1e-12;
    Vector least_pivots = least_share * totals.hessian.diagonal();
    for (Index col = 0; col < least_pivots.size(); ++col) {
      if (gram_->factor.skipped(col)) least_pivots[col] = infinity;
    }
    Cholesky factor(std::move(totals.hessian), std::move(least_pivots), pool);
    std::shared_ptr<const EffectBlock> effects = std::move(totals.effects);
    if (factor.rank() + (effects ? effects->system.rank() : 0) < gram_->rank()) return false;
    exact_ = std::move(factor);
    exact_effects_ = std::move(effects);
    base_weight_ = totals.inside_weight;
    forget();
    return true;
  }

  /// Records that `step` lowered X'W psi by `change`.
  void learn(Vector step, Vector change) {
    const double overlap = step.dot(change);
    if (!(overlap > 0)) return;
    if (pairs_.size() == memory) pairs_.erase(pairs_.begin());
    pairs_.push_back({std::move(step), std::move(change), overlap});
  }

  void forget() { pairs_.clear(); }

  /// The model's inverse times `values`.
  Vector solve(Vector values, double inside_weight) const {
    std::array<double, memory> amounts{};
    for (std::size_t k = pairs_.size(); k-- > 0;) {
      amounts[k] = pairs_[k].step.dot(values) / pairs_[k].overlap;
      values -= amounts[k] * pairs_[k].change;
    }
    if (exact_effects_) {
      values = exact_effects_->solve(exact_, std::move(values));
    } else {
      values = exact_.size() > 0 ? exact_.solve(std::move(values)) : gram_->solve(std::move(values));
    }
    values *= (base_weight_ + 1) / (inside_weight + 1);
    for (std::size_t k = 0; k < pairs_.size(); ++k) {
      values += (amounts[k] - pairs_[k].change.dot(values) / pairs_[k].overlap) * pairs_[k].step;
    }
    return values;
  }

 private:
  static constexpr std::size_t memory = 10;

  struct Pair {
    Vector step, change;
    double overlap;
  };

  const GramFactor* gram_;
  Cholesky exact_;
  std::shared_ptr<const EffectBlock> exact_effects_;
  double base_weight_;
  std::vector<Pair> pairs_;
};

}  // namespace ahuber::detail
