// The threshold of a penalised fit that is not cross-validated. Residuals of the fit itself vanish as alpha
// falls, so tau comes from a pilot lasso whose alpha follows the noise, and a given alpha can only raise it.
#pragma once

#include <cmath>

#include "ahuber/detail/penalized/path.hpp"
#include "ahuber/detail/penalized/residuals.hpp"

namespace ahuber::detail {

struct Pilot {
  double tau = 0;
  /// The penalty level, for standardised columns, that the noise's gradient seldom reaches.
  double alpha = infinity;
  /// The columns selected at that level.
  Indices columns = {};
  /// See `PathFit::rows_apart`.
  double rows_apart = 0;
};

/// How far some column's slope at this tau is from its slope at the higher `top`: the largest squared
/// z-score, less the 2 log d that chance explains. Skewed noise of varying spread causes such a gap.
inline double evidence_of_bias(const PenalizedProblem& problem, WorkingColumns& columns,
                               const Vector& residuals, double tau, double top) {
  const WeightedSample sample(residuals, problem.weights);
  Vector gap = Vector::Zero(residuals.size());
  for (const double threshold : {top, tau}) {
    const double centre = problem.fit_intercept ? sample.location(threshold, 0) : 0;
    const double inside = std::max(sample.inside(centre, threshold).weight, 1 / problem.n);
    gap = (residuals.array() - centre).max(-threshold).min(threshold) / inside - gap.array();
  }
  const Indices& all = problem.columns->all;
  Vector weighted = gap.cwiseProduct(problem.weights), slopes(all.size()), variances(all.size());
  columns.cross(all, {weighted.data()}, {slopes.data()});
  weighted.array() *= gap.array();
  columns.cross_squares(all, weighted.data(), variances.data());
  const double typical = std::accumulate(weighted.begin(), weighted.end(), 0.0);
  if (!(typical > 1e-20 * square(tau))) return 0;
  return problem.variance_divisor * (slopes.array().square() / variances.array().max(typical)).maxCoeff() -
         2 * std::log(static_cast<double>(all.size()));
}

/// Raises tau towards `top` while clipping shows a bias. The first step needs clear evidence, and a
/// step past rows that stay outside as tau rises, which are gross errors, needs more.
inline double climb_from_bulk(const PenalizedProblem& problem, WorkingColumns& columns,
                              const Vector& residuals, double tau, double top) {
  constexpr double fair = 0, clear = 7, certain = 18;
  constexpr double step = 2.5, look_ahead = 4, gap = 6, kept_share = 0.6001;
  const WeightedSample sample(residuals, problem.weights);
  for (bool first = true; tau < top; first = false) {
    const bool thinning =
        1 - sample.inside(0, gap * tau).weight <= kept_share * (1 - sample.inside(0, tau).weight);
    const auto shows_bias = [&](double higher) {
      return evidence_of_bias(problem, columns, residuals, tau, higher) > (!thinning ? certain
                                                                           : first   ? clear
                                                                                     : fair);
    };
    if (!shows_bias(top) && !(thinning && look_ahead * tau < top && shows_bias(look_ahead * tau))) break;
    tau = std::min(step * tau, top);
  }
  return tau;
}

/// Steps at one alpha, for the fits that only set tau.
inline constexpr Index pilot_steps = 2000;

/// A scaled lasso: alpha = rms(psi) sqrt(2 log(d / k) / n) for k selected columns, and tau by the rule, fall
/// together until they settle. The automatic rule then leaves the bulk unless clipping is free.
inline Pilot run_pilot(const PenalizedProblem& problem, const Penalty& given, TauRule rule) {
  constexpr int most_rounds = 60;
  constexpr double of_noise_level = 0.9, settled_ratio = 0.9, least_alpha = 1e-3 * least_penalized_tau;
  PathSettings lasso{{}, 1, problem.fit_intercept};
  lasso.penalty.factors =
      given.factors.unaryExpr([](double factor) { return factor > 0 && factor < infinity ? 1 : factor; });
  lasso.penalty.positive = given.positive;
  lasso.max_iterations = pilot_steps;
  lasso.polish = true;
  PathSolver solver(*problem.columns, problem.transform, problem.y.values, problem.weights, lasso,
                    problem.pool);
  const PenalizedState& state = solver.state();
  Vector residuals = problem.y.values;
  ResidualThresholds found(problem, {residuals, problem.weights}, 0);
  Pilot pilot{found.first(problem, rule)};
  solver.start(pilot.tau);
  for (int round = 0; round < most_rounds; ++round) {
    const double tau = pilot.tau, alpha = pilot.alpha;
    const double choices =
        static_cast<double>(solver.penalties().usable) / static_cast<double>(pilot.columns.size() + 1);
    const double level = of_noise_level *
                         std::sqrt(2 * std::log(std::max(choices, 2.0)) / problem.variance_divisor) *
                         state.score_size;
    pilot.alpha = std::min(alpha, level);
    solver.solve(pilot.alpha);
    pilot.columns.clear();
    for (const Index column : problem.columns->all) {
      if (state.coef[column] != 0) pilot.columns.push_back(column);
    }
    const auto selected = static_cast<Index>(pilot.columns.size());
    residuals = state.y - state.fitted;
    inflate_as_if_held_out(problem, residuals, problem.weights, tau, selected);
    found = {problem, {residuals, problem.weights}, static_cast<double>(selected)};
    // With a column for every third row, the fit could make half of the residuals vanish whatever the noise.
    const bool crowded = 3 * static_cast<double>(selected + 1) > problem.n;
    pilot.tau = std::max(found.first(problem, rule), crowded ? tau / 4 : 0);
    const bool settled = pilot.tau > settled_ratio * tau && pilot.alpha > settled_ratio * alpha;
    if (settled || crowded || level < least_alpha) break;
    solver.set_tau(pilot.tau);
  }
  if (rule != TauRule::automatic) return pilot;
  pilot.rows_apart = found.rows_apart(problem, {residuals, problem.weights});
  const TailEvidence tail(problem, state.fitted, residuals, problem.weights, found);
  pilot.tau = tail.may_bias_slopes()
                  ? std::max(pilot.tau, found.tuning_free)
                  : climb_from_bulk(problem, solver.columns(), residuals, pilot.tau, found.tuning_free);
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
  settings.max_iterations = pilot_steps;
  settings.polish = true;
  PathSolver solver(*problem.columns, problem.transform, problem.y.values, problem.weights, settings,
                    problem.pool);
  double tau = std::max(pilot.tau, std::min(alpha, 1.0));
  solver.start(tau);
  constexpr int most_rounds = 20;
  constexpr double settled = 0.05, damping = 0.6;
  for (int round = 0; round < most_rounds; ++round) {
    solver.solve(alpha, true);
    const Vector residuals = problem.y.values - solver.state().fitted;
    const ResidualThresholds found(problem, {residuals, problem.weights}, 0);
    if (rule == TauRule::automatic &&
        TailEvidence(problem, solver.state().fitted, residuals, problem.weights, found).may_bias_slopes())
      rule = TauRule::tuning_free;
    const double wanted = std::max(pilot.tau, found.first(problem, rule));
    if (std::abs(wanted - tau) <= settled * tau) return wanted;
    // A higher tau lowers the residuals, so full steps could swing for ever.
    tau = round == 0 ? wanted : tau * std::pow(wanted / tau, damping);
    solver.set_tau(tau);
  }
  return tau;
}

}  // namespace ahuber::detail
