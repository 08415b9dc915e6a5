#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/detail/unpenalized/evaluation.hpp"
#include "ahuber/detail/unpenalized/problem.hpp"

namespace ahuber::detail {

/// The threshold to solve for: `tau` itself, or with `z` > 0 the root of sum w min(r^2 / tau^2, 1) = z.
struct Threshold {
  double tau = 0, z = 0;

  static Threshold fixed(double tau) { return {tau, 0}; }
  static Threshold censored(double z) { return {0, z}; }
};

/// Working coefficients and a threshold, with what an `Evaluation` found there.
struct Iterate {
  /// With absorbed effects `coefs` ends after the minors, and the groups' effects follow from it.
  Vector coefs, group_effects;
  /// X'Wu with u = psi(r) / unit, and the same over the rows outside tau.
  Vector negative_gradient, signs;
  double tau = 0;
  Totals totals;
};

/// The rounding in a score, and the weight of the rows that carry it.
struct Rounding {
  double size, weight;
};

/// sum w l_tau(r) / tau + z tau / 2, which is convex in the coefficients and tau together, or the loss at a
/// fixed tau; and how near to its minimum a point is.
class Objective {
 public:
  Objective(const UnpenalizedProblem& problem, Threshold threshold)
      : gram_(problem.gram.get()),
        n_(problem.response.n),
        reach_(problem.response.reach),
        z_(threshold.z),
        least_tau_(threshold.z > 0 ? problem.response.least_tau() : std::max(threshold.tau, 1e-300)) {}

  double n() const { return n_; }
  double z() const { return z_; }
  /// The fixed threshold, or the floor of a censored one.
  double least_tau() const { return least_tau_; }
  bool censored() const { return z_ > 0; }
  bool tau_moves(double tau) const { return censored() || tau > least_tau_; }
  double unit(double tau) const { return tau_moves(tau) ? tau : std::min(tau, reach_); }

  double value(const Iterate& point) const {
    return point.totals.loss + (censored() ? 0.5 * z_ * point.tau : 0);
  }

  double slope(const Iterate& point, const Vector& step, double tau_step) const {
    return 0.5 * (z_ - point.totals.squares) * tau_step - point.negative_gradient.dot(step);
  }

  /// The cosine between psi(r) and the span of X, or the relative error of the censored equation if that is
  /// more. Where `rounding` puts `tolerance` out of reach, the measure is scaled so that rounding
  /// meets it.
  double optimality(const Iterate& point, Rounding rounding, double tolerance) const {
    const Totals& totals = point.totals;
    if (totals.squares == 0 && !(censored() && point.tau > least_tau_)) return 0;
    const auto relative = [&](double error, double gain) {
      return error * std::min(1.0, tolerance / (rounding.size * std::sqrt(gain) + 16 * epsilon));
    };
    const double squares = totals.squares + 1e-300;
    const double cosine = relative(std::sqrt(gram_->explained_squares(point.negative_gradient) / squares),
                                   rounding.weight / squares);
    if (!censored()) return cosine;
    const double excess = 0.5 * (totals.squares - z_) / z_;
    return std::max(cosine, relative(point.tau > least_tau_ ? std::abs(excess) : excess, n_ / z_));
  }

  /// The same for a censored fit whose tau need only be near the root: an error in tau counts as far as it
  /// moves the fitted values.
  double rough_error(const Iterate& point) const {
    const double cosine = std::sqrt(gram_->explained_squares(point.negative_gradient) / point.totals.squares);
    return std::max(cosine, 0.5 * std::abs(point.totals.squares - z_) / std::sqrt(z_ * n_));
  }

  /// The root of the censored equation over the present tau, where its left side S is `inside` + `held`, and
  /// only `inside` answers to tau.
  double root_ratio(double inside, double held) const {
    constexpr double many_rows = 8;
    const double room = z_ - held, sum = inside + held;
    if (!(inside > 0)) return inside > room ? infinity : 0;
    // This is the root if no row crosses tau. Those that do make it too high.
    const double exact = room > 0 ? std::sqrt(inside / room) : infinity;
    if (std::abs(sum - z_) < 1 || std::min(held, n_ - sum) < many_rows) return exact;
    // Where many do, log(S / (n - S)) is nearly linear in log tau, so Newton's step is taken on that scale.
    const double smooth =
        std::exp(std::log(sum / z_ * (n_ - z_) / (n_ - sum)) * sum * (n_ - sum) / (2 * inside * n_));
    return exact < 1 ? std::clamp(smooth, exact * exact * exact, exact) : std::min(smooth, exact);
  }

 private:
  const GramFactor* gram_;
  double n_, reach_, z_, least_tau_;
};

}  // namespace ahuber::detail
