// Fits whose tau solves the censored equation.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/unpenalized/newton.hpp"

namespace ahuber::detail {

/// Residual degrees of freedom.
inline double freedom(const UnpenalizedProblem& problem) {
  return problem.response.n - static_cast<double>(problem.gram->factor.rank());
}

inline double feasible_z(const UnpenalizedProblem& problem, double z, double extra = 0) {
  return feasible_z(z, problem.response.n, problem.response.tied_weight, freedom(problem), extra);
}

/// d + log n, where d counts the independent slopes.
inline double tuning_free_z(const UnpenalizedProblem& problem) {
  const auto slopes = static_cast<double>(problem.gram->factor.rank() - problem.rows.coordinates().offset());
  // Each further slope adds variance, which clipping a mostly tied y cuts by more than it adds in bias.
  return feasible_z(problem, slopes + std::log(problem.response.n), std::max(slopes - 1, 0.0));
}

/// A solver that starts from a constant, which no outlier can spoil. With no z, it fits least squares.
inline HuberSolver start_solver(const UnpenalizedProblem& problem, Threshold threshold, SolverLimits limits) {
  const double start_z = threshold.z > 0 ? threshold.z : 0.25 * problem.response.n;
  if (threshold.z == 0 && threshold.tau == 0) threshold.tau = infinity;
  return {problem, threshold, limits, Vector::Zero(problem.rows.columns()),
          censored_root(problem.response.magnitudes, start_z)};
}

inline Solution solve_from_constant(UnpenalizedProblem& problem, Threshold threshold, SolverLimits limits) {
  HuberSolver solver = start_solver(problem, threshold, limits);
  solve_together(problem.rows, &solver, 1);
  return solver.solution();
}

/// The mean step: the censored mean, with z = log n, of the residuals. `start_tau` is a guess at its
/// threshold.
inline Solution mean_of_residuals(UnpenalizedProblem& problem, const Vector& coefs, double tolerance,
                                  double start_tau) {
  UnpenalizedProblem residuals = problem.residuals(coefs);
  const double z = feasible_z(residuals, std::log(problem.response.n));
  return solve(residuals, Threshold::censored(z), {tolerance}, Vector::Zero(1), start_tau);
}

}  // namespace ahuber::detail
