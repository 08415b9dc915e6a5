#pragma once

#include <string>

#include "ahuber/detail/moments/clipped_columns.hpp"
#include "ahuber/detail/moments/shrinkage.hpp"

namespace ahuber::detail {

inline constexpr Index max_covariance_columns = 20'000;
/// The covariance works on a dense copy, which a sparse X may make this large at most.
inline constexpr double max_densified_entries = 5e8;

inline void check_covariance_size(const MatrixView& x) {
  const Index rows = rows_of(x), cols = cols_of(x);
  require(rows >= 2, "X needs at least 2 rows for a covariance");
  require(cols >= 1, "X has no columns");
  if (cols > max_covariance_columns) {
    throw TooLarge("X has " + std::to_string(cols) + " columns, and huber_covariance takes at most " +
                   std::to_string(max_covariance_columns) + "; pass a subset of them");
  }
  if (std::holds_alternative<SparseView>(x) &&
      static_cast<double>(rows) * static_cast<double>(cols) > max_densified_entries) {
    throw TooLarge(
        "huber_covariance needs a dense copy of X, which would pass 5e8 entries; pass fewer columns");
  }
}

/// Entry (j, k) is s_j s_k r_jk, for the standard deviations s and correlations r of the clipped columns.
inline Matrix covariance_of(const MatrixView& x, bool shrink, const Execution& execution) {
  check_covariance_size(x);
  ThreadPool pool(execution);
  ClippedColumns columns(x, pool);
  const Vector deviations = shrink ? pooled_deviations(columns) : columns.deviations();
  columns.clip_for_correlations();
  if (shrink) clip_long_rows(columns, pool);
  Matrix covariance = columns.correlations();
  const double kept = shrink ? 1 - correlation_shrinkage(columns, covariance, pool) : 1;
  Poller poll(pool);
  for (Index k = 0; k < covariance.cols(); ++k) {
    poll(k);
    for (Index j = 0; j < k; ++j) covariance(k, j) = covariance(j, k) *= kept * deviations[j] * deviations[k];
    covariance(k, k) = square(deviations[k]);
  }
  return covariance;
}

}  // namespace ahuber::detail
