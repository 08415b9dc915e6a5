#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ahuber/detail/inference/assembly.hpp"
#include "ahuber/detail/unpenalized/level_effects.hpp"

namespace ahuber::detail {

/// What the fit alone can tell, before any pass over the rows.
inline void require_inference_possible(const Fit& fit, bool intercept) {
  if (fit.coef.size() > most_inference_columns) {
    throw TooLarge("X has " + std::to_string(fit.coef.size()) +
                   " columns, and standard errors take at most " + std::to_string(most_inference_columns) +
                   ": select columns with fit_penalized");
  }
  if (fit.n < static_cast<double>(fit.rank) + 1 || fit.working.huber.size() == 0) {
    throw NoInference("standard errors need more rows than parameters, but there are " + whole(fit.n) +
                      " rows for " + std::to_string(fit.coef.size() + (intercept ? 1 : 0)) + " parameters" +
                      (fit.aliased.empty() ? "" : ", which leaves some columns aliased"));
  }
}

/// With over half of the rows fitted exactly, the median residual is 0, and the rows inside tau show no
/// noise.
inline void require_classical_scale(const Response& response, double tau) {
  constexpr double vanished_beside_ties = 1e-6, vanished_in_floors = 200;
  if (tau > vanished_in_floors * response.least_tau() &&
      (response.tied_weight == 0 || tau > vanished_beside_ties * response.scale))
    return;
  throw NoInference(
      "the fit is exact on over half of the rows, so the classical tau is zero and shows no noise; use "
      "tau=\"auto\"");
}

inline void require_unchanged(bool same, bool partitioned) {
  require(same, partitioned ? "X, y or the weights have changed since the fit: fit again, and persist() a "
                              "collection that is shuffled or sampled"
                            : "X, y, the weights or the options have changed since the fit: fit again");
}

inline void require_same_shape(const PassRunner& rows, const Fit& fit, const Options& fit_options) {
  require_unchanged(cols_of(rows.data().x) == fit.coef.size() && fit.tau > 0, rows.partitioned());
  require_inference_possible(fit, fit_options.fit_intercept && fit_options.absorb.cols() == 0);
}

/// The problem that gave `fit`, once `rows` are shown to be the same.
inline UnpenalizedProblem resume_problem(PassRunner rows, const Fit& fit, const Options& fit_options) {
  require_same_shape(rows, fit, fit_options);
  const Preparation* kept = fit.working.preparation.get();
  require_unchanged(kept != nullptr && kept->gram->coordinates.intercept == fit_options.fit_intercept &&
                        rows.run(FingerprintPass{}).fingerprint == fit.fingerprint,
                    rows.partitioned());
  rows.set_coordinates(kept->gram->coordinates);
  return kept->with(std::move(rows));
}

inline Inference infer(UnpenalizedProblem problem, const Fit& fit, const Options& fit_options,
                       const InferenceOptions& options, Dependence dependence) {
  if (fit_options.tau.rule == TauRule::classical) require_classical_scale(problem.response, fit.tau);
  return InferenceAssembly(problem, fit, options, std::move(dependence))
      .assemble(options.target.value_or(targets_mean(fit_options.tau.rule) ? Target::mean : Target::huber));
}

/// Each row's group, if the absorbed groups are many and small; else nothing. Resampling the rows of groups
/// of T inflates variances by T / (T - 2), since each refit spends a row of every group on its effect.
inline std::vector<std::int64_t> small_groups(const EffectLayout& layout) {
  constexpr Index many = 20, small_size = 20;
  if (layout.groups < many || layout.rows() >= small_size * layout.groups) return {};
  std::vector<std::int64_t> codes(layout.rows());
  layout.for_each_group(0, layout.rows(), [&](Index group, Index begin, Index end) {
    std::fill(codes.begin() + begin, codes.begin() + end, group);
  });
  return codes;
}

/// Prepares rows in memory as they were for `fit`, and returns `use(problem, dependence)`.
template <class Use>
auto with_prepared_rows(const Dataset& data, const Fit& fit, const Options& fit_options,
                        const InferenceOptions& options, const Use& use) {
  options.check();
  const auto codes = [&](const char* name, const std::vector<std::int64_t>& labels) {
    if (!labels.empty()) require_rows(name, static_cast<Index>(labels.size()), data.rows());
    return cluster_codes(labels);
  };
  const bool clustered = options.covariance == CovarianceType::cluster;
  auto first = codes("groups", options.groups.empty() && clustered ? fit_options.groups : options.groups);
  auto second = codes("groups", options.second_groups);
  require(!clustered || !first.empty(), "cluster errors need groups");
  ThreadPool pool(fit_options.execution);
  PassRunner rows(data, pool);
  std::optional<Timeline> timeline;
  if (options.covariance == CovarianceType::hac) timeline.emplace(data, first, codes("time", options.time));
  std::optional<AbsorbedRows> absorbed;
  if (fit_options.absorb.cols() > 0) {
    if (fit.coef.size() == 0)
      throw NoInference("absorbed effects have no standard errors, and there are no slopes");
    require_same_shape(rows, fit, fit_options);
    CommonOptions as_fitted = fit_options;
    as_fitted.truncate = fit.bounds;
    const EffectLayout& layout = absorbed.emplace(data, fit_options.absorb, as_fitted, pool).layout();
    require_unchanged(fit.effects.empty() || fit.effects.fingerprint == fingerprint(layout), false);
    first = layout.select(first);
    second = layout.select(second);
    if (timeline) timeline->select(layout);
    if (options.covariance == CovarianceType::bootstrap && first.empty()) first = small_groups(layout);
  }

  Dependence dependence;
  std::vector<std::int64_t> both;
  if (timeline) {
    dependence.timeline = &*timeline;
  } else if (!second.empty()) {
    both = pair_codes(first, second);
    dependence.clusters = {clusters_of(first), clusters_of(second), clusters_of(both)};
  } else if (!first.empty()) {
    dependence.clusters = {clusters_of(first)};
  }
  if (!absorbed) return use(resume_problem(std::move(rows), fit, fit_options), dependence);
  Vector medians;
  UnpenalizedProblem problem = absorbed->problem(data.y, medians);
  require_unchanged(
      problem.fingerprint() == fit.fingerprint && problem.rows.columns() == fit.working.huber.size(), false);
  return use(std::move(problem), dependence);
}

inline Inference infer_in_memory(const Dataset& data, const Fit& fit, const Options& fit_options,
                                 const InferenceOptions& options) {
  return with_prepared_rows(data, fit, fit_options, options,
                            [&](UnpenalizedProblem problem, const Dependence& dependence) {
                              return infer(std::move(problem), fit, fit_options, options, dependence);
                            });
}

}  // namespace ahuber::detail
