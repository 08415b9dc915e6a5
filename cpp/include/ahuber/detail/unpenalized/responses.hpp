#pragma once

#include <optional>
#include <vector>

#include "ahuber/detail/unpenalized/level_effects.hpp"
#include "ahuber/detail/unpenalized/wide.hpp"

namespace ahuber::detail {

/// A few responses use the threads better within each than across them.
template <class Task>
void run_responses(Index count, const Task& task, ThreadPool& pool) {
  pool.run(count, task, count > 1 && count >= 4 * Index{pool.size()});
}

/// Returns `fit_one(y)` for `count` responses that follow one another from `data.y`.
template <class FitOne>
std::vector<Fit> for_each_response(const Dataset& data, Index count, ThreadPool& pool,
                                   const FitOne& fit_one) {
  std::vector<Fit> fits(count);
  run_responses(count, [&](Index k, int) { fits[k] = fit_one(data.y + k * data.rows()); }, pool);
  return fits;
}

inline std::vector<Fit> fit_absorbed(const Dataset& data, Index count, const Options& options,
                                     ThreadPool& pool) {
  if (!options.groups.empty()) require_rows("groups", static_cast<Index>(options.groups.size()), data.rows());
  const AbsorbedRows rows(data, options.absorb, options, pool);
  const LevelEffects levels(rows);
  const Options of_kept_rows{{options}, rows.layout().select(options.groups), {}};
  return for_each_response(data, count, pool, [&](const double* y) {
    Vector medians;
    Fit fit = fit_problem(rows.problem(y, medians), of_kept_rows);
    fit.effects = levels.blank();
    levels.fill(fit.effects, &FactorEffects::values, rows.effects(fit.working.mean, fit.coef, medians), y,
                fit.coef);
    levels.fill(fit.effects, &FactorEffects::huber_values,
                rows.effects(fit.working.huber, fit.huber_coef, medians), y, fit.huber_coef);
    return fit;
  });
}

/// Fits `count` responses that follow one another from `data.y`, sharing all work on X.
inline std::vector<Fit> fit_responses(const Dataset& data, Index count, const Options& options,
                                      ThreadPool& pool) {
  options.check(cols_of(data.x));
  if (options.absorb.cols() > 0) return fit_absorbed(data, count, options, pool);
  std::optional<WideDesign> wide;
  Options direct = options;
  if (WideDesign::suits(data.x)) {
    wide.emplace(data, options, pool);
    direct.truncate = {};
  }
  UnpenalizedProblem first =
      prepare_problem(PassRunner({wide ? wide->products() : data.x, data.y, data.weights}, pool), direct);
  if (wide) wide->describe(first, data.x);
  return for_each_response(data, count, pool, [&](const double* y) {
    Fit fit = fit_problem(count > 1 ? with_response(first, y, direct.weight_type) : std::move(first), direct);
    if (wide) wide->restore(fit);
    return fit;
  });
}

}  // namespace ahuber::detail
