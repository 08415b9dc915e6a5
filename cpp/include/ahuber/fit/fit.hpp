#pragma once

#include <string>
#include <vector>

#include "ahuber/fit/wide.hpp"

namespace ahuber {
namespace detail {

/// Fits `count` responses that follow one another from `data.y`, sharing all work on X.
inline std::vector<Fit> fit_responses(const Dataset& data, Index count, const Options& options, Team& team) {
  options.check(cols_of(data.x));
  std::optional<WideDesign> wide;
  Options direct = options;
  if (WideDesign::suits(data.x)) {
    wide.emplace(data, options, team);
    direct.truncate = {};
  }
  Regression first =
      prepare_regression(Rows({wide ? wide->products() : data.x, data.y, data.weights}, team), direct);
  std::vector<Fit> fits(count);
  const auto task = [&](Index k, int) {
    if (count == 1) {
      fits[k] = fit_regression(first, direct);
    } else {
      Regression problem = with_response(first, data.y + k * data.rows(), direct.weight_type);
      fits[k] = fit_regression(problem, direct);
    }
    if (wide) wide->restore(fits[k]);
  };
  // A few responses use the threads better within each fit than across them.
  team.run(count, task, count > 1 && count >= 4 * Index{team.size()});
  return fits;
}

}  // namespace detail

/// Fits each column of `responses` with its own threshold, sharing the work on X.
template <class Input, class Responses>
std::vector<Fit> fit_many(const Input& x, const Eigen::DenseBase<Responses>& responses,
                          const Options& options = {}) {
  const Matrix y = responses.derived().template cast<double>();
  detail::require(y.cols() > 0, "y has no columns");
  detail::Team team(options.execution);
  return detail::with_view(x, [&](const MatrixView& view) {
    const detail::Dataset data =
        detail::dataset_of(view, y.data(), y.rows(), detail::view_of(options.weights));
    return detail::fit_responses(data, y.cols(), options, team);
  });
}

/// Adaptive Huber regression of y on any dense or sparse Eigen matrix. X is not copied if it is dense.
template <class Input, class Response>
Fit fit(const Input& x, const Eigen::DenseBase<Response>& y, const Options& options = {}) {
  detail::require(y.cols() == 1, "y must be one column; fit_many takes several");
  return std::move(fit_many(x, y, options).front());
}

}  // namespace ahuber
