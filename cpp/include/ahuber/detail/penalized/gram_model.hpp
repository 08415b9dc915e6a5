#pragma once

#include <Eigen/Cholesky>
#include <memory>

#include "ahuber/detail/penalized/path_points.hpp"

namespace ahuber::detail {

/// Proximal Newton steps that read no rows. Near b the loss is about  -g' s + c s' G s / 2,  for the Gram
/// matrix G = R'R and the share c of the weight that lies inside tau. That is least squares on the d rows of
/// R, with the response R b + R'^-1 g / c, so the path solver minimises it with the penalty at alpha / c.
class GramModel {
 public:
  /// `gram` is the upper triangle of the weighted mean of x x', for the problem's standardised columns and
  /// then the intercept. The model standardises again, for these rows.
  GramModel(const PenalizedProblem& problem, const Matrix& gram)
      : problem_(problem),
        cols_(problem.columns->cols),
        means_(problem.fit_intercept ? Vector(gram.col(cols_).head(cols_)) : Vector::Zero(cols_)),
        spreads_(cols_),
        y_(Vector::Zero(padded(cols_))),
        weights_(y_) {
    // Less than this share of the variance of all the rows is what subtracting a split's sums leaves.
    constexpr double least_variance = 1e-12;
    for (Index column = 0; column < cols_; ++column) {
      const double variance = gram(column, column) - square(means_[column]);
      spreads_[column] = variance > least_variance ? std::sqrt(variance) : infinity;
    }
    factorize(gram);
    // The solver multiplies each column by its scale, which also tells it the units of a raw coefficient.
    transform_ = {{}, Vector::Zero(cols_), problem.transform.scale.cwiseQuotient(spreads_)};
    for (Index column = 0; column < cols_; ++column) {
      const double scale = transform_.scale[column];
      units_[column] = scale > 0 ? scale : 1;
      design_.col(column) *= std::sqrt(static_cast<double>(cols_)) / units_[column];
    }
    weights_.head(cols_).setConstant(1 / static_cast<double>(cols_));
    columns_ =
        std::make_unique<DenseColumns<double>>(DenseView<double>{design_.data(), cols_, cols_, 1, cols_});
  }

  /// To be called before the first step, and when the penalty has changed.
  void set_penalty(PathSettings settings) {
    constexpr double finer = 0.1;
    constexpr Index steps_per_column = 20, steps = 200;
    settings.fit_intercept = settings.polish = false;
    settings.tolerance *= finer;
    settings.max_iterations = steps + steps_per_column * cols_;
    solver_ = std::make_unique<PathSolver>(*columns_, transform_, y_, weights_, settings, problem_.pool);
    solver_->start(infinity);
  }

  /// The model's minimiser. Vectors are over the problem's standardised columns and the intercept.
  Vector step(const Vector& coef, const Vector& negative_gradient, double inside, double alpha) {
    const auto rows = static_cast<double>(cols_);
    const double level = problem_.fit_intercept ? negative_gradient[cols_] : 0;
    // design_ is sqrt(d) R with its columns divided by their units.
    y_.head(cols_) =
        (negative_gradient.head(cols_) - level * means_).cwiseQuotient(spreads_).cwiseQuotient(units_) *
        (rows / inside);
    design_.triangularView<Eigen::Upper>().transpose().solveInPlace(y_.head(cols_));
    for (Index column = 0; column < cols_; ++column) {
      if (coef[column] == 0 || transform_.scale[column] == 0) continue;
      y_.head(column + 1) +=
          coef[column] * spreads_[column] * units_[column] * design_.col(column).head(column + 1);
    }
    solver_->set_tau(infinity);
    solver_->solve(alpha / inside);
    Vector next(cols_ + 1);
    next[cols_] = coef[cols_] + level / inside;
    for (Index column = 0; column < cols_; ++column) {
      next[column] = solver_->state().coef[column] / spreads_[column];
      next[cols_] -= means_[column] * (next[column] - coef[column]);
    }
    return next;
  }

 private:
  /// Damping only shortens the steps along dependent columns, so it moves no point at which they stop.
  void factorize(const Matrix& gram) {
    constexpr double growth = 100;
    for (double damping = UpdatableCholesky::damping;; damping *= growth) {
      design_ = Matrix::Zero(cols_, cols_);
      for (Index column = 0; column < cols_; ++column) {
        for (Index row = 0; row < column; ++row)
          design_(column, row) =
              (gram(row, column) - means_[row] * means_[column]) / spreads_[row] / spreads_[column];
        design_(column, column) = 1 + damping;
      }
      problem_.pool.poll();
      if (Eigen::LLT<Eigen::Ref<Matrix>>(design_).info() == Eigen::Success) break;
    }
    design_.transposeInPlace();
  }

  const PenalizedProblem& problem_;
  const Index cols_;
  /// Of these rows. The spread of a column that does not vary is infinite.
  Vector means_, spreads_;
  Vector y_, weights_, units_ = Vector(cols_);
  Matrix design_;
  ColumnTransform transform_;
  std::unique_ptr<DenseColumns<double>> columns_;
  std::unique_ptr<PathSolver> solver_;
};

}  // namespace ahuber::detail
