#pragma once

#include <vector>

#include "ahuber/detail/penalized/state.hpp"

namespace ahuber::detail {

/// The paper's local adaptive majorise-minimise steps: b+ = soft(b - grad / phi, l1 / phi), accepted once the
/// isotropic quadratic with curvature phi lies above the loss at b+. The objective never rises.
class Lamm {
 public:
  explicit Lamm(PenalizedState& state) : state_(state) {}

  /// False if rounding leaves no step.
  bool step() {
    constexpr double least_curvature = 1e-12, most_curvature = 1e30;
    for (phi_ = std::max(least_curvature, phi_ / 2); phi_ < most_curvature; phi_ *= 2) {
      const double squared_length = propose();
      if (moved_.empty()) break;
      state_.try_step(moved_, steps_);
      if (!(state_.loss_above_tangent(1) <= 0.5 * phi_ * squared_length)) continue;
      for (std::size_t position = 0; position < moved_.size(); ++position) {
        state_.coef[moved_[position]] += steps_[position];
      }
      state_.take_step(1);
      return true;
    }
    phi_ = 1;
    return false;
  }

 private:
  double propose() {
    moved_.clear();
    steps_.clear();
    double squared_length = 0;
    for (const Index column : state_.working) {
      const double coef = state_.coef[column];
      const double step = state_.penalties[column].prox(coef, state_.negative_gradient[column], phi_) - coef;
      if (step == 0) continue;
      moved_.push_back(column);
      steps_.push_back(step);
      squared_length += step * step;
    }
    return squared_length;
  }

  PenalizedState& state_;
  double phi_ = 1;
  Indices moved_;
  std::vector<double> steps_;
};

}  // namespace ahuber::detail
