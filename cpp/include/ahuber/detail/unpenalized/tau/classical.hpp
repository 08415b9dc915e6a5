// The classical threshold, 1.345 * median|r| / 0.6745, solved together with the fit.
#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/detail/unpenalized/tau/censored.hpp"

namespace ahuber::detail {

inline double median_residual(UnpenalizedProblem& problem, const Vector& coefs, Window guess) {
  PassRunner residuals = problem.rows.residuals(coefs);
  MedianSearch search(problem.response.n, guess);
  for (int round = 0; round < MedianSearch::most_rounds && !search.done(); ++round) {
    search.tell(residuals.run(ResponsePass{search.window()}).magnitudes);
  }
  return search.median();
}

/// Finds the root of gap(log tau), which is positive below it, by secants that stay inside a bracket.
class RootSearch {
 public:
  double next(double position, double gap) {
    (gap > 0 ? low_ : high_) = position;
    const double slope = (gap - last_gap_) / (position - last_position_);
    // Where tau follows itself (no row crosses it), the gap is flat and the steps must grow.
    reach_ = started_ ? 2 * reach_ : 1;
    double step = started_ && slope < 0 ? -gap / slope : reach_ * gap;
    step = std::copysign(std::min(std::abs(step), 2 * reach_ * std::abs(gap)), gap);
    const bool slow = started_ && std::abs(gap) > 0.5 * std::abs(last_gap_) && std::isfinite(high_ - low_);
    started_ = true;
    last_position_ = position;
    last_gap_ = gap;
    return !slow && low_ < position + step && position + step < high_ ? position + step
                                                                      : 0.5 * (low_ + high_);
  }

  double width() const { return high_ - low_; }

 private:
  double low_ = -infinity, high_ = infinity, last_position_ = 0, last_gap_ = 0, reach_ = 1;
  bool started_ = false;
};

inline Solution solve_classical(UnpenalizedProblem& problem, SolverLimits limits) {
  constexpr double medians = classical_scales / normal_mad;
  constexpr int most_updates = 200;
  const Response& response = problem.response;
  if (freedom(problem) <= 0) return solve_from_constant(problem, {}, limits);
  // When most rows fit exactly the median is zero, and tau is held where it is still far above rounding.
  double least_tau = 100 * response.least_tau();
  const double most_tau = 4 * medians * response.reach;
  // This z gives nearly the classical tau under normal noise, and needs no medians.
  SolverLimits rough = limits;
  rough.tolerance = 1e-3;
  Solution fit = solve_from_constant(problem, Threshold::censored(0.39 * freedom(problem)), rough);

  const Index most_iterations = limits.max_iterations;
  RootSearch search;
  double spread = 0.5;
  for (int update = 0; update < most_updates; ++update) {
    const Window guess{fit.tau / medians * (1 - spread), fit.tau / medians * (1 + spread)};
    const double wanted = std::max(medians * median_residual(problem, fit.coefs, guess), least_tau);
    const double gap = std::log(wanted / fit.tau), position = std::log(fit.tau / response.scale);
    const bool settled = std::abs(gap) <= limits.tolerance || search.width() <= limits.tolerance;
    if (update > 0 && (settled || fit.termination != Termination::converged)) return fit;
    const double next =
        update == 0 || settled ? wanted : response.scale * std::exp(search.next(position, gap));
    const Index spent = fit.iterations - 1;
    limits.max_iterations = most_iterations - spent;
    const double asked = std::clamp(next, least_tau, most_tau);
    fit = solve(problem, Threshold::fixed(asked), limits, fit.coefs, fit.tau);
    // The solver stops above a threshold that is lost in rounding.
    if (fit.tau > asked) least_tau = fit.tau;
    fit.iterations += spent;
    spread = std::min(std::abs(gap) + 1e-6, 0.5);
  }
  fit.termination = Termination::iteration_limit;
  return fit;
}

}  // namespace ahuber::detail
