// The pooled route: gives the excess of a capped fit back to the rows, in proportion to their spread.
#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/detail/stats/mean_step.hpp"
#include "ahuber/detail/unpenalized/tau/censored.hpp"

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

/// How far an estimate leaves any group's mean from that of the rows' own values. Rows whose gap is about the
/// same form a group, which in a model of categories is a cell.
struct GroupGapPass {
  /// The lightly clipped least-squares fit, and the estimate less that.
  Matrix coefs;
  double tau = infinity;

  /// Gaps are told apart to 3%, from 2^-12 tau to 16 tau. Smaller ones belong to rows with next to no noise.
  static constexpr int bins_per_octave = 32, least_octave = -12, octaves = 16;
  static constexpr Index bins = Index{bins_per_octave} * octaves;

  struct Summary {
    /// For each sign and bin, the sums of w, of w gap / tau and of w (r / tau)^2.
    Matrix sums;

    void merge(const Summary& other) { sums += other.sums; }
    template <class Archive>
    void fields(Archive& archive) {
      archive(sums);
    }

    /// The largest gap, in the standard errors of its group's mean. Few rows do not measure those.
    double largest_gap() const {
      constexpr double least_rows = 15;
      double largest = 0;
      for (const auto group : sums.colwise()) {
        if (group[0] >= least_rows) largest = std::max(largest, std::abs(group[1]) / std::sqrt(group[2]));
      }
      return largest;
    }
  };

  static Summary start(Index /*columns*/) { return {Matrix::Zero(3, 2 * bins)}; }
  static PassCost cost(Index /*columns*/) { return {3, 6 * bins}; }

  void add(Block& block, Summary& summary) const {
    // The exponent and the first five bits of the fraction.
    const auto key = [](double value) { return static_cast<Index>(bits_of(std::abs(value)) >> 47); };
    const Index first_key = key(std::ldexp(1.0, least_octave));
    double *fitted = block.scratch(2), *gaps = fitted + block.stride;
    block.multiply(coefs, fitted);
    const double per_tau = 1 / tau;
    for (Index row = 0; row < block.count; ++row) {
      const double weight = block.weights[row], gap = gaps[row] * per_tau;
      const Index bin = std::min(key(gap) - first_key, bins - 1);
      if (bin < 0 || weight == 0) continue;
      double* sums = summary.sums.col(2 * bin + (gap > 0 ? 1 : 0)).data();
      sums[0] += weight;
      sums[1] += weight * gap;
      sums[2] += weight * square((block.y[row] - fitted[row]) * per_tau);
    }
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs, tau);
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

/// No group is left further than this from its own mean, in its own standard errors.
inline constexpr double most_group_gap = 3.5;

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
  GroupGapPass check{Matrix(gap.size(), 2), fit.tau};
  check.coefs << fit.coefs + pooling.own, gap;
  if (const double largest = problem.rows.run(check).largest_gap(); largest > most_group_gap) {
    const double left = most_group_gap / largest, retention = 1 - left * (1 - pooling.retention);
    pooling.tilt *= left * pooling.retention / retention;
    pooling.retention = retention;
  }
  return pooling;
}

}  // namespace ahuber::detail
