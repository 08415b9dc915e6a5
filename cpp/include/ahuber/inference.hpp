#pragma once

#include <vector>

#include "ahuber/detail/inference/responses.hpp"

namespace ahuber {

/// Standard errors, intervals and tests for `fitted`, which `fit(x, y, fit_options)` returned. Throws
/// `NoInference` when the data cannot support them, and `InvalidArgument` when they are not the fit's data.
template <class Input, class Response>
Inference infer(const Input& x, const Eigen::DenseBase<Response>& y, const Fit& fitted,
                const Options& fit_options = {}, const InferenceOptions& options = {}) {
  detail::require(y.cols() == 1, "y must be one column");
  const Matrix response = y.derived().template cast<double>();
  return detail::with_view(x, [&](const MatrixView& view) {
    return detail::infer_in_memory(
        detail::dataset_of(view, response.data(), response.rows(), detail::view_of(fit_options.weights)),
        fitted, fit_options, options);
  });
}

/// The same for each column of `responses`, which gave `fits` in `fit_many`. A response that cannot be tested
/// gets the reason in place of its inference. It takes neither absorbed effects nor the bootstrap.
template <class Input, class Responses>
std::vector<InferenceAttempt> infer_many(const Input& x, const Eigen::DenseBase<Responses>& responses,
                                         const std::vector<Fit>& fits, const Options& fit_options = {},
                                         const InferenceOptions& options = {}) {
  const Matrix y = responses.derived().template cast<double>();
  detail::require(!fits.empty() && y.cols() == static_cast<Index>(fits.size()),
                  "y must have a column for each fit");
  return detail::with_view(x, [&](const MatrixView& view) {
    return detail::infer_responses(
        detail::dataset_of(view, y.data(), y.rows(), detail::view_of(fit_options.weights)), fits, fit_options,
        options);
  });
}

}  // namespace ahuber
