#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "ahuber/detail/unpenalized/curvature.hpp"
#include "ahuber/detail/unpenalized/hessian_plan.hpp"
#include "ahuber/detail/unpenalized/line_search.hpp"
#include "ahuber/detail/unpenalized/profiled_evaluation.hpp"
#include "ahuber/detail/unpenalized/rounding_guard.hpp"

namespace ahuber::detail {

/// When to stop, and how to step.
struct SolverLimits {
  double tolerance = 1e-8;
  Index max_iterations = 1000;
  bool irls = false;
  /// Once `Objective::rough_error` is under this and falling fast, the solver stops after one more step, and
  /// spends no pass on checking it.
  double unchecked = 0;
  /// The error, in noise scales, that passes may make in the fitted values. It allows single precision.
  double rounding = 0;
};

struct Solution {
  /// In the working coordinates.
  Vector coefs;
  double tau = 0;
  Termination termination = Termination::iteration_limit;
  /// Points visited, the start included.
  Index iterations = 1;
  /// See `Objective::optimality`.
  double optimality = infinity;
  /// The weight of the rows inside tau.
  double inside_weight = 0;
};

/// Minimises an `Objective` by Newton steps, each of which is the exact minimiser if no row crosses tau.
///
/// It never touches the rows: it states a `probe`, and is told the sums there. So several solvers can share
/// one pass, and the rows can be anywhere.
class HuberSolver {
 public:
  /// A fixed threshold below `start_tau` is approached in stages, each of which keeps many rows inside.
  HuberSolver(const UnpenalizedProblem& problem, Threshold threshold, SolverLimits limits, Vector start,
              double start_tau)
      : pool_(&problem.rows.pool()),
        gram_(problem.gram.get()),
        limits_(limits),
        objective_(problem, threshold),
        curvature_(*problem.gram, problem.response.n),
        plan_(problem, limits.irls),
        rounding_guard_(problem, limits.tolerance) {
    const double least = objective_.least_tau();
    const bool staged = !limits.irls && limits.max_iterations > 1 && start_tau > 2 * least;
    if (const auto& effects = problem.gram->effects) {
      current_.group_effects = start.tail(effects->system.layout().groups);
      start.conservativeResize(start.size() - current_.group_effects.size());
    }
    trial_.coefs = std::move(start);
    trial_.tau = staged || objective_.censored() ? std::max(start_tau, least) : least;
  }

  bool done() const { return move_ == Move::none; }
  const Solution& solution() const { return solution_; }

  /// Goes on from a finished solve to a smaller tolerance.
  void tighten(double tolerance) {
    limits_.tolerance = tolerance;
    limits_.unchecked = limits_.rounding = 0;
    rounding_guard_.set_tolerance(tolerance);
    measure_optimality();
    const bool stepped = std::exchange(stopped_after_step_, false);
    if (std::exchange(rounded_, false)) {
      jump_to(solution_.coefs, solution_.tau);
      move_ = Move::recheck;
    } else if (stepped) {
      move_ = Move::search;
    } else if (const std::optional<Termination> reason = termination()) {
      stop(*reason);
    } else {
      propose_step();
    }
  }

  /// Starts from `sampled`, a solver that has finished on a sample of the rows, and from its Hessian.
  void start_from(HuberSolver sampled, double tau) {
    trial_.coefs = sampled.solution_.coefs;
    trial_.tau = std::max(tau, objective_.least_tau());
    curvature_ = std::move(sampled.curvature_);
  }

  const Vector& coefs() const { return trial_.coefs; }
  bool wants_signs() const { return objective_.tau_moves(trial_.tau); }
  Probe probe() const {
    return {trial_.tau, objective_.unit(trial_.tau), plan_.wanted(), plan_.precision(), plan_.damping()};
  }

  bool allows_single_precision() const {
    const Iterate& point = done() ? current_ : trial_;
    return std::numeric_limits<float>::epsilon() * rounding_guard_.terms(point) <
           limits_.rounding * point.tau;
  }
  void note_single_precision() { rounded_ = true; }

  GroupEffects group_effects() {
    trial_.group_effects.resize(current_.group_effects.size());
    return {current_.group_effects.data(), trial_.group_effects.data()};
  }

  /// Takes the sums at `probe()`. `signs` is read only if it was wanted.
  void tell(Totals totals, const Eigen::Ref<const Vector>& negative_gradient,
            const Eigen::Ref<const Vector>& signs) {
    trial_.totals = std::move(totals);
    trial_.negative_gradient = negative_gradient;
    if (wants_signs()) trial_.signs = signs;
    if (move_ == Move::search && !search_accepts()) return shorten_step();
    if (move_ == Move::stage && stage_overshot()) return jump_to(current_.coefs, trial_.tau);

    const double previous = solution_.optimality;
    const bool shortened = move_ == Move::search && search_.length() < 1;
    keep_trial();
    if (const std::optional<Termination> reason = termination()) return stop(*reason);
    if (rounding_guard_.wants_restart()) return restart_from_least_squares();
    if (shortened && plan_.outdated()) {
      plan_.demand();
      return jump_to(current_.coefs, current_.tau);
    }
    plan_.choose(previous / solution_.optimality, solution_.optimality / limits_.tolerance,
                 solution_.inside_weight / objective_.n());
    propose_step();
    if (step_needs_no_check(previous)) stop_after_step();
  }

 private:
  /// How the trial point follows from the current one.
  enum class Move : std::uint8_t {
    jump,     ///< It is kept whatever it shows.
    recheck,  ///< The same, in full precision after single.
    search,   ///< It is part of a line search.
    stage,    ///< It has a lower fixed tau, and so another objective.
    none,     ///< The solver has stopped.
  };

  /// The most that one step may multiply or divide a censored tau by grows from the first to the second.
  static constexpr double least_stretch = 4, most_stretch = 1e6;
  /// A step that moves tau by more than this share says little of the curvature at either end.
  static constexpr double most_learnt_change = 0.2;
  static constexpr Index most_failed_searches = 2;

  double optimality(const Iterate& point, double terms) const {
    const Rounding rounding =
        rounding_guard_.excused(point, terms, objective_.unit(point.tau), solution_.iterations);
    return objective_.optimality(point, rounding, limits_.tolerance);
  }

  void measure_optimality() { solution_.optimality = optimality(current_, rounding_guard_.terms(current_)); }

  bool search_accepts() {
    if (search_.accepts(objective_.value(trial_), objective_.slope(trial_, step_, tau_step_))) return true;
    // Near the optimum, slopes are rounding. A wild step must not pass on the rounding of its own
    // coefficients.
    return optimality(trial_, std::min(rounding_guard_.terms(trial_), rounding_guard_.terms(current_))) <=
           limits_.tolerance;
  }

  /// At every tau, the loss is within n tau / 2 of the sum of |r|.
  bool stage_overshot() const {
    return !(trial_.totals.loss <= current_.totals.loss * (1 + 1e-12) + objective_.n() * current_.tau);
  }

  void jump_to(const Vector& coefs, double tau) {
    trial_.coefs = coefs;
    trial_.tau = tau;
    move_ = Move::jump;
  }

  void shorten_step() {
    if (!search_.failed()) {
      trial_.coefs = current_.coefs + search_.length() * step_;
      trial_.tau = current_.tau + search_.length() * tau_step_;
      plan_.defer();
    } else if (++failed_searches_ > most_failed_searches) {
      stop(Termination::stalled);
    } else {
      fall_back_to_irls();
    }
  }

  /// An IRLS step never raises the objective.
  void fall_back_to_irls() {
    plan_.demand(1);
    jump_to(current_.coefs, current_.tau);
  }

  void restart_from_least_squares() {
    plan_.demand(0);
    jump_to(Vector::Zero(current_.coefs.size()), rounding_guard_.restart(current_.tau));
  }

  void keep_trial() {
    if (move_ == Move::search) note_step();
    const bool adopted = plan_.wanted() && curvature_.replace(trial_.totals, plan_.precision(), *pool_);
    plan_.note_point(adopted);
    if (!adopted) learn_from_step();
    std::swap(current_, trial_);
    measure_optimality();
    solution_.inside_weight = current_.totals.inside_weight;
  }

  void note_step() {
    plan_.note_step(search_.length());
    if (search_.length() < 1) {
      stretch_ = least_stretch;
    } else if (stretched_) {
      stretch_ = std::min(square(stretch_), most_stretch);
    }
    if (plan_.damping() > 0 && search_.reached_no_kink())
      rounding_guard_.note_creeping_step(current_.tau, solution_.optimality);
  }

  void learn_from_step() {
    const double ratio = trial_.tau == current_.tau ? 1 : current_.tau / trial_.tau;
    if ((move_ != Move::search && move_ != Move::recheck) || std::abs(ratio - 1) > most_learnt_change)
      return curvature_.forget();
    Vector change = ratio * current_.negative_gradient - trial_.negative_gradient;
    if (ratio != 1) change += 0.5 * (1 - ratio) * (current_.signs + trial_.signs);
    curvature_.learn((trial_.coefs - current_.coefs) / objective_.unit(trial_.tau), std::move(change));
  }

  bool optimal() const { return solution_.optimality <= limits_.tolerance; }
  bool out_of_steps() const { return solution_.iterations >= limits_.max_iterations; }
  bool wants_irls_step() const {
    return optimal() && !out_of_steps() && rounding_guard_.wants_irls_step(current_);
  }

  bool at_final_threshold() const {
    return objective_.censored() || current_.tau == objective_.least_tau() ||
           rounding_guard_.unresolvable(current_);
  }

  std::optional<Termination> termination() const {
    if (at_final_threshold() && optimal()) {
      if (wants_irls_step()) return std::nullopt;
      return Termination::converged;
    }
    if (std::isnan(solution_.optimality)) return Termination::stalled;
    if (out_of_steps()) return Termination::iteration_limit;
    return std::nullopt;
  }

  void stop(Termination reason) {
    solution_.coefs.resize(current_.coefs.size() + current_.group_effects.size());
    solution_.coefs << current_.coefs, current_.group_effects;
    if (reason == Termination::converged && current_.tau == infinity && !gram_->effects) {
      // Least squares needs no pass to confirm a step, and this one wins back the digits that X'X loses.
      solution_.coefs += objective_.unit(infinity) * gram_->solve(current_.negative_gradient);
    }
    solution_.tau = current_.tau;
    solution_.termination = reason;
    move_ = Move::none;
  }

  /// `previous` is the optimality before the last step, which shows how well the steps are aimed.
  bool step_needs_no_check(double previous) const {
    constexpr double least_gain = 2, full_gain = 5, most_tau_change = 0.1;
    const double gain = previous / solution_.optimality;
    return limits_.unchecked > 0 && move_ == Move::search && !gram_->effects && std::isfinite(previous) &&
           gain > least_gain && std::abs(tau_step_) < most_tau_change * current_.tau &&
           objective_.rough_error(current_) < limits_.unchecked * std::min(gain / full_gain, 1.0);
  }

  void stop_after_step() {
    stop(Termination::converged);
    solution_.coefs = trial_.coefs;
    solution_.tau = trial_.tau;
    stopped_after_step_ = true;
  }

  void propose_step() {
    step_ = curvature_.solve(current_.negative_gradient, current_.totals.inside_weight);
    const double next_tau = objective_.tau_moves(current_.tau) ? move_tau() : current_.tau;
    step_ *= objective_.unit(current_.tau);
    tau_step_ = objective_.censored() ? next_tau - current_.tau : 0;
    move_ = objective_.censored() || next_tau == current_.tau ? Move::search : Move::stage;
    if (wants_irls_step()) {
      rounding_guard_.note_irls_step();
      plan_.demand(1);
      move_ = Move::jump;
    }
    ++solution_.iterations;
    if (rounding_guard_.refuses(step_)) return fall_back_to_irls();
    search_ = LineSearch(objective_.value(current_), objective_.slope(current_, step_, tau_step_));
    trial_.coefs = current_.coefs + step_;
    trial_.tau = next_tau;
  }

  /// Returns the next tau, and adds to the step what that change calls for.
  double move_tau() {
    // With the rows outside held, the coefficients are linear in tau, with this slope.
    const Vector drift = curvature_.solve(current_.signs, current_.totals.inside_weight);
    const double decrement = current_.negative_gradient.dot(step_);
    // The sum of squares, over the rows inside, of the fitted values' drift.
    const double drift_squares = current_.signs.dot(drift);
    const double fitted_squares = current_.totals.inside_squares - decrement +
                                  2 * current_.negative_gradient.dot(drift) - drift_squares;
    const double ratio = objective_.censored() ? censored_ratio(fitted_squares, drift_squares)
                                               : staged_ratio(fitted_squares, decrement);
    const double next_tau = std::max(ratio * current_.tau, objective_.least_tau());
    step_ += (next_tau / current_.tau - 1) * drift;
    return next_tau;
  }

  /// The root of the censored equation after the step, relative to the present tau.
  double censored_ratio(double fitted_squares, double drift_squares) {
    const double held = current_.totals.squares - current_.totals.inside_squares + drift_squares;
    const double wanted = objective_.root_ratio(fitted_squares, held);
    const double ratio = std::clamp(wanted, 1 / stretch_, stretch_);
    stretched_ = ratio != wanted;
    return ratio;
  }

  /// The next stage: as low as still covers the step and a good share of the residuals inside.
  double staged_ratio(double fitted_squares, double decrement) const {
    constexpr double of_residuals = 0.35, of_step = 0.7;  // of their root mean squares inside tau
    constexpr double least_ratio = 0.02, damped_ratio = 0.4, most_ratio = 0.5;
    if (solution_.iterations + 1 >= limits_.max_iterations) return 0;
    const double inside = current_.totals.inside_weight + 1e-300;
    const double ratio = std::max({of_residuals * std::sqrt(std::max(fitted_squares, 0.0) / inside),
                                   of_step * std::sqrt(decrement / inside),
                                   std::clamp(3 * plan_.damping(), least_ratio, damped_ratio)});
    if (!(ratio <= most_ratio) || rounding_guard_.unresolvable(current_)) return 1;
    return ratio * current_.tau < 1.5 * objective_.least_tau() ? 0 : ratio;
  }

  ThreadPool* pool_;
  const GramFactor* gram_;
  SolverLimits limits_;
  Objective objective_;
  Curvature curvature_;
  HessianPlan plan_;
  RoundingGuard rounding_guard_;

  Iterate current_, trial_;
  Move move_ = Move::jump;
  Vector step_;
  double tau_step_ = 0, stretch_ = least_stretch;
  LineSearch search_;
  Index failed_searches_ = 0;
  bool stretched_ = false, stopped_after_step_ = false, rounded_ = false;
  Solution solution_;
};

inline Evaluation::Summary evaluate(PassRunner& rows, const Evaluation& pass,
                                    const std::vector<HuberSolver*>& solvers) {
  const auto* absorbed = dynamic_cast<const AbsorbedDesign*>(&rows.design());
  if (absorbed == nullptr) return rows.run(pass);
  std::vector<GroupEffects> effects;
  effects.reserve(solvers.size());
  for (HuberSolver* solver : solvers) effects.push_back(solver->group_effects());
  return ProfiledEvaluation(*absorbed, pass, std::move(effects)).run(rows);
}

/// Runs solvers to their ends on shared passes.
inline void solve_together(PassRunner& rows, HuberSolver* solvers, std::size_t count) {
  // Large Hessians take turns, which bounds the memory of a pass.
  constexpr Index hessian_budget = Index{1} << 22;
  const Index most_hessians = std::max<Index>(hessian_budget / (rows.columns() * rows.columns()), 1);
  Evaluation pass;
  std::vector<HuberSolver*> waiting;
  do {
    waiting.clear();
    pass.probes.clear();
    pass.with_signs = false;
    Index hessians = 0;
    for (HuberSolver* solver = solvers; solver != solvers + count; ++solver) {
      if (solver->done() || (solver->probe().with_hessian && ++hessians > most_hessians)) continue;
      waiting.push_back(solver);
      pass.probes.push_back(solver->probe());
      pass.with_signs = pass.with_signs || solver->wants_signs();
    }
    const auto active = static_cast<Index>(waiting.size());
    if (active == 0) return;
    pass.coefs.resize(waiting.front()->coefs().size(), active);
    for (Index k = 0; k < active; ++k) pass.coefs.col(k) = waiting[k]->coefs();
    const bool single = active > 1 && std::all_of(waiting.begin(), waiting.end(),
                                                  std::mem_fn(&HuberSolver::allows_single_precision));
    pass.precision = single ? Precision::single : Precision::full;
    if (single)
      std::for_each(waiting.begin(), waiting.end(), std::mem_fn(&HuberSolver::note_single_precision));
    Evaluation::Summary sums = evaluate(rows, pass, waiting);
    const auto tell = [&](Index k, int) {
      waiting[k]->tell(std::move(sums.totals[k]), sums.cross.col(k),
                       sums.cross.col(pass.with_signs ? active + k : k));
    };
    if (pass.coefs.rows() > 128) {
      rows.pool().run(active, tell);
    } else {
      for (Index k = 0; k < active; ++k) tell(k, 0);
    }
  } while (!waiting.empty());
}

inline Solution solve(UnpenalizedProblem& problem, Threshold threshold, SolverLimits limits, Vector start,
                      double start_tau) {
  HuberSolver solver(problem, threshold, limits, std::move(start), start_tau);
  solve_together(problem.rows, &solver, 1);
  return solver.solution();
}

}  // namespace ahuber::detail
