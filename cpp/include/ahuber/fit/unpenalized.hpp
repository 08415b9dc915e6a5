// From a prepared problem to a result: the threshold rule, the mean step and the input's units.
#pragma once

#include <cmath>
#include <utility>

#include "ahuber/calibration/classical.hpp"
#include "ahuber/calibration/ladder.hpp"
#include "ahuber/fit/result.hpp"

namespace ahuber {

/// `solver` is `automatic` or `irls`. The default `tolerance` is 1e-8, for the cosine between psi(r) and the
/// span of X.
struct Options : CommonOptions {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it extends the base's
  void check(Index columns) const {
    CommonOptions::check(columns);
    detail::require(solver != Solver::lamm, "solver 'lamm' is for penalised fits; use 'auto' or 'irls'");
  }
};

namespace detail {

inline Effort effort_for(const CommonOptions& options, Index columns) {
  const bool irls = options.solver == Solver::irls;
  return {options.tolerance.value_or(Effort{}.tolerance),
          options.max_iterations.value_or(irls ? 20000 : 1000 + 10 * columns), irls};
}

/// Working coefficients in the input's units.
struct Line {
  Vector coef;
  double intercept = 0;

  Line(const Regression& problem, const Vector& working) {
    const Basis& basis = problem.rows.basis();
    const Vector standardized = problem.geometry->least_norm(basis.expand(working), problem.rows.team());
    coef = standardized.tail(basis.centre.size()).cwiseProduct(basis.scale);
    if (basis.intercept)
      intercept = problem.rows.frame().y_centre + (standardized[0] - coef.dot(basis.centre));
  }
};

inline Solution fit_ladder(Regression& problem, Effort effort, Fit& fit) {
  LadderFit solved = solve_ladder(problem, effort);
  const auto count = static_cast<Index>(solved.rungs.size());
  fit.ladder = {Vector(count), Vector(count), Matrix(problem.rows.basis().centre.size(), count),
                solved.chosen};
  for (Index k = 0; k < count; ++k) {
    const Line line(problem, solved.rungs[k].coefs);
    fit.ladder.taus[k] = solved.rungs[k].tau;
    fit.ladder.intercepts[k] = line.intercept;
    fit.ladder.coefs.col(k) = line.coef;
  }
  if (count > 1 && solved.rungs.back().tau > 1e4 * problem.response.least_tau())
    fit.bulk_scale = solved.rungs.back().tau;
  return std::move(solved.rungs[solved.chosen]);
}

inline Solution apply_rule(Regression& problem, Tau tau, Effort effort, Fit& fit) {
  switch (tau.rule) {
    case TauRule::fixed:
      return solve_from_constant(problem, Threshold::fixed(tau.value), effort);
    case TauRule::tuning_free:
      return solve_from_constant(problem, Threshold::censored(tuning_free_z(problem)), effort);
    case TauRule::classical:
      return solve_classical(problem, effort);
    default:
      return fit_ladder(problem, effort, fit);
  }
}

inline void take_mean_step(Regression& problem, const Solution& solution, double tolerance, Fit& fit) {
  const double tuning_free_tau = fit.ladder.taus.size() > 0 ? fit.ladder.taus[0] : solution.tau;
  const double growth = std::sqrt(tuning_free_z(problem) / feasible_z(problem, std::log(problem.response.n)));
  const Solution mean = mean_of_residuals(problem, solution.coefs, tolerance, growth * tuning_free_tau);
  fit.intercept += mean.coefs[0];
  if (fit.converged() && mean.termination != Termination::converged) {
    fit.termination = mean.termination;
    fit.optimality = mean.optimality;
  }
}

inline Fit fit_regression(Regression& problem, const CommonOptions& options) {
  const Effort effort = effort_for(options, problem.rows.columns());
  const Basis& basis = problem.rows.basis();
  Fit fit;
  Solution solution = apply_rule(problem, options.tau, effort, fit);
  Line line(problem, solution.coefs);
  fit.coef = std::move(line.coef);
  fit.intercept = fit.huber_intercept = line.intercept;
  fit.termination = solution.termination;
  fit.iterations = solution.iterations;
  fit.optimality = solution.optimality;

  // With no residual freedom every threshold gives the same exact fit.
  const bool interpolates = freedom(problem) <= 0;
  fit.tau = options.tau.rule == TauRule::fixed ? options.tau.value
                                               : (interpolates ? problem.response.scale : solution.tau);
  const bool targets_mean =
      options.tau.rule == TauRule::automatic || options.tau.rule == TauRule::tuning_free;
  if (targets_mean && !interpolates && basis.intercept && problem.geometry->gram.rank() > 1) {
    take_mean_step(problem, solution, effort.tolerance, fit);
  }
  require(fit.coef.allFinite() && std::isfinite(fit.intercept),
          "y is so large beside X that the coefficients overflow");

  fit.n = problem.response.n;
  fit.clipped_share = std::max(0.0, 1 - solution.inside_weight / fit.n);
  fit.bounds = basis.bounds;
  fit.rank = problem.geometry->gram.rank();
  for (Index col = 0; col < fit.coef.size(); ++col) {
    if (problem.geometry->gram.skipped(col + basis.offset())) fit.aliased.push_back(col);
  }
  fit.rounds = problem.rows.rounds();
  fit.working_coefs = std::move(solution.coefs);
  fit.fingerprint = problem.fingerprint();
  return fit;
}

}  // namespace detail
}  // namespace ahuber
