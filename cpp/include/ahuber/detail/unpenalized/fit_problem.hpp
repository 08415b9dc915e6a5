// From a prepared problem to a result: the threshold rule, the mean step and the input's units.
#pragma once

#include <cmath>
#include <utility>

#include "ahuber/detail/unpenalized/tau/classical.hpp"
#include "ahuber/detail/unpenalized/tau/mean_rules.hpp"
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

/// Returns the Huber fit. The rules for the mean also set `fit.working.mean`.
inline Solution apply_rule(UnpenalizedProblem& problem, const Options& options, Fit& fit) {
  const SolverLimits limits = limits_for(options, problem.gram->factor.size());
  switch (options.tau.rule) {
    case TauRule::fixed:
      return solve_from_constant(problem, Threshold::fixed(options.tau.value), limits);
    case TauRule::classical:
      return solve_classical(problem, limits);
    case TauRule::tuning_free:
      return apply_tuning_free(problem, limits, fit.working);
    default:
      DefaultRule rule(problem, limits);
      const std::size_t chosen = rule.apply(options.groups.empty() ? nullptr : options.groups.data(), fit);
      fit.ladder = describe_ladder(problem, rule.rungs(), chosen);
      return rule.rungs()[chosen];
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
    problem.response.magnitudes = std::vector<WeightedValue>();
    fit.working.preparation = std::make_shared<Preparation>(
        Preparation{problem.gram, problem.rows.scaling(), std::move(problem.response)});
  }
  return fit;
}

}  // namespace ahuber::detail
