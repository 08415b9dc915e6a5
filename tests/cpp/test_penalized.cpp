#include <doctest/doctest.h>

#include <random>

#include "ahuber/detail/penalized/folds.hpp"
#include "ahuber/penalized.hpp"

namespace {

using ahuber::Index;
using ahuber::Matrix;
using ahuber::Vector;

struct SparseTruth {
  Matrix x;
  Vector y;

  SparseTruth(Index rows, Index cols) {
    std::mt19937 engine(1);
    std::normal_distribution<double> normal;
    std::student_t_distribution<double> heavy(2);
    x = Matrix::NullaryExpr(rows, cols, [&] { return static_cast<float>(normal(engine)); });
    y = 5 * x.col(0) - 3 * x.col(2) + Vector::NullaryExpr(rows, [&] { return heavy(engine); });
  }

  /// The worst violation of the unstandardised lasso's optimality conditions, over alpha.
  double violation(const Vector& coef, double intercept, double alpha, double tau) const {
    Vector scores = y.array() - intercept;
    for (Index col = 0; col < x.cols(); ++col) scores -= coef[col] * x.col(col);
    scores = scores.cwiseMax(-tau).cwiseMin(tau) / static_cast<double>(x.rows());
    double worst = std::abs(scores.sum());
    for (Index col = 0; col < x.cols(); ++col) {
      const double pull = x.col(col).dot(scores);
      worst = std::max(
          worst, coef[col] == 0 ? std::abs(pull) - alpha : std::abs(pull - std::copysign(alpha, coef[col])));
    }
    return worst / alpha;
  }
};

}  // namespace

TEST_CASE("a penalised fit with defaults finds the signal") {
  const SparseTruth data(150, 300);
  ahuber::PenalizedOptions options;
  for (const auto kind : {ahuber::PenaltyKind::l1, ahuber::PenaltyKind::scad, ahuber::PenaltyKind::mcp}) {
    options.penalty.kind = kind;
    const ahuber::PenalizedFit fit = ahuber::fit_penalized(data.x, data.y, options);
    CHECK(fit.converged());
    CHECK(std::abs(fit.coef[0] - 5) < 1);
    CHECK((fit.coef.array() != 0).count() < 40);
    CHECK(fit.predict(data.x)[3] == doctest::Approx(fit.intercept + data.x.row(3).dot(fit.coef)));
  }
}

TEST_CASE("every kind of matrix and both solvers reach the penalised optimum") {
  const SparseTruth data(43, 61);
  ahuber::PenalizedOptions options;
  options.alpha = 0.05;
  options.tau = 1.5;
  options.penalty.standardize = false;
  const auto check = [&](const auto& x) {
    const ahuber::PenalizedFit fit = ahuber::fit_penalized(x, data.y, options);
    CHECK(data.violation(fit.coef, fit.intercept, 0.05, 1.5) <= 1e-4);
  };
  for (const auto solver : {ahuber::Solver::automatic, ahuber::Solver::lamm}) {
    options.solver = solver;
    check(data.x);
    check(Eigen::Matrix<float, -1, -1, Eigen::RowMajor>(data.x.cast<float>()));
    check(Eigen::SparseMatrix<double>(data.x.sparseView()));
  }
  options.alpha = -1;
  CHECK_THROWS_AS(ahuber::fit_penalized(data.x, data.y, options), ahuber::InvalidArgument);
}

TEST_CASE("a screened path is optimal, and the thread count changes no bit of it") {
  const SparseTruth data(70, 4501);
  ahuber::PathOptions options;
  options.tau = 2.0;
  options.alpha_count = 30;
  options.penalty.standardize = false;
  options.execution.threads = 1;
  const ahuber::PathFit path = ahuber::fit_path(data.x, data.y, options);
  for (Index point = 0; point < 30; ++point) {
    CHECK(data.violation(path.coefs.col(point), path.intercepts[point], path.alphas[point], 2.0) <= 1e-4);
  }
  options.execution.threads = 3;
  CHECK(ahuber::fit_path(data.x, data.y, options).coefs == path.coefs);
}

TEST_CASE("folds on threads score as they do on one") {
  const SparseTruth data(60, 80);
  const ahuber::PenalizedOptions options;
  const auto losses = [&](int threads) {
    ahuber::detail::ThreadPool pool({threads, {}});
    const ahuber::DenseView<double> x{data.x.data(), 60, 80, 1, 60};
    const ahuber::detail::PenalizedProblem problem({x, data.y.data()}, options, pool);
    ahuber::detail::FoldPaths folds(problem, options, {{{}, {0, 1, 2}}, {{}, {3, 4}}, {{{9, 8, 7, 7}}, {5}}});
    folds.extend(0.3, Vector::LinSpaced(3, 0.2, 0.1), true);
    return folds.extend(0.3, Vector::LinSpaced(3, 0.05, 0.01), false).losses;
  };
  CHECK(losses(1) == losses(3));
}
