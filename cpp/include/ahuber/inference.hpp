#pragma once

#include "ahuber/detail/inference/infer.hpp"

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

}  // namespace ahuber
