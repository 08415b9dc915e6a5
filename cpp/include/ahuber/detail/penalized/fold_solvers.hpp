#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ahuber/detail/penalized/folds.hpp"

namespace ahuber::detail {

/// Solves each split exactly, for any X and penalty. A fold is the whole X with no weight on the other rows,
/// so no row is copied. Each truncates and standardises for itself.
class FoldSolvers final : public FoldPaths {
 public:
  FoldSolvers(const PenalizedProblem& problem, const std::vector<Split>& splits, const PathSettings& folds,
              const PathSettings& whole, bool with_mean_step)
      : FoldPaths(problem, splits, folds, whole, with_mean_step), states_(folds_ + 1) {
    follow_truncation();
  }

  /// To be called when the problem's truncation has changed.
  void follow_truncation() {
    forget_solvers();
    states_.back().transform = problem_.transform;
    for_each_fold(folds_, [&](Index fold) {
      const Vector weights = training_weights(fold);
      states_[fold].transform =
          problem_.transform_for(weights, problem_.bounds_for(weights, states_[fold].scales));
    });
  }

  Matrix extend(const Vector& alphas) override {
    Matrix losses(alphas.size(), folds_);
    for_each_fold(is_trial() ? folds_ : folds_ + 1, [&](Index fold) {
      FoldState& state = states_[fold];
      std::vector<PathPoint>& points = points_[fold];
      const bool is_running = state.run != nullptr;
      PathSolver& solver = solver_of(fold);
      if (points.empty()) {
        if (fold < folds_ || !is_running) solver.start(taus_.fit);
      } else if (!is_running) {
        solver.resume(taus_.fit, points.back().alpha, state.lasso_coef);
      }
      solver.expect(keeps_solvers() ? PathSolver::alphas_to_repay_screen
                                    : alphas.size() * (is_trial() ? 2 : 1));
      const Vector tested = fold < folds_ ? test_weights(fold) : Vector();
      for (Index point = 0; point < alphas.size(); ++point) {
        points.push_back(solve_point(problem_, solver, alphas[point], with_mean_step_ && fold == folds_,
                                     kind_ == CurveKind::lasso_trial));
        if (fold == folds_) continue;
        losses(point, fold) =
            sum_of_relative_losses({taus_.score}, problem_.y.values.data(), solver.state().fitted.data(),
                                   tested.data(), tested.size());
      }
      if (keeps_solvers()) return;
      state.lasso_coef = solver.lasso_coef();
      state.run.reset();
    });
    return losses;
  }

  void predict(Index point, double* out) override {
    for (Index fold = 0; fold < folds_; ++fold) {
      const PathPoint& found = points_[fold][point];
      Vector fitted = Vector::Zero(problem_.weights.size());
      WorkingColumns(*problem_.columns, states_[fold].transform, problem_.pool)
          .add_multiple(found.columns, found.coefs.data(), fitted.data());
      for (const Index row : splits_[fold].test) *out++ = fitted[row];
      problem_.pool.poll();
    }
  }

  Index trial_stride() const override { return 4; }
  bool resumes_freely() const override { return keeps_solvers(); }

 private:
  struct Run {
    Vector weights;
    PathSolver solver;

    Run(const PenalizedProblem& problem, const ColumnTransform& transform, Vector row_weights,
        const PathSettings& settings)
        : weights(std::move(row_weights)),
          solver(*problem.columns, transform, problem.y.values, weights, settings, problem.pool) {}
  };

  struct FoldState {
    std::optional<RobustScales> scales;
    ColumnTransform transform;
    std::unique_ptr<Run> run;
    /// Where to resume, if the solver was not kept.
    Vector lasso_coef;
  };

  double restart() override {
    const double top = solver_of(folds_).start(taus_.fit);
    if (!keeps_solvers()) states_.back().run.reset();
    return top;
  }

  void forget_solvers() override {
    for (FoldState& state : states_) state.run.reset();
  }

  /// Whether all the solvers fit in memory at once, with their copies of columns, screens and factors. Those
  /// then serve every tau.
  bool keeps_solvers() const {
    constexpr Index solver_vectors = 16;
    const Index rows = problem_.columns->rows, cols = problem_.columns->cols, used = std::min(cols, 2 * rows);
    const Index bytes = 8 * (rows * used + solver_vectors * (rows + cols)) + rows * cols;
    return bytes <= 2 * small_matrix_bytes / (folds_ + 1);
  }

  PathSolver& solver_of(Index fold) {
    FoldState& state = states_[fold];
    if (!state.run)
      state.run = std::make_unique<Run>(problem_, state.transform, training_weights(fold), settings_[fold]);
    return state.run->solver;
  }

  /// Beside a large X there is memory for one solver, which then has all the threads.
  template <class Task>
  void for_each_fold(Index count, const Task& task) {
    constexpr Index least_parallel_entries = 2000;
    const Columns& columns = *problem_.columns;
    const bool side_by_side =
        columns.bytes() <= small_matrix_bytes && columns.rows * columns.cols >= least_parallel_entries;
    // The path on all the rows takes longest, so it goes first.
    problem_.pool.run(count, [&](Index index, int) { task(count - 1 - index); }, side_by_side);
  }

  Vector training_weights(Index fold) const {
    Vector weights = problem_.weights;
    if (fold == folds_) return weights;
    const Split& split = splits_[fold];
    if (split.train) {
      weights.setZero();
      for (const Index row : *split.train) weights[row] += problem_.weights[row];
    } else {
      for (const Index row : split.test) weights[row] = 0;
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    require(total > 0, "cv has a split with no weight on its training rows");
    weights /= total;
    return weights;
  }

  Vector test_weights(Index fold) const {
    Vector weights = Vector::Zero(problem_.weights.size());
    for (const Index row : splits_[fold].test) weights[row] += problem_.weights[row];
    return weights;
  }

  std::vector<FoldState> states_;
};

}  // namespace ahuber::detail
