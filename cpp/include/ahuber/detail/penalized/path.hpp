#pragma once

#include <memory>
#include <vector>

#include "ahuber/detail/penalized/screening.hpp"
#include "ahuber/detail/penalized/working_set.hpp"

namespace ahuber::detail {

struct PathSettings {
  const Penalty& penalty;
  /// What y has been divided by. Alphas here are divided by it too, which the ridge term must undo.
  double y_scale = 1;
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
  PathSolver(const Columns& columns, const ColumnTransform& transform, const Vector& y, const Vector& weights,
             const PathSettings& settings, ThreadPool& pool)
      : settings_(settings),
        columns_(columns, transform, pool),
        state_(columns_, y, weights),
        solver_(state_),
        cols_(columns.cols),
        unit_(Vector::Ones(cols_ + 1)),
        factor_(Vector::Zero(cols_ + 1)),
        levels_(factor_),
        outside_(cols_),
        outside_gradient_(Vector::Zero(cols_)) {
    if (settings.fit_intercept) state_.working.push_back(cols_);
    for (const Index column : columns.all) {
      const double inverse_scale = transform.scale[column];
      const double factor = settings.penalty.factors.size() > 0 ? settings.penalty.factors[column] : 1;
      factor_[column] = inverse_scale > 0 ? factor : infinity;
      if (factor_[column] < infinity) {
        if (!settings.penalty.standardize) unit_[column] = inverse_scale;
        // The intercept's pull reaches an uncentred column's in proportion to its mean.
        unit_[cols_] =
            std::min(unit_[cols_], unit_[column] / std::abs(transform.centre[column] * inverse_scale));
        ++usable_;
      }
      outside_[column] = factor_[column] > 0 ? inverse_level(column) : 0;
      if (factor_[column] == 0) state_.working.push_back(column);
    }
    columns_.keep(state_.working, {});
  }

  const PenalizedState& state() const { return state_; }
  WorkingColumns& columns() { return columns_; }

  /// Fits the unpenalised columns alone, and returns the least alpha at which that is the solution.
  double start(double tau) {
    state_.tau = tau;
    state_.refresh();
    set_level(0);
    Index budget = 10000 + 20 * static_cast<Index>(state_.working.size());
    solver_.solve(1, Solver::automatic, budget);
    exact_gradient();
    const double largest = cols_ > 0 ? (outside_gradient_.array().abs() * outside_.array()).maxCoeff() : 0;
    const double noise =
        cols_ > 0 ? (outside_gradient_.array().abs() * (outside_.array() > 0).cast<double>()).maxCoeff() : 0;
    alpha_ = noise > 100 * solver_.rounding() ? largest : 0;
    return alpha_;
  }

  /// Starts from a solution at `alpha` instead.
  void resume(double tau, double alpha, const Vector& coef) {
    for (const Index column : columns_.source.all) {
      if (coef[column] != 0 && outside_[column] > 0) enter(column);
    }
    state_.coef = coef;
    state_.tau = tau;
    columns_.keep(state_.working, {});
    state_.refit();
    exact_gradient();
    alpha_ = alpha;
    tightening_ = !settings_.penalty.is_convex();
  }

  void set_tau(double tau) {
    state_.tau = tau;
    state_.refresh();
  }

  /// A hint that about this many alphas are to come, which decides whether a screen repays building it.
  void expect(Index alphas) {
    const Columns& source = columns_.source;
    if (screen_ || alphas < 25 || !source.is_dense() || source.rows * cols_ < 300000 || cols_ < 256) return;
    // A byte for each float of a large X would be too large a share of it.
    if (source.bytes() > 2 * small_matrix_bytes && source.bytes() < 8 * source.rows * cols_) return;
    screen_ = std::make_unique<ColumnScreen>(columns_, state_.weights);
    screen_->set_reference(state_.score, outside_gradient_.data());
    columns_.give_up(source.rows * cols_);
  }

  /// `convex` leaves SCAD and MCP at their first stage, the lasso.
  PointReport solve(double alpha, bool convex = false) {
    Index budget = settings_.max_iterations;
    // A wide problem is far quicker to follow down than to jump into.
    const double last = std::max(alpha, 1e-5 * alpha_);
    while (!tightening_ && 4 * usable_ > columns_.source.rows && 0.55 * alpha_ > last && budget > 0) {
      solve_everywhere(0.7 * alpha_, 100, budget);
    }
    Termination termination = solve_everywhere(alpha, goal, budget);
    if (!tightening_ && !convex && !settings_.penalty.is_convex()) {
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

  /// The penalised columns that may be selected.
  Index usable_columns() const { return usable_; }

 private:
  /// Half of the tolerance is for a column's own pull, and half for what the intercept's adds to it.
  static constexpr double goal = 0.49;

  struct Candidate {
    double level;
    Index column;
  };

  /// Times a pull, the alpha at which the column would enter. Ridge has none, so it borrows a faint lasso's.
  double inverse_level(Index column) const {
    return 1 / (std::max(settings_.penalty.l1_ratio, 1e-3) * factor_[column] * unit_[column]);
  }
  /// The level above which a column outside the working set violates optimality.
  double threshold(double alpha) const { return alpha * std::min(1.0, settings_.penalty.l1_ratio / 1e-3); }

  void enter(Index column) {
    state_.working.push_back(column);
    outside_[column] = 0;
  }

  /// Sets the working columns' penalties; when tightening, to the tangent of the concave one.
  void set_level(double alpha) {
    const Penalty& penalty = settings_.penalty;
    const double inverse = 1 / (alpha * settings_.tolerance);
    for (const Index column : state_.working) {
      const double unit = unit_[column], level = alpha * factor_[column], lasso = level * penalty.l1_ratio;
      state_.l1[column] =
          unit * (tightening_ ? penalty.slope(unit * std::abs(state_.coef[column]), lasso) : lasso);
      levels_[column] = lasso;
      state_.l2[column] = (level - lasso) * settings_.y_scale * unit * unit;
      state_.inverse_allowance[column] = inverse / unit;
    }
  }

  Termination solve_working(double alpha, double target, Index& budget) {
    for (;;) {
      set_level(alpha);
      // A second turn mends what the rows that crossed tau in the first have left.
      for (int turn = 0; turn < 2 && tightening_ && settings_.solver == Solver::automatic && budget > 0;
           ++turn) {
        if (!solver_.tighten(settings_.penalty, levels_, unit_, target)) break;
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
    const double margin = alpha < 0.95 * alpha_ ? 0.9 : 0.95;
    alpha_ = alpha;
    solver_.next_alpha();
    shed(0.9 * margin * threshold(alpha));
    admit(margin * threshold(alpha));
    for (;;) {
      const Termination termination = solve_working(alpha, target, budget);
      if (!find_violators(threshold(alpha))) return termination;
      admit(margin * threshold(alpha));
      if (termination == Termination::iteration_limit) {
        set_level(alpha);
        return termination;
      }
    }
  }

  /// The result stands only if it is still optimal, so a failure here costs nothing but time.
  void polish(Index& budget) {
    const Vector kept = state_.coef;
    Index spare = std::min<Index>(budget, 40);
    const Index allowed = spare;
    solve_working(alpha_, 1e-6 * goal, spare);
    if (spare == allowed) return;
    budget -= allowed - spare;
    if (solver_.violation(goal) <= goal && !find_violators(threshold(alpha_))) return;
    state_.coef = kept;
    state_.refit();
    set_level(alpha_);
  }

  /// Drops the working columns that are at zero and far from entering.
  void shed(double level) {
    std::size_t kept = 0;
    for (const Index column : state_.working) {
      const bool idle = state_.coef[column] == 0 && factor_[column] > 0;
      if (idle && std::abs(state_.negative_gradient[column]) * inverse_level(column) < level) {
        outside_[column] = inverse_level(column);
        outside_gradient_[column] = state_.negative_gradient[column];
        // The factor drops it at the next step, as it does any column at a kink.
        state_.l1[column] = infinity;
      } else {
        state_.working[kept++] = column;
      }
    }
    state_.working.resize(kept);
  }

  /// Calls `visit(column)` for the outside columns whose pull, raised by these errors, is above `level`.
  template <class Visit>
  void for_each_above(double level, double error_factor, double error, const Visit& visit) const {
    const double* errors = error_factor > 0 ? screen_->errors().data() : outside_.data();
    const auto test = [&](Index column) {
      if ((std::abs(outside_gradient_[column]) + error_factor * errors[column] + error) * outside_[column] >
          level)
        visit(column);
    };
    const Doubles factor = Doubles::all(error_factor), shift = Doubles::all(error);
    constexpr Index run = 2 * Doubles::width;
    const auto bound = [&](Index at) {
      const Doubles negative_gradient = abs(Doubles::load(&outside_gradient_[at])) +
                                        multiply_add(factor, Doubles::load(errors + at), shift);
      return negative_gradient * Doubles::load(&outside_[at]);
    };
    Index column = 0;
    for (; column + run <= cols_; column += run) {
      if (max(bound(column), bound(column + Doubles::width)).largest() <= level) continue;
      for (Index lane = 0; lane < run; ++lane) test(column + lane);
    }
    for (; column < cols_; ++column) test(column);
  }

  /// Adds the outside columns whose last known pull is above `level`: the strongest, if there are many.
  void admit(double level) {
    candidates_.clear();
    for_each_above(level, 0, 0, [&](Index column) {
      candidates_.push_back({std::abs(outside_gradient_[column]) * outside_[column], column});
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
    if (2 * state_.working.size() < all.size() && all.size() > 32) {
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

  /// Brings the outside columns' pulls up to date, exactly wherever one could exceed `level`.
  bool find_violators(double level) {
    if (static_cast<Index>(state_.working.size()) == usable_ + (settings_.fit_intercept ? 1 : 0))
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

  PathSettings settings_;
  WorkingColumns columns_;
  PenalizedState state_;
  WorkingSetSolver solver_;
  std::unique_ptr<ColumnScreen> screen_;
  const Index cols_;
  /// A standardised coefficient times `unit_` is the one that is penalised.
  Vector unit_, factor_;
  /// The working columns' alpha * l1_ratio * factor.
  Vector levels_;
  /// `inverse_level` for the usable columns outside the working set and zero for the rest; their last pulls.
  Vector outside_, outside_gradient_;
  std::vector<Candidate> candidates_;
  Indices listed_;
  Index usable_ = 0, doubts_ = 0;
  double alpha_ = 0;
  bool tightening_ = false;
};

}  // namespace ahuber::detail
