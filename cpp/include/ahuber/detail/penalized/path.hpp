#pragma once

#include <memory>
#include <vector>

#include "ahuber/detail/penalized/column_penalties.hpp"
#include "ahuber/detail/penalized/screening.hpp"
#include "ahuber/detail/penalized/working_set.hpp"

namespace ahuber::detail {

struct PathSettings {
  Penalty penalty;
  /// As in `ColumnPenalties`.
  double ridge_scale = 1;
  bool fit_intercept = true;
  Solver solver = Solver::automatic;
  double tolerance = 1e-4;
  Index max_iterations = 0;
  /// Whether to go on towards rounding level where that takes only a few steps.
  bool polish = false;
};

struct PointReport {
  Termination termination = Termination::converged;
  Index iterations = 0;
  /// The largest violation of the optimality conditions, over alpha.
  double optimality = 0;
};

/// Moves one solution from alpha to alpha. It solves on a working set of columns, checks all the others, and
/// repeats with any that should have been in it. SCAD and MCP are reweighted lassos (I-LAMM).
class PathSolver {
 public:
  /// Half of the tolerance is for a column's own gradient, and half for what the intercept's adds to it.
  static constexpr double goal = 0.49;
  static constexpr Index alphas_to_repay_screen = 25;

  PathSolver(const Columns& columns, const ColumnTransform& transform, const Vector& y, const Vector& weights,
             const PathSettings& settings, ThreadPool& pool)
      : settings_(settings),
        penalties_(settings.penalty, transform, settings.ridge_scale),
        concave_(settings.penalty),
        columns_(columns, transform, pool),
        state_(columns_, y, weights),
        solver_(state_),
        cols_(columns.cols),
        levels_(Vector::Zero(cols_ + 1)),
        outside_(cols_),
        outside_gradient_(Vector::Zero(cols_)) {}

  const PenalizedState& state() const { return state_; }
  const ColumnPenalties& penalties() const { return penalties_; }
  WorkingColumns& columns() { return columns_; }
  /// The solution before SCAD or MCP was applied.
  const Vector& lasso_coef() const { return tightening_ ? lasso_coef_ : state_.coef; }

  /// Fits the unpenalised columns alone, and returns the least alpha at which that is the solution.
  double start(double tau) {
    constexpr Index steps = 10'000, steps_per_column = 20;
    constexpr double above_rounding = 100;
    clear(tau);
    move_to(Vector::Zero(cols_ + 1));
    set_level(0);
    Index budget = steps + steps_per_column * static_cast<Index>(state_.working.size());
    solver_.solve(1, Solver::automatic, budget);
    exact_gradient();
    double largest = 0, strongest = 0;
    for (const Index column : columns_.source.all) {
      const double pressure =
          outside_[column] > 0 ? penalties_.pressure(column, outside_gradient_[column]) : 0;
      largest = std::max(largest, pressure * outside_[column]);
      strongest = std::max(strongest, pressure);
    }
    alpha_ = strongest > above_rounding * solver_.rounding() ? largest : 0;
    return alpha_;
  }

  /// Starts from a `lasso_coef` at `alpha` instead.
  void resume(double tau, double alpha, const Vector& coef) {
    clear(tau);
    move_to(coef);
    exact_gradient();
    alpha_ = alpha;
  }

  /// Also to be called when y has changed.
  void set_tau(double tau) {
    state_.tau = tau;
    state_.refresh();
  }

  /// About how many alphas `solve` visits on its way down.
  static Index stages_between(double from, double to) {
    return static_cast<Index>(2 * std::log(std::max(to / from, deepest_stage)) / std::log(stage_ratio));
  }

  /// A hint that about this many alphas are to come, which decides whether a screen repays building it.
  void expect(Index alphas) {
    constexpr Index least_entries = 100'000, least_columns = 256;
    const Columns& source = columns_.source;
    if (screen_ || alphas < alphas_to_repay_screen || !source.is_dense()) return;
    if (source.rows * cols_ < least_entries || cols_ < least_columns || penalties_.usable < cols_ / 8) return;
    // A byte for each float of a large X would be too large a share of it.
    if (source.bytes() > 2 * small_matrix_bytes && source.bytes() < 8 * source.rows * cols_) return;
    screen_ = std::make_unique<ColumnScreen>(columns_, state_.weights);
    screen_->set_reference(state_.score, outside_gradient_.data());
    columns_.give_up(source.rows * cols_);
  }

  /// SCAD and MCP start from the lasso at each alpha: a path that started from its own last point would keep
  /// whichever of two correlated columns came first. `convex` leaves them at the lasso.
  PointReport solve(double alpha, bool convex = false) {
    Index budget = settings_.max_iterations;
    if (std::exchange(tightening_, false)) move_to(lasso_coef_);
    // A wide problem is far quicker to follow down than to jump into, and the stages need only be rough.
    constexpr double longest_jump = 0.55, rough = 100;
    const double last = std::max(alpha, deepest_stage * alpha_);
    while (4 * penalties_.usable > columns_.source.rows && longest_jump * alpha_ > last && budget > 0)
      solve_everywhere(stage_ratio * alpha_, rough, budget);
    Termination termination = solve_everywhere(alpha, goal, budget);
    if (!convex && !settings_.penalty.is_convex()) {
      lasso_coef_ = state_.coef;
      tightening_ = true;
      termination = solve_everywhere(alpha, goal, budget);
    }
    if (termination == Termination::converged && settings_.polish && solver_.is_exact() &&
        settings_.solver == Solver::automatic) {
      polish(budget);
    }
    const double violation = solver_.violation(goal);
    if (violation <= 1) termination = Termination::converged;
    return {termination, settings_.max_iterations - budget, violation * settings_.tolerance};
  }

 private:
  static constexpr double stage_ratio = 0.7, deepest_stage = 1e-5;

  struct Candidate {
    double level;
    Index column;
  };

  /// Leaves only the unpenalised columns in the working set.
  void clear(double tau) {
    solver_.drop_factor();
    tightening_ = false;
    state_.tau = tau;
    state_.working.assign(settings_.fit_intercept ? 1 : 0, cols_);
    for (const Index column : columns_.source.all) {
      outside_[column] = penalties_.inverse_level(column);
      if (penalties_.factors[column] == 0) enter(column);
    }
  }

  void move_to(const Vector& coef) {
    for (const Index column : columns_.source.all) {
      if (coef[column] != 0 && outside_[column] > 0) enter(column);
    }
    state_.coef = coef;
    columns_.keep(state_.working, {});
    state_.refit();
  }

  void enter(Index column) {
    state_.working.push_back(column);
    outside_[column] = 0;
  }

  /// Sets the working columns' penalties; when tightening, to the tangent of the concave one.
  void set_level(double alpha) {
    const double inverse = 1 / (alpha * settings_.tolerance);
    for (const Index column : state_.working) {
      const double unit = penalties_.units[column];
      levels_[column] = penalties_.level(column, alpha);
      state_.penalties[column] = penalties_.at(column, alpha);
      if (tightening_)
        state_.penalties[column].l1 =
            unit * concave_.slope(unit * std::abs(state_.coef[column]), levels_[column]);
      state_.inverse_allowance[column] = inverse / unit;
    }
  }

  Termination solve_working(double alpha, double target, Index& budget) {
    for (;;) {
      set_level(alpha);
      // A second turn mends what the rows that crossed tau in the first have left.
      for (int turn = 0; turn < 2 && tightening_ && settings_.solver == Solver::automatic && budget > 0;
           ++turn) {
        if (!solver_.tighten(concave_, levels_, penalties_.units, target)) break;
        --budget;
        set_level(alpha);
      }
      const Index before = budget;
      // A stage that is only approached by small steps need not be solved exactly before it is reweighted.
      const double stage =
          tightening_ && !solver_.is_exact() ? std::max(target, 0.3 * solver_.violation(target)) : target;
      const Termination termination = solver_.solve(stage, settings_.solver, budget);
      if (!tightening_ || budget == before) return termination;
      if (termination != Termination::converged) {
        set_level(alpha);
        return termination;
      }
    }
  }

  Termination solve_everywhere(double alpha, double target, Index& budget) {
    // Columns this close to entering are admitted at once, and a little further ones are not shed.
    constexpr double close = 0.95, further = 0.9;
    // Which minimum SCAD and MCP reach depends on the working set, so theirs follows from the lasso alone.
    const double margin = tightening_ ? 1 : alpha < close * alpha_ ? further : close;
    alpha_ = alpha;
    solver_.next_alpha();
    shed(tightening_ ? infinity : further * margin * penalties_.threshold(alpha));
    if (!tightening_) admit(margin * penalties_.threshold(alpha));
    for (;;) {
      const Termination termination = solve_working(alpha, target, budget);
      if (!find_violators(penalties_.threshold(alpha))) return termination;
      admit(margin * penalties_.threshold(alpha));
      if (termination == Termination::iteration_limit) {
        set_level(alpha);
        return termination;
      }
    }
  }

  /// The result stands only if it is still optimal, so a failure here costs nothing but time.
  void polish(Index& budget) {
    const Vector kept = state_.coef;
    constexpr Index most_steps = 40;
    constexpr double finer = 1e-6;
    Index spare = std::min(budget, most_steps);
    const Index allowed = spare;
    solve_working(alpha_, finer * goal, spare);
    if (spare == allowed) return;
    budget -= allowed - spare;
    if (solver_.violation(goal) <= goal && !find_violators(penalties_.threshold(alpha_))) return;
    state_.coef = kept;
    state_.refit();
    set_level(alpha_);
  }

  /// Drops the working columns that are at zero and far from entering.
  void shed(double level) {
    std::size_t kept = 0;
    for (const Index column : state_.working) {
      const bool idle = state_.coef[column] == 0 && penalties_.factors[column] > 0;
      if (idle &&
          penalties_.pressure(column, state_.negative_gradient[column]) * penalties_.inverse_level(column) <
              level) {
        outside_[column] = penalties_.inverse_level(column);
        outside_gradient_[column] = state_.negative_gradient[column];
        // The factor drops it at the next step, as it does any column at a kink.
        state_.penalties[column].l1 = infinity;
      } else {
        state_.working[kept++] = column;
      }
    }
    state_.working.resize(kept);
  }

  /// Calls `visit(column)` for the outside columns whose pressure, raised by these errors, is above `level`.
  template <class Visit>
  void for_each_above(double level, double error_factor, double error, const Visit& visit) const {
    const double* errors = error_factor > 0 ? screen_->errors().data() : outside_.data();
    const auto test = [&](Index column) {
      if ((penalties_.pressure(column, outside_gradient_[column]) + error_factor * errors[column] + error) *
              outside_[column] >
          level)
        visit(column);
    };
    const Doubles factor = Doubles::all(error_factor), shift = Doubles::all(error);
    constexpr Index run = 2 * Doubles::width;
    const auto bound = [&](Index at) {
      const Doubles gradient = Doubles::load(&outside_gradient_[at]);
      const Doubles pressure = max(gradient, gradient * Doubles::load(&penalties_.mirrors[at]));
      return (pressure + multiply_add(factor, Doubles::load(errors + at), shift)) *
             Doubles::load(&outside_[at]);
    };
    Index column = 0;
    for (; column + run <= cols_; column += run) {
      if (max(bound(column), bound(column + Doubles::width)).largest() <= level) continue;
      for (Index lane = 0; lane < run; ++lane) test(column + lane);
    }
    for (; column < cols_; ++column) test(column);
  }

  /// Adds the outside columns whose last known pressure is above `level`: the strongest, if there are many.
  void admit(double level) {
    candidates_.clear();
    for_each_above(level, 0, 0, [&](Index column) {
      candidates_.push_back(
          {penalties_.pressure(column, outside_gradient_[column]) * outside_[column], column});
    });
    const std::size_t most = std::max<std::size_t>(32, state_.working.size());
    if (candidates_.size() > most) {
      std::nth_element(candidates_.begin(), candidates_.begin() + static_cast<Index>(most), candidates_.end(),
                       [](const Candidate& a, const Candidate& b) { return a.level > b.level; });
      candidates_.resize(most);
    }
    listed_.clear();
    for (const Candidate& candidate : candidates_) {
      listed_.push_back(candidate.column);
      enter(candidate.column);
    }
    if (listed_.empty()) return;
    // Columns read in place stream best in their own order.
    if (!columns_.keep(state_.working, {})) {
      std::sort(state_.working.begin() + (settings_.fit_intercept ? 1 : 0), state_.working.end());
    }
    state_.refresh_gradient(listed_);
  }

  void exact_gradient() {
    const Indices& all = columns_.source.all;
    // A few outside columns are worth copying, since they are checked at every alpha.
    constexpr Index few = 32;
    const Index outside = penalties_.usable - static_cast<Index>(state_.working.size());
    if (2 * outside > cols_ && cols_ > few) {
      columns_.cross(all, {state_.score.data()}, {outside_gradient_.data()});
      if (screen_) screen_->set_reference(state_.score, outside_gradient_.data());
      return;
    }
    listed_.clear();
    for_each_above(0, 0, 1, [&](Index column) { listed_.push_back(column); });
    columns_.keep(listed_, state_.working);
    exact_gradient_of_listed();
  }

  void exact_gradient_of_listed() {
    if (listed_.empty()) return;
    state_.refresh_gradient(listed_);
    for (const Index column : listed_) outside_gradient_[column] = state_.negative_gradient[column];
  }

  /// Brings the outside columns' gradient up to date, exactly wherever one could exceed `level`.
  bool find_violators(double level) {
    if (static_cast<Index>(state_.working.size()) == penalties_.usable + (settings_.fit_intercept ? 1 : 0))
      return false;
    columns_.pool.poll();
    if (!screen_ || !screened_gradient(level)) exact_gradient();
    bool found = false;
    for_each_above(level, 0, 0, [&](Index) { found = true; });
    return found;
  }

  /// False once the columns left in doubt have cost as much as an exact pass, which also renews the screen.
  bool screened_gradient(double level) {
    const double error_factor = screen_->estimate(state_.score, outside_gradient_.data());
    listed_.clear();
    for_each_above(level, error_factor, screen_->rounding_error(),
                   [&](Index column) { listed_.push_back(column); });
    doubts_ += static_cast<Index>(listed_.size());
    if (8 * doubts_ > cols_) {
      doubts_ = 0;
      return false;
    }
    columns_.keep(listed_, state_.working);
    exact_gradient_of_listed();
    return true;
  }

  const PathSettings settings_;
  const ColumnPenalties penalties_;
  const ConcavePenalty concave_;
  WorkingColumns columns_;
  PenalizedState state_;
  WorkingSetSolver solver_;
  std::unique_ptr<ColumnScreen> screen_;
  const Index cols_;
  Vector lasso_coef_;
  /// The working columns' alpha * l1_ratio * factor.
  Vector levels_;
  /// `inverse_level` for the usable columns outside the working set and zero for the rest; their last
  /// negative gradient.
  Vector outside_, outside_gradient_;
  std::vector<Candidate> candidates_;
  Indices listed_;
  Index doubts_ = 0;
  double alpha_ = 0;
  bool tightening_ = false;
};

}  // namespace ahuber::detail
