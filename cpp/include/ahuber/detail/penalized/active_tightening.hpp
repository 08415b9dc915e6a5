#pragma once

#include <vector>

#include "ahuber/detail/penalized/active_hessian.hpp"

namespace ahuber::detail {

/// Reweighting converges only linearly, and most of its stages change neither the active columns nor the rows
/// inside tau. This runs through such stages on the factor alone, with no pass over the rows, and joins them
/// by conjugate gradients. The result is kept only if it lowers the true objective.
class ActiveTightening {
 public:
  ActiveTightening(PenalizedState& state, ActiveHessian& hessian) : state_(state), hessian_(hessian) {}

  /// `levels` and `units` are over columns: the penalty of b is p(unit |b|; level). Stops once the active
  /// columns are within `goal` of their allowance. False if nothing moved.
  bool step(const ConcavePenalty& penalty, const Vector& levels, const Vector& units, double goal) {
    hessian_.follow({});
    terms_.clear();
    for (Index slot = 0; slot < hessian_.factor().size(); ++slot) {
      const Index column = hessian_.slots()[slot];
      if (column == ActiveHessian::empty) continue;
      const double coef = state_.coef[column], unit = levels[column] > 0 || state_.penalties[column].positive
                                                          ? state_.sign(column) * units[column]
                                                          : 0;
      terms_.push_back({slot, column, levels[column], unit, coef,
                        state_.negative_gradient[column] - state_.penalties[column].l2 * coef});
    }
    constexpr int most_rounds = 100;
    Poller poll(state_.columns.pool);
    double previous_size = 0;
    for (int round = 0; round < most_rounds; ++round) {
      if (!find_descent(penalty, goal)) break;
      choose_direction(previous_size);
      if (!advance(penalty, previous_size)) break;
      poll(hessian_.factor().size() * hessian_.factor().size());
    }
    return accept(penalty);
  }

 private:
  struct Term {
    Index slot, column;
    /// `unit` carries the coefficient's sign, and is zero if it may pass through zero.
    double level, unit, coef;
    /// Of the loss's quadratic model with the ridge term.
    double negative_gradient;
    /// The direction, and H times it.
    double descent = 0, old_descent = 0, direction = 0, image = 0;
    bool stopped = false;
  };

  bool find_descent(const ConcavePenalty& penalty, double goal) {
    solved_.assign(padded(hessian_.factor().size()), 0.0);
    double worst = 0;
    for (Term& term : terms_) {
      term.old_descent = term.descent;
      term.descent = term.stopped ? 0
                                  : term.negative_gradient -
                                        term.unit * penalty.slope(term.unit * term.coef, term.level);
      solved_[term.slot] = term.descent;
      worst = std::max(worst, std::abs(term.descent) * state_.inverse_allowance[term.column]);
    }
    return worst > 0.1 * goal;
  }

  void choose_direction(double& previous_size) {
    reweighted_.resize(solved_.size());
    hessian_.factor().solve_lower({solved_.data()});
    hessian_.factor().solve_upper(solved_.data(), reweighted_.data());
    double size = 0, overlap = 0, along = 0;
    for (const Term& term : terms_) {
      size += reweighted_[term.slot] * term.descent;
      overlap += reweighted_[term.slot] * term.old_descent;
      along += term.direction * term.descent;
    }
    double momentum = previous_size > 0 ? std::max(0.0, (size - overlap) / previous_size) : 0;
    if (std::abs(momentum * along) > 0.5 * size) momentum = 0;
    previous_size = size;
    for (Term& term : terms_) {
      term.direction = reweighted_[term.slot] + momentum * term.direction;
      term.image = term.descent + momentum * term.image;
    }
  }

  /// The length that one reweighted stage would take always descends; a secant step goes further where it
  /// can.
  bool advance(const ConcavePenalty& penalty, double& previous_size) {
    double gain = 0, negative_gradient = 0, curvature = 0, limit = infinity;
    Term* blocker = nullptr;
    for (Term& term : terms_) {
      gain += term.descent * term.direction;
      negative_gradient += term.negative_gradient * term.direction;
      curvature += term.image * term.direction;
      const double speed = -term.unit * term.direction;
      if (speed > 0 && term.unit * term.coef < limit * speed) {
        limit = std::max(term.unit * term.coef / speed, 0.0);
        blocker = &term;
      }
    }
    if (!(gain > 0 && curvature > 0)) return false;
    const double safe = std::min(gain / curvature, limit);
    double slope = safe * curvature - negative_gradient;
    for (const Term& term : terms_) {
      slope += term.unit * term.direction *
               penalty.slope(term.unit * (term.coef + safe * term.direction), term.level);
    }
    double length = std::min(safe * gain / std::max(gain + slope, gain / 16), limit);
    double change = (length - safe) * (0.5 * (length + safe) * curvature - negative_gradient);
    for (const Term& term : terms_) {
      const double size = term.unit * term.coef, speed = term.unit * term.direction;
      change += penalty.rise(size + safe * speed, size + length * speed, term.level);
    }
    if (!(change <= 0)) length = safe;

    for (Term& term : terms_) {
      term.coef += length * term.direction;
      term.negative_gradient -= length * term.image;
    }
    if (blocker != nullptr && length == limit) {
      blocker->coef = 0;
      blocker->stopped = true;
      hessian_.remove(blocker->slot);
      previous_size = 0;
    }
    return true;
  }

  /// Rows that cross tau make the model too hopeful, so shorter steps are tried as well.
  bool accept(const ConcavePenalty& penalty) {
    moved_.clear();
    steps_.clear();
    for (const Term& term : terms_) {
      moved_.push_back(term.column);
      steps_.push_back(term.coef - state_.coef[term.column]);
    }
    if (std::all_of(steps_.begin(), steps_.end(), [](double step) { return step == 0; })) return false;
    state_.try_step(moved_, steps_);
    for (const double length : {1.0, 0.5, 0.25, 0.1}) {
      double change = state_.loss_above_tangent(length);
      for (std::size_t position = 0; position < terms_.size(); ++position) {
        const Term& term = terms_[position];
        const double coef = state_.coef[term.column], step = length * steps_[position];
        change += step * (state_.penalties[term.column].l2 * (coef + 0.5 * step) -
                          state_.negative_gradient[term.column]) +
                  penalty.rise(term.unit * coef, term.unit * (coef + step), term.level);
      }
      if (!(change < 0)) continue;
      for (std::size_t position = 0; position < terms_.size(); ++position) {
        state_.coef[moved_[position]] += length * steps_[position];
      }
      state_.take_step(length);
      return true;
    }
    return false;
  }

  PenalizedState& state_;
  ActiveHessian& hessian_;
  std::vector<Term> terms_;
  std::vector<double> solved_, reweighted_, steps_;
  Indices moved_;
};

}  // namespace ahuber::detail
