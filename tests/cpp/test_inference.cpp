#include <doctest/doctest.h>

#include <Eigen/LU>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "ahuber/detail/distributed/protocol.hpp"
#include "ahuber/fit.hpp"
#include "ahuber/inference.hpp"

namespace {

using ahuber::CovarianceType;
using ahuber::Index;
using ahuber::Matrix;
using ahuber::Vector;

struct SkewedSample {
  Matrix x;
  Vector y;
  std::vector<std::int64_t> groups;

  explicit SkewedSample(Index rows) : x(rows, 3), y(rows), groups(rows) {
    std::mt19937_64 engine(static_cast<std::uint64_t>(rows));
    std::normal_distribution<double> normal;
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < 3; ++col) x(row, col) = normal(engine);
      y[row] = 2 * x(row, 0) + std::exp(1.5 * normal(engine) + x(row, 1) / 2);
      groups[row] = row % 17;
    }
  }

  ahuber::InferenceOptions request(CovarianceType type) const {
    ahuber::InferenceOptions options;
    options.covariance = type;
    options.replicates = 12;
    if (type == CovarianceType::cluster) options.groups = groups;
    if (type == CovarianceType::hac) options.max_lags = 3;
    return options;
  }
};

/// How much the product of two rows' scores counts, by the textbook's double sum.
double pair_weight(CovarianceType type, Index first, Index second, double rows) {
  if (type == CovarianceType::hac)
    return std::max(0.0, 1 - static_cast<double>(std::abs(first - second)) / 4);
  if (type == CovarianceType::cluster)
    return first % 17 == second % 17 ? 17.0 / 16 * (rows - 1) / (rows - 4) : 0;
  return first == second ? rows / (rows - 4) : 0;
}

}  // namespace

TEST_CASE("sandwiches equal the double sum over pairs of rows") {
  const SkewedSample sample(150);
  ahuber::Options options;
  options.tau = 2.0;
  const ahuber::Fit fit = ahuber::fit(sample.x, sample.y, options);
  const Vector residuals = sample.y - fit.predict(sample.x);
  const auto row_of = [&](Index row) {
    return Eigen::Vector4d(1, sample.x(row, 0), sample.x(row, 1), sample.x(row, 2));
  };
  for (const CovarianceType type : {CovarianceType::hc1, CovarianceType::cluster, CovarianceType::hac}) {
    Eigen::Matrix4d hessian = Eigen::Matrix4d::Zero(), meat = Eigen::Matrix4d::Zero();
    for (Index i = 0; i < 150; ++i) {
      if (std::abs(residuals[i]) <= 2) hessian += row_of(i) * row_of(i).transpose();
      for (Index j = 0; j < 150; ++j) {
        const double scores = ahuber::huber_score(residuals[i], 2) * ahuber::huber_score(residuals[j], 2);
        meat += pair_weight(type, i, j, 150) * scores * row_of(i) * row_of(j).transpose();
      }
    }
    const Eigen::Matrix4d expected = hessian.inverse() * meat * hessian.inverse();
    const ahuber::Inference found = ahuber::infer(sample.x, sample.y, fit, options, sample.request(type));
    CHECK(found.covariance().isApprox(expected, 1e-6));
    CHECK(found.standard_errors().isApprox(expected.diagonal().cwiseSqrt(), 1e-6));
    const Eigen::SparseMatrix<double> sparse = sample.x.sparseView();
    CHECK(found.at(sparse).standard_errors()[5] ==
          doctest::Approx(std::sqrt(row_of(5).dot(expected * row_of(5)))));
  }
}

TEST_CASE("F tails match their closed forms") {
  for (const double value : {1e-6, 0.3, 1.0, 7.0, 1e8}) {
    const ahuber::detail::FDistribution cauchy(1, 1), two(2, 9);
    CHECK(cauchy.tail(value) / std::atan(1 / std::sqrt(value)) ==
          doctest::Approx(1 / std::acos(0.0)).epsilon(1e-12));
    CHECK(two.tail(value) / std::pow(1 + value / 4.5, -4.5) == doctest::Approx(1).epsilon(1e-12));
    CHECK(cauchy.inverse_tail(cauchy.tail(value)) / value == doctest::Approx(1).epsilon(1e-9));
  }
}

TEST_CASE("a bound's p-value is one less its level") {
  const SkewedSample sample(80);
  const ahuber::Inference inference = ahuber::infer(sample.x, sample.y, ahuber::fit(sample.x, sample.y));
  const Matrix bounds = inference.intervals(0.9);
  for (Index entry = 0; entry < bounds.size(); ++entry) {
    const Matrix restriction = Vector::Unit(4, entry % 4).transpose();
    CHECK(inference.wald_test(restriction, Vector::Constant(1, bounds(entry))).pvalue ==
          doctest::Approx(0.1));
  }
}

TEST_CASE("inference refuses other data, and gives aliased columns no error") {
  SkewedSample sample(80);
  const ahuber::Fit fit = ahuber::fit(sample.x, sample.y);
  sample.x.col(2) = sample.x.col(0);
  CHECK_THROWS_AS(ahuber::infer(sample.x, sample.y, fit), ahuber::InvalidArgument);
  const Vector errors = ahuber::infer(sample.x, sample.y, ahuber::fit(sample.x, sample.y)).standard_errors();
  CHECK((errors.array().isNaN() == Eigen::Array<bool, 4, 1>(false, true, false, true)).all());
}

TEST_CASE("many responses get their own intervals, or the reason for none") {
  const SkewedSample sample(80);
  Matrix y(80, 2);
  y << Vector::Ones(80), sample.y;
  const auto attempts = ahuber::infer_many(sample.x, y, ahuber::fit_many(sample.x, y));
  CHECK(attempts[0].refusal.find("exact") != std::string::npos);
  REQUIRE(attempts[1].inference);
  CHECK(attempts[1].inference->intervals().isApprox(
      ahuber::infer(sample.x, sample.y, ahuber::fit(sample.x, sample.y)).intervals(), 1e-9));
}

TEST_CASE("partitions give the intervals of the rows in memory") {
  namespace detail = ahuber::detail;
  const SkewedSample sample(700);
  detail::ThreadPool pool;
  const std::vector<Index> cuts{0, 1, 1, 333, 700};
  const detail::Transport transport = [&](const std::string& request) {
    std::vector<std::string> answers;
    for (std::size_t k = 0; k + 1 < cuts.size(); ++k) {
      const ahuber::DenseView<double> x{&sample.x(cuts[k], 0), cuts[k + 1] - cuts[k], 3, 1, 700};
      answers.push_back(
          detail::answer(request, {x, &sample.y[cuts[k]], nullptr, &sample.groups[cuts[k]]}, pool));
    }
    return detail::combine(request, answers);
  };
  const ahuber::Fit remote = detail::fit_partitions(transport, 3, {}, pool),
                    local = ahuber::fit(sample.x, sample.y);
  for (const CovarianceType type : {CovarianceType::hc3, CovarianceType::cluster}) {
    const Matrix expected = ahuber::infer(sample.x, sample.y, local, {}, sample.request(type)).intervals();
    CHECK(detail::infer_partitions(transport, remote, {}, sample.request(type), pool)
              .intervals()
              .isApprox(expected, 1e-6));
  }
}

TEST_CASE("the thread count changes no bit of an interval") {
  const SkewedSample sample(30000);
  ahuber::Options one, three;
  one.execution.threads = 1;
  three.execution.threads = 3;
  const ahuber::Fit fit = ahuber::fit(sample.x, sample.y, one);
  for (const CovarianceType type :
       {CovarianceType::hc3, CovarianceType::cluster, CovarianceType::bootstrap}) {
    CHECK(ahuber::infer(sample.x, sample.y, fit, one, sample.request(type)).intervals() ==
          ahuber::infer(sample.x, sample.y, fit, three, sample.request(type)).intervals());
  }
}
