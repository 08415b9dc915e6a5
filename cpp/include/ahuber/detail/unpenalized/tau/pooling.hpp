// The pooled route: gives the excess of a capped fit back to the rows, in proportion to their spread.
#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/detail/stats/mean_step.hpp"
#include "ahuber/detail/unpenalized/tau/censored.hpp"
#include "ahuber/detail/unpenalized/tau/group_gap.hpp"

namespace ahuber::detail {

/// X'Wh, X'We / n and X'Whf, with the sums of w h and w h f.
struct PoolingPass {
  /// The Huber fit, and the one whose fitted values are f.
  Matrix coefs;
  double tau = infinity, n = 1;
  MeanStep step;

  struct Summary {
    Matrix cross;
    double total_h = 0, total_hf = 0;

    void merge(const Summary& other) {
      cross += other.cross;
      total_h += other.total_h;
      total_hf += other.total_hf;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(cross, total_h, total_hf);
    }
  };

  static Summary start(Index columns) { return {Matrix::Zero(columns, 3)}; }
  static PassCost cost(Index columns) { return {3, 3 * columns}; }

  void add(Block& block, Summary& summary) const {
    double *first = block.scratch(3), *second = first + block.stride, *third = second + block.stride;
    block.multiply(coefs, first);
    const HuberLoss loss{tau};
    Doubles total_h = Doubles::zero(), total_hf = total_h;
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles weight = Doubles::load(block.weights + row);
      const Doubles residual =
          where_weighted(weight, Doubles::load(block.y + row) - Doubles::load(first + row));
      const Doubles score = loss.score(residual) * Doubles::all(1 / tau);
      const Doubles h = weight * step.unless_sentinel(residual, score * score);
      const Doubles hf = h * where_weighted(weight, Doubles::load(second + row));
      total_h += h;
      total_hf += hf;
      h.store(first + row);
      (weight * Doubles::all(1 / n) * step.excess(residual, loss)).store(second + row);
      hf.store(third + row);
    }
    summary.total_h += total_h.sum();
    summary.total_hf += total_hf.sum();
    block.add_cross(first, summary.cross);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs, tau, n, step);
  }
};

/// Moves `pooled`, changes of the coefficients in columns, part of the way to `own`: by the retention in
/// every direction, and by as much again along the fit's own slopes, where bias would shrink every effect. An
/// absorbed level keeps all of its own.
inline Matrix retain(const Pooling& pooling, const SlopeMetric& metric, const Matrix& pooled, Matrix own) {
  const Index columns = metric.columns();
  const Vector dual = metric.dual(pooling.direction);
  for (Index k = 0; k < own.cols(); ++k) {
    const auto start = pooled.col(k).head(columns);
    auto moved = own.col(k).head(columns);
    moved -= start;
    const double along = dual.dot(moved);
    moved = start + pooling.retention * (moved + along * pooling.tilt.head(columns));
  }
  return own;
}

/// More slopes bear a lower cap, whose bias a row makes up for by keeping up to this much of its own excess.
inline constexpr double most_retention = 1.0 / 3;

/// Shares the excess out as an insurer does large losses: the tail's noise enters in one direction only,
/// quiet groups stay put, and totals balance.
inline Pooling pool_excess(UnpenalizedProblem& problem, const SlopeMetric& metric, const Solution& fit,
                           const MeanStep& step) {
  const double n = problem.response.n;
  Pooling pooling;
  const double length = metric.length(fit.coefs);
  pooling.direction = metric.centred(fit.coefs) / (length > epsilon * fit.tau ? length : infinity);
  PoolingPass pass{Matrix(fit.coefs.size(), 2), fit.tau, n, step};
  pass.coefs << fit.coefs, pooling.direction;
  const PoolingPass::Summary sums = problem.rows.run(pass);
  pooling.mean_h = sums.total_h > 0 ? sums.total_h / n : 1;
  pooling.share = problem.gram->solve(sums.cross.col(0) / pooling.mean_h);
  pooling.own = n * problem.gram->solve(sums.cross.col(1));
  // The coefficients of h (f - its mean under h) / mean(h), which leave the total alone. Their part along f
  // is the variance of f under h, which vanishes when one group holds all the noise.
  constexpr double least_variance = 0.01;
  pooling.tilt = problem.gram->solve(sums.cross.col(2) / pooling.mean_h) -
                 sums.total_hf / n / pooling.mean_h * pooling.share;
  pooling.tilt /= std::max(metric.product(pooling.direction, pooling.tilt), least_variance);
  pooling.retention = most_retention * (1 - 1 / std::max(metric.slopes(), 1.0));
  const Vector gap = retain(pooling, metric, step.size * pooling.share, pooling.own) - pooling.own;
  const double largest = largest_group_gap(problem, metric, fit.coefs + pooling.own, gap, fit.tau);
  if (largest > most_group_gap) {
    const double left = most_group_gap / largest, retention = 1 - left * (1 - pooling.retention);
    pooling.tilt *= left * pooling.retention / retention;
    pooling.retention = retention;
  }
  return pooling;
}

}  // namespace ahuber::detail
