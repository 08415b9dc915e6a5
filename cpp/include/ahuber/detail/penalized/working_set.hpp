#pragma once

#include <vector>

#include "ahuber/detail/penalized/active_newton.hpp"
#include "ahuber/detail/penalized/active_tightening.hpp"
#include "ahuber/detail/penalized/conjugate_gradients.hpp"
#include "ahuber/detail/penalized/lamm.hpp"

namespace ahuber::detail {

/// Solves the convex problem on the working columns, with whichever kind of step is cheapest at its size.
class WorkingSetSolver {
 public:
  explicit WorkingSetSolver(PenalizedState& state)
      : state_(state),
        hessian_(state),
        newton_(state, hessian_),
        tightening_(state, hessian_),
        conjugate_(state),
        lamm_(state) {}

  /// The largest distance to optimality among the working columns, in multiples of what the tolerance allows.
  /// A distance that rounding could explain counts for at most `goal`.
  double violation(double goal) {
    double size = 0;
    for (const Index column : state_.working) size += std::abs(state_.coef[column]);
    constexpr double fitted_rounding = 16 * epsilon, blur_of_tau = 1e-5, sum_rounding = 1e-13;
    lost_ = fitted_rounding * size > blur_of_tau * state_.tau;
    rounding_ = std::min(fitted_rounding * size, blur_of_tau * state_.tau) + sum_rounding * state_.score_size;
    const double most = goal / std::max(rounding_, 1e-150);
    double free = 0, held = 0;
    free_count_ = 0;
    violators_.clear();
    for (const Index column : state_.working) {
      const double distance = state_.violation(column);
      const double relative = distance * std::min(state_.inverse_allowance[column], most);
      if (!state_.at_kink(column)) {
        free = std::max(free, relative);
        ++free_count_;
      } else if (relative > 0) {
        held = std::max(held, relative);
        if (relative > goal) violators_.push_back({distance, column});
      }
    }
    free_violation_ = free;
    held_violation_ = held;
    return std::isfinite(size + state_.score_size) ? std::max(free, held) : infinity;
  }

  /// The size of a gradient that rounding could explain, at the last `violation`.
  double rounding() const { return rounding_; }

  /// To be called when the state has jumped, so that a new factor costs less than updates.
  void drop_factor() { hessian_.clear(); }

  /// To be called at each new alpha, for which a factor would have needed updates.
  void next_alpha() { spent_ = std::max(0.0, spent_ - upkeep_); }

  /// Steps until `violation` is at most `goal`. Each step takes one from `budget`.
  Termination solve(double goal, Solver solver, Index& budget) {
    constexpr Index steps_between_refits = 64, steps_when_lost = 200, steps_per_free_column = 10;
    conjugate_.restart();
    Poller poll(state_.columns.pool);
    for (Index steps = 1;; ++steps) {
      if (violation(goal) <= goal) return Termination::converged;
      if (budget <= 0) return Termination::iteration_limit;
      if (lost_ && steps > steps_when_lost + steps_per_free_column * free_count_) return Termination::stalled;
      --budget;
      poll(state_.columns.length * static_cast<Index>(state_.working.size()));
      if (!(solver == Solver::lamm ? lamm_.step() : fastest_step())) return Termination::stalled;
      if (steps % steps_between_refits == 0 && solver != Solver::lamm) state_.refit();
    }
  }

  /// Skips ahead through the reweighting of a concave penalty, if there is a factor to do it with.
  bool tighten(const ConcavePenalty& penalty, const Vector& levels, const Vector& units, double goal) {
    violation(goal);
    return factored_ && free_violation_ > goal && tightening_.step(penalty, levels, units, goal);
  }

  /// Whether steps are Newton's, which reach rounding level for little more than they reach the tolerance.
  bool is_exact() const { return factored_; }

 private:
  struct Violator {
    double distance;
    Index column;
  };

  bool fastest_step() {
    const bool was_factored = std::exchange(factored_, factor_pays());
    if (factored_) return newton_.step(choose_entering());
    if (was_factored) hessian_.clear();
    return conjugate_.step();
  }

  /// A factor pays while a solve costs less than a product. Past that, conjugate gradients run until they
  /// have cost as much more than keeping a factor would have as it takes to build one.
  bool factor_pays() {
    const auto size = static_cast<double>(free_count_);
    if (size <= trusted_size_) return true;
    const Columns& source = state_.columns.source;
    const auto entries = static_cast<double>(state_.columns.entries(state_.working));
    const double free_entries = entries * size / static_cast<double>(state_.working.size());
    if (size * size <= 1.1 * free_entries && size <= 2000) return true;
    // Costs are in dense entries read. The factor takes at most 200 MB, or as much as X.
    const double entry_cost = source.is_dense() ? 1 : 6;
    const double most = std::sqrt(std::max(2e8, static_cast<double>(source.bytes())) / 8);
    const double gram = size * free_entries * (source.is_dense() ? 0.125 : 3), cube = std::pow(size, 3);
    upkeep_ = 0.4 * gram + 0.06 * cube;
    spent_ += 2 * entry_cost * entries + 10 * static_cast<double>(state_.columns.length) + 100 * size;
    if (size > most || spent_ < upkeep_ + gram + cube / 24) return false;
    trusted_size_ = std::min(most, 1.3 * size);
    spent_ = 0;
    return true;
  }

  /// While the free columns are further from optimal than the rest, as they are just after alpha falls, the
  /// rest's gradients say little. Entering far more columns than can stay would only waste their factoring.
  const Indices& choose_entering() {
    entering_.clear();
    if (held_violation_ < free_violation_ && free_count_ > 1) return entering_;
    Index most = std::max<Index>(8, free_count_ / 2);
    if (!violators_.empty() && state_.penalties[violators_[0].column].l2 == 0 && free_count_ > 1) {
      most = std::clamp<Index>(hessian_.inside_rows() - free_count_, 4, most);
    }
    if (static_cast<Index>(violators_.size()) > most) {
      std::nth_element(violators_.begin(), violators_.begin() + most, violators_.end(),
                       [](const Violator& a, const Violator& b) { return a.distance > b.distance; });
      violators_.resize(most);
    }
    for (const Violator& violator : violators_) entering_.push_back(violator.column);
    return entering_;
  }

  PenalizedState& state_;
  ActiveHessian hessian_;
  ActiveNewton newton_;
  ActiveTightening tightening_;
  ConjugateDescent conjugate_;
  Lamm lamm_;
  std::vector<Violator> violators_;
  Indices entering_;
  Index free_count_ = 0;
  double free_violation_ = 0, held_violation_ = 0, rounding_ = 0, spent_ = 0, upkeep_ = 0,
         trusted_size_ = 100;
  bool factored_ = true;
  /// The fitted values are so large that their rounding blurs tau.
  bool lost_ = false;
};

}  // namespace ahuber::detail
