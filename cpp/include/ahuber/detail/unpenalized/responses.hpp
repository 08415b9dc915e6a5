#pragma once

#include <optional>
#include <vector>

#include "ahuber/detail/unpenalized/wide.hpp"

namespace ahuber::detail {

/// Fits `count` responses that follow one another from `data.y`, sharing all work on X.
inline std::vector<Fit> fit_responses(const Dataset& data, Index count, const Options& options,
                                      ThreadPool& pool) {
  options.check(cols_of(data.x));
  std::optional<WideDesign> wide;
  Options direct = options;
  if (WideDesign::suits(data.x)) {
    wide.emplace(data, options, pool);
    direct.truncate = {};
  }
  UnpenalizedProblem first =
      prepare_problem(PassRunner({wide ? wide->products() : data.x, data.y, data.weights}, pool), direct);
  if (wide) wide->describe(first, data.x);
  std::vector<Fit> fits(count);
  const auto task = [&](Index k, int) {
    if (count == 1) {
      fits[k] = fit_problem(first, direct);
    } else {
      UnpenalizedProblem problem = with_response(first, data.y + k * data.rows(), direct.weight_type);
      fits[k] = fit_problem(problem, direct);
    }
    if (wide) wide->restore(fits[k]);
  };
  // A few responses use the threads better within each fit than across them.
  pool.run(count, task, count > 1 && count >= 4 * Index{pool.size()});
  return fits;
}

}  // namespace ahuber::detail
