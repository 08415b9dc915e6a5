// From a prepared problem to a result: the threshold rule, the mean step and the input's units.
#pragma once

#include <cmath>
#include <utility>

#include "ahuber/detail/unpenalized/tau/classical.hpp"
#include "ahuber/detail/unpenalized/tau/ladder.hpp"
#include "ahuber/results/fit.hpp"

namespace ahuber {

namespace detail {

inline SolverLimits limits_for(const CommonOptions& options, Index columns) {
  const bool irls = options.solver == Solver::irls;
  return {options.tolerance.value_or(SolverLimits{}.tolerance),
          options.max_iterations.value_or(irls ? 20000 : 1000 + 10 * columns), irls};
}

/// Working coefficients in the input's units.
struct Coefficients {
  Vector coef;
  double intercept = 0;

  Coefficients(const UnpenalizedProblem& problem, const Vector& working) {
    const WorkingCoordinates& coordinates = problem.rows.coordinates();
    const Vector standardized = problem.gram->least_norm(coordinates.expand(working), problem.rows.pool());
    coef = standardized.tail(coordinates.centre.size()).cwiseProduct(coordinates.scale);
    if (coordinates.intercept)
      intercept = problem.rows.scaling().y_centre + (standardized[0] - coef.dot(coordinates.centre));
  }
};

inline Solution fit_ladder(UnpenalizedProblem& problem, SolverLimits limits, Fit& fit) {
  LadderFit solved = solve_ladder(problem, limits);
  const auto count = static_cast<Index>(solved.rungs.size());
  fit.ladder = {Vector(count), Vector(count), Matrix(problem.rows.coordinates().centre.size(), count),
                solved.chosen};
  for (Index k = 0; k < count; ++k) {
    const Coefficients line(problem, solved.rungs[k].coefs);
    fit.ladder.taus[k] = solved.rungs[k].tau;
    fit.ladder.intercepts[k] = line.intercept;
    fit.ladder.coefs.col(k) = line.coef;
  }
  if (count > 1 && solved.rungs.back().tau > 1e4 * problem.response.least_tau())
    fit.bulk_scale = solved.rungs.back().tau;
  return std::move(solved.rungs[solved.chosen]);
}

inline Solution apply_rule(UnpenalizedProblem& problem, Tau tau, SolverLimits limits, Fit& fit) {
  switch (tau.rule) {
    case TauRule::fixed:
      return solve_from_constant(problem, Threshold::fixed(tau.value), limits);
    case TauRule::tuning_free:
      return solve_from_constant(problem, Threshold::censored(tuning_free_z(problem)), limits);
    case TauRule::classical:
      return solve_classical(problem, limits);
    default:
      return fit_ladder(problem, limits, fit);
  }
}

inline void take_mean_step(UnpenalizedProblem& problem, const Solution& solution, double tolerance,
                           Fit& fit) {
  const double tuning_free_tau = fit.ladder.taus.size() > 0 ? fit.ladder.taus[0] : solution.tau;
  const double growth = std::sqrt(tuning_free_z(problem) / feasible_z(problem, std::log(problem.response.n)));
  const Solution mean = mean_of_residuals(problem, solution.coefs, tolerance, growth * tuning_free_tau);
  fit.intercept += mean.coefs[0];
  if (fit.converged() && mean.termination != Termination::converged) {
    fit.termination = mean.termination;
    fit.optimality = mean.optimality;
  }
}

inline Fit fit_problem(UnpenalizedProblem& problem, const CommonOptions& options) {
  const SolverLimits limits = limits_for(options, problem.rows.columns());
  const WorkingCoordinates& coordinates = problem.rows.coordinates();
  Fit fit;
  Solution solution = apply_rule(problem, options.tau, limits, fit);
  Coefficients line(problem, solution.coefs);
  fit.coef = std::move(line.coef);
  fit.intercept = fit.huber_intercept = line.intercept;
  fit.termination = solution.termination;
  fit.iterations = solution.iterations;
  fit.optimality = solution.optimality;

  // With no residual freedom every threshold gives the same exact fit.
  const bool interpolates = freedom(problem) <= 0;
  fit.tau = options.tau.rule == TauRule::fixed ? options.tau.value
                                               : (interpolates ? problem.response.scale : solution.tau);
  if (targets_mean(options.tau.rule) && !interpolates && coordinates.intercept &&
      problem.gram->factor.rank() > 1) {
    take_mean_step(problem, solution, limits.tolerance, fit);
  }
  require(fit.coef.allFinite() && std::isfinite(fit.intercept),
          "y is so large beside X that the coefficients overflow");

  fit.n = problem.response.n;
  fit.clipped_share = std::max(0.0, 1 - solution.inside_weight / fit.n);
  fit.bounds = coordinates.bounds;
  fit.rank = problem.gram->factor.rank();
  for (Index col = 0; col < fit.coef.size(); ++col) {
    if (problem.gram->factor.skipped(col + coordinates.offset())) fit.aliased.push_back(col);
  }
  fit.rounds = problem.rows.rounds();
  fit.working_coefs = std::move(solution.coefs);
  fit.fingerprint = problem.fingerprint();
  return fit;
}

}  // namespace detail
}  // namespace ahuber
