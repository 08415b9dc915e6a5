// Covariances are held as roots R, with V = R R', so that a combination's error loses no digits.
#pragma once

#include <Eigen/Eigenvalues>
#include <utility>

#include "ahuber/detail/linalg/cholesky.hpp"
#include "ahuber/detail/linalg/outer_sum.hpp"
#include "ahuber/detail/linalg/product.hpp"

namespace ahuber::detail {

/// Factors the positive semi-definite matrix in the upper triangle of `covariance`.
inline Cholesky factor_covariance(Matrix covariance, ThreadPool& pool) {
  constexpr double rounding = 1e-14;
  Vector least_pivots = rounding * covariance.diagonal();
  return {std::move(covariance), std::move(least_pivots), pool};
}

inline Matrix root_of(Matrix covariance, ThreadPool& pool) {
  return factor_covariance(std::move(covariance), pool).lower_root();
}

/// R R', in the upper triangle.
inline Matrix outer_square(const Matrix& root, ThreadPool& pool) {
  OuterSum sum(root.rows(), pool);
  for (Index col = 0; col < root.cols(); ++col) sum.add(root.col(col).data());
  return sum.finish();
}

/// A root of `added` - `removed`, from their upper triangles. Negative eigenvalues count as zero (Cameron,
/// Gelbach and Miller 2011). They are those of R V R', where `metric` is R'R, so that neither the columns'
/// units, centres nor coding matter.
inline Matrix root_of_difference(const Matrix& added, const Matrix& removed, const Cholesky& metric,
                                 ThreadPool& pool) {
  const Vector scales = (added.diagonal().array() > 0).select(added.diagonal().cwiseSqrt(), 1.0);
  const Matrix difference = (added - removed).selfadjointView<Eigen::Upper>();
  Matrix scaled = scales.cwiseInverse().asDiagonal() * difference * scales.cwiseInverse().asDiagonal();
  if (Cholesky(scaled, Vector::Zero(scales.size()), pool).rank() == (added.diagonal().array() > 0).count())
    return scales.asDiagonal() * root_of(std::move(scaled), pool);
  const Matrix lower = Cholesky(metric).lower_root();
  const Eigen::SelfAdjointEigenSolver<Matrix> spectrum(
      product(product(difference, lower, pool).transpose(), lower, pool));
  return product(metric.inverse_root(pool),
                 spectrum.eigenvectors() * spectrum.eigenvalues().cwiseMax(0.0).cwiseSqrt().asDiagonal(),
                 pool);
}

}  // namespace ahuber::detail
