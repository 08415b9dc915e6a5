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
  Vector coefs, gradient, signs;
  double tau = 0;
  Totals totals;
};

/// sum w l_tau(r) / tau + z tau / 2, which is convex in the coefficients and tau together, or the loss at a
/// fixed tau; and how near to its minimum a point is.
class Objective {
 public:
  Objective(const UnpenalizedProblem& problem, Threshold threshold)
      : gram_(problem.gram.get()),
        n_(problem.response.n),
        scale_(problem.response.scale),
        reach_(problem.response.reach),
        z_(threshold.z),
        least_tau_(threshold.z > 0 ? problem.response.least_tau() : std::max(threshold.tau, 1e-300)) {}

  double n() const { return n_; }
  double z() const { return z_; }
  /// The largest |y - centre|.
  double reach() const { return reach_; }
  /// The fixed threshold, or the floor of a censored one.
  double least_tau() const { return least_tau_; }
  bool censored() const { return z_ > 0; }
  bool tau_moves(double tau) const { return censored() || tau > least_tau_; }
  double unit(double tau) const { return tau_moves(tau) ? tau : std::min(tau, reach_); }

  double value(const Iterate& point) const {
    return point.totals.loss + (censored() ? 0.5 * z_ * point.tau : 0);
  }

  double slope(const Iterate& point, const Vector& step, double tau_step) const {
    return 0.5 * (z_ - point.totals.squares) * tau_step - point.gradient.dot(step);
  }

  /// The size of the terms that make up a fitted value, which sets its rounding.
  double terms(const Iterate& point) const { return gram_->magnitudes.dot(point.coefs.cwiseAbs()); }

  /// Whether terms of this size dwarf the bulk of y, as when a dummy absorbs a huge value.
  bool outsized(double terms) const { return terms > 1e6 * scale_; }

  /// Whether no smaller threshold would stand above the rounding of the fitted values.
  bool unresolvable(const Iterate& point, bool count_outsized) const {
    return point.tau < 1e5 * epsilon * (count_outsized ? terms(point) : std::min(terms(point), 100 * scale_));
  }

  /// The cosine between psi(r) and the span of X, or the relative error of the censored equation if that is
  /// more. Where rounding in `terms` puts `tolerance` out of reach, the measure is scaled so that rounding
  /// meets it.
  double optimality(const Iterate& point, double terms, double tolerance, bool exhausted) const {
    const Totals& totals = point.totals;
    if (totals.squares == 0 && !(censored() && point.tau > least_tau_)) return 0;
    double rounding = 2 * epsilon * terms / unit(point.tau);
    // Rounding as large as tau would excuse any error, so it counts only once the residuals are no larger
    // than it, or the solver has had time to remove the rest.
    const bool fitted = totals.loss < 10 * n_ * rounding * unit(point.tau);
    if (rounding >= 1e-3 && outsized(terms) && !fitted && !exhausted) rounding = 0;
    const auto relative = [&](double error, double gain) {
      return error * std::min(1.0, tolerance / (rounding * std::sqrt(gain) + 16 * epsilon));
    };
    // Only rows inside tau pass rounding on, but when they are few they may be the longest.
    const double exposed = exhausted ? n_ : std::min(n_, 100 * totals.inside_weight),
                 squares = totals.squares + 1e-300;
    const double cosine =
        relative(std::sqrt(gram_->factor.whiten(point.gradient).squaredNorm() / squares), exposed / squares);
    if (!censored()) return cosine;
    const double excess = 0.5 * (totals.squares - z_) / z_;
    return std::max(cosine, relative(point.tau > least_tau_ ? std::abs(excess) : excess, n_ / z_));
  }

 private:
  const GramFactor* gram_;
  double n_, scale_, reach_, z_, least_tau_;
};

}  // namespace ahuber::detail
