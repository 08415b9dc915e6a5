// The default threshold: censored fits from the tuning-free one down to the bulk, ranked by estimated risk.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/unpenalized/tau/censored.hpp"
#include "ahuber/detail/unpenalized/tau/ladder_evidence.hpp"

namespace ahuber::detail {

struct LadderFit {
  /// Rung 0 is the tuning-free fit. Only the chosen rung is solved to the full tolerance.
  std::vector<Solution> rungs;
  Index chosen = 0;
};

/// The z of each rung. When most of y is one value there is no bulk to lean on, and with no slopes no choice.
inline std::vector<double> place_rungs(const UnpenalizedProblem& problem) {
  const Response& response = problem.response;
  const double first = tuning_free_z(problem);
  const auto slopes = static_cast<double>(problem.gram->factor.rank() - problem.rows.coordinates().offset());
  if (response.mostly_tied() || slopes == 0 || first == 0) return {first};
  return ladder_levels(first, response.n - slopes - std::max(response.tied_weight - 1, 0.0));
}

inline LadderFit solve_ladder(UnpenalizedProblem& problem, SolverLimits limits) {
  // The cosine is the error in noise scales, and the statistical error is about sqrt(d / n) of those.
  const double statistical = std::sqrt(static_cast<double>(problem.gram->factor.rank()) / problem.response.n);
  SolverLimits rough = limits;
  rough.tolerance = std::max(limits.tolerance, 2e-3 * statistical);
  const std::vector<double> counts = place_rungs(problem);
  std::vector<HuberSolver> solvers;
  solvers.reserve(counts.size());
  for (const double z : counts) solvers.push_back(start_solver(problem, Threshold::censored(z), rough));
  solve_together(problem.rows, solvers.data(), solvers.size());

  LadderFit ladder;
  for (const HuberSolver& solver : solvers) ladder.rungs.push_back(solver.solution());
  if (counts.size() > 1) {
    ladder.chosen = static_cast<Index>(least_risk_rung(rung_risks(gather_evidence(problem, ladder.rungs))));
  }
  HuberSolver& chosen = solvers[ladder.chosen];
  chosen.tighten(limits.tolerance);
  solve_together(problem.rows, &chosen, 1);
  ladder.rungs[ladder.chosen] = chosen.solution();
  for (const Solution& rung : ladder.rungs) {
    // A choice among unfinished fits is itself unfinished.
    if (rung.termination == Termination::iteration_limit)
      ladder.rungs[ladder.chosen].termination = rung.termination;
  }
  return ladder;
}

}  // namespace ahuber::detail
