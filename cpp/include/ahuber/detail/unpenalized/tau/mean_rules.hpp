// The two rules that estimate the mean: each chooses a Huber fit, and corrects it for what it clipped.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/unpenalized/tau/excess.hpp"
#include "ahuber/detail/unpenalized/tau/pooling.hpp"
#include "ahuber/detail/unpenalized/tau/route.hpp"

namespace ahuber::detail {

inline void shift_level(const SlopeMetric& metric, const MeanStep& step, WorkingFit& working) {
  working.took_mean_step = true;
  working.step = step;
  working.mean += step.size * metric.constant();
}

inline Solution apply_tuning_free(UnpenalizedProblem& problem, SolverLimits limits, WorkingFit& working) {
  const SlopeMetric metric(problem);
  Solution solution =
      solve_from_constant(problem, Threshold::censored(tuning_free_z(problem, metric)), limits);
  working.mean = solution.coefs;
  // A constant alone is already that mean.
  if (metric.has_constant() && problem.gram->rank() > 1 && !interpolates(problem))
    shift_level(metric, ResidualTail(problem, solution, solution.tau).published_step(), working);
  return solution;
}

/// tau="auto"
class DefaultRule {
 public:
  DefaultRule(UnpenalizedProblem& problem, SolverLimits limits)
      : problem_(problem), metric_(problem), ladder_(problem, metric_, limits) {}

  const std::vector<Solution>& rungs() const { return ladder_.rungs(); }

  /// Sets the fit's route and its estimate, and returns the rung kept. `groups` holds each row's cluster, or
  /// is null.
  std::size_t apply(const std::int64_t* groups, Fit& fit) {
    if (interpolates(problem_)) return keep({Route::pooled, "the fit is exact", ladder_.level(0)}, fit);
    const RouteFinder finder(problem_, metric_, ladder_, groups);
    // In an exact fit the residuals are rounding.
    constexpr double least_bulk_in_floors = 1e4;
    if (rungs().back().tau > least_bulk_in_floors * problem_.response.least_tau()) {
      fit.rows_apart = finder.weight_apart();
      if (rungs().size() > 1) fit.bulk_scale = rungs().back().tau;
    }
    const double bulk_level = metric_.level(rungs().back().coefs);
    const RouteChoice choice = finder.choose();
    std::size_t chosen = keep(choice, fit);
    if (choice.route == Route::independent && !choice.gross_errors && moves_a_group(fit.working.mean))
      chosen = keep(finder.pooled("the noise is skewed, and some groups show little of its tail"), fit);
    if (metric_.slopes() > 0 && finder.clips_a_group_whole(rungs()[chosen]))
      chosen = keep(finder.hardly_clipped("a few rows are far noisier than the rest"), fit);
    if (fit.working.took_mean_step) fit.bulk_shift = metric_.level(fit.working.mean) - bulk_level;
    return chosen;
  }

 private:
  std::size_t keep(const RouteChoice& choice, Fit& fit) {
    const std::size_t chosen = ladder_.finish(choice.z);
    const Solution& solution = rungs()[chosen];
    fit.route = choice.route;
    fit.route_reason = choice.reason;
    WorkingFit& working = fit.working;
    working.mean = solution.coefs;
    if (choice.route == Route::symmetric || interpolates(problem_)) return chosen;

    const MeanStep step = ResidualTail(problem_, solution, rungs().front().tau).light_step();
    if (choice.route == Route::independent) {
      shift_level(metric_, step, working);
      // Gross errors make the step large and bias no slope.
      const double cap = spread_cap_in_taus * solution.tau;
      working.possible_bias = std::min(std::abs(step.size), cap) *
                              problem_.rows.run(SpreadPass{solution.coefs, cap}).gradient(problem_, metric_);
      return chosen;
    }
    working.took_mean_step = true;
    working.step = step;
    const Pooling& pooling = working.pooling = pool_excess(problem_, metric_, solution, step);
    working.mean += retain(pooling, metric_, step.size * pooling.share, pooling.own);
    // The lower the cap, the more of the gap to least squares may be bias.
    working.possible_bias = 2 * pooling.retention * (solution.coefs + pooling.own - working.mean);
    return chosen;
  }

  /// The first rung clips so little that it gives a quiet group its own mean.
  bool moves_a_group(const Vector& estimate) {
    const Solution& light = rungs().front();
    return !problem_.gram->effects && largest_group_gap(problem_, metric_, light.coefs,
                                                        estimate - light.coefs, light.tau) > most_group_gap;
  }

  UnpenalizedProblem& problem_;
  SlopeMetric metric_;
  LadderSolver ladder_;
};

}  // namespace ahuber::detail
