// Each row's part in an estimate's error. docs/inference.md derives it by the delta method.
#pragma once

#include <cstdint>

#include "ahuber/detail/stats/mean_step.hpp"
#include "ahuber/detail/unpenalized/tau/slope_metric.hpp"

namespace ahuber::detail {

/// How an estimate follows from its Huber fit.
enum class Correction : std::uint8_t { none, level, pooled };

/// A row's score stacks x psi, for a pooled estimate x c, and then one scalar for each correction. The error
/// is a linear map, `influence_matrix`, of the weighted sum of the scores.
struct Scores {
  Correction correction = Correction::none;
  /// The Huber fit; then, when pooled, `Pooling`'s share, own and direction.
  Matrix coefs;
  double tau = infinity, n = 1;
  /// Scores are divided by `unit`, and the mean step's scalar by `level_unit`, so that no power overflows.
  double unit = 1, level_unit = 1;
  MeanStep step;
  double mean_h = 1, retention = 0;
  /// Rows outside tau enter the Hessian with this share of their IRLS weight.
  double damping = 0;
  /// A row of weight w is w rows, and not one row that counts w times.
  bool frequency = false;
  /// Of the Gram matrices and leverages.
  Precision precision = Precision::full;

  Index vectors() const { return correction == Correction::pooled ? 2 : 1; }
  Index scalars() const { return static_cast<Index>(correction); }
  Index size() const { return vectors() * coefs.rows() + scalars(); }

  /// The weight of each independent observation that a row stands for.
  Doubles weight_of_copy(Doubles weight) const { return frequency ? Doubles::all(1) : weight; }
  /// Their count.
  Doubles copies(Doubles weight) const {
    return frequency ? weight : where_weighted(weight, Doubles::all(1));
  }

  /// The row's weight in the Hessian.
  Doubles curvature(Doubles residual, Doubles weight) const {
    const Doubles inside = HuberLoss{tau}.curvature(residual, weight);
    return damping > 0 ? multiply_add(weight - inside, HuberLoss{tau}.irls_weight(residual, damping), inside)
                       : inside;
  }

  /// The same for a block's rows.
  void write_curvatures(Block& block, double* out) const {
    block.residuals(coefs.col(0), out);
    for (Index row = 0; row < block.size; row += Doubles::width)
      curvature(Doubles::load(out + row), Doubles::load(block.weights + row)).store(out + row);
  }

  /// psi plus the excess, in `level_unit`.
  Doubles light_residual(Doubles residual) const {
    const Doubles psi = HuberLoss{tau}.score(residual);
    return (correction == Correction::none ? psi : psi + step.excess(residual, {tau})) *
           Doubles::all(1 / level_unit);
  }

  /// Row vectors in a block's scratch.
  struct Rows {
    double* residuals;
    /// The unweighted multipliers of x, then the scalars.
    double* parts;
    double* spare;
    /// Of their products with X.
    Precision products;
  };

  Rows compute(Block& block, Index spare_columns, Precision products = Precision::full) const {
    const Index stride = block.stride, count = vectors() + scalars();
    double* residuals = block.scratch(coefs.cols() + count + spare_columns);
    double* parts = residuals + coefs.cols() * stride;
    if (products == Precision::full) {
      block.multiply(coefs, residuals);
    } else {
      // The fit's own values may dwarf the residuals.
      block.multiply(coefs.col(0), residuals);
      if (coefs.cols() > 1) block.multiply(coefs.rightCols(coefs.cols() - 1), residuals + stride, products);
    }
    const HuberLoss loss{tau};
    const Doubles per_unit = Doubles::all(1 / unit), per_level = Doubles::all(1 / level_unit),
                  per_n = Doubles::all(1 / n);
    const Doubles s = Doubles::all(step.size / level_unit), one = Doubles::all(1);
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles weight = Doubles::load(block.weights + row);
      const auto fitted = [&](Index col) {
        return where_weighted(weight, Doubles::load(residuals + col * stride + row));
      };
      const Doubles residual = Doubles::load(block.y + row) - fitted(0), psi = loss.score(residual);
      residual.store(residuals + row);
      (psi * per_unit).store(parts + row);
      if (correction == Correction::none) continue;
      const Doubles e = step.excess(residual, loss) * per_level;
      if (correction == Correction::level) {
        ((e - s) * per_n).store(parts + stride + row);
        continue;
      }
      const Doubles u = psi * Doubles::all(1 / tau),
                    h = step.unless_sentinel(residual, u * u) * Doubles::all(1 / mean_h);
      // The residuals of the two regressions that `Pooling` holds.
      const Doubles shared = s * (h - fitted(1)), own = e - fitted(2) * per_level;
      multiply_add(Doubles::all(retention), own - shared, shared).store(parts + stride + row);
      ((e - s - s * (h - one)) * per_n).store(parts + 2 * stride + row);
      (fitted(3) * (own - shared) * per_n).store(parts + 3 * stride + row);
    }
    return {residuals, parts, parts + count * stride, products};
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(correction, coefs, tau, n, unit, level_unit, step, mean_h, retention, damping, frequency,
            precision);
  }
};

/// Sums of scores, one in each column, held as `Block` adds to them.
struct ScoreSums {
  /// X'psi and X'c
  std::vector<Matrix> vectors;
  Matrix scalars;

  ScoreSums() = default;
  ScoreSums(const Scores& scores, Index count)
      : vectors(static_cast<std::size_t>(scores.vectors()), Matrix::Zero(scores.coefs.rows(), count)),
        scalars(Matrix::Zero(scores.scalars(), count)) {}

  /// Adds each row's score, times its factor, to the column in `slots`, unless that is negative. With no
  /// slots, all go to the first. It overwrites the first spare row vector.
  void add(Block& block, const Scores::Rows& rows, const double* factors, const Index* slots) {
    const double* part = rows.parts;
    for (Matrix& sums : vectors) {
      for (Index row = 0; row < block.size; ++row) rows.spare[row] = factors[row] * part[row];
      if (slots != nullptr) {
        block.add_to_columns(rows.spare, slots, sums);
      } else {
        block.add_cross(rows.spare, sums, rows.products);
      }
      part += block.stride;
    }
    for (Index k = 0; k < scalars.rows(); ++k, part += block.stride) {
      if (slots == nullptr) {
        add_cross_product<double>({part, 1, 0}, {factors, 1, 0}, block.size, &scalars(k, 0), 0);
        continue;
      }
      for (Index row = 0; row < block.count; ++row) {
        if (slots[row] >= 0) scalars(k, slots[row]) += factors[row] * part[row];
      }
    }
  }

  Index size() const { return static_cast<Index>(vectors.size()) * vectors.front().rows() + scalars.rows(); }

  /// Writes one column as a whole score.
  void stack(Index col, double* score) const {
    for (const Matrix& sums : vectors) score = std::copy_n(sums.col(col).data(), sums.rows(), score);
    for (Index k = 0; k < scalars.rows(); ++k) score[k] = scalars(k, col);
  }

  /// The first column as a whole score.
  Vector stacked() const {
    Vector score(size());
    stack(0, score.data());
    return score;
  }

  void merge(const ScoreSums& other) {
    for (std::size_t k = 0; k < vectors.size(); ++k) vectors[k] += other.vectors[k];
    scalars += other.scalars;
  }
  template <class Archive>
  void fields(Archive& archive) {
    archive(vectors, scalars);
  }
};

}  // namespace ahuber::detail
