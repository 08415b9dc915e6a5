#pragma once

#include <memory>
#include <vector>

#include "ahuber/detail/penalized/batch_solver.hpp"
#include "ahuber/detail/penalized/folds.hpp"

namespace ahuber::detail {

/// Cross-validation on tall data. The path on all the rows is solved to the tolerance. A split's fit lies
/// within about sqrt(d / n) noise scales of it, so it is taken one proximal Newton step from there, which is
/// exact at tau = inf: the split's gradient and Gram matrix are the totals less those of its test rows.
class TallFolds final : public FoldPaths {
 public:
  /// For a convex penalty. The splits must share their truncation and test each row equally often.
  static bool suits(const PenalizedProblem& problem, const std::vector<Split>& splits,
                    const PathSettings& settings) {
    constexpr double least_rows = 1000, rows_per_column = 20;
    constexpr std::size_t most_splits = 50;
    const Columns& columns = *problem.columns;
    const double rows = std::min(problem.variance_divisor, static_cast<double>(columns.rows));
    if (problem.variance_divisor < least_rows || rows < rows_per_column * static_cast<double>(columns.cols))
      return false;
    if (settings.solver != Solver::automatic) return false;
    if (problem.truncation.scales < infinity || splits.size() < 2 || splits.size() > most_splits)
      return false;
    const Index repeats = tests_of_each_row(problem, splits);
    if (repeats == 0 || (!columns.is_dense() && !FoldTiles::is_copied(columns, repeats))) return false;
    // Each model holds its factor, copies of that factor's columns, and the factor of the active ones.
    const Index model_bytes = 24 * static_cast<Index>(splits.size() + 1) * columns.cols * columns.cols;
    return model_bytes <=
           (columns.bytes() > 2 * small_matrix_bytes ? columns.bytes() / 6 : 2 * small_matrix_bytes);
  }

  TallFolds(const PenalizedProblem& problem, const std::vector<Split>& splits, const PathSettings& folds,
            const PathSettings& whole, bool with_mean_step)
      : FoldPaths(problem, splits, folds, whole, with_mean_step),
        cols_(problem.columns->cols),
        tiles_(problem, splits, tests_of_each_row(problem, splits)),
        models_(folds_ + 1),
        training_weights_(folds_) {
    std::vector<Matrix> grams = tiles_.grams();
    Matrix total = Matrix::Zero(cols_ + 1, cols_ + 1);
    for (const Matrix& gram : grams) total += gram / tiles_.repeats;
    problem.pool.run(folds_ + 1, [&](Index fold, int) {
      Matrix gram = total;
      if (fold < folds_) gram -= std::exchange(grams[fold], Matrix());
      const double weight = gram(cols_, cols_);
      require(weight > epsilon, "cv has a split with no weight on its training rows");
      if (fold < folds_) training_weights_[fold] = weight;
      models_[fold] = std::make_unique<GramModel>(problem, gram /= weight);
    });
    batch_ = std::make_unique<BatchSolver>(problem, tiles_, *models_.back());
    forget_solvers();
  }

  Matrix extend(const Vector& alphas) override {
    constexpr Index most_at_once = 120;
    Matrix losses(alphas.size(), folds_);
    for (Index first = 0; first < alphas.size(); first += most_at_once) {
      const Index count = std::min(most_at_once, alphas.size() - first),
                  done = static_cast<Index>(points_[0].size());
      add_points(alphas.segment(first, count));
      losses.middleRows(first, count) = test_losses({done, done + count});
      if (with_mean_step_ && !is_trial()) take_mean_steps({done, done + count});
    }
    return losses;
  }

  void predict(Index point, double* out) override {
    const std::vector<std::vector<PointGroup>> groups = groups_by_split({point, point + 1});
    tiles_.for_each([&](Index piece, const Tile& tile, Matrix& fitted) {
      const PointGroup& group = groups[tiles_.pieces[piece].split][0];
      tile.multiply(group.columns, group.coefs, {fitted.data()});
      std::copy_n(fitted.data(), tile.count, out + tile.offset);
    });
  }

  Index trial_stride() const override { return 10; }
  bool resumes_freely() const override { return false; }

 private:
  /// Zero unless all the rows that have weight are tested equally often, by splits that train on the rest.
  static Index tests_of_each_row(const PenalizedProblem& problem, const std::vector<Split>& splits) {
    Indices tests(problem.columns->rows, 0);
    std::vector<const Split*> last(tests.size(), nullptr);
    for (const Split& split : splits) {
      if (split.train) return 0;
      for (const Index row : split.test) {
        if (std::exchange(last[row], &split) == &split) return 0;
        ++tests[row];
      }
    }
    const Index most = *std::max_element(tests.begin(), tests.end());
    for (Index row = 0; row < problem.columns->rows; ++row) {
      if (tests[row] != most && problem.weights[row] > 0) return 0;
    }
    return most;
  }

  double restart() override {
    guide_ = points_.back();
    guide_top_ = std::exchange(top_, exact_->start(taus_.fit));
    origin_ = exact_->state().coef;
    return top_;
  }

  void forget_solvers() override {
    for (Index fold = 0; fold <= folds_; ++fold) models_[fold]->set_penalty(settings_[fold]);
    exact_ = std::make_unique<PathSolver>(*problem_.columns, problem_.transform, problem_.y.values,
                                          problem_.weights, settings_.back(), problem_.pool);
    points_.back().clear();
  }

  /// Between the points of the last path that lie as far down it, or else the last point of this one.
  Vector first_guess(double alpha) const {
    if (alpha >= top_) return origin_;
    const double place = alpha / top_ * guide_top_;
    const auto below = std::find_if(guide_.begin(), guide_.end(),
                                    [&](const PathPoint& point) { return point.alpha < place; });
    Vector coef = Vector::Zero(cols_ + 1);
    const auto add = [&](const PathPoint& point, double share) {
      for (std::size_t position = 0; position < point.columns.size(); ++position)
        coef[point.columns[position]] += share * point.coefs[position];
    };
    if (below != guide_.begin() && below != guide_.end()) {
      const double share = (place - below->alpha) / ((below - 1)->alpha - below->alpha);
      add(*(below - 1), share);
      add(*below, 1 - share);
    } else if (!points_.back().empty()) {
      add(points_.back().back(), 1);
    } else if (below != guide_.begin()) {
      add(guide_.back(), 1);
    } else {
      return origin_;
    }
    return coef;
  }

  void add_points(const Vector& alphas) {
    std::vector<PathIterate> iterates;
    for (const double alpha : alphas) iterates.push_back({alpha, first_guess(alpha)});
    batch_->solve(iterates, taus_.fit, settings_.back(), is_trial(), *exact_);
    const Indices& columns = batch_->every_column();
    for (const PathIterate& whole : iterates)
      points_.back().emplace_back(whole.alpha, whole.coef, columns, whole.report);
    problem_.pool.run(folds_, [&](Index fold, int) {
      for (const PathIterate& whole : iterates) {
        const Vector negative_gradient =
            (whole.negative_gradient - whole.by_split.col(fold)) / training_weights_[fold];
        points_[fold].emplace_back(
            whole.alpha, models_[fold]->step(whole.coef, negative_gradient, whole.inside, whole.alpha),
            columns);
        problem_.pool.poll();
      }
    });
  }

  std::vector<std::vector<PointGroup>> groups_by_split(Range points) const {
    std::vector<std::vector<PointGroup>> groups(folds_);
    for (Index fold = 0; fold < folds_; ++fold) {
      for (Index first = points.begin; first < points.end; first += PointGroup::most)
        groups[fold].emplace_back(points_[fold], first, std::min(PointGroup::most, points.end - first));
    }
    return groups;
  }

  Matrix test_losses(Range points) {
    const std::vector<std::vector<PointGroup>> groups = groups_by_split(points);
    Matrix by_piece = Matrix::Zero(points.size(), static_cast<Index>(tiles_.pieces.size()));
    tiles_.for_each([&](Index piece, const Tile& tile, Matrix& fitted) {
      Index point = 0;
      for (const PointGroup& group : groups[tiles_.pieces[piece].split]) {
        tile.multiply(group.columns, group.coefs, {fitted.data(), fitted.rows(), group.coefs.cols()});
        for (Index member = 0; member < group.coefs.cols(); ++member)
          by_piece(point++, piece) +=
              sum_of_relative_losses({taus_.score}, tile.y(), &fitted(0, member), tile.weights(), tile.size);
      }
    });
    Matrix losses = Matrix::Zero(points.size(), folds_);
    for (Index piece = 0; piece < by_piece.cols(); ++piece)
      losses.col(tiles_.pieces[piece].split) += by_piece.col(piece);
    return losses;
  }

  void take_mean_steps(Range points) {
    const Index at_once = std::min(PointGroup::most, exact_->columns().batch);
    Vector weights = Vector::Zero(padded(tiles_.rows));
    std::vector<Vector> residuals(at_once, weights);
    for (Index first = points.begin; first < points.end; first += at_once) {
      const Index count = std::min(at_once, points.end - first);
      const PointGroup group(points_.back(), first, count);
      tiles_.for_each([&](Index, const Tile& tile, Matrix& fitted) {
        tile.multiply(group.columns, group.coefs, {fitted.data(), fitted.rows(), count});
        if (first == points.begin)
          weights.segment(tile.offset, tile.count) = VectorView(tile.weights(), tile.count) / tiles_.repeats;
        for (Index member = 0; member < count; ++member)
          residuals[member].segment(tile.offset, tile.count) =
              VectorView(tile.y(), tile.count) - fitted.col(member).head(tile.count);
      });
      problem_.pool.run(count, [&](Index member, int) {
        PathPoint& point = points_.back()[first + member];
        point.mean_step = mean_step(problem_, residuals[member], weights, taus_.fit, point.selected(cols_));
      });
    }
  }

  const Index cols_;
  FoldTiles tiles_;
  /// For each split, and last for all the rows.
  std::vector<std::unique_ptr<GramModel>> models_;
  Vector training_weights_;
  std::unique_ptr<BatchSolver> batch_;
  std::unique_ptr<PathSolver> exact_;
  /// The last path on all the rows, and the fit of the unpenalised columns with which this one starts.
  std::vector<PathPoint> guide_;
  Vector origin_;
  double top_ = 0, guide_top_ = 0;
};

}  // namespace ahuber::detail
