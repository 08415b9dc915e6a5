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

/// The covariance of the columns, each clipped by thresholds of its own, so that an entry depends on its two
/// columns alone. It is positive semi-definite.
template <class Derived>
Matrix huber_covariance(const Eigen::EigenBase<Derived>& x, const Execution& execution = {}) {
  return detail::with_view(
      x.derived(), [&](const MatrixView& view) { return detail::covariance_of(view, false, execution); });
}

/// `huber_covariance` with the correlations shrunk towards zero and the variances towards each other, by as
/// much as their noise warrants. It is positive definite for any number of rows, unless a column is constant.
template <class Derived>
Matrix huber_shrunk_covariance(const Eigen::EigenBase<Derived>& x, const Execution& execution = {}) {
  return detail::with_view(
      x.derived(), [&](const MatrixView& view) { return detail::covariance_of(view, true, execution); });
}

}  // namespace ahuber
