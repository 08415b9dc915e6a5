#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ahuber/detail/inference/assembly.hpp"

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

/// `rows` must be the ones that gave `fit` under `fit_options`.
inline Inference infer(PassRunner rows, const Fit& fit, const Options& fit_options,
                       const InferenceOptions& options, Dependence dependence) {
  const char* const changed = rows.partitioned()
                                  ? "X, y or the weights have changed since the fit: fit again, and "
                                    "persist() a collection that is shuffled or sampled"
                                  : "X, y, the weights or the options have changed since the fit: fit again";
  require(cols_of(rows.data().x) == fit.coef.size() && fit.tau > 0, changed);
  require_inference_possible(fit, fit_options.fit_intercept);
  CommonOptions layout;
  layout.weight_type = fit_options.weight_type;
  layout.fit_intercept = fit_options.fit_intercept;
  layout.truncate = fit.bounds;
  layout.check(fit.coef.size());
  UnpenalizedProblem problem = prepare_problem(std::move(rows), layout);
  require(problem.fingerprint() == fit.fingerprint && problem.rows.columns() == fit.working.huber.size(),
          changed);
  if (fit_options.tau.rule == TauRule::classical) require_classical_scale(problem.response, fit.tau);
  return InferenceAssembly(problem, fit, options, std::move(dependence))
      .assemble(options.target.value_or(targets_mean(fit_options.tau.rule) ? Target::mean : Target::huber));
}

inline Inference infer_in_memory(const Dataset& data, const Fit& fit, const Options& fit_options,
                                 const InferenceOptions& options) {
  options.check();
  const auto codes = [&](const char* name, const std::vector<std::int64_t>& labels) {
    if (!labels.empty()) require_rows(name, static_cast<Index>(labels.size()), data.rows());
    return cluster_codes(labels);
  };
  const bool clustered = options.covariance == CovarianceType::cluster;
  const auto first =
      codes("groups", options.groups.empty() && clustered ? fit_options.groups : options.groups);
  const auto second = codes("groups", options.second_groups);
  require(!clustered || !first.empty(), "cluster errors need groups");
  Dependence dependence;
  std::optional<Timeline> timeline;
  std::vector<std::int64_t> both;
  if (options.covariance == CovarianceType::hac) {
    dependence.timeline = &timeline.emplace(data, first, codes("time", options.time));
  } else if (!second.empty()) {
    both = pair_codes(first, second);
    dependence.clusters = {clusters_of(first), clusters_of(second), clusters_of(both)};
  } else if (!first.empty()) {
    dependence.clusters = {clusters_of(first)};
  }
  ThreadPool pool(fit_options.execution);
  return infer(PassRunner(data, pool), fit, fit_options, options, std::move(dependence));
}

}  // namespace ahuber::detail
