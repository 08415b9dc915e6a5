#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ahuber/solver/curvature.hpp"
#include "ahuber/solver/evaluation.hpp"
#include "ahuber/solver/line_search.hpp"

namespace ahuber::detail {

/// When to stop, and how to step.
struct Effort {
  double tolerance = 1e-8;
  Index max_iterations = 1000;
  bool irls = false;
};

/// The threshold to solve for: `tau` itself, or with `z` > 0 the root of sum w min(r^2 / tau^2, 1) = z.
struct Threshold {
  double tau = 0, z = 0;

  static Threshold fixed(double tau) { return {tau, 0}; }
  static Threshold censored(double z) { return {0, z}; }
};

struct Solution {
  /// In the working basis.
  Vector coefs;
  double tau = 0;
  Termination termination = Termination::iteration_limit;
  /// Points visited, the start included.
  Index iterations = 1;
  /// The cosine between psi(r) and the span of X, or the relative error of the censored equation if that is
  /// more. Where the residuals are so small that rounding exceeds the tolerance, it is scaled to that level.
  double optimality = infinity;
  /// The weight of the rows inside tau.
  double inside_weight = 0;
};

/// Minimises sum w l_tau(r) / tau + z tau / 2, which is convex in the coefficients and tau together, or the
/// loss at a fixed tau. Each step is the exact minimiser if no row crosses tau.
///
/// It never touches the rows: it states a `probe`, and is told the sums there. So several solvers can share
/// one pass, and the rows can be anywhere.
class HuberSolver {
 public:
  /// A fixed threshold below `start_tau` is approached in stages, each of which keeps many rows inside.
  HuberSolver(const Regression& problem, Threshold threshold, Effort effort, Vector start, double start_tau)
      : geometry_(problem.geometry.get()),
        team_(&problem.rows.team()),
        n_(problem.response.n),
        scale_(problem.response.scale),
        reach_(problem.response.reach),
        z_(threshold.z),
        least_tau_(threshold.z > 0 ? problem.response.least_tau() : std::max(threshold.tau, 1e-300)),
        effort_(effort),
        curvature_(*geometry_, n_),
        hessian_cost_(hessian_cost(problem)),
        damping_(effort.irls ? 1 : 0),
        precision_(effort.irls ? Precision::full : geometry_->precision) {
    const bool staged = z_ > 0 || (!effort.irls && effort.max_iterations > 1 && start_tau > 2 * least_tau_);
    trial_.coefs = std::move(start);
    trial_.tau = staged ? std::max(start_tau, least_tau_) : least_tau_;
    wants_hessian_ = always_exact();
  }

  bool done() const { return done_; }
  const Solution& solution() const { return solution_; }

  /// Goes on from a finished solve to a smaller tolerance.
  void tighten(double tolerance) {
    effort_.tolerance = tolerance;
    done_ = false;
    measure();
    if (!finish()) propose_step();
  }

  const Vector& coefs() const { return trial_.coefs; }
  Probe probe() const { return {trial_.tau, unit(trial_.tau), wants_hessian_, precision_, damping_}; }
  bool wants_signs() const { return tau_moves(trial_.tau); }

  /// Takes the sums at `probe()`. `signs` is read only if it was wanted.
  void tell(Totals totals, const Eigen::Ref<const Vector>& gradient, const Eigen::Ref<const Vector>& signs) {
    trial_.totals = std::move(totals);
    trial_.gradient = gradient;
    if (wants_signs()) trial_.signs = signs;
    if (searching_ && !search_.accepts(objective(trial_), slope(trial_)) && !within_tolerance())
      return shorten_step();
    if (std::exchange(staging_, false) && stage_overshot()) {
      trial_.coefs = current_.coefs;
      return;
    }
    const bool shortened = searching_ && search_.shortened();
    const double previous = solution_.optimality;
    accept_trial(shortened);
    if (finish()) return;
    if (stranded_steps_ > 8 && !restarted_) return restart_from_least_squares();
    if (shortened && !always_exact() && ++shortened_steps_ > 1) return recompute_hessian();
    plan_hessian(previous);
    propose_step();
  }

 private:
  struct Point {
    Vector coefs, gradient, signs;
    double tau = 0;
    Totals totals;
  };

  static constexpr double least_stretch = 4, most_stretch = 1e6;

  /// What an exact Hessian costs, in plain passes.
  static double hessian_cost(const Regression& problem) {
    const auto columns = static_cast<double>(problem.rows.columns());
    if (columns == 1) return 0;
    const double length = problem.rows.design().row_length();
    const double pass =
        static_cast<double>(problem.response.weighted_rows) * (length + 12) + 4 * columns * columns;
    const double gram =
        static_cast<double>(problem.response.weighted_rows) * length * length / (length < columns ? 50 : 8);
    // Tiny problems spend their time between passes, and a round over partitions costs more than its
    // arithmetic.
    const double overhead = problem.rows.partitioned() ? 2 * pass : 2e4;
    return (gram + columns * columns * columns / 6) / (pass + overhead);
  }

  bool always_exact() const { return effort_.irls || hessian_cost_ < 0.5; }
  bool tau_moves(double tau) const { return z_ > 0 || tau > least_tau_; }
  double unit(double tau) const { return tau_moves(tau) ? tau : std::min(tau, reach_); }
  double objective(const Point& point) const {
    return point.totals.loss + (z_ > 0 ? 0.5 * z_ * point.tau : 0);
  }

  double slope(const Point& point) const {
    return 0.5 * (z_ - point.totals.squares) * tau_step_ - point.gradient.dot(step_);
  }

  /// Near the optimum, slopes are rounding. A wild step must not pass on the rounding of its own large
  /// coefficients.
  bool within_tolerance() const {
    return optimality(trial_, std::min(magnitude(trial_), magnitude(current_))) <= effort_.tolerance;
  }

  /// At every tau, the loss is within n tau / 2 of the sum of |r|.
  bool stage_overshot() const {
    return !(trial_.totals.loss <= current_.totals.loss * (1 + 1e-12) + n_ * current_.tau);
  }

  /// The size of the terms that make up a fitted value.
  double magnitude(const Point& point) const { return geometry_->magnitudes.dot(point.coefs.cwiseAbs()); }

  double optimality(const Point& point, double terms) const {
    const Totals& totals = point.totals;
    if (totals.squares == 0 && !(z_ > 0 && point.tau > least_tau_)) return 0;
    double error =
        std::sqrt(geometry_->gram.whiten(point.gradient).squaredNorm() / (totals.squares + 1e-300));
    const double rounding = 2 * epsilon * terms / unit(point.tau);
    // Rounding as large as tau would excuse any error, so it counts only once the residuals are no larger
    // than it, or the solver has had time to remove the rest. Only rows inside tau pass rounding on.
    const bool patient = solution_.iterations < 100;
    const bool excused = !patient || rounding < 1e-3 || terms < 1e6 * scale_ ||
                         totals.loss < 10 * n_ * rounding * unit(point.tau);
    const double exposed = !excused ? 0 : (patient ? std::min(n_, 100 * totals.inside_weight) : n_);
    const double attainable = rounding * std::sqrt(exposed / (totals.squares + 1e-300)) + 16 * epsilon;
    error *= std::min(1.0, effort_.tolerance / attainable);
    if (z_ == 0) return error;
    const double excess = 0.5 * (totals.squares - z_) / z_;
    const double attainable_excess = (excused ? rounding * std::sqrt(n_ / z_) : 0) + 16 * epsilon;
    return std::max(error, (point.tau > least_tau_ ? std::abs(excess) : excess) *
                               std::min(1.0, effort_.tolerance / attainable_excess));
  }

  void measure() {
    solution_.optimality = optimality(current_, magnitude(current_));
    solution_.inside_weight = current_.totals.inside_weight;
  }

  /// No smaller threshold would stand above the rounding of the fitted values.
  bool unresolvable() const {
    const double terms = restarted_ ? magnitude(current_) : std::min(magnitude(current_), 100 * scale_);
    return current_.tau < 1e5 * epsilon * terms;
  }

  /// A dummy that absorbs a huge y brings rounding that hides the other coefficients' errors from the
  /// optimality measure and the line search. Whole Newton steps still remove them.
  bool needs_blind_step() const {
    const double terms = magnitude(current_);
    return blind_steps_ < 12 && terms > 1e6 * scale_ && epsilon * terms > effort_.tolerance * current_.tau &&
           solution_.iterations < effort_.max_iterations;
  }

  bool finish() {
    const bool converged =
        solution_.optimality <= effort_.tolerance && (z_ > 0 || current_.tau == least_tau_ || unresolvable());
    if (converged) return !needs_blind_step() && stop(Termination::converged);
    if (std::isnan(solution_.optimality)) return stop(Termination::stalled);
    return solution_.iterations >= effort_.max_iterations && stop(Termination::iteration_limit);
  }

  bool stop(Termination termination) {
    solution_.coefs = current_.coefs;
    solution_.tau = current_.tau;
    solution_.termination = termination;
    return done_ = true;
  }

  void accept_trial(bool shortened) {
    if (searching_) {
      adapt_to_step(shortened);
      const bool far_out = reach_ > 1e9 * current_.tau && solution_.optimality > 1e-3 && damping_ > 0;
      stranded_steps_ += far_out && search_.reached_no_kink() ? 1 : 0;
    }
    if (!(wants_hessian_ && adopt_hessian())) learn_from_step();
    std::swap(current_, trial_);
    measure();
  }

  /// Trusts the model less after a step that had to be shortened, and more after one that did not.
  void adapt_to_step(bool shortened) {
    if (shortened || stretched_)
      stretch_ = shortened ? least_stretch : std::min(square(stretch_), most_stretch);
    if (effort_.irls) return;
    if (!shortened) {
      damping_ = damping_ > 0 ? std::max(0.1 * damping_, 1e-9) : 0;
    } else if (exact_step_ && search_.length() < 0.2) {
      raise_damping(0.5 / search_.length());
    }
  }

  void raise_damping(double factor) { damping_ = std::clamp(factor * damping_, 1e-2, 1.0); }

  bool adopt_hessian() {
    steps_since_hessian_ = 0;
    exact_step_ =
        curvature_.replace(std::move(trial_.totals.hessian), trial_.totals.inside_weight, precision_, *team_);
    if (exact_step_) return true;
    // Too few rows are inside, or none of a rare dummy's. The rows outside then supply the curvature.

    if (precision_ == Precision::full && !effort_.irls) raise_damping(100);
    precision_ = Precision::full;
    return false;
  }

  void learn_from_step() {
    exact_step_ = false;
    ++steps_since_hessian_;
    const double ratio = trial_.tau == current_.tau ? 1 : current_.tau / trial_.tau;
    if (!searching_ || std::abs(ratio - 1) > 0.2) return curvature_.forget();
    Vector change = ratio * current_.gradient - trial_.gradient;
    if (ratio != 1) change += 0.5 * (1 - ratio) * (current_.signs + trial_.signs);
    curvature_.learn((trial_.coefs - current_.coefs) / unit(trial_.tau), std::move(change));
  }

  /// Buys an exact Hessian when the passes that it would save, at the present rate, cost more.
  void plan_hessian(double previous_optimality) {
    const double gain = std::max(std::log(previous_optimality / solution_.optimality), 1e-3);
    const double remaining = std::log(solution_.optimality / effort_.tolerance) / gain;
    const bool patient = static_cast<double>(steps_since_hessian_) < 2 + 0.5 * hessian_cost_;
    const bool few_inside = current_.totals.inside_weight < 0.1 * n_ && shortened_steps_ > 1;
    wants_hessian_ =
        always_exact() || (few_inside && hessian_cost_ < 4) || (!patient && remaining > hessian_cost_ + 3);
  }

  void recompute_hessian() {
    trial_.coefs = current_.coefs;
    trial_.tau = current_.tau;
    searching_ = false;
    wants_hessian_ = true;
  }

  /// A row that must be fitted exactly can lie so far out that even its IRLS weight vanishes. Coming down
  /// from a threshold that holds every row keeps it inside.
  void restart_from_least_squares() {
    restarted_ = true;
    recompute_hessian();
    trial_.coefs.setZero();
    trial_.tau = std::max(2 * reach_, current_.tau);
    if (!effort_.irls) damping_ = 0;
  }

  void propose_step() {
    const Totals& totals = current_.totals;
    step_ = curvature_.solve(current_.gradient, totals.inside_weight);
    double ratio = 1;
    if (tau_moves(current_.tau)) {
      // With the rows outside held, the coefficients are linear in tau, with this slope.
      const Vector drift = curvature_.solve(current_.signs, totals.inside_weight);
      const double decrement = current_.gradient.dot(step_), pull = current_.signs.dot(drift);
      const double fitted_squares =
          totals.inside_squares - decrement + 2 * current_.gradient.dot(drift) - pull;
      ratio = z_ > 0 ? censored_ratio(fitted_squares, pull) : staged_ratio(fitted_squares, decrement);
      ratio = std::max(ratio, least_tau_ / current_.tau);
      step_ += (ratio - 1) * drift;
    }
    step_ *= unit(current_.tau);
    if (!(step_.cwiseAbs().maxCoeff() < 1e303) && damping_ < 1) {
      damping_ = 1;
      ++solution_.iterations;
      return recompute_hessian();
    }
    const bool reaches_least = ratio == least_tau_ / current_.tau;
    next_tau_ = reaches_least ? least_tau_ : ratio * current_.tau;
    // A new stage has a new objective, so there is nothing to compare its first point with.
    searching_ = z_ > 0 || ratio == 1;
    staging_ = !searching_;
    if (solution_.optimality <= effort_.tolerance && needs_blind_step()) {
      ++blind_steps_;
      searching_ = staging_ = false;
    }
    tau_step_ = z_ > 0 ? next_tau_ - current_.tau : 0;
    search_ = LineSearch(objective(current_), slope(current_));
    ++solution_.iterations;
    trial_.coefs = current_.coefs + step_;
    trial_.tau = next_tau_;
  }

  /// The root of the censored equation after the step, relative to the present tau.
  double censored_ratio(double fitted_squares, double pull) {
    const double room = z_ - (current_.totals.squares - current_.totals.inside_squares) - pull;
    const double unbounded = fitted_squares > room ? infinity : 0;
    const double wanted = fitted_squares > 0 && room > 0 ? std::sqrt(fitted_squares / room) : unbounded;
    const double ratio = std::clamp(wanted, 1 / stretch_, stretch_);
    stretched_ = ratio != wanted;
    return ratio;
  }

  /// The next stage: as low as still covers the step and a good share of the residuals inside.
  double staged_ratio(double fitted_squares, double decrement) const {
    if (solution_.iterations + 1 >= effort_.max_iterations) return 0;
    const double inside = current_.totals.inside_weight + 1e-300;
    const double ratio = std::max({0.35 * std::sqrt(std::max(fitted_squares, 0.0) / inside),
                                   0.7 * std::sqrt(decrement / inside), std::clamp(3 * damping_, 0.02, 0.4)});
    if (!(ratio <= 0.5) || unresolvable()) return 1;
    return ratio * current_.tau < 1.5 * least_tau_ ? 0 : ratio;
  }

  void shorten_step() {
    if (search_.failed()) {
      if (++failed_searches_ > 2) {
        stop(Termination::stalled);
      } else {
        damping_ = 1;
        recompute_hessian();
      }
      return;
    }
    trial_.coefs = current_.coefs + search_.length() * step_;
    trial_.tau = current_.tau + search_.length() * tau_step_;
    wants_hessian_ = always_exact();
  }

  const Geometry* geometry_;
  Team* team_;
  double n_, scale_, reach_, z_;
  /// The fixed threshold, or the floor of a censored one.
  double least_tau_;
  Effort effort_;
  Curvature curvature_;
  double hessian_cost_, damping_;
  Precision precision_;

  Point current_, trial_;
  Vector step_;
  double tau_step_ = 0, next_tau_ = 0;
  /// The most that one step may multiply or divide a censored tau by.
  double stretch_ = least_stretch;
  LineSearch search_;
  Index steps_since_hessian_ = 0, shortened_steps_ = 0, failed_searches_ = 0, stranded_steps_ = 0,
        blind_steps_ = 0;
  bool staging_ = false, restarted_ = false;
  bool searching_ = false, stretched_ = false, exact_step_ = false, wants_hessian_ = false, done_ = false;
  Solution solution_;
};

/// Runs solvers to their ends on shared passes.
inline void solve_together(Rows& rows, HuberSolver* solvers, std::size_t count) {
  // Large Hessians take turns, which bounds the memory of a pass.
  const Index most_hessians = std::max<Index>((Index{1} << 22) / (rows.columns() * rows.columns()), 1);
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
    pass.coefs.resize(rows.columns(), active);
    for (Index k = 0; k < active; ++k) pass.coefs.col(k) = waiting[k]->coefs();
    Evaluation::Summary sums = rows.run(pass);
    const auto tell = [&](Index k, int) {
      waiting[k]->tell(std::move(sums.totals[k]), sums.cross.col(k),
                       sums.cross.col(pass.with_signs ? active + k : k));
    };
    rows.team().run(active, tell, rows.columns() > 128);
  } while (!waiting.empty());
}

inline Solution solve(Regression& problem, Threshold threshold, Effort effort, Vector start,
                      double start_tau) {
  HuberSolver solver(problem, threshold, effort, std::move(start), start_tau);
  solve_together(problem.rows, &solver, 1);
  return solver.solution();
}

}  // namespace ahuber::detail
