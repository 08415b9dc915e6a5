#include <doctest/doctest.h>

#include <random>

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

  /// The worst violation of the unstandardised elastic net's optimality conditions along a path, over alpha.
  double violation(const ahuber::PathFit& path, const ahuber::CommonOptions& options) const {
    const Vector weights = options.weights.size() > 0 ? options.weights : Vector::Ones(x.rows());
    double worst = 0;
    for (Index point = 0; point < path.alphas.size(); ++point) {
      const double alpha = path.alphas[point];
      Vector scores = y.array() - path.huber_intercepts[point];
      for (Index col = 0; col < x.cols(); ++col) scores -= path.coefs(col, point) * x.col(col);
      scores = scores.cwiseMax(-path.tau).cwiseMin(path.tau).cwiseProduct(weights) / weights.sum();
      if (options.fit_intercept) worst = std::max(worst, std::abs(scores.sum()) / alpha);
      for (Index col = 0; col < x.cols(); ++col) {
        const double coef = path.coefs(col, point), slope = x.col(col).dot(scores),
                     level = alpha * path.penalty.factor(col);
        const double l1 = level * path.penalty.l1_ratio;
        if (coef < 0 && path.penalty.is_positive(col)) return ahuber::infinity;
        const double at_zero = (path.penalty.is_positive(col) ? slope : std::abs(slope)) - l1;
        worst = std::max(
            worst,
            (coef == 0 ? at_zero : std::abs(slope - std::copysign(l1, coef) - (level - l1) * coef)) / alpha);
      }
    }
    return worst;
  }
};

}  // namespace

TEST_CASE("a penalised fit with defaults finds the signal") {
  const SparseTruth data(150, 300);
  ahuber::PenalizedOptions options;
  for (const auto kind : {ahuber::PenaltyKind::l1, ahuber::PenaltyKind::adaptive, ahuber::PenaltyKind::scad,
                          ahuber::PenaltyKind::mcp}) {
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
  ahuber::PathOptions options;
  options.alphas = Vector::Constant(1, 0.05);
  options.tau = 1.5;
  options.penalty.standardize = false;
  SUBCASE("the lasso") {}
  SUBCASE("weights") {
    options.weights = Vector::NullaryExpr(43, [](Index row) { return static_cast<double>(row % 3); });
  }
  SUBCASE("no intercept") { options.fit_intercept = false; }
  SUBCASE("the elastic net") { options.penalty.l1_ratio = 0.3; }
  SUBCASE("positive") { options.penalty.positive = {true}; }
  SUBCASE("adaptive") { options.penalty.kind = ahuber::PenaltyKind::adaptive; }
  const auto check = [&](const auto& x) {
    CHECK(data.violation(ahuber::fit_path(x, data.y, options), options) <= 1e-4);
  };
  for (const auto solver : {ahuber::Solver::automatic, ahuber::Solver::lamm}) {
    options.solver = solver;
    check(data.x);
    check(Eigen::Matrix<float, -1, -1, Eigen::RowMajor>(data.x.cast<float>()));
    check(Eigen::SparseMatrix<double>(data.x.sparseView()));
  }
  options.alphas[0] = -1;
  CHECK_THROWS_AS(ahuber::fit_path(data.x, data.y, options), ahuber::InvalidArgument);
}

TEST_CASE("conjugate gradients alone reach the optimum of the working columns") {
  const SparseTruth data(43, 30);
  ahuber::detail::ThreadPool pool({1, {}});
  const ahuber::DenseView<double> x{data.x.data(), 43, 30, 1, 43};
  const ahuber::detail::PenalizedProblem problem({x, data.y.data()}, {}, pool);
  ahuber::detail::WorkingColumns columns(*problem.columns, problem.transform, pool);
  ahuber::detail::PenalizedState state(columns, problem.y.values, problem.weights);
  state.tau = 0.3;
  state.working = problem.columns->all;
  for (const Index col : state.working) state.penalties[col] = {0.02, 0.01, col % 2 == 0};
  state.refit();
  ahuber::detail::ConjugateDescent descent(state);
  for (int step = 0; step < 2000 && descent.step();) ++step;

  const Matrix standard =
      (data.x.rowwise() - problem.transform.centre.transpose()) * problem.transform.scale.asDiagonal();
  const Vector scores =
      (problem.y.values.head(43) - standard * state.coef.head(30)).cwiseMax(-0.3).cwiseMin(0.3) / 43;
  for (const Index col : state.working)
    CHECK(state.penalties[col].violation(state.coef[col], standard.col(col).dot(scores)) < 1e-8);
  CHECK((state.coef.array() == 0).count() > 5);
  CHECK((state.coef.array() != 0).count() > 2);
}

TEST_CASE("every kind of Columns multiplies as the transformed matrix does") {
  using namespace ahuber::detail;
  constexpr Index rows = 37, cols = 21;
  Matrix x = SparseTruth(rows, cols).x;
  x.rightCols(10) = (x.rightCols(10).array() > 0.5).select(x.rightCols(10), 0.0);
  ColumnTransform transform{{}, Vector::LinSpaced(cols, -1, 1), Vector::LinSpaced(cols, 0.5, 2)};
  SUBCASE("as it is") {}
  SUBCASE("clipped") { transform.bounds = {Vector::LinSpaced(cols, -1, 0.2), Vector::Constant(cols, 1)}; }
  const Matrix centred = Matrix::NullaryExpr(
      rows, cols, [&](Index row, Index col) { return transform.centred(x(row, col), col); });
  Vector values = Vector::Zero(padded(rows));
  values.head(rows) = Vector::LinSpaced(rows, 0.1, 3);
  ThreadPool pool({1, {}});

  const auto check = [&](const Columns& columns) {
    for (const Indices& list : {columns.all, Indices{17}, Indices{20, 3, 11}}) {
      const Matrix expected =
          Matrix::NullaryExpr(rows, static_cast<Index>(list.size()),
                              [&](Index row, Index col) { return centred(row, list[col]); });
      const Vector coefs = Vector::LinSpaced(expected.cols(), 1, 2);
      for (const bool squared : {false, true}) {
        Vector sums = coefs;
        columns.add_cross(transform, list, {values.data()}, {sums.data()}, squared, pool);
        CHECK(sums.isApprox(coefs + (squared ? Matrix(expected.cwiseAbs2()) : expected).transpose() *
                                        values.head(rows)));
      }
      Vector sums = values;
      columns.add_multiple(transform, list, coefs.data(), sums.data(), pool);
      CHECK(sums.head(rows).isApprox(values.head(rows) + expected * coefs));
      Matrix loaded(9, expected.cols());
      std::vector<double*> targets(list.size());
      for (Index col = 0; col < loaded.cols(); ++col) targets[col] = loaded.col(col).data();
      columns.load(transform, list, {5, 14}, targets.data());
      CHECK(loaded.isApprox(expected.middleRows(5, 9) * Vector(transform.scale(list)).asDiagonal()));
    }
  };
  const auto check_view = [&](const ahuber::MatrixView& view) {
    check(*columns_of(view, pool));
    return 0;
  };
  const Matrix reversed = x.reverse();
  check_view(ahuber::DenseView<double>{&reversed(rows - 1, cols - 1), rows, cols, -1, -rows});
  with_view(x, check_view);
  with_view(Eigen::MatrixXf(x.cast<float>()), check_view);
  with_view(Eigen::Matrix<double, -1, -1, Eigen::RowMajor>(x), check_view);
  with_view(Eigen::Matrix<float, -1, -1, Eigen::RowMajor>(x.cast<float>()), check_view);
  with_view(Eigen::SparseMatrix<double>(x.sparseView()), check_view);
  with_view(Eigen::SparseMatrix<double, Eigen::RowMajor>(x.sparseView()), check_view);
}

TEST_CASE("a coordinate's prox minimises its model, and its violation is zero only there") {
  for (const ahuber::CoordinatePenalty penalty :
       {ahuber::CoordinatePenalty{}, {0.7, 0, false}, {0.7, 0.4, true}, {0, 0, true}}) {
    for (const double slope : {-3.0, -0.9, -0.2, 0.1, 2.0}) {
      const auto model = [&](double coef) {
        const double move = coef - 0.3;
        return move * move - slope * move + penalty.l1 * std::abs(coef) + 0.5 * penalty.l2 * coef * coef;
      };
      const double best = penalty.prox(0.3, slope, 2);
      for (int other = penalty.positive ? 0 : -60; other <= 60; ++other)
        CHECK(model(best) <= model(0.05 * other) + 1e-12);
      CHECK((!penalty.positive || best >= 0));
      CHECK(penalty.violation(best, slope - 2 * (best - 0.3)) < 1e-12);
      CHECK(penalty.violation(best + 0.1, slope - 2 * (best - 0.2)) > 0.19);
    }
  }
}

TEST_CASE("SCAD's and MCP's rise is the integral of their slope") {
  for (const auto kind : {ahuber::PenaltyKind::scad, ahuber::PenaltyKind::mcp}) {
    ahuber::Penalty options;
    options.kind = kind;
    const ahuber::ConcavePenalty penalty(options);
    double integral = 0;
    for (int step = 0; step < 3000; ++step) integral += 1e-3 * penalty.slope(1e-3 * (step + 0.5), 0.6);
    CHECK(penalty.rise(0, 3, 0.6) == doctest::Approx(integral));
    CHECK(integral == doctest::Approx(0.36 * (kind == ahuber::PenaltyKind::scad ? 4.7 : 3) / 2));
  }
}

TEST_CASE("a screened path is optimal, and the thread count changes no bit of it") {
  const SparseTruth data(70, 4501);
  ahuber::PathOptions options;
  options.tau = 2.0;
  options.alpha_count = 30;
  options.penalty.standardize = false;
  options.execution.threads = 1;
  const ahuber::PathFit path = ahuber::fit_path(data.x, data.y, options);
  CHECK(data.violation(path, options) <= 1e-4);
  options.execution.threads = 3;
  CHECK(ahuber::fit_path(data.x, data.y, options).coefs == path.coefs);
}

TEST_CASE("cross-validation ends on an optimal path, wide or tall, and threads change no bit") {
  ahuber::PenalizedOptions options;
  options.penalty.standardize = false;
  SUBCASE("shuffled folds") {}
  SUBCASE("repeated folds") { options.cv.repeats = 2; }
  SUBCASE("given splits") {
    options.cv.splits = {{{}, {0, 1, 2, 10, 11, 12}}, {{{9, 8, 7, 7, 20, 21, 22}}, {5, 6}}};
  }
  for (const SparseTruth& data : {SparseTruth(60, 80), SparseTruth(1203, 11)}) {
    options.execution.threads = 1;
    const ahuber::CrossValidation cv =
        ahuber::fit_penalized(data.x, data.y, options).cv.value_or(ahuber::CrossValidation());
    REQUIRE(cv.scores.size() > 1);
    CHECK(data.violation(cv.path, options) <= 1e-4);
    CHECK(cv.scores[cv.best] == doctest::Approx(cv.scores.minCoeff()));
    options.execution.threads = 3;
    CHECK(ahuber::fit_penalized(data.x, data.y, options).coef == cv.path.coefs.col(cv.best));
  }
}

TEST_CASE("cross-validation needs a row for each fold") {
  const SparseTruth data(4, 6);
  CHECK_THROWS_AS(ahuber::fit_penalized(data.x, data.y), ahuber::InvalidArgument);
}
