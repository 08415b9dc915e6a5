// The ladder of tau="auto": censored fits from the tuning-free one down to one of the bulk.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/stats/apart.hpp"
#include "ahuber/detail/unpenalized/tau/censored.hpp"

namespace ahuber::detail {

/// The censoring levels z, rising geometrically from the tuning-free level. When most of y is one value there
/// is no bulk to lean on, and with no slopes nothing to gain, so that level stands alone.
inline std::vector<double> ladder_levels(const UnpenalizedProblem& problem, const SlopeMetric& metric) {
  constexpr double widest_step = 4.5, least_span = 1.2, least_steps = 2, most_steps = 4;
  constexpr double least_bulk_share = 0.6, most_bulk_share = 0.8;
  const Response& response = problem.response;
  const double first = tuning_free_z(problem, metric);
  if (response.mostly_tied()) {
    // So few rows are clipped then that sentinels need places of their own.
    const Sentinels sentinels = find_sentinels({response.magnitudes.rbegin(), response.magnitudes.rend()},
                                               response.n, response.tied_weight);
    return {std::min(first + sentinels.count, 0.5 * freedom(problem))};
  }
  if (metric.slopes() == 0 || first == 0) return {first};
  // A level above this would collapse tau onto the ties, or onto the rows that the fit can interpolate.
  const double free_rows = freedom(problem) + 1 - std::max(response.tied_weight - 1, 0.0);
  // With few rows to a slope, gross errors leak into every residual, and only a lower tau keeps them out.
  const double bulk_share =
      std::min(least_bulk_share + (1 - least_bulk_share) * first / free_rows, most_bulk_share);
  const double span = bulk_share * free_rows / first;
  if (!(free_rows > 0 && span > least_span)) return {first};
  const double steps = std::clamp(std::ceil(std::log(span) / std::log(widest_step)), least_steps, most_steps);
  std::vector<double> levels(static_cast<std::size_t>(steps) + 1, first);
  // The variance changes most where many rows are clipped, so a long ladder takes its wide steps at the top.
  const double growth =
      std::pow(std::max(span / std::pow(widest_step, steps), 1.0), 2 / (steps * (steps - 1)));
  const double last_step = std::min(std::pow(span, 1 / steps), widest_step);
  for (std::size_t rung = 1; rung < levels.size(); ++rung)
    levels[rung] = levels[rung - 1] * last_step * std::pow(growth, steps - static_cast<double>(rung));
  return levels;
}

/// The rungs, solved together to well within their statistical error.
class LadderSolver {
 public:
  LadderSolver(UnpenalizedProblem& problem, const SlopeMetric& metric, SolverLimits limits)
      : problem_(problem), limits_(limits), levels_(ladder_levels(problem, metric)) {
    // The cosine is the error in noise scales, and the statistical error is about sqrt(d / n) of those.
    constexpr double share_of_statistical_error = 2e-3;
    const double statistical = std::sqrt((metric.slopes() + 1) / problem.response.n);
    limits.tolerance = std::max(limits.tolerance, share_of_statistical_error * statistical);
    // Where passes are dear, a last step of this size leaves a twentieth of that error or less.
    constexpr double unchecked_share = 0.2, most_unchecked = 0.02;
    if (problem.response.weighted_rows * problem.rows.columns() > dear_entries)
      limits.unchecked = std::min(unchecked_share * statistical, most_unchecked);
    if (problem.gram->precision == Precision::single && !limits.irls) limits.rounding = limits.tolerance;
    solvers_.reserve(levels_.size());
    for (const double z : levels_) solvers_.push_back(start_solver(problem, Threshold::censored(z), limits));
    start_on_sample(limits);
    solve_together(problem.rows, solvers_.data(), solvers_.size());
    for (const HuberSolver& solver : solvers_) {
      rungs_.push_back(solver.solution());
      if (!solver.allows_single_precision()) precision_ = Precision::full;
    }
  }

  /// From the largest tau down.
  const std::vector<Solution>& rungs() const { return rungs_; }
  /// What serves for the rungs' residuals.
  Precision precision() const { return precision_; }
  double level(std::size_t rung) const { return levels_[rung]; }

  /// Solves the fit at level z to the full tolerance, adds it to the rungs if it is new, and returns its
  /// position.
  std::size_t finish(double z) {
    const auto rung =
        static_cast<std::size_t>(std::lower_bound(levels_.begin(), levels_.end(), z) - levels_.begin());
    if (rung < levels_.size() && levels_[rung] == z) {
      solvers_[rung].tighten(limits_.tolerance);
    } else {
      const Solution start = start_above(std::min(rung, rungs_.size() - 1), z);
      const auto at = static_cast<std::ptrdiff_t>(rung);
      solvers_.emplace(solvers_.begin() + at, problem_, Threshold::censored(z), limits_, start.coefs,
                       start.tau);
      levels_.insert(levels_.begin() + at, z);
      rungs_.emplace(rungs_.begin() + at);
    }
    solve_together(problem_.rows, &solvers_[rung], 1);
    rungs_[rung] = solvers_[rung].solution();
    for (const Solution& other : rungs_) {
      // A choice among unfinished fits is itself unfinished.
      if (other.termination == Termination::iteration_limit) rungs_[rung].termination = other.termination;
    }
    return rung;
  }

 private:
  static constexpr Index dear_entries = Index{1} << 16;

  /// Many rows in memory are first sampled. That only saves steps: every rung is then solved on all of them.
  void start_on_sample(SolverLimits limits) {
    constexpr Index step = 16, least_rows = 4096, least_rows_per_column = 50, most_iterations = 12;
    constexpr double least_clipped_rows = 8;
    const Index rows = problem_.response.weighted_rows / step;
    if (problem_.rows.partitioned() || problem_.gram->effects || limits.irls ||
        rows < std::max(least_rows, least_rows_per_column * problem_.rows.columns()))
      return;
    limits.unchecked *= std::sqrt(step);
    limits.max_iterations = most_iterations;
    const auto sampled_level = [](double z) { return std::max(z, least_clipped_rows * step); };
    std::vector<HuberSolver> sampled;
    sampled.reserve(levels_.size());
    for (const double z : levels_)
      sampled.push_back(start_solver(problem_, Threshold::censored(sampled_level(z)), limits));
    PassRunner sample = problem_.rows.thinned(step);
    solve_together(sample, sampled.data(), sampled.size());
    for (std::size_t rung = 0; rung < levels_.size(); ++rung) {
      const Solution& found = sampled[rung].solution();
      const double tau = found.tau * std::sqrt(sampled_level(levels_[rung]) / levels_[rung]);
      if (found.termination == Termination::converged)
        solvers_[rung].start_from(std::move(sampled[rung]), tau);
    }
  }

  /// A start for the level z, between a rung and the one above it. A rung far above may follow gross errors.
  Solution start_above(std::size_t rung, double z) const {
    constexpr double most_ratio = 8;
    Solution start = rungs_[rung];
    if (rung == 0 || z > levels_[rung] || rungs_[rung - 1].tau > most_ratio * start.tau) return start;
    const double share = std::log(levels_[rung] / z) / std::log(levels_[rung] / levels_[rung - 1]);
    start.coefs += share * (rungs_[rung - 1].coefs - start.coefs);
    start.tau *= std::pow(rungs_[rung - 1].tau / start.tau, share);
    return start;
  }

  UnpenalizedProblem& problem_;
  SolverLimits limits_;
  std::vector<double> levels_;
  std::vector<HuberSolver> solvers_;
  std::vector<Solution> rungs_;
  Precision precision_ = Precision::single;
};

}  // namespace ahuber::detail
