// Turns X into a well-conditioned working design of known rank, from Gram matrices alone.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "ahuber/detail/rows/effect_system.hpp"
#include "ahuber/detail/rows/scans.hpp"
#include "ahuber/detail/unpenalized/column_order.hpp"

namespace ahuber::detail {

/// What the solver knows of the working design. It is aligned as `Design` is.
struct alignas(64) GramFactor {
  WorkingCoordinates coordinates;
  /// X'WX. The columns that it skips are aliased, and their working coefficients stay zero.
  Cholesky factor;
  /// Absorbed effects, or null. They follow the columns of `factor`, and are orthogonal to them.
  std::shared_ptr<const EffectBlock> effects;
  /// Each working column's root mean square, and then each minor level's share of the weight.
  Vector magnitudes;
  /// `single` when the design is so well conditioned that single-precision products serve.
  Precision precision = Precision::full;
  /// Combinations of the unreplaced design that give zero, and its columns' variances.
  Matrix null_space;
  Vector variances;
  std::uint64_t fingerprint = 0;

  /// The count of independent parameters.
  Index rank() const { return factor.rank() + (effects ? effects->system.rank() : 0); }
  /// The least-squares coefficients of a vector v, from X'Wv.
  Vector solve(Vector cross) const {
    return effects ? effects->solve(factor, std::move(cross)) : factor.solve(std::move(cross));
  }
  /// The weighted squared norm of v's projection on the design, from X'Wv.
  double explained_squares(const Vector& cross) const {
    return effects ? std::abs(cross.dot(solve(cross))) : factor.whiten(cross).squaredNorm();
  }

  /// Among coefficients of the unreplaced design with the same fitted values, those of least standardised
  /// norm, which do not depend on the order or units of the columns.
  Vector least_norm(Vector coefs, ThreadPool& pool) const {
    if (null_space.cols() == 0) return coefs;
    Matrix weighted = Matrix::Zero(round_up(coefs.size(), row_multiple<double>), null_space.cols());
    weighted.topRows(coefs.size()) = variances.cwiseSqrt().asDiagonal() * null_space;
    Matrix normal = Matrix::Zero(weighted.cols(), weighted.cols());
    add_gram(panel_of(weighted), weighted.rows(), normal, pool, weighted.cols() > 128);
    const Vector least_pivots = 1e-13 * normal.diagonal();
    const Vector overlaps = null_space.transpose().lazyProduct(variances.cwiseProduct(coefs));
    const Vector amounts = Cholesky(std::move(normal), least_pivots, pool).solve(overlaps);
    for (Index k = 0; k < amounts.size(); ++k) coefs -= amounts[k] * null_space.col(k);
    return coefs;
  }
};

/// The power of two that brings `spread` near 1. Scaling by it is exact.
inline double scale_for(double spread) {
  return spread > 0 && std::isfinite(spread) ? std::ldexp(1.0, -std::clamp(std::ilogb(spread), -1000, 1000))
                                             : 1.0;
}

inline Precision first_precision(Index rows, Index columns) {
  return columns >= 16 && rows >= 2 * columns && rows * columns > 100000 ? Precision::single
                                                                         : Precision::full;
}

class GramFactorBuilder {
 public:
  /// `errors`, if given, are the norms of the errors that X's columns already carry.
  GramFactorBuilder(PassRunner& rows, double total_weight, Precision precision, GramPass::Summary first,
                    Vector errors = {})
      : rows_(rows),
        total_weight_(total_weight),
        precision_(precision),
        sums_(std::move(first)),
        errors_(std::move(errors)) {}

  /// May change the coordinates of the rows.
  GramFactor build() && {
    gram_.fingerprint = sums_.fingerprint;
    mend_scales();
    if (precision_ == Precision::single && !single_precision_serves()) recompute();
    if (precision_ == Precision::full) separate_columns();
    gram_.precision = precision_;
    gram_.coordinates = rows_.coordinates();
    gram_.magnitudes = (sums_.gram.diagonal() / total_weight_).cwiseSqrt();
    return std::move(gram_);
  }

 private:
  static constexpr int most_refinements = 10;

  void recompute() {
    precision_ = Precision::full;
    sums_ = rows_.run(GramPass{precision_});
  }

  /// The first scales come from a few rows, so the others may overflow or vanish.
  void mend_scales() {
    const double limit = precision_ == Precision::single ? 1e20 : 1e100;
    const WorkingCoordinates& coordinates = rows_.coordinates();
    std::vector<Index> doubtful;
    for (Index col = 0; col < coordinates.centre.size(); ++col) {
      const double mean_square = sums_.gram.diagonal()[col + coordinates.offset()] / total_weight_;
      if (!sums_.finite || !(mean_square > 1 / limit && mean_square < limit)) doubtful.push_back(col);
    }
    if (doubtful.empty()) return;
    const bool finite = sums_.finite && sums_.gram.diagonal().allFinite();
    const Vector reach = rows_.run(ColumnReach{{}, coordinates, doubtful, !finite}).reach;
    if (finite && (reach(doubtful).array() == 0).all()) return;
    WorkingCoordinates mended = coordinates;
    for (const Index col : doubtful) mended.scale[col] = scale_for(reach[col]);
    rows_.set_coordinates(std::move(mended));
    recompute();
    require(sums_.finite && sums_.gram.diagonal().allFinite(),
            "X has values so far apart that they overflow");
  }

  /// The rounding that each unreplaced column carries: its own, and that of the values before centring.
  Vector column_noise() const {
    Vector noise = 32 * epsilon * sums_.gram.diagonal().cwiseSqrt();
    const WorkingCoordinates& coordinates = rows_.coordinates();
    noise.tail(coordinates.centre.size()) += 2 * epsilon * std::sqrt(total_weight_) *
                                             coordinates.centre.cwiseProduct(coordinates.scale).cwiseAbs();
    if (errors_.size() > 0) noise.tail(errors_.size()) += errors_.cwiseProduct(coordinates.scale);
    return noise;
  }

  /// Factors the Gram matrix in the columns' own order, and returns whether the columns kept are well
  /// conditioned.
  bool factor_soundly(double share) {
    const Vector squares = sums_.gram.diagonal();
    gram_.factor = Cholesky(sums_.gram, (share * squares).cwiseMax(column_noise().cwiseAbs2()), rows_.pool());
    // Small pivots can compound, which a step of inverse iteration on the correlations shows.
    const Vector norms = squares.cwiseSqrt();
    Vector probe(norms.size());
    for (Index col = 0; col < probe.size(); ++col)
      probe[col] = norms[col] * (static_cast<double>(col * 37 % 17) - 7.7);
    probe = gram_.factor.solve(std::move(probe)).cwiseProduct(norms).normalized();
    return gram_.factor.whiten(probe.cwiseProduct(norms)).squaredNorm() < 100 / share;
  }

  bool single_precision_serves() {
    return factor_soundly(1e-3) && gram_.factor.rank() == (sums_.gram.diagonal().array() > 0).count();
  }

  /// The combinations of the unreplaced design that are the columns less their projections on those admitted.
  Matrix residual_combinations(const ColumnOrder& order, const std::vector<Index>& columns) const {
    Matrix combinations(rows_.columns(), columns.size());
    const auto task = [&](Index k, int) {
      combinations.col(k) = rows_.coordinates().expand(order.residual(sums_.gram, columns[k]));
    };
    rows_.pool().run(combinations.cols(), task, rows_.columns() > 128);
    return combinations;
  }

  /// Replaces the columns that the Gram matrix cannot resolve by their residuals, computed from the rows,
  /// until each is resolved or is rounding alone. This is as accurate as a pivoted QR factorisation.
  void separate_columns() {
    const bool sound = factor_soundly(least_own_share);
    if (sound && gram_.factor.rank() == (sums_.gram.diagonal().array() > 0).count()) return;
    record_variances();
    ColumnOrder order(sums_.gram.diagonal(), rows_.pool());
    if (sound) order.trust(gram_.factor);
    // A smaller part of a column would need a coefficient so large that rounding spoils the fitted values.
    const Vector least_parts = 1e-11 * sums_.gram.diagonal().cwiseSqrt(), unreplaced_noise = column_noise();
    Vector noise = unreplaced_noise.cwiseMax(least_parts);
    for (int round = 0;; ++round) {
      const std::vector<Index> doubtful = order.admit(sums_.gram, noise);
      if (doubtful.empty() || round == most_refinements) break;
      const Matrix combinations = residual_combinations(order, doubtful);
      noise(doubtful) = combinations.cwiseAbs().transpose().lazyProduct(unreplaced_noise);
      noise = noise.cwiseMax(least_parts);
      replace_columns(doubtful, combinations);
      recompute();
    }
    Vector least_pivots = Vector::Zero(rows_.columns());
    least_pivots(order.left_out()).setConstant(infinity);
    gram_.factor = Cholesky(sums_.gram, least_pivots, rows_.pool());
    retire_aliased_columns(order);
  }

  void record_variances() {
    gram_.variances = sums_.gram.diagonal();
    if (rows_.coordinates().intercept)
      gram_.variances -= sums_.gram.row(0).transpose().cwiseAbs2() / sums_.gram(0, 0);
    gram_.variances = gram_.variances.cwiseMax(0.0) / total_weight_;
  }

  void replace_columns(const std::vector<Index>& columns, const Matrix& combinations) {
    WorkingCoordinates coordinates = rows_.coordinates();
    std::vector<Index> slots;
    for (const Index col : columns) {
      slots.push_back(std::find(coordinates.derived.begin(), coordinates.derived.end(), col) -
                      coordinates.derived.begin());
      if (slots.back() == static_cast<Index>(coordinates.derived.size())) coordinates.derived.push_back(col);
    }
    coordinates.combinations.conservativeResize(coordinates.size(),
                                                static_cast<Index>(coordinates.derived.size()));
    for (Index k = 0; k < combinations.cols(); ++k)
      coordinates.combinations.col(slots[k]) = combinations.col(k);
    rows_.set_coordinates(std::move(coordinates));
  }

  /// Aliased columns never get a coefficient, so no pass need compute their residuals.
  void retire_aliased_columns(const ColumnOrder& order) {
    WorkingCoordinates coordinates = rows_.coordinates();
    std::vector<Index> aliased, kept;
    for (const Index col : coordinates.derived) (gram_.factor.skipped(col) ? aliased : kept).push_back(col);
    if (aliased.empty()) return;
    // With no clear gap between the columns kept and left out, sharing their effects would move the fitted
    // values.
    if (order.least_share() > 1e-14) gram_.null_space = residual_combinations(order, aliased);
    for (Index from = 0, to = 0; from < coordinates.combinations.cols(); ++from) {
      if (!gram_.factor.skipped(coordinates.derived[from]))
        coordinates.combinations.col(to++) = coordinates.combinations.col(from);
    }
    coordinates.combinations.conservativeResize(coordinates.size(), static_cast<Index>(kept.size()));
    coordinates.derived = std::move(kept);
    rows_.set_coordinates(std::move(coordinates));
  }

  PassRunner& rows_;
  double total_weight_;
  Precision precision_;
  GramPass::Summary sums_;
  Vector errors_;
  GramFactor gram_;
};

}  // namespace ahuber::detail
