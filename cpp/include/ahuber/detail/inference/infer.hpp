#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "ahuber/detail/inference/sandwich.hpp"

namespace ahuber::detail {

/// Labels as codes from 0, in the same order, and below the count of rows.
inline std::vector<std::int64_t> cluster_codes(std::vector<std::int64_t> labels) {
  const auto is_code = [&](std::int64_t label) {
    return label >= 0 && label < static_cast<std::int64_t>(labels.size());
  };
  if (std::all_of(labels.begin(), labels.end(), is_code)) return labels;
  std::vector<std::int64_t> distinct = labels;
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (std::int64_t& label : labels)
    label = std::lower_bound(distinct.begin(), distinct.end(), label) - distinct.begin();
  return labels;
}

/// `rows` must be the ones that gave `fit` under `fit_options`. They hold the cluster codes.
inline Inference infer(PassRunner rows, const Fit& fit, const Options& fit_options,
                       const InferenceOptions& options) {
  constexpr const char* changed = "X, y, the weights or the options have changed since the fit: fit again";
  options.check();
  require(
      !rows.partitioned() || options.covariance < CovarianceType::hac,
      "HAC errors and the bootstrap need the rows in memory; on partitions use HC1, HC3 or cluster errors");
  require(cols_of(rows.data().x) == fit.coef.size() && fit.tau > 0, changed);
  if (fit.coef.size() > most_inference_columns) {
    throw TooLarge("X has " + std::to_string(fit.coef.size()) +
                   " columns, and standard errors take at most " + std::to_string(most_inference_columns) +
                   ": select columns with fit_penalized");
  }
  require_identified(fit, fit_options.fit_intercept, options);
  CommonOptions layout;
  layout.weight_type = fit_options.weight_type;
  layout.fit_intercept = fit_options.fit_intercept;
  layout.truncate = fit.bounds;
  layout.check(fit.coef.size());
  UnpenalizedProblem problem = prepare_problem(std::move(rows), layout);
  require(problem.fingerprint() == fit.fingerprint && problem.rows.columns() == fit.working_coefs.size(),
          changed);
  return Sandwich(problem, options,
                  options.target.value_or(targets_mean(fit_options.tau.rule) ? Target::mean : Target::huber))
      .infer(fit);
}

inline Inference infer_in_memory(Dataset data, const Fit& fit, const Options& fit_options,
                                 const InferenceOptions& options) {
  const bool clustered = options.covariance == CovarianceType::cluster;
  require(!clustered || !options.groups.empty(), "cluster errors need groups");
  const std::vector<std::int64_t> codes = cluster_codes(options.groups);
  if (!codes.empty()) {
    require(clustered || options.covariance == CovarianceType::bootstrap,
            "groups is only for cluster errors and the bootstrap");
    require_rows("groups", static_cast<Index>(codes.size()), data.rows());
    data.groups = codes.data();
  }
  ThreadPool pool(fit_options.execution);
  return infer(PassRunner(data, pool), fit, fit_options, options);
}

}  // namespace ahuber::detail
