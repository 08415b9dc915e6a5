// The threshold of a penalised fit that is not cross-validated. Residuals of the fit itself vanish as alpha
// falls, so tau comes from a pilot lasso whose alpha follows the noise, and a given alpha can only raise it.
#pragma once

#include <cmath>

#include "ahuber/detail/penalized/path.hpp"
#include "ahuber/detail/penalized/problem.hpp"

namespace ahuber::detail {

/// In robust scales of y. Any lower, and rounding would hide whether a fit at a small alpha is optimal.
inline constexpr double least_penalized_tau = 1e-8;

inline Index nonzero_count(const PenalizedState& state) {
  return std::count_if(state.working.begin(), state.working.end(), [&](Index column) {
    return state.coef[column] != 0 && column != state.columns.intercept();
  });
}

/// r + psi(r) df / (rows inside tau - df): about what each residual would be if its row were held out.
inline Vector as_if_held_out(const PenalizedProblem& problem, const PenalizedState& state) {
  constexpr double most_inflation = 4;
  Vector residuals = state.y - state.fitted;
  const double inside = problem.n * WeightedSample(residuals, state.weights).inside(0, state.tau).weight;
  const auto used = static_cast<double>(nonzero_count(state) + (problem.fit_intercept ? 1 : 0));
  const double inflation = used > 0 ? used / std::max(inside - used, used / most_inflation) : 0;
  residuals += inflation * residuals.cwiseMax(-state.tau).cwiseMin(state.tau);
  return residuals;
}

/// How far the mean step moves the intercept: the censored mean of the residuals, with z = log n.
inline double mean_step(const PenalizedProblem& problem, const PenalizedState& state) {
  const Vector residuals = as_if_held_out(problem, state);
  return WeightedSample(residuals, problem.weights)
      .censored_mean(problem.censored_share(std::log(problem.n)));
}

/// What a set of residuals says of tau.
struct ResidualThresholds {
  double centre, classical, tuning_free;

  ResidualThresholds(const PenalizedProblem& problem, const WeightedSample& law, double selected)
      : centre(problem.fit_intercept ? law.median() : 0),
        classical(std::max(classical_scales * law.robust_scale(centre),
                           problem.mostly_tied() ? 1e-4 : least_penalized_tau)),
        tuning_free(std::max(law.censored_tau(centre, problem.censored_share(selected + std::log(problem.n))),
                             least_penalized_tau)) {}

  /// The automatic rule starts from the bulk, unless ties leave none.
  double first(const PenalizedProblem& problem, TauRule rule) const {
    return rule == TauRule::tuning_free || (rule == TauRule::automatic && problem.mostly_tied()) ? tuning_free
                                                                                                 : classical;
  }
};

struct Pilot {
  double tau = 0;
  /// The penalty level, for standardised columns, that the noise's pulls seldom reach.
  double alpha = infinity;
  /// The columns selected at that level.
  Indices columns = {};
};

/// How far some column's slope at this tau is from its slope at the higher `top`: the largest squared
/// z-score, less the 2 log d that chance explains. Skewed noise of varying spread causes such a gap.
inline double evidence_of_bias(const PenalizedProblem& problem, WorkingColumns& columns,
                               const Vector& residuals, double tau, double top) {
  const WeightedSample law(residuals, problem.weights);
  Vector gap = Vector::Zero(residuals.size());
  for (const double threshold : {top, tau}) {
    const double centre = problem.fit_intercept ? law.location(threshold, 0) : 0;
    const double inside = std::max(law.inside(centre, threshold).weight, 1 / problem.n);
    gap = (residuals.array() - centre).max(-threshold).min(threshold) / inside - gap.array();
  }
  const Indices& all = problem.columns->all;
  Vector weighted = gap.cwiseProduct(problem.weights), slopes(all.size()), variances(all.size());
  columns.cross(all, {weighted.data()}, {slopes.data()});
  weighted.array() *= gap.array();
  columns.cross_squares(all, weighted.data(), variances.data());
  const double typical = std::accumulate(weighted.begin(), weighted.end(), 0.0);
  if (!(typical > 1e-20 * square(tau))) return 0;
  return problem.n * (slopes.array().square() / variances.array().max(typical)).maxCoeff() -
         2 * std::log(static_cast<double>(all.size()));
}

/// Raises tau towards `top` while clipping shows a bias. The first step needs clear evidence, and a
/// step past rows that stay outside as tau rises, which are gross errors, needs more.
inline double climb_from_bulk(const PenalizedProblem& problem, WorkingColumns& columns,
                              const Vector& residuals, double tau, double top) {
  constexpr double fair = 0, clear = 7, certain = 18;
  const WeightedSample law(residuals, problem.weights);
  for (bool first = true; tau < top; first = false) {
    const bool thinning = 1 - law.inside(0, 6 * tau).weight <= 0.6001 * (1 - law.inside(0, tau).weight);
    const auto shows_bias = [&](double higher) {
      return evidence_of_bias(problem, columns, residuals, tau, higher) > (!thinning ? certain
                                                                           : first   ? clear
                                                                                     : fair);
    };
    if (!shows_bias(top) && !(thinning && 4 * tau < top && shows_bias(4 * tau))) break;
    tau = std::min(2.5 * tau, top);
  }
  return tau;
}

/// A scaled lasso: alpha = rms(psi) sqrt(2 log(d / k) / n) for k selected columns, and tau by the rule, fall
/// together until they settle.
inline Pilot run_pilot(const PenalizedProblem& problem, const Penalty& given, Tau tau) {
  Penalty lasso;
  lasso.factors =
      given.factors.unaryExpr([](double factor) { return factor > 0 && factor < infinity ? 1 : factor; });
  PathSolver solver(*problem.columns, problem.transform, problem.y, problem.weights,
                    {lasso, 1, problem.fit_intercept, Solver::automatic, 1e-4, 2000, true}, problem.pool);
  const bool fixed = tau.rule == TauRule::fixed;
  const auto thresholds_of = [&](const Vector& residuals, Index selected) {
    return ResidualThresholds(problem, {residuals, problem.weights}, static_cast<double>(selected));
  };
  ResidualThresholds found = thresholds_of(problem.y, 0);
  Pilot pilot{fixed ? tau.value / problem.y_scale : found.first(problem, tau.rule)};
  solver.start(pilot.tau);
  Vector residuals;
  Index selected = 0;
  for (int round = 0; round < 60; ++round) {
    const double choices = static_cast<double>(solver.usable_columns()) / static_cast<double>(selected + 1);
    const double level =
        0.9 * std::sqrt(2 * std::log(std::max(choices, 2.0)) / problem.n) * solver.state().score_size;
    const Pilot before = pilot;
    pilot.alpha = std::min(pilot.alpha, level);
    solver.solve(pilot.alpha);
    selected = nonzero_count(solver.state());
    residuals = as_if_held_out(problem, solver.state());
    found = thresholds_of(residuals, selected);
    // With a column for every third row, the fit could make half of the residuals vanish whatever the noise.
    const bool crowded = 3 * static_cast<double>(selected + 1) > problem.n;
    if (!fixed) pilot.tau = std::max(found.first(problem, tau.rule), crowded ? before.tau / 4 : 0);
    const bool settled = pilot.tau > 0.9 * before.tau && pilot.alpha > 0.9 * before.alpha;
    if (settled || crowded || level < 1e-3 * least_penalized_tau) break;
    solver.set_tau(pilot.tau);
  }
  if (tau.rule == TauRule::automatic)
    pilot.tau = climb_from_bulk(problem, solver.columns(), residuals, pilot.tau, found.tuning_free);
  for (const Index column : problem.columns->all) {
    if (solver.state().coef[column] != 0) pilot.columns.push_back(column);
  }
  return pilot;
}

/// A large alpha leaves signal in the residuals, and any alpha above tau would select nothing at all, so tau
/// rises to the rule's threshold for the residuals at that alpha.
inline double tau_at_alpha(const PenalizedProblem& problem, PathSettings settings, const Pilot& pilot,
                           TauRule rule, double alpha) {
  const Penalty& penalty = settings.penalty;
  if (penalty.standardize && penalty.factors.size() == 0 && penalty.l1_ratio == 1 && alpha <= pilot.alpha) {
    return pilot.tau;
  }
  settings.solver = Solver::automatic;
  settings.max_iterations = 2000;
  settings.polish = true;
  PathSolver solver(*problem.columns, problem.transform, problem.y, problem.weights, settings, problem.pool);
  double tau = std::max(pilot.tau, std::min(alpha, 1.0));
  solver.start(tau);
  for (int round = 0; round < 20; ++round) {
    solver.solve(alpha, true);
    const Vector residuals = problem.y - solver.state().fitted;
    const ResidualThresholds found(problem, {residuals, problem.weights}, 0);
    const double wanted = std::max(pilot.tau, found.first(problem, rule));
    if (std::abs(wanted - tau) <= 0.05 * tau) return wanted;
    // A higher tau lowers the residuals, so full steps could swing for ever.
    tau = round == 0 ? wanted : tau * std::pow(wanted / tau, 0.6);
    solver.set_tau(tau);
  }
  return tau;
}

}  // namespace ahuber::detail
