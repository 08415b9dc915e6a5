#include <doctest/doctest.h>

#include <random>

#include "ahuber/detail/distributed/protocol.hpp"
#include "ahuber/fit.hpp"

namespace unpenalized {

using ahuber::Index;
using ahuber::Matrix;
using ahuber::TauRule;
using ahuber::Vector;

struct Sample {
  Matrix x;
  Vector y;

  Sample(Index n, Index d) {
    std::mt19937_64 engine(static_cast<std::uint64_t>(n + d));
    std::student_t_distribution<double> light(30), heavy(2);
    // Rounded, so that a float copy holds the same numbers.
    x = Matrix::NullaryExpr(n, d, [&] { return std::round(1024 * light(engine)) / 1024; });
    y = x.rowwise().sum() + Vector::NullaryExpr(n, [&] { return 1 + heavy(engine); });
  }

  double largest_cosine(const ahuber::Fit& fit) const {
    const Vector residuals = (y - fit.predict(x)).array() + (fit.intercept - fit.huber_intercept);
    const Vector scores = residuals.cwiseMax(-fit.tau).cwiseMin(fit.tau).normalized();
    double largest = std::abs(scores.sum()) / std::sqrt(static_cast<double>(x.rows()));
    for (Index col = 0; col < x.cols(); ++col)
      largest = std::max(largest, std::abs(x.col(col).normalized().dot(scores)));
    return largest;
  }
};

inline ahuber::Options with(ahuber::Tau tau, int threads = 1) {
  ahuber::Options options;
  options.tau = tau;
  options.execution.threads = threads;
  return options;
}

inline const std::vector<ahuber::Tau> every_rule{TauRule::automatic, TauRule::tuning_free, TauRule::classical,
                                                 1.0, 1e-4};

TEST_CASE("every rule and solver ends at the minimiser for its tau") {
  for (const Sample& sample : {Sample(37, 1), Sample(301, 9), Sample(601, 41)}) {
    for (const ahuber::Tau tau : every_rule) {
      const ahuber::Fit fit = ahuber::fit(sample.x, sample.y, with(tau));
      CHECK(fit.converged());
      CHECK(sample.largest_cosine(fit) < 1e-6);
    }
    ahuber::Options irls = with(1.0);
    irls.solver = ahuber::Solver::irls;
    CHECK(sample.largest_cosine(ahuber::fit(sample.x, sample.y, irls)) < 1e-6);
  }
}

TEST_CASE("every kind of Eigen input gives the same fit") {
  // The second is too large for its tiles to be kept.
  for (const Sample& sample : {Sample(203, 11), Sample(14001, 19)}) {
    const ahuber::Options options = with(TauRule::tuning_free);
    const Vector expected = ahuber::fit(sample.x, sample.y, options).coef;
    const auto same = [&](const auto& x) {
      return ahuber::fit(x, sample.y, options).coef.isApprox(expected, 1e-7);
    };
    CHECK(same(Eigen::MatrixXf(sample.x.cast<float>())));
    CHECK(same(Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>(sample.x)));
    CHECK(
        same(Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>(sample.x.cast<float>())));
    CHECK(same(sample.x.array() + 5));
    Eigen::SparseMatrix<double> sparse = sample.x.sparseView();
    CHECK(same(sparse));
    sparse.reserve(Eigen::VectorXi::Constant(sparse.cols(), 3));
    CHECK(same(sparse));
    CHECK(same(Eigen::SparseMatrix<float, Eigen::RowMajor, std::int64_t>(sparse.cast<float>())));
  }
}

TEST_CASE("dependent columns and wide data are fitted") {
  Sample sample(120, 6);
  sample.x.col(4) = sample.x.col(0) - sample.x.col(1);
  sample.x.col(5) = sample.x.col(2) + 1e-7 * sample.x.col(5);
  const ahuber::Fit fit = ahuber::fit(sample.x, sample.y);
  CHECK(fit.aliased == std::vector<Index>{4});
  CHECK(sample.largest_cosine(fit) < 1e-6);
  const Sample wide(9, 300);
  CHECK(ahuber::fit(wide.x, wide.y).predict(wide.x).isApprox(wide.y, 1e-7));
}

TEST_CASE("bad input is refused by name") {
  Sample sample(50, 3);
  CHECK_THROWS_WITH_AS(ahuber::fit(sample.x, sample.y.head(49)), "y has 49 rows but X has 50",
                       ahuber::InvalidArgument);
  CHECK_THROWS_WITH(ahuber::fit(sample.x, sample.y, with(-1.0)), "tau must be positive");
  CHECK_THROWS_WITH(ahuber::fit(Matrix(0, 3), Vector()), "X and y have no rows");
  CHECK_THROWS_AS(ahuber::fit(Eigen::SparseMatrix<double>(50, 200000), sample.y), ahuber::TooLarge);
  sample.x(7, 2) = ahuber::infinity;
  CHECK_THROWS_WITH(ahuber::fit(sample.x, sample.y), "X has inf at row 7, column 2");
}

TEST_CASE("partitions give the fit in memory") {
  namespace detail = ahuber::detail;
  const Sample sample(1500, 4);
  detail::ThreadPool pool({1, {}});
  const auto send = [&](const std::string& request) {
    std::vector<std::string> answers;
    for (const auto& [first, count] : {std::pair<Index, Index>{0, 3}, {3, 0}, {3, 1497}}) {
      const ahuber::DenseView<double> rows{sample.x.data() + first, count, 4, 1, 1500};
      answers.push_back(detail::answer(request, {rows, sample.y.data() + first}, pool));
    }
    return detail::combine(request, answers);
  };
  for (const ahuber::Tau tau : every_rule) {
    ahuber::Options options = with(tau);
    options.truncate = 2.0;
    const ahuber::Fit expected = ahuber::fit(sample.x, sample.y, options);
    CHECK(detail::fit_partitions(send, 4, options, pool).coef.isApprox(expected.coef, 1e-6));
  }
}

TEST_CASE("the thread count changes no bit of a fit") {
  const Sample sample(9000, 31);
  ahuber::Options serial = with(TauRule::automatic), parallel = with(TauRule::automatic, 3);
  CHECK(ahuber::fit(sample.x, sample.y, serial).coef == ahuber::fit(sample.x, sample.y, parallel).coef);
  serial.truncate = parallel.truncate = 2.0;
  const Matrix x = sample.x.topLeftCorner(1100, 3), responses = sample.x.topRightCorner(1100, 13);
  CHECK(ahuber::fit_many(x, responses, serial).back().coef ==
        ahuber::fit_many(x, responses, parallel).back().coef);
}

TEST_CASE("whole weights equal repeated rows, and sampling weights have no scale") {
  const Sample sample(150, 4);
  std::vector<Index> repeated;
  Vector counts(150);
  for (Index row = 0; row < 150; ++row) {
    counts[row] = static_cast<double>(row % 4);
    repeated.insert(repeated.end(), row % 4, row);
  }
  const Matrix x = sample.x(repeated, Eigen::seqN(0, 4));
  for (const ahuber::Tau tau : every_rule) {
    ahuber::Options options = with(tau);
    const ahuber::Fit expected = ahuber::fit(x, sample.y(repeated), options);
    options.weights = counts;
    const Vector sampled = ahuber::fit(sample.x, sample.y, options).coef;
    options.weights = 1e6 * counts;
    CHECK(ahuber::fit(sample.x, sample.y, options).coef.isApprox(sampled, 1e-6));
    options.weights = counts;
    options.weight_type = ahuber::WeightType::frequency;
    const ahuber::Fit weighted = ahuber::fit(sample.x, sample.y, options);
    CHECK(weighted.coef.isApprox(expected.coef, 1e-6));
    CHECK(weighted.tau == doctest::Approx(expected.tau).epsilon(1e-6));
  }
}

TEST_CASE("a fit with no intercept passes through the origin and is optimal there") {
  const Sample sample(301, 9);
  for (const ahuber::Tau tau :
       {ahuber::Tau(TauRule::classical), ahuber::Tau(1.0), ahuber::Tau(ahuber::infinity)}) {
    ahuber::Options options = with(tau);
    options.fit_intercept = false;
    const ahuber::Fit fit = ahuber::fit(sample.x, sample.y, options);
    const Vector scores = (sample.y - sample.x * fit.coef).cwiseMax(-fit.tau).cwiseMin(fit.tau).normalized();
    CHECK(fit.intercept == 0);
    CHECK((sample.x.colwise().normalized().transpose() * scores).cwiseAbs().maxCoeff() < 1e-7);
    CHECK(scores.sum() > 1);
  }
}

}  // namespace unpenalized
