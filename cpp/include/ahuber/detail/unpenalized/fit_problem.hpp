// From a prepared problem to a result: the threshold rule, the mean step and the input's units.
#pragma once

#include <cmath>
#include <utility>

#include "ahuber/detail/unpenalized/tau/classical.hpp"
#include "ahuber/detail/unpenalized/tau/excess.hpp"
#include "ahuber/detail/unpenalized/tau/pooling.hpp"
#include "ahuber/detail/unpenalized/tau/route.hpp"
#include "ahuber/inference_options.hpp"
#include "ahuber/results/fit.hpp"

namespace ahuber::detail {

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
    const Vector standardized =
        problem.gram->least_norm(coordinates.expand(working.head(coordinates.size())), problem.rows.pool());
    coef = standardized.tail(coordinates.centre.size()).cwiseProduct(coordinates.scale);
    if (coordinates.intercept)
      intercept = problem.rows.scaling().y_centre + (standardized[0] - coef.dot(coordinates.centre));
  }
};

inline Ladder describe_ladder(const UnpenalizedProblem& problem, const std::vector<Solution>& rungs,
                              std::size_t chosen) {
  const auto count = static_cast<Index>(rungs.size());
  Ladder ladder{Vector(count), Vector(count), Matrix(problem.rows.coordinates().centre.size(), count),
                static_cast<Index>(chosen)};
  for (Index k = 0; k < count; ++k) {
    const Coefficients rung(problem, rungs[k].coefs);
    ladder.taus[k] = rungs[k].tau;
    ladder.intercepts[k] = rung.intercept;
    ladder.coefs.col(k) = rung.coef;
  }
  return ladder;
}

/// With no residual freedom every threshold gives the same exact fit, and nothing is clipped.
inline bool interpolates(const UnpenalizedProblem& problem) { return freedom(problem) <= 0; }

inline void shift_level(const SlopeMetric& metric, const MeanStep& step, WorkingFit& working) {
  working.took_mean_step = true;
  working.step = step;
  working.mean += step.size * metric.constant();
}

inline Solution apply_tuning_free(UnpenalizedProblem& problem, SolverLimits limits, Fit& fit) {
  const SlopeMetric metric(problem);
  Solution solution =
      solve_from_constant(problem, Threshold::censored(tuning_free_z(problem, metric)), limits);
  fit.working.mean = solution.coefs;
  // A constant alone is already that mean.
  if (metric.has_constant() && problem.gram->rank() > 1 && !interpolates(problem))
    shift_level(metric, ResidualTail(problem, solution, solution.tau).published_step(), fit.working);
  return solution;
}

inline Solution apply_default(UnpenalizedProblem& problem, SolverLimits limits, const std::int64_t* groups,
                              Fit& fit) {
  const SlopeMetric metric(problem);
  LadderSolver ladder(problem, metric, limits);
  RouteChoice choice{Route::pooled, "the fit is exact", ladder.level(0)};
  if (!interpolates(problem)) {
    const RouteFinder finder(problem, metric, ladder, groups);
    choice = finder.choose();
    // In an exact fit the residuals are rounding.
    constexpr double least_bulk_in_floors = 1e4;
    if (ladder.rungs().back().tau > least_bulk_in_floors * problem.response.least_tau()) {
      fit.rows_apart = finder.weight_apart();
      if (ladder.rungs().size() > 1) fit.bulk_scale = ladder.rungs().back().tau;
    }
  }
  const double bulk_level = metric.level(ladder.rungs().back().coefs);
  const std::size_t chosen = ladder.finish(choice.z);
  const Solution& solution = ladder.rungs()[chosen];
  fit.route = choice.route;
  fit.route_reason = choice.reason;
  fit.ladder = describe_ladder(problem, ladder.rungs(), chosen);
  WorkingFit& working = fit.working;
  working.mean = solution.coefs;
  if (choice.route == Route::symmetric || interpolates(problem)) return solution;

  const MeanStep step = ResidualTail(problem, solution, ladder.rungs().front().tau).light_step();
  if (choice.route == Route::independent) {
    shift_level(metric, step, working);
    // Gross errors make the step large and bias no slope.
    working.possible_bias =
        std::min(std::abs(step.size), spread_cap_in_taus * fit.bulk_scale) * choice.spread_gradient;
  } else {
    working.took_mean_step = true;
    working.step = step;
    working.pooling = pool_excess(problem, metric, solution, step);
    working.mean += retain(working.pooling, metric, step.size * working.pooling.share, working.pooling.own);
    // The lower the cap, the more of the gap to least squares may be bias.
    working.possible_bias =
        2 * working.pooling.retention * (solution.coefs + working.pooling.own - working.mean);
  }
  fit.bulk_shift = metric.level(working.mean) - bulk_level;
  return solution;
}

/// Returns the Huber fit. The rules for the mean also set `fit.working.mean`.
inline Solution apply_rule(UnpenalizedProblem& problem, const Options& options, Fit& fit) {
  const SolverLimits limits = limits_for(options, problem.gram->factor.size());
  switch (options.tau.rule) {
    case TauRule::fixed:
      return solve_from_constant(problem, Threshold::fixed(options.tau.value), limits);
    case TauRule::classical:
      return solve_classical(problem, limits);
    case TauRule::tuning_free:
      return apply_tuning_free(problem, limits, fit);
    default:
      return apply_default(problem, limits, options.groups.empty() ? nullptr : options.groups.data(), fit);
  }
}

inline Fit fit_problem(UnpenalizedProblem problem, const Options& options) {
  if (!options.groups.empty())
    require_rows("groups", static_cast<Index>(options.groups.size()), problem.rows.data().rows());
  Fit fit;
  Solution solution = apply_rule(problem, options, fit);
  fit.working.huber = std::move(solution.coefs);
  if (!targets_mean(options.tau.rule)) fit.working.mean = fit.working.huber;
  const Coefficients huber(problem, fit.working.huber);
  const Coefficients mean = fit.working.took_mean_step ? Coefficients(problem, fit.working.mean) : huber;
  require(mean.coef.allFinite() && std::isfinite(mean.intercept),
          "y is so large beside X that the coefficients overflow");
  fit.coef = mean.coef;
  fit.intercept = mean.intercept;
  fit.huber_coef = huber.coef;
  fit.huber_intercept = huber.intercept;
  fit.mean_step = fit.working.step.size;

  fit.tau = options.tau.rule == TauRule::fixed
                ? options.tau.value
                : (interpolates(problem) ? problem.response.scale : solution.tau);
  fit.termination = solution.termination;
  fit.iterations = solution.iterations;
  fit.optimality = solution.optimality;
  fit.n = problem.response.n;
  fit.clipped_share = std::max(0.0, 1 - solution.inside_weight / fit.n);
  const WorkingCoordinates& coordinates = problem.rows.coordinates();
  fit.bounds = coordinates.bounds;
  fit.rank = problem.gram->rank();
  for (Index col = 0; col < fit.coef.size(); ++col) {
    if (problem.gram->factor.skipped(col + coordinates.offset())) fit.aliased.push_back(col);
  }
  fit.rounds = problem.rows.rounds();
  fit.fingerprint = problem.fingerprint();
  if (!problem.gram->effects && !interpolates(problem) && fit.coef.size() <= most_inference_columns) {
    fit.working.preparation = std::make_shared<Preparation>(
        Preparation{problem.gram, problem.rows.scaling(), std::move(problem.response)});
  }
  return fit;
}

}  // namespace ahuber::detail
