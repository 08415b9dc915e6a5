#pragma once

#include <utility>

#include "ahuber/detail/penalized/fitter.hpp"

namespace ahuber {
namespace detail {

/// Returns `use(fitter, storage)` for any Eigen X and y. The storage is `coefs`.
template <class Input, class Response, class Use>
auto with_fitter(const Input& x, const Eigen::DenseBase<Response>& y, const PathOptions& options,
                 Matrix& coefs, const Use& use) {
  require(y.cols() == 1, "y must be one column");
  const Vector response = y.derived().col(0).template cast<double>();
  ThreadPool pool(options.execution);
  return with_view(x, [&](const MatrixView& view) {
    PenalizedFitter fitter(dataset_of(view, response.data(), response.size(), view_of(options.weights)),
                           options, pool);
    return use(fitter, [&](Index count) { return coefs.setZero(x.cols(), count).data(); });
  });
}

}  // namespace detail

/// Penalised Huber regression along a warm-started path of alphas, for any dense or sparse Eigen matrix.
template <class Input, class Response>
PathFit fit_path(const Input& x, const Eigen::DenseBase<Response>& y, const PathOptions& options = {}) {
  Matrix coefs;
  PathFit path = detail::with_fitter(
      x, y, options, coefs,
      [](detail::PenalizedFitter& fitter, const detail::Storage& storage) { return fitter.path(storage); });
  path.coefs = std::move(coefs);
  return path;
}

/// Penalised Huber regression of y on any dense or sparse Eigen matrix. Without `options.alpha`,
/// cross-validation chooses alpha, and tau too if that is a rule.
template <class Input, class Response>
PenalizedFit fit_penalized(const Input& x, const Eigen::DenseBase<Response>& y,
                           const PenalizedOptions& options = {}) {
  if (options.alpha) {
    PenalizedOptions single = options;
    single.alphas = Vector::Constant(1, *options.alpha);
    return {fit_path(x, y, single), 0};
  }
  Matrix coefs;
  CrossValidation cv = detail::with_fitter(
      x, y, options, coefs, [](detail::PenalizedFitter& fitter, const detail::Storage& storage) {
        return fitter.cross_validate(storage);
      });
  cv.path.coefs = std::move(coefs);
  PenalizedFit fit(cv.path, cv.best);
  fit.cv = std::move(cv);
  return fit;
}

}  // namespace ahuber
