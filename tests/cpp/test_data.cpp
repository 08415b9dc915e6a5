#include <doctest/doctest.h>

#include <cstdint>

#include "ahuber/detail/data/predict.hpp"
#include "ahuber/detail/data/sample_size.hpp"

namespace data_tests {

using namespace ahuber;
using namespace ahuber::detail;

/// What every view of `expected` must do.
void check_view(const MatrixView& view, const Matrix& expected) {
  ThreadPool pool;
  Matrix seen = Matrix::Zero(rows_of(view), cols_of(view));
  for_each_entry(view, pool, [&](Index row, Index col, double value) { seen(row, col) += value; });
  REQUIRE(seen == expected);

  const Vector coef = Vector::Random(expected.cols());
  const Bounds bounds{Vector::Constant(coef.size(), 1), Vector::Constant(coef.size(), 5)};
  Vector predictions(expected.rows());
  predict_into(view, coef, Vector::Constant(1, 2), bounds, {}, predictions.data());
  for (Index row = 0; row < expected.rows(); ++row) {
    CHECK(predictions[row] == doctest::Approx(2 + expected.row(row).cwiseMax(1).cwiseMin(5).dot(coef)));
  }
}

TEST_CASE("every kind of matrix has the same entries and predictions") {
  const Matrix x = (9 * Matrix::Random(19, 11)).array().round().max(-1) + 1;
  const auto check = [&](const auto& held) {
    with_view(held, [&](const MatrixView& view) { check_view(view, x); });
  };
  check(x);
  check(Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>(x.cast<float>()));
  check(x.cast<int>());
  check_view(DenseView<double>{&x(18, 10), 19, 11, -1, -19}, x.reverse());
  Eigen::SparseMatrix<double> sparse = x.sparseView();
  check(sparse);
  check(Eigen::SparseMatrix<float, Eigen::RowMajor, std::int64_t>(sparse.cast<float>()));
  sparse.reserve(Eigen::VectorXi::Constant(11, 3));
  REQUIRE_FALSE(sparse.isCompressed());
  check(sparse);
}

TEST_CASE("n counts rows, or the total of frequency weights if that is more") {
  CHECK(sample_size(10, 500, WeightType::sampling) == 10);
  CHECK(sample_size(10, 500, WeightType::frequency) == 500);
  CHECK(sample_size(10, 1, WeightType::frequency) == 10);
}

}  // namespace data_tests
