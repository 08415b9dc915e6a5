#pragma once

#include <memory>
#include <vector>

#include "ahuber/detail/rows/effect_system.hpp"
#include "ahuber/detail/rows/pass_runner.hpp"
#include "ahuber/detail/unpenalized/irls.hpp"

namespace ahuber::detail {

/// What to measure at one vector of coefficients.
struct Probe {
  double tau = infinity;
  /// Scores are divided by this, so that no square overflows whatever y's size.
  double unit = 1;
  bool with_hessian = false;
  Precision precision = Precision::full;
  /// See `IrlsDamping`.
  double damping = 0;

  template <class Archive>
  void fields(Archive& archive) {
    archive(tau, unit, with_hessian, precision, damping);
  }
};

/// Sums over rows at one probe, with u = psi(r) / unit.
struct Totals {
  double loss = 0;            ///< w l(r) / unit
  double squares = 0;         ///< w u^2
  double inside_squares = 0;  ///< w u^2 where |r| <= tau
  double inside_weight = 0;   ///< w where |r| <= tau
  Matrix hessian;
  /// With absorbed effects, their part of the Hessian; `hessian` has them partialled out.
  std::shared_ptr<const EffectBlock> effects;

  void merge(const Totals& other) {
    loss += other.loss;
    squares += other.squares;
    inside_squares += other.inside_squares;
    inside_weight += other.inside_weight;
    hessian += other.hessian;
  }
  template <class Archive>
  void fields(Archive& archive) {
    archive(loss, squares, inside_squares, inside_weight, hessian);
  }
};

/// Overwrites the fitted values with w u, and writes the same to `outside` for the rows outside tau.
inline void score_rows(const Block& block, const Probe& probe, double* fitted, double* outside,
                       Totals& totals) {
  const HuberLoss huber{probe.tau};
  const Doubles per_unit = Doubles::all(1 / probe.unit);
  const double *y = block.y, *weights = block.weights;
  Doubles loss = Doubles::zero(), squares = loss, inside_squares = loss, inside_weight = loss;
  for (Index row = 0, size = block.size; row < size; row += Doubles::width) {
    const Doubles residual = Doubles::load(y + row) - Doubles::load(fitted + row);
    const Doubles scaled = huber.score(residual) * per_unit;
    const Doubles weight = Doubles::load(weights + row), inside = huber.curvature(residual, weight);
    const Doubles weighted = weight * scaled, weighted_inside = inside * scaled;
    loss = multiply_add(weighted, huber.value_per_score(residual), loss);
    squares = multiply_add(weighted, scaled, squares);
    inside_squares = multiply_add(weighted_inside, scaled, inside_squares);
    inside_weight += inside;
    weighted.store(fitted + row);
    ((weight - inside) * scaled).store(outside + row);
  }
  totals.loss += loss.sum();
  totals.squares += squares.sum();
  totals.inside_squares += inside_squares.sum();
  totals.inside_weight += inside_weight.sum();
}

/// One fused pass: residuals, loss, gradient and, on request, the Hessian, at several probes at once.
struct Evaluation {
  /// One column for each probe.
  Matrix coefs;
  std::vector<Probe> probes;
  bool with_signs = false;
  /// Of the residuals and gradients.
  Precision precision = Precision::full;

  struct Summary {
    /// X'Wu for each probe, then with `with_signs` the same over the rows outside tau.
    Matrix cross;
    std::vector<Totals> totals;

    void merge(const Summary& other) {
      cross += other.cross;
      for (std::size_t k = 0; k < totals.size(); ++k) totals[k].merge(other.totals[k]);
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(cross, totals);
    }
  };

  Index cross_columns() const { return with_signs ? 2 * coefs.cols() : coefs.cols(); }

  Summary start(Index columns) const {
    Summary summary{Matrix::Zero(columns, cross_columns()), std::vector<Totals>(probes.size())};
    for (std::size_t k = 0; k < probes.size(); ++k) {
      if (probes[k].with_hessian) summary.totals[k].hessian.setZero(columns, columns);
    }
    return summary;
  }

  PassCost cost(Index columns) const {
    Index hessians = 0;
    for (const Probe& probe : probes) hessians += probe.with_hessian ? 1 : 0;
    return {coefs.cols() + cross_columns() / 2 + hessians * columns / 2, columns * (1 + hessians * columns),
            precision};
  }

  void add(Block& block, Summary& summary) const {
    const Index count = coefs.cols();
    double* values = block.scratch(2 * count + 1);
    double* curvatures = values + 2 * count * block.stride;
    block.multiply(coefs, values, precision);
    for (Index k = 0; k < count; ++k) {
      double* fitted = values + k * block.stride;
      if (probes[k].with_hessian) {
        weigh_rows(block, {probes[k].tau}, probes[k].damping, fitted, curvatures);
        block.add_gram(curvatures, probes[k].precision, summary.totals[k].hessian);
      }
      score_rows(block, probes[k], fitted, fitted + count * block.stride, summary.totals[k]);
    }
    block.add_cross(values, summary.cross, precision);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs, probes, with_signs, precision);
  }
};

}  // namespace ahuber::detail
