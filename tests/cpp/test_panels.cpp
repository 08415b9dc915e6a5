#include <doctest/doctest.h>

#include <random>

#include "ahuber/fit.hpp"
#include "ahuber/inference.hpp"

namespace panels {

namespace detail = ahuber::detail;
using ahuber::Index;
using ahuber::Matrix;
using ahuber::Vector;

/// Five rows for each worker, who sometimes moves up to `reach` places along a ring of firms.
struct Sample {
  Matrix x;
  Vector y;
  ahuber::Labels labels;

  Sample(Index workers, Index firms, Index reach)
      : x(5 * workers, 2), y(5 * workers), labels(5 * workers, 2) {
    std::mt19937_64 engine(1);
    std::student_t_distribution<double> light(30), heavy(2);
    const auto below = [&](Index count) {
      return static_cast<Index>(engine() % static_cast<std::uint64_t>(count));
    };
    for (Index row = 0, firm = 0; row < y.size(); ++row) {
      firm = row % 5 == 0 ? below(firms) : (firm + (below(3) == 0 ? 1 + below(reach) : 0)) % firms;
      labels.row(row) << -1000 * firm, row / 5;
      const double effect = std::sin(static_cast<double>(firm)) + static_cast<double>(labels(row, 1) % 7);
      x.row(row) << light(engine) + effect, light(engine);
      y[row] = x.row(row).sum() + effect + heavy(engine);
    }
  }
};

TEST_CASE("absorbed effects equal explicit dummies, with their errors") {
  const Sample sample(40, 6, 5);
  Matrix dummies = Matrix::Zero(200, 2 + 5 + 40);
  dummies.leftCols(2) = sample.x;
  for (Index row = 0; row < 200; ++row) {
    if (sample.labels(row, 0) != 0) dummies(row, 1 - sample.labels(row, 0) / 1000) = 1;
    dummies(row, 7 + sample.labels(row, 1)) = 1;
  }
  ahuber::Options plain;
  plain.tau = 6.0;
  plain.fit_intercept = false;
  ahuber::Options options = plain;
  options.absorb = sample.labels;
  const ahuber::Fit fit = ahuber::fit(sample.x, sample.y, options),
                    expected = ahuber::fit(dummies, sample.y, plain);
  CHECK(fit.coef.isApprox(expected.coef.head(2), 1e-7));
  CHECK(fit.rank == expected.rank);
  CHECK(fit.predict(sample.x, sample.labels).isApprox(expected.predict(dummies), 1e-7));
  CHECK(ahuber::infer(sample.x, sample.y, fit, options)
            .covariance()
            .isApprox(ahuber::infer(dummies, sample.y, expected, plain).covariance().topLeftCorner(2, 2),
                      1e-5));

  CHECK_THROWS_AS(fit.predict(sample.x), ahuber::InvalidArgument);
  CHECK_THROWS_WITH(fit.predict(sample.x, ahuber::Labels::Constant(200, 2, 1)),
                    "absorb has a level that is unseen by the fit, 1, at row 0");
  std::swap(options.absorb(0, 1), options.absorb(199, 1));
  CHECK_THROWS_AS(ahuber::infer(sample.x, sample.y, fit, options), ahuber::InvalidArgument);
}

TEST_CASE("a poorly connected panel converges, on any number of threads") {
  const Sample sample(4100, 1100, 2);
  ahuber::Options options;
  options.absorb = sample.labels;
  options.tau = 1.0;
  options.execution.threads = 1;
  const ahuber::Fit fit = ahuber::fit(sample.x, sample.y, options);
  const Vector scores = (sample.y - fit.predict(sample.x, sample.labels)).cwiseMax(-1).cwiseMin(1);
  Vector sums = Vector::Zero(1100 + 4100);
  for (Index row = 0; row < scores.size(); ++row) {
    sums[-sample.labels(row, 0) / 1000] += scores[row];
    sums[1100 + sample.labels(row, 1)] += scores[row];
  }
  CHECK(fit.converged());
  CHECK(sums.norm() + (sample.x.transpose() * scores).norm() / 100 < 1e-7 * scores.norm());
  options.execution.threads = 3;
  CHECK(ahuber::fit(sample.x, sample.y, options).coef == fit.coef);
}

TEST_CASE("the approximate Cholesky factor is exact on a path") {
  detail::ThreadPool pool({1, {}});
  detail::ApproximateCholesky factor(50);
  Matrix laplacian = Matrix::Zero(50, 50);
  for (Index node = 0; node < 49; ++node) {
    const auto weight = static_cast<double>(1 + node % 3);
    // Two edges in series conduct half as well.
    std::vector<detail::ApproximateCholesky::Edge> star{{node, 2 * weight}, {node + 1, 2 * weight}};
    factor.add_star(star);
    laplacian.block<2, 2>(node, node) += weight * Eigen::Matrix2d{{1, -1}, {-1, 1}};
  }
  factor.factor(pool);
  const Vector values = Vector::LinSpaced(50, -1, 1);
  CHECK((laplacian * factor.solve(values)).isApprox(values, 1e-10));
}

TEST_CASE("a location is the middle of its interval of roots, from any guess") {
  std::vector<double> values{0, 10, 1e300, -3}, weights{1, 1, 1, 1};
  values.resize(16);
  weights.resize(16);
  detail::HuberLocation location({1.0});
  for (const double guess : {0.0, 0.5, 9.0, -1e200}) {
    CHECK(location.solve(values.data(), weights.data(), 4, guess) == 5);
    CHECK(location.solve(values.data(), weights.data(), 3, guess) == 10);
  }
}

}  // namespace panels
