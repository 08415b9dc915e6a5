#pragma once

#include "ahuber/detail/moments/covariance.hpp"
#include "ahuber/detail/moments/mean.hpp"

namespace ahuber {

/// The Huber mean of each column of a dense or sparse matrix, with tau from the censored equation
/// sum min(r^2 / tau^2, 1) = log n.
template <class Derived>
Vector huber_column_means(const Eigen::EigenBase<Derived>& x, const Execution& execution = {}) {
  return detail::with_view(
      x.derived(), [&](const MatrixView& view) { return detail::huber_means(view, false, execution); });
}

/// The Huber mean of a vector.
template <class Derived>
double huber_mean(const Eigen::EigenBase<Derived>& x, const Execution& execution = {}) {
  detail::require(x.rows() == 1 || x.cols() == 1, "x must be a vector; use huber_column_means for a matrix");
  return detail::with_view(x.derived(), [&](const MatrixView& view) {
    return detail::huber_means(view, x.cols() != 1, execution)[0];
  });
}

/// Entry (j, k) is the Huber mean of (x_ij - x_lj)(x_ik - x_lk) / 2 over N pairs of rows, at the censoring
/// level z = N (2 log d + log n) / n. The result is symmetric but need not be positive semi-definite.
template <class Derived>
Matrix huber_covariance(const Eigen::EigenBase<Derived>& x, const Execution& execution = {}) {
  return detail::with_view(x.derived(), [&](const MatrixView& view) {
    detail::check_covariance_size(view);
    Matrix covariance(x.cols(), x.cols());
    detail::covariance_into(view, execution, covariance.data());
    return covariance;
  });
}

}  // namespace ahuber
