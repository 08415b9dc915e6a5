// One contract for every kind of matrix: each operation of a `Block` equals plain algebra on the working
// design.
#include <doctest/doctest.h>

#include <Eigen/Cholesky>
#include <random>

#include "ahuber/detail/rows/scans.hpp"

namespace designs {

namespace detail = ahuber::detail;
using ahuber::Index;
using ahuber::Matrix;
using ahuber::Vector;

/// Runs every operation on every block, and gathers the results.
struct EveryOperation {
  Matrix coefs;
  detail::DesignMatrix whitener, loadings;
  Matrix* fitted;
  Vector* leverages;

  struct Summary {
    Matrix cross, by_slot, gram, single_gram, single_cross, signed_gram;
    Vector largest;

    void merge(const Summary& other) {
      cross += other.cross;
      by_slot += other.by_slot;
      gram += other.gram;
      single_gram += other.single_gram;
      single_cross += other.single_cross;
      signed_gram += other.signed_gram;
      largest = largest.cwiseMax(other.largest);
    }
  };

  Summary start(Index columns) const {
    const Matrix square = Matrix::Zero(columns, columns);
    return {Matrix::Zero(columns, coefs.cols()),
            Matrix::Zero(columns, 2),
            square,
            square,
            Matrix::Zero(columns, coefs.cols()),
            square,
            Vector::Zero(coefs.cols())};
  }
  detail::PassCost cost(Index /*columns*/) const { return {coefs.cols(), 0}; }

  void add(detail::Block& block, Summary& summary) const {
    double* values = block.scratch(coefs.cols());
    block.multiply(coefs, values, detail::Precision::single);
    for (Index k = 0; k < coefs.cols(); ++k) {
      for (Index row = 0; row < block.size; ++row) values[k * block.stride + row] *= block.weights[row];
    }
    block.add_cross(values, summary.single_cross, detail::Precision::single);
    block.add_gram(block.y, detail::Precision::single, summary.signed_gram);
    block.multiply(coefs, values);
    for (Index k = 0; k < coefs.cols(); ++k)
      std::copy_n(values + k * block.stride, block.count, &(*fitted)(block.first_row, k));
    block.residuals(coefs, values);
    block.add_cross(values, summary.cross);
    std::vector<Index> slots(block.size);
    for (Index row = 0; row < block.size; ++row) slots[row] = (block.first_row + row) % 3 - 1;
    block.add_to_columns(block.weights, slots.data(), summary.by_slot);
    block.add_gram(block.weights, detail::Precision::full, summary.gram);
    block.add_gram(block.weights, detail::Precision::single, summary.single_gram);
    block.raise_to_largest(block.weights, loadings, summary.largest.data());
    block.leverages(whitener, values);
    std::copy_n(values, block.count, leverages->data() + block.first_row);
  }
};

struct Case {
  Matrix x, design, coefs;
  Vector y, weights;
  detail::WorkingCoordinates coordinates;

  Case(Index n, Index d, Index vectors, bool intercept, bool transformed) {
    std::mt19937_64 engine(static_cast<std::uint64_t>(n * d));
    // Quarters, so that a float copy holds the same numbers, and some of them zero.
    const auto draw = [&] { return static_cast<double>(engine() % 9) / 4 - 1; };
    x = Matrix::NullaryExpr(n, d, draw);
    y = Vector::NullaryExpr(n, draw);
    weights = Vector::NullaryExpr(n, draw).cwiseMax(0.0);
    coordinates = {intercept, {}, Vector::LinSpaced(d, 0, 0.3), Vector::LinSpaced(d, 0.5, 2)};
    if (transformed) coordinates.bounds = {Vector::Constant(d, -0.6), Vector::Constant(d, 0.8)};
    const Matrix clipped = transformed ? Matrix(x.cwiseMax(-0.6).cwiseMin(0.8)) : x;
    design = Matrix::Ones(n, coordinates.size());
    design.rightCols(d) =
        (clipped.rowwise() - coordinates.centre.transpose()) * coordinates.scale.asDiagonal();
    if (transformed) {
      coordinates.derived = {design.cols() - 1};
      coordinates.combinations = Vector::LinSpaced(design.cols(), 0.25, 1);
      design.rightCols(1) = (design * coordinates.combinations).eval();
    }
    coefs = Matrix::NullaryExpr(design.cols(), vectors, draw);
  }

  /// Returns the fingerprint.
  std::uint64_t check(const ahuber::MatrixView& view, bool keep_tiles) const {
    detail::ThreadPool pool({2, {}});
    detail::PassRunner rows({view, y.data(), weights.data()}, pool);
    rows.set_coordinates(coordinates, keep_tiles);
    const Matrix gram = design.transpose() * weights.asDiagonal() * design;
    const detail::Cholesky factor(gram, Vector::Zero(gram.cols()), pool);
    Matrix fitted(x.rows(), coefs.cols());
    Vector leverages(x.rows());
    const auto run = [&](detail::Precision precision) {
      const detail::Design& kind = rows.design();
      return rows.run_in_memory(
          EveryOperation{coefs, kind.whitener(factor.inverse_root(pool), factor.inverse(pool), precision),
                         kind.loadings(coefs, precision), &fitted, &leverages});
    };
    const Vector single_largest = run(detail::Precision::single).largest, single_leverages = leverages;
    const auto sums = run(detail::Precision::full);

    CHECK(fitted.isApprox(design * coefs, 1e-12));
    const Matrix residuals = weights.cwiseSign().asDiagonal() * ((-fitted).colwise() + y);
    CHECK(sums.cross.isApprox(design.transpose() * residuals, 1e-12));
    const Matrix slots = Matrix::NullaryExpr(
        x.rows(), 2, [&](Index row, Index slot) { return row % 3 - 1 == slot ? weights[row] : 0; });
    CHECK(sums.by_slot.isApprox(design.transpose() * slots, 1e-12));
    CHECK(Matrix(sums.gram.selfadjointView<Eigen::Upper>()).isApprox(gram, 1e-12));
    CHECK(Matrix(sums.single_gram.selfadjointView<Eigen::Upper>()).isApprox(gram, 1e-5));
    CHECK(sums.single_cross.isApprox(gram * coefs, 1e-5));
    const Matrix signed_gram = design.transpose() * y.cwiseProduct(weights.cwiseSign()).asDiagonal() * design;
    CHECK(Matrix(sums.signed_gram.selfadjointView<Eigen::Upper>()).isApprox(signed_gram, 1e-4));
    const Matrix whitened = gram.llt().matrixL().solve(design.transpose());
    CHECK(leverages.isApprox(whitened.colwise().squaredNorm().transpose(), 1e-9));
    CHECK(single_leverages.isApprox(leverages, 1e-3));
    const Vector largest = (weights.asDiagonal() * fitted.cwiseAbs2()).colwise().maxCoeff();
    CHECK(sums.largest.isApprox(largest, 1e-12));
    CHECK(single_largest.isApprox(largest, 1e-5));

    const std::uint64_t hash = detail::fingerprint(view, pool);
    CHECK(rows.run(detail::GramPass{detail::Precision::full, true}).fingerprint == hash);
    return hash;
  }

  void check_every_kind() const {
    const auto of = [&](const auto& matrix, bool keep_tiles = false) {
      return detail::with_view(matrix,
                               [&](const ahuber::MatrixView& view) { return check(view, keep_tiles); });
    };
    const std::uint64_t dense = of(x);
    CHECK(of(x, true) == dense);
    CHECK(of(Eigen::MatrixXf(x.cast<float>())) == dense);
    CHECK(of(Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>(x)) == dense);
    CHECK(of(Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>(x.cast<float>())) ==
          dense);
    const Matrix reversed = x.reverse();
    CHECK(check(ahuber::DenseView<double>{&reversed(x.rows() - 1, x.cols() - 1), x.rows(), x.cols(), -1,
                                          -x.rows()},
                false) == dense);
    const Eigen::SparseMatrix<double> sparse = x.sparseView();
    CHECK(of(sparse) == of(Eigen::SparseMatrix<float, Eigen::RowMajor, std::int64_t>(sparse.cast<float>())));
  }
};

TEST_CASE("every kind of matrix keeps the contract of a block") {
  for (const bool intercept : {true, false}) {
    for (const bool transformed : {false, true}) {
      // One or two vectors are streamed from the caller's memory, and more go through a tile.
      Case(1101, 11, 2, intercept, transformed).check_every_kind();
      Case(70, 3, 7, intercept, transformed).check_every_kind();
    }
  }
  Case(700, 37, 1, true, false).check_every_kind();
}

}  // namespace designs
