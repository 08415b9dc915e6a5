// Shrinking a covariance: correlations towards zero and variances towards each other, each by the share of
// their spread that sampling noise explains. u_ij are the entries of `ClippedColumns`.
#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/detail/moments/clipped_columns.hpp"

namespace ahuber::detail {

/// The standard deviations after James-Stein shrinkage of the log variances. Columns in different units
/// spread far more than noise does, and so keep their own.
inline Vector pooled_deviations(const ClippedColumns& columns) {
  const Eigen::ArrayXd own = columns.deviations();
  const double n = columns.n(), d = columns.varying();
  if (d < 2) return own;
  // Row i's influence on log variance j is u_ij^2. What all columns share does not spread them.
  const ClippedColumns::RowSums sums = columns.row_sums();
  const double noise = (sums.fourth_powers.sum() - sums.squares.squaredNorm() / d) / (d - 1) * n / (n - 1);
  const Eigen::ArrayXd logs = (own > 0).select(2 * own.log(), 0);
  const double centre = logs.sum() / d;
  const double spread = (own > 0).select(logs - centre, 0).square().sum() / (d - 1);
  if (!(spread > 0 && noise > 0)) return own;
  // A spread within one of its own standard errors of the noise shows no difference. The square spares
  // variances that do differ: real ones have a long tail, and the largest matter most.
  const double share = square(std::min(noise * (1 + std::sqrt(2 / (d - 1))) / spread, 1.0));
  // Noise puts the mean of the logs under the log of the mean, by half its variance.
  const double target = centre + std::min(noise, spread) / 2;
  return own * (share * (target - logs) / 2).exp();
}

/// Scales down the rows that are long in all columns at once, such as a market's worst days. Squared lengths
/// are clipped at the root of their censored equation, with z = d + log n and at most a third of the rows.
inline void clip_long_rows(ClippedColumns& columns, ThreadPool& pool) {
  const double n = columns.n();
  const Vector squares = columns.row_sums().squares;
  const WeightedSample sample = columns.sample_of(squares);
  pool.poll();
  const double tied = n * sample.inside(sample.median(), 0).weight;
  pool.poll();
  const double z = feasible_z(std::min(columns.varying() + std::log(n), n / 3), n, tied, n - 1);
  const double tau = sample.censored_tau(0, z / n);
  if (tau > 0) columns.scale_rows((tau / squares.array().max(tau)).sqrt());
}

/// sum var(r_jk) / sum r_jk^2 over j != k, the share to take off each correlation. It is at least 1 / n,
/// which makes the result positive definite.
inline double correlation_shrinkage(const ClippedColumns& columns, const Matrix& correlations,
                                    ThreadPool& pool) {
  double total = 0;
  Poller poll(pool);
  for (Index col = 1; col < correlations.cols(); ++col) {
    poll(col);
    total += 2 * correlations.col(col).head(col).squaredNorm();
  }
  // The variance of a sum of products is about sum_i (u_ij u_ik - r_jk / n)^2, which adds up row by row.
  if (total == 0) return 1;
  const double n = columns.n(), d = columns.varying();
  const ClippedColumns::RowSums sums = columns.row_sums();
  const double noise =
      (sums.squares.squaredNorm() - sums.fourth_powers.sum() - total / n) * square(n / (n - 1));
  // Under normal data that is (1 + rho^2) / n, but scaling to unit length leaves only (1 - rho^2)^2 / n.
  const double rho_squared = std::max(total - noise, 0.0) / (d * (d - 1));
  return std::clamp(noise / total * square(1 - rho_squared) / (1 + rho_squared), 1 / n, 1.0);
}

}  // namespace ahuber::detail
