#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ahuber/errors.hpp"

namespace ahuber {

/// The most columns for inference, which holds about ten square matrices: 8 GB at this size.
inline constexpr Index most_inference_columns = 10000;

/// All but the bootstrap are sandwiches, with the small-sample factors that statsmodels applies by default.
enum class CovarianceType : std::uint8_t {
  hc1,        ///< Independent rows, times n / (n - p).
  hc3,        ///< Independent rows, each score divided by one less its leverage.
  cluster,    ///< Independent groups, times G / (G - 1) * (n - 1) / (n - p).
  hac,        ///< Rows in time order, with Bartlett's weights and no factor.
  bootstrap,  ///< Refits with random weights on the rows, or on the groups if there are any.
};

/// What the intervals are intervals for.
enum class Target : std::uint8_t {
  mean,   ///< The conditional mean's coefficients, from a lightly clipped fit, with an allowance for skew.
  huber,  ///< The minimiser of the expected Huber loss at the fitted tau.
};

struct InferenceOptions {
  CovarianceType covariance = CovarianceType::hc3;
  /// By default `huber` for a fixed or classical tau, and `mean` for the other rules.
  std::optional<Target> target;
  /// Each row's cluster: any integers.
  std::vector<std::int64_t> groups;
  /// For HAC errors; by default floor(4 (n / 100)^(2/9)).
  std::optional<Index> max_lags;
  Index replicates = 500;
  std::uint64_t seed = 0;
  /// Told, on the calling thread, how many more bootstrap refits are done.
  std::function<void(Index)> on_progress;
  /// The names of X's columns, for messages.
  std::vector<std::string> names;

  void check() const {
    detail::require(!max_lags || covariance == CovarianceType::hac, "maxlags is only for HAC errors");
    detail::require(max_lags.value_or(0) >= 0, "maxlags must not be negative");
    detail::require(replicates >= 2, "the bootstrap needs at least 2 replicates");
  }
};

}  // namespace ahuber
