// Covariances are held as roots R, with V = R R', so that a combination's error loses no digits.
#pragma once

#include <Eigen/Eigenvalues>
#include <utility>

#include "ahuber/detail/linalg/cholesky.hpp"
#include "ahuber/detail/linalg/outer_sum.hpp"

namespace ahuber::detail {

/// `map` of each column of a root of the positive semi-definite matrix in the upper triangle of `middle`.
template <class Map>
Matrix mapped_root(Matrix middle, Index rows, ThreadPool& pool, const Map& map) {
  constexpr double rounding = 1e-14;
  const Vector least_pivots = rounding * middle.diagonal();
  const Cholesky factor(std::move(middle), least_pivots, pool);
  Matrix root(rows, factor.size());
  pool.run(root.cols(), [&](Index col, int) { root.col(col) = map(factor.root_row(col)); }, rows > 64);
  return root;
}

inline Matrix root_of(Matrix covariance, ThreadPool& pool) {
  const Index size = covariance.rows();
  return mapped_root(std::move(covariance), size, pool, [](Vector column) { return column; });
}

/// R R', in the upper triangle.
inline Matrix outer_square(const Matrix& root, ThreadPool& pool) {
  OuterSum sum(root.rows(), pool);
  for (Index col = 0; col < root.cols(); ++col) sum.add(root.col(col).data());
  return sum.finish();
}

/// A root of `added` - `removed`, from their upper triangles. Negative eigenvalues count as zero (Cameron,
/// Gelbach and Miller 2011), with each variable scaled by its `added` variance so that units do not matter.
inline Matrix root_of_difference(const Matrix& added, const Matrix& removed, ThreadPool& pool) {
  const Vector scales = (added.diagonal().array() > 0).select(added.diagonal().cwiseSqrt(), 1.0);
  Matrix scaled = (added - removed).selfadjointView<Eigen::Upper>();
  scaled = scales.cwiseInverse().asDiagonal() * scaled * scales.cwiseInverse().asDiagonal();
  if (Cholesky(scaled, Vector::Zero(scales.size()), pool).rank() == (added.diagonal().array() > 0).count())
    return scales.asDiagonal() * root_of(std::move(scaled), pool);
  const Eigen::SelfAdjointEigenSolver<Matrix> spectrum(scaled);
  return scales.asDiagonal() * spectrum.eigenvectors() *
         spectrum.eigenvalues().cwiseMax(0.0).cwiseSqrt().asDiagonal();
}

}  // namespace ahuber::detail
