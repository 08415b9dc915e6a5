#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "ahuber/errors.hpp"

namespace ahuber {

/// The most columns for inference. It holds about 12 square matrices, or 20 on the pooled route: 10 or 16 GB
/// at this size.
inline constexpr Index most_inference_columns = 10000;

/// All but the bootstrap are sandwiches, with the small-sample factors that statsmodels applies by default.
enum class CovarianceType : std::uint8_t {
  hc1,        ///< Independent rows, times n / (n - p).
  hc3,        ///< Independent rows, each score divided by one less its leverage.
  cluster,    ///< Independent groups, times G / (G - 1) * (n - 1) / (n - p).
  hac,        ///< Rows along time, with Bartlett's weights and no factor.
  bootstrap,  ///< Refits with random weights on the rows, or on the groups if there are any.
};

/// What the intervals are intervals for.
enum class Target : std::uint8_t {
  mean,   ///< The conditional mean's coefficients, which `coef` and `intercept` estimate.
  huber,  ///< The minimiser of the expected Huber loss at tau, which `huber_coef` and `huber_intercept`
          ///< estimate.
};

struct InferenceOptions {
  CovarianceType covariance = CovarianceType::hc3;
  /// By default `huber` for a fixed or classical tau, and `mean` for the other rules.
  std::optional<Target> target;
  /// Each row's cluster, or for HAC errors its panel: any integers. Cluster errors default to the fit's.
  std::vector<std::int64_t> groups;
  /// For two-way cluster errors, each row's cluster in the second way.
  std::vector<std::int64_t> second_groups;
  /// For HAC errors, each row's time; the values that occur are consecutive periods. By default, the rows'
  /// order.
  std::vector<std::int64_t> time;
  /// For HAC errors; by default floor(4 (periods / 100)^(2/9)).
  std::optional<Index> max_lags;
  Index replicates = 500;
  std::uint64_t seed = 0;
  /// Told, on the calling thread, how many more bootstrap refits are done.
  std::function<void(Index)> on_progress;

  void check() const {
    detail::require(!max_lags || covariance == CovarianceType::hac, "maxlags is only for HAC errors");
    detail::require(time.empty() || covariance == CovarianceType::hac, "time is only for HAC errors");
    detail::require(groups.empty() || covariance >= CovarianceType::cluster,
                    "groups is only for cluster errors, HAC errors and the bootstrap");
    detail::require(second_groups.empty() || covariance == CovarianceType::cluster,
                    "two columns of groups are only for cluster errors: pass one column as groups");
    detail::require(max_lags.value_or(0) >= 0, "maxlags must not be negative");
    detail::require(replicates >= 2, "the bootstrap needs at least 2 replicates");
  }
};

}  // namespace ahuber
