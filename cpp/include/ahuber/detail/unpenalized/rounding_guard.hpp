#pragma once

#include <algorithm>
#include <utility>

#include "ahuber/detail/unpenalized/objective.hpp"

namespace ahuber::detail {

/// The solver's special cases for a y with values so huge, such as 1e15 among ones, that rounding rivals tau.
class RoundingGuard {
 public:
  RoundingGuard(const UnpenalizedProblem& problem, double tolerance)
      : gram_(problem.gram.get()),
        n_(problem.response.n),
        scale_(problem.response.scale),
        reach_(problem.response.reach),
        tolerance_(tolerance) {}

  void set_tolerance(double tolerance) { tolerance_ = tolerance; }

  /// |X b|: the size of the terms that make up a fitted value, which sets its rounding.
  double terms(const Iterate& point) const { return gram_->magnitudes.dot(point.coefs.cwiseAbs()); }

  /// The rounding that the optimality measure may excuse, in scores of the given `unit`.
  Rounding excused(const Iterate& point, double terms, double unit, Index iterations) const {
    const bool patient = iterations < patience;
    double size = 2 * epsilon * terms / unit;
    // Rounding as large as tau would excuse any error, so it counts only once the residuals are no larger
    // than it, or the solver has had time to remove the rest.
    const bool fitted = point.totals.loss < 10 * n_ * size * unit;
    if (size >= rivals_tau && outsized(terms) && !fitted && patient) size = 0;
    // Only rows inside tau pass rounding on, but when they are few they may be the longest.
    return {size, patient ? std::min(n_, 100 * point.totals.inside_weight) : n_};
  }

  /// Whether no smaller threshold would stand above the rounding of the fitted values.
  bool unresolvable(const Iterate& point) const {
    const double counted = restarted_ ? terms(point) : std::min(terms(point), 100 * scale_);
    return point.tau < least_tau_in_roundings * epsilon * counted;
  }

  /// When eps |X b| > tolerance * tau, as when a dummy absorbs a huge y, neither the measure nor the line
  /// search can see errors in the other coefficients. Whole IRLS steps still remove them.
  bool wants_irls_step(const Iterate& point) const {
    return irls_steps_ < most_irls_steps && outsized(terms(point)) &&
           epsilon * terms(point) > tolerance_ * point.tau;
  }
  void note_irls_step() { ++irls_steps_; }

  /// A row that must be fitted exactly can lie so far out that even its IRLS weight vanishes. Damped steps
  /// then creep towards it, far from the optimum, and meet no kink.
  void note_creeping_step(double tau, double optimality) {
    if (reach_ > stranded_distance * tau && optimality > far_from_optimal) ++stranded_steps_;
  }
  bool wants_restart() const { return stranded_steps_ > most_stranded_steps && !restarted_; }
  /// Returns a threshold that holds every row. Coming down from it keeps the stranded row inside.
  double restart(double tau) {
    restarted_ = true;
    return std::max(2 * reach_, tau);
  }

  /// Whether to take an IRLS step in place of one that overflows. Two in a row would not help.
  bool refuses(const Vector& step) {
    refused_ = !refused_ && !(step.lpNorm<Eigen::Infinity>() < largest_step);
    return refused_;
  }

 private:
  static constexpr Index patience = 100, most_irls_steps = 30, most_stranded_steps = 8;
  static constexpr double rivals_tau = 1e-3, least_tau_in_roundings = 1e5, outsized_scales = 1e6;
  static constexpr double stranded_distance = 1e9, far_from_optimal = 1e-3, largest_step = 1e303;

  /// Whether terms of this size dwarf the bulk of y.
  bool outsized(double terms) const { return terms > outsized_scales * scale_; }

  const GramFactor* gram_;
  double n_, scale_, reach_, tolerance_;
  Index irls_steps_ = 0, stranded_steps_ = 0;
  bool restarted_ = false, refused_ = false;
};

}  // namespace ahuber::detail
