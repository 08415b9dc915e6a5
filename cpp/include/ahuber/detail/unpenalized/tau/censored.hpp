// Fits whose tau solves the censored equation.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/unpenalized/newton.hpp"
#include "ahuber/detail/unpenalized/tau/slope_metric.hpp"

namespace ahuber::detail {

/// Residual degrees of freedom.
inline double freedom(const UnpenalizedProblem& problem) {
  return problem.response.n - static_cast<double>(problem.gram->rank());
}

/// With no residual freedom every threshold gives the same exact fit, and nothing is clipped.
inline bool interpolates(const UnpenalizedProblem& problem) { return freedom(problem) <= 0; }

inline double feasible_z(const UnpenalizedProblem& problem, double z, double extra = 0) {
  return feasible_z(z, problem.response.n, problem.response.tied_weight, freedom(problem), extra);
}

/// The same for a fit of d slopes. Each further slope adds variance, which clipping a mostly tied y cuts by
/// more than it adds in bias.
inline double feasible_z(const UnpenalizedProblem& problem, const SlopeMetric& metric, double z) {
  return feasible_z(problem, z, std::max(metric.slopes() - 1, 0.0));
}

/// d + log n
inline double tuning_free_z(const UnpenalizedProblem& problem, const SlopeMetric& metric) {
  return feasible_z(problem, metric, metric.slopes() + std::log(problem.response.n));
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

}  // namespace ahuber::detail
