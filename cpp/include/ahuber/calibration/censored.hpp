// The censored equation, sum w min(r^2 / tau^2, 1) = z (Wang, Zheng, Zhou and Zhou 2021).
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/solver/huber_solver.hpp"

namespace ahuber::detail {

/// The root for magnitudes in rising order, with z held under their total weight so that there is one.
inline double censored_root(const std::vector<WeightedValue>& magnitudes, double z) {
  double above = total_weight(magnitudes);
  z = std::min(z, 0.9 * above);
  // `below` is the sum of squares so far in units of `value`, which keeps it finite.
  double value = 0, below = 0;
  for (const WeightedValue& point : magnitudes) {
    const double rescaled = below * square(value / point.value);
    if (rescaled + above < z) break;
    value = point.value;
    below = rescaled + point.weight;
    above -= point.weight;
  }
  return z > above ? value * std::sqrt(below / (z - above)) : value;
}

/// Residual degrees of freedom.
inline double freedom(const Regression& problem) {
  return problem.response.n - static_cast<double>(problem.geometry->gram.rank());
}

/// The equation has no root once z reaches the count of residuals that a fit cannot bring to zero. When most
/// of y is one value, the rest is all the information on the mean, so little of it may be clipped: a tenth,
/// and `extra` rows more, up to half.
inline double feasible_z(const Regression& problem, double z, double extra = 0) {
  const Response& response = problem.response;
  const double untied = response.n - response.tied_weight;
  const double most =
      response.mostly_tied() ? std::max(std::min(0.1 * untied + extra, 0.5 * untied), 0.5) : infinity;
  return std::max(std::min({z, 0.5 * freedom(problem), most}), 0.0);
}

/// d + log n, where d counts the independent slopes.
inline double tuning_free_z(const Regression& problem) {
  const auto slopes = static_cast<double>(problem.geometry->gram.rank() - problem.rows.basis().offset());
  // Each further slope adds variance, which clipping a mostly tied y cuts by more than it adds in bias.
  return feasible_z(problem, slopes + std::log(problem.response.n), std::max(slopes - 1, 0.0));
}

/// A solver that starts from a constant, which no outlier can spoil. With no z, it fits least squares.
inline HuberSolver start_solver(const Regression& problem, Threshold threshold, Effort effort) {
  const double start_z = threshold.z > 0 ? threshold.z : 0.25 * problem.response.n;
  if (threshold.z == 0 && threshold.tau == 0) threshold.tau = infinity;
  return {problem, threshold, effort, Vector::Zero(problem.rows.columns()),
          censored_root(problem.response.magnitudes, start_z)};
}

inline Solution solve_from_constant(Regression& problem, Threshold threshold, Effort effort) {
  HuberSolver solver = start_solver(problem, threshold, effort);
  solve_together(problem.rows, &solver, 1);
  return solver.solution();
}

/// The mean step: the censored mean, with z = log n, of the residuals. `start_tau` is a guess at its
/// threshold.
inline Solution mean_of_residuals(Regression& problem, const Vector& coefs, double tolerance,
                                  double start_tau) {
  Regression residuals = problem.residuals(coefs);
  const double z = feasible_z(residuals, std::log(problem.response.n));
  return solve(residuals, Threshold::censored(z), {tolerance}, Vector::Zero(1), start_tau);
}

}  // namespace ahuber::detail
