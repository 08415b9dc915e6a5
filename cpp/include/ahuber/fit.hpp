#pragma once

#include <string>
#include <vector>

#include "ahuber/detail/unpenalized/responses.hpp"

namespace ahuber {

/// Fits each column of `responses` with its own threshold, sharing the work on X.
template <class Input, class Responses>
std::vector<Fit> fit_many(const Input& x, const Eigen::DenseBase<Responses>& responses,
                          const Options& options = {}) {
  const Matrix y = responses.derived().template cast<double>();
  detail::require(y.cols() > 0, "y has no columns");
  detail::ThreadPool pool(options.execution);
  return detail::with_view(x, [&](const MatrixView& view) {
    const detail::Dataset data =
        detail::dataset_of(view, y.data(), y.rows(), detail::view_of(options.weights));
    return detail::fit_responses(data, y.cols(), options, pool);
  });
}

/// Adaptive Huber regression of y on any dense or sparse Eigen matrix. X is not copied if it is dense.
template <class Input, class Response>
Fit fit(const Input& x, const Eigen::DenseBase<Response>& y, const Options& options = {}) {
  detail::require(y.cols() == 1, "y must be one column; fit_many takes several");
  return std::move(fit_many(x, y, options).front());
}

}  // namespace ahuber
