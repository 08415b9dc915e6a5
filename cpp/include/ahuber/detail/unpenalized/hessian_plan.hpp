#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/detail/unpenalized/irls.hpp"
#include "ahuber/detail/unpenalized/problem.hpp"

namespace ahuber::detail {

/// When the solver buys an exact Hessian, and how far rows outside tau damp it. IRLS is the plan that buys
/// one at every step, fully damped.
class HessianPlan {
 public:
  HessianPlan(const UnpenalizedProblem& problem, bool irls)
      : cost_(irls ? 0 : cost_in_passes(problem)),
        damping_(irls),
        precision_(irls ? Precision::full : problem.gram->precision),
        wanted_(cheap()) {}

  /// Whether the next pass computes one.
  bool wanted() const { return wanted_; }
  double damping() const { return damping_.share(); }
  Precision precision() const { return precision_; }

  void demand() { wanted_ = true; }
  void demand(double damping) {
    wanted_ = true;
    // The weight of a far row underflows in single precision.
    precision_ = Precision::full;
    damping_.set(damping);
  }
  /// A point inside a line search may not be kept.
  void defer() { wanted_ = cheap(); }

  /// Trusts the Hessian less after a step that had to be shortened, and more after one that did not.
  void note_step(double length) {
    if (length == 1) {
      damping_.relax();
    } else {
      ++shortened_steps_;
      if (steps_since_exact_ == 0 && length < 0.2) damping_.raise(0.5 / length);
    }
  }

  /// Records the model at a new point. A wanted Hessian that was not adopted is singular: too few rows are
  /// inside, or none of a rare dummy's, and the rows outside must supply the curvature.
  void note_point(bool adopted) {
    steps_since_exact_ = adopted ? 0 : steps_since_exact_ + 1;
    steps_since_bought_ = wanted_ ? 0 : steps_since_bought_ + 1;
    if (!wanted_ || adopted) return;
    if (precision_ == Precision::full) damping_.raise(100);
    precision_ = Precision::full;
  }

  /// Whether steps are shortened so often that it pays to go back for the Hessian at the point just kept.
  bool outdated() const { return !cheap() && shortened_steps_ > 1; }

  /// Buys one when the passes that it would save, at the present rate of progress, cost more.
  void choose(double last_gain, double gain_needed, double inside_share) {
    const double remaining = std::log(gain_needed) / std::max(std::log(last_gain), 1e-3);
    const bool due = static_cast<double>(steps_since_bought_) >= 2 + 0.5 * cost_ && remaining > cost_ + 3;
    wanted_ = cheap() || due || (inside_share < 0.1 && outdated() && cost_ < 4);
  }

 private:
  static double cost_in_passes(const UnpenalizedProblem& problem) {
    const auto columns = static_cast<double>(problem.gram->factor.size());
    // The effects' system is built again, and each column is partialled out.
    if (problem.gram->effects) return 1 + 0.5 * columns;
    if (columns == 1) return 0;
    const auto rows = static_cast<double>(problem.response.weighted_rows);
    const double length = problem.rows.design().row_length();
    const double pass = rows * (length + 12) + 4 * columns * columns;
    const double gram = rows * (length * length / (length < columns ? 50 : 8) + length + 8);
    // Tiny problems spend their time between passes, and a round over partitions costs more than its
    // arithmetic.
    const double overhead = problem.rows.partitioned() ? 2 * pass : 2e4;
    return (gram + columns * columns * columns / 6) / (pass + overhead);
  }

  bool cheap() const { return cost_ < 0.5; }

  double cost_;
  IrlsDamping damping_;
  Precision precision_;
  bool wanted_;
  Index steps_since_exact_ = 1, steps_since_bought_ = 0, shortened_steps_ = 0;
};

}  // namespace ahuber::detail
