// The parts of a fit that do not depend on how the model is spelt: its level, and its slopes about it.
#pragma once

#include <cmath>

#include "ahuber/detail/unpenalized/problem.hpp"

namespace ahuber::detail {

/// X'W(1 - X coefs), and the weighted squares of 1 - X coefs.
struct ConstantPass {
  Matrix coefs;

  struct Summary {
    Matrix cross;
    double squares = 0;

    void merge(const Summary& other) {
      cross += other.cross;
      squares += other.squares;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(cross, squares);
    }
  };

  static Summary start(Index columns) { return {Matrix::Zero(columns, 1)}; }
  static PassCost cost(Index columns) { return {2, columns}; }

  void add(Block& block, Summary& summary) const {
    double* values = block.scratch(1);
    block.multiply(coefs, values);
    Doubles squares = Doubles::zero();
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles weight = Doubles::load(block.weights + row);
      const Doubles gap = where_weighted(weight, Doubles::all(1) - Doubles::load(values + row));
      squares += weight * gap * gap;
      (weight * gap).store(values + row);
    }
    summary.squares += squares.sum();
    block.add_cross(values, summary.cross);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs);
  }
};

/// Measures working coefficients by their fitted values. A full set of dummies or a column of ones counts as
/// an intercept, so that one model gives one fit. Absorbed effects are part of the level, and not slopes.
class SlopeMetric {
 public:
  explicit SlopeMetric(UnpenalizedProblem& problem)
      : gram_(*problem.gram), root_n_(std::sqrt(problem.response.n)), constant_(find_constant(problem)) {
    if (has_constant()) column_means_ = dual(constant_);
    if (gram_.effects) effect_shares_ = gram_.effects->system.level_weights() / problem.response.n;
  }

  /// The working coefficients that are not absorbed effects.
  Index columns() const { return gram_.factor.size(); }
  bool has_constant() const { return constant_.size() > 0; }
  /// The coefficients that predict 1 in every row; empty if there are none.
  const Vector& constant() const { return constant_; }
  /// d, the count of independent slopes.
  double slopes() const {
    return static_cast<double>(gram_.factor.rank() - (has_constant() && !gram_.effects ? 1 : 0));
  }

  /// The mean of the fitted values, or 0 in a model with no constant.
  double level(const Vector& coefs) const {
    if (gram_.effects) return effect_shares_.dot(coefs.tail(effect_shares_.size()));
    return has_constant() ? column_means_.dot(coefs) : 0;
  }

  /// The same slopes at a level of 0.
  Vector centred(Vector coefs) const {
    coefs.tail(coefs.size() - columns()).setZero();
    if (has_constant() && !gram_.effects) coefs -= level(coefs) * constant_;
    return coefs;
  }

  /// The mean product of two fits' values. One of them must be `centred`.
  double product(const Vector& left, const Vector& right) const { return whiten(left).dot(whiten(right)); }

  /// The vector whose dot product with any coefficients is their `product` with these.
  Vector dual(const Vector& coefs) const {
    Vector product = gram_.factor.root_transposed_times(whiten(coefs));
    product /= root_n_;
    return product;
  }

  /// The root mean square of the fitted values about their level.
  double length(const Vector& coefs) const {
    const Vector whitened = whiten(centred(coefs));
    const double squares = whitened.squaredNorm();
    return std::isnormal(squares * epsilon) ? std::sqrt(squares) : whitened.stableNorm();
  }

 private:
  Vector whiten(const Vector& coefs) const { return gram_.factor.root_times(coefs.data(), 1 / root_n_); }

  static Vector find_constant(UnpenalizedProblem& problem) {
    if (problem.rows.coordinates().intercept) return Vector::Unit(problem.rows.columns(), 0);
    if (const auto& effects = problem.gram->effects) {
      Vector coefs = Vector::Zero(problem.rows.columns());
      coefs.tail(effects->system.layout().groups).setOnes();
      return coefs;
    }
    // Root mean squares of what is left of the constant. Shares that add up to 1 in float32 leave 1e-7.
    constexpr double spanned = 1e-6, exact = 1e-14, hopeless = 1e-2;
    constexpr int most_refinements = 4;
    const double n = problem.response.n;
    Vector coefs = Vector::Zero(problem.rows.columns());
    for (int round = 0;; ++round) {
      const ConstantPass::Summary sums = problem.rows.run(ConstantPass{coefs});
      if (sums.squares <= n * square(exact)) return coefs;
      if (round == most_refinements) return sums.squares <= n * square(spanned) ? coefs : Vector();
      if (sums.squares - problem.gram->explained_squares(sums.cross) > n * square(hopeless)) return {};
      coefs += problem.gram->solve(sums.cross);
    }
  }

  const GramFactor& gram_;
  double root_n_;
  Vector constant_, column_means_, effect_shares_;
};

}  // namespace ahuber::detail
