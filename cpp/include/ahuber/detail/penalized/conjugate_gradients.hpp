#pragma once

#include <vector>

#include "ahuber/detail/penalized/state.hpp"

namespace ahuber::detail {

/// Preconditioned conjugate gradients within the current signs, for active sets too large to factor. A
/// coefficient that would change sign stops at zero. Each step is two products with the working columns.
class ConjugateDescent {
 public:
  explicit ConjugateDescent(PenalizedState& state) : state_(state) {}

  /// To be called when the objective or the working columns change.
  void restart() { previous_size_ = 0; }

  /// False if rounding leaves no descent.
  bool step() {
    if (direction_.size() == 0) {
      direction_ = previous_descent_ = Vector::Zero(state_.coef.size());
      curvature_ = Vector::Ones(state_.coef.size());
    }
    if (!state_.columns.source.is_dense() && (age_ >= oldest || (previous_size_ == 0 && age_ >= oldest / 4)))
      precondition();
    ++age_;
    const bool had_momentum = previous_size_ > 0;
    if (attempt()) return true;
    restart();
    return had_momentum && attempt();
  }

 private:
  /// The steps for which a preconditioner serves.
  static constexpr Index oldest = 40;

  /// The diagonal of the reweighted least-squares Hessian, so that a rare column whose few rows all lie far
  /// outside tau takes long steps.
  void precondition() {
    for (Index row = 0; row < state_.columns.length; ++row) {
      state_.change[row] =
          state_.weights[row] * HuberLoss{state_.tau}.irls_weight(state_.y[row] - state_.fitted[row]);
    }
    steps_.resize(state_.working.size());
    state_.columns.cross_squares(state_.working, state_.change.data(), steps_.data());
    for (std::size_t position = 0; position < steps_.size(); ++position) {
      curvature_[state_.working[position]] = std::max(steps_[position], 1e-12);
    }
    age_ = 0;
    restart();
  }

  /// Polak and Ribiere's direction.
  void choose_direction() {
    double size = 0, overlap = 0;
    for (const Index column : state_.working) {
      const double descent = state_.descent(column),
                   scaled = descent / (curvature_[column] + state_.penalties[column].l2);
      size += scaled * descent;
      overlap += scaled * std::exchange(previous_descent_[column], descent);
    }
    const double momentum = previous_size_ > 0 ? std::max(0.0, (size - overlap) / previous_size_) : 0;
    previous_size_ = size;
    moved_.clear();
    steps_.clear();
    for (const Index column : state_.working) {
      const double descent = previous_descent_[column];
      double& direction = direction_[column];
      direction = descent / (curvature_[column] + state_.penalties[column].l2) + momentum * direction;
      if (state_.at_kink(column) && direction * descent <= 0) direction = 0;
      if (direction == 0) continue;
      moved_.push_back(column);
      steps_.push_back(direction);
    }
  }

  bool passes_zero(Index column, double step) const {
    const double coef = state_.coef[column];
    return state_.penalties[column].has_kink() && coef * step < 0 && std::abs(step) >= std::abs(coef);
  }

  bool attempt() {
    choose_direction();
    double slope = 0, curvature = 0, last_zero = 0;
    for (const Index column : moved_) {
      const double direction = direction_[column];
      slope -= previous_descent_[column] * direction;
      curvature += state_.penalties[column].l2 * square(direction);
      if (state_.penalties[column].has_kink())
        last_zero = std::max(last_zero, -state_.coef[column] / direction);
    }
    if (!(slope < 0)) return false;
    state_.try_step(moved_, steps_);
    // The signs' linear penalty falls for ever past zero, so the search needs a limit.
    const double limit = last_zero > 0 ? std::max(last_zero, 4 * length_) : infinity;
    length_ = state_.line_search(slope, curvature, limit, length_);
    for (int round = 0; round < 60 && length_ > 0; ++round, length_ /= 2) {
      if (round > 0) state_.try_step(moved_, steps_);
      if (!bend_at_zero()) continue;
      for (const Index column : moved_) {
        const double step = length_ * direction_[column];
        state_.coef[column] = passes_zero(column, step) ? 0 : state_.coef[column] + step;
      }
      state_.take_step(length_);
      return true;
    }
    length_ = 1;
    return false;
  }

  /// Takes out of `change` what lies past zero, and tells whether the step still descends.
  bool bend_at_zero() {
    stopped_.clear();
    excess_.clear();
    double gain = 0, ridge = 0;
    for (const Index column : moved_) {
      double step = length_ * direction_[column];
      if (passes_zero(column, step)) {
        step = -state_.coef[column];
        stopped_.push_back(column);
        excess_.push_back(step / length_ - direction_[column]);
      }
      gain += previous_descent_[column] * step;
      ridge += 0.5 * state_.penalties[column].l2 * square(step);
    }
    if (stopped_.empty()) return true;
    state_.columns.add_multiple(stopped_, excess_.data(), state_.change.data());
    return state_.loss_above_tangent(length_) + ridge < 0.99 * gain;
  }

  PenalizedState& state_;
  /// Over all columns.
  Vector direction_, previous_descent_, curvature_;
  double previous_size_ = 0, length_ = 1;
  Index age_ = oldest;
  Indices moved_, stopped_;
  std::vector<double> steps_, excess_;
};

}  // namespace ahuber::detail
