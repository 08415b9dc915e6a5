#pragma once

#include <vector>

#include "ahuber/detail/penalized/active_hessian.hpp"

namespace ahuber::detail {

/// Newton steps on the active columns. With signs and inside rows fixed the problem is quadratic, so one step
/// solves it. A step follows that quadratic through every coefficient that reaches zero, at the cost of the
/// factor alone, and then one line search accounts for the rows that cross tau.
class ActiveNewton {
 public:
  ActiveNewton(PenalizedState& state, ActiveHessian& hessian) : state_(state), hessian_(hessian) {}

  /// False if rounding leaves no descent. `entering` are columns at zero to set free.
  bool step(const Indices& entering) {
    if (attempt(entering)) return true;
    if (hessian_.is_fresh() && cautious_) return false;
    hessian_.clear();
    cautious_ = true;
    return attempt(entering);
  }

 private:
  struct Blocker {
    Index slot;
    double length;
  };

  bool attempt(const Indices& entering) {
    const Index first_entering = hessian_.follow(entering);
    start_model();
    refuse_wrong_signs(first_entering);
    const double limit = follow_model();

    double slope = 0, curvature = 0;
    moved_.clear();
    steps_.clear();
    for (std::size_t slot = 0; slot < columns_.size(); ++slot) {
      if (move_[slot] == 0) continue;
      moved_.push_back(columns_[slot]);
      steps_.push_back(move_[slot]);
      slope -= descent_[slot] * move_[slot];
      curvature += state_.penalties[columns_[slot]].l2 * square(move_[slot]);
    }
    if (!(slope < 0 && slope > -infinity)) return false;
    state_.try_step(moved_, steps_);
    double length = state_.line_search(slope, curvature, limit);
    // A shorter step would bring back every column that has left, so the whole one only needs to be good.
    if (length < 1 && left_ > 0 && state_.loss_above_tangent(1) + 0.5 * curvature <= -0.8 * slope) length = 1;
    if (!(length > 0)) return false;
    cautious_ = length < (left_ > 0 ? 1 : 0.5);

    for (std::size_t position = 0; position < moved_.size(); ++position) {
      const Index column = moved_[position];
      const double old = state_.coef[column], updated = old + length * steps_[position];
      const bool at_zero =
          state_.penalties[column].has_kink() && state_.sign(column) * updated <= 4 * epsilon * std::abs(old);
      state_.coef[column] = at_zero ? 0 : updated;
    }
    state_.take_step(length);
    return true;
  }

  void start_model() {
    columns_ = hessian_.slots();
    const Index length = padded(static_cast<Index>(columns_.size()));
    for (std::vector<double>* values : {&descent_, &move_, &sign_, &distance_, &direction_})
      values->assign(length, 0.0);
    for (std::size_t slot = 0; slot < columns_.size(); ++slot) {
      const Index column = columns_[slot];
      if (column == ActiveHessian::empty) continue;
      const double sign = state_.sign(column);
      descent_[slot] = state_.negative_gradient[column] - state_.penalties[column].l2 * state_.coef[column] -
                       sign * state_.penalties[column].l1;
      sign_[slot] = state_.penalties[column].has_kink() ? sign : 0;
      distance_[slot] = std::abs(state_.coef[column]);
    }
    solved_ = descent_;
    hessian_.factor().solve_lower({solved_.data()});
    left_ = 0;
  }

  /// Entering columns come last, so their directions need only the end of a solve.
  void refuse_wrong_signs(Index first_entering) {
    for (bool refused = first_entering < hessian_.factor().size(); refused;) {
      hessian_.factor().solve_upper(solved_.data(), direction_.data(), first_entering);
      refused = false;
      for (Index slot = hessian_.factor().size(); slot-- > first_entering;) {
        if (sign_[slot] * direction_[slot] >= 0) continue;
        hessian_.remove(slot, solved_.data());
        refused = true;
      }
    }
  }

  /// The first coefficient that `direction_` takes to zero.
  Blocker first_blocker() const {
    Blocker first{0, infinity};
    for (Index slot = 0; slot < hessian_.factor().size(); ++slot) {
      const double speed = -sign_[slot] * direction_[slot],
                   left = distance_[slot] + sign_[slot] * move_[slot];
      if (left < first.length * speed && speed > 0) first = {slot, std::max(left / speed, 0.0)};
    }
    return first;
  }

  /// Sets `move_`, and returns the multiple of it that keeps every sign.
  double follow_model() {
    for (Poller poll(state_.columns.pool);;) {
      hessian_.factor().solve_upper(solved_.data(), direction_.data());
      const Blocker blocker = first_blocker();
      const double length = std::min(blocker.length, 1.0);
      for (std::size_t slot = 0; slot < move_.size(); ++slot) move_[slot] += length * direction_[slot];
      if (blocker.length > 1) return left_ > 0 ? 1 : blocker.length;
      move_[blocker.slot] = -sign_[blocker.slot] * distance_[blocker.slot];
      // After a step that the rows cut short, the quadratic is not worth following far.
      if (cautious_ && length > 0) return 1;
      for (double& value : solved_) value *= 1 - length;
      hessian_.remove(blocker.slot, solved_.data());
      if (length > 0) ++left_;
      poll(hessian_.factor().size() * hessian_.factor().size());
    }
  }

  PenalizedState& state_;
  ActiveHessian& hessian_;
  bool cautious_ = false;
  Index left_ = 0;
  /// Over the slots as they were when the step began.
  Indices columns_;
  std::vector<double> descent_, solved_, direction_, move_, sign_, distance_;
  Indices moved_;
  std::vector<double> steps_;
};

}  // namespace ahuber::detail
