#pragma once

#include <optional>
#include <vector>

#include "ahuber/detail/penalized/fit_path.hpp"

namespace ahuber::detail {

struct Split {
  /// Rows may repeat. Without `train`, it is all the rows that are not in `test`.
  std::optional<Indices> train;
  Indices test;
};

/// Paths on the training rows of each split, scored on its test rows, all in the problem's units. A fold is
/// the whole X with no weight on the other rows, so no row is copied. Each truncates and standardises for
/// itself.
class FoldPaths {
 public:
  FoldPaths(const PenalizedProblem& problem, const PenalizedCommonOptions& options, std::vector<Split> splits)
      : problem_(problem), options_(options) {
    const auto in_range = [&](const Indices& rows) {
      return std::all_of(rows.begin(), rows.end(),
                         [&](Index row) { return 0 <= row && row < problem.columns->rows; });
    };
    for (Split& split : splits) {
      require(in_range(split.test) && (!split.train || in_range(*split.train)),
              "cv has a row index out of range");
      folds_.emplace_back().split = std::move(split);
    }
    truncate(options.truncate);
  }

  void truncate(const Truncation& truncation) {
    for_each_fold([&](Fold& fold, Index) {
      const Vector weights = training_weights(fold.split);
      if (truncation.scales < infinity && !fold.scales) fold.scales = problem_.scales_for(weights);
      fold.transform = problem_.transform_for(
          weights, truncation.scales < infinity ? fold.scales->bounds(truncation.scales) : truncation.bounds);
      fold.points.clear();
    });
  }

  /// For each fold (row) and alpha: the weighted sum of the test rows' losses, and the count of selected
  /// columns.
  struct Scores {
    Matrix losses, sizes;
  };

  /// Continues the paths of the last call to these smaller alphas, or with `restart` begins new ones.
  Scores extend(double tau, const Vector& alphas, bool restart) {
    const auto count = static_cast<Index>(folds_.size());
    Scores scores{Matrix(count, alphas.size()), Matrix(count, alphas.size())};
    for_each_fold([&](Fold& fold, Index index) {
      const Vector weights = training_weights(fold.split);
      PathSolver solver(*problem_.columns, fold.transform, problem_.y, weights,
                        settings_for(problem_, options_), problem_.pool);
      if (restart) fold.points.clear();
      if (fold.points.empty()) {
        solver.start(tau);
      } else {
        solver.resume(tau, fold.points.back().alpha, fold.points.back().expand(problem_.columns->cols + 1));
      }
      solver.expect(alphas.size());
      for (Index point = 0; point < alphas.size(); ++point) {
        solver.solve(alphas[point]);
        fold.points.emplace_back(alphas[point], solver.state());
        scores.losses(index, point) = test_loss(fold.split, solver.state());
        scores.sizes(index, point) = static_cast<double>(nonzero_count(solver.state()));
        problem_.pool.poll();
      }
    });
    return scores;
  }

  /// Residuals of the test rows at one point of the current paths, split after split. A huge y is brought in
  /// to where it does not round the prediction away.
  Vector held_out(Index point) {
    Indices starts{0};
    for (const Fold& fold : folds_)
      starts.push_back(starts.back() + static_cast<Index>(fold.split.test.size()));
    Vector residuals(starts.back());
    for (std::size_t index = 0; index < folds_.size(); ++index) {
      const Fold& fold = folds_[index];
      const Point& found = point_of(fold, point);
      Vector fitted = Vector::Zero(problem_.y.size());
      WorkingColumns(*problem_.columns, fold.transform, problem_.pool)
          .add_multiple(found.columns, found.coefs.data(), fitted.data());
      Index position = starts[index];
      for (const Index row : fold.split.test)
        residuals[position++] = std::clamp(problem_.y[row], -1e7, 1e7) - fitted[row];
    }
    return residuals;
  }

  /// The columns that each fold selects at one point, fold after fold.
  Indices selected(Index point) const {
    Indices columns;
    for (const Fold& fold : folds_) {
      for (const Index column : point_of(fold, point).columns) {
        if (column < problem_.columns->cols) columns.push_back(column);
      }
    }
    return columns;
  }

 private:
  struct Point {
    double alpha;
    Indices columns;
    std::vector<double> coefs;

    Point(double level, const PenalizedState& state) : alpha(level) {
      for (const Index column : state.working) {
        if (state.coef[column] == 0) continue;
        columns.push_back(column);
        coefs.push_back(state.coef[column]);
      }
    }
    Vector expand(Index size) const {
      Vector coef = Vector::Zero(size);
      for (std::size_t position = 0; position < columns.size(); ++position)
        coef[columns[position]] = coefs[position];
      return coef;
    }
  };

  struct Fold {
    Split split;
    std::optional<RobustScales> scales;
    ColumnTransform transform;
    std::vector<Point> points;
  };

  static const Point& point_of(const Fold& fold, Index point) {
    require(0 <= point && point < static_cast<Index>(fold.points.size()),
            "the folds' paths have no such point");
    return fold.points[point];
  }

  /// Beside a large X there is memory for one solver, which then has all the threads.
  template <class Task>
  void for_each_fold(const Task& task) {
    const Columns& columns = *problem_.columns;
    const bool side_by_side = columns.bytes() <= small_matrix_bytes && columns.rows * columns.cols >= 2000;
    problem_.pool.run(
        static_cast<Index>(folds_.size()), [&](Index index, int) { task(folds_[index], index); },
        side_by_side);
  }

  Vector training_weights(const Split& split) const {
    Vector weights = problem_.weights;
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

  /// A far-off response counts less its own size, a constant that would otherwise swamp every other row.
  double test_loss(const Split& split, const PenalizedState& state) const {
    const double tau = state.tau, remote = 1e3 * (1 + tau);
    double sum = 0;
    for (const Index row : split.test) {
      const double y = problem_.y[row], fitted = state.fitted[row];
      double loss = HuberLoss{tau}.value(y - fitted);
      if (std::abs(y) > remote) {
        const double lean = std::copysign(tau, y), gap = HuberLoss{tau}.score(y - fitted) - lean;
        loss = gap * (y - fitted - lean - 0.5 * gap) - lean * fitted;
      }
      if (problem_.weights[row] > 0) sum += problem_.weights[row] * loss;
    }
    return sum;
  }

  const PenalizedProblem& problem_;
  const PenalizedCommonOptions& options_;
  std::vector<Fold> folds_;
};

}  // namespace ahuber::detail
