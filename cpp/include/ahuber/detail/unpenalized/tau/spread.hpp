// How the size of the residuals changes with X.
#pragma once

#include <cstdint>

#include "ahuber/detail/unpenalized/tau/slope_metric.hpp"
#include "ahuber/model/huber_loss.hpp"

namespace ahuber::detail {

/// Residuals measure the spread up to this many times a fit's tau, so that gross errors do not.
inline constexpr double spread_cap_in_taus = 4;

/// Sums of a row's spread m = min(|r| / cap, 1).
struct SpreadPass {
  Matrix coefs;
  double cap = 1;
  Precision precision = Precision::full;

  enum Sum : std::uint8_t {
    size,           ///< w m
    size_squared,   ///< w m^2
    size_uncapped,  ///< w m where m < 1
    size_above,     ///< w m where r > 0
    weight_above,   ///< w where r > 0
    count
  };

  struct Summary {
    Eigen::Matrix<double, count, 1> sums = Eigen::Matrix<double, count, 1>::Zero();
    /// X'Wm
    Matrix cross;

    void merge(const Summary& other) {
      sums += other.sums;
      cross += other.cross;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(sums, cross);
    }

    /// The gradient of the noise's log spread, as working coefficients. The mean of m answers a change of log
    /// spread by the mean of its uncapped part.
    Vector gradient(const UnpenalizedProblem& problem, const SlopeMetric& metric) const {
      return metric.centred(problem.gram->solve(cross / (sums[size_uncapped] / problem.response.n)));
    }
  };

  static Summary start(Index columns) {
    Summary summary;
    summary.cross.setZero(columns, 1);
    return summary;
  }
  static PassCost cost(Index columns) { return {2, columns}; }

  void add(Block& block, Summary& summary) const {
    double* residuals = block.scratch(1);
    block.residuals(coefs, residuals);
    add(block, residuals, summary);
  }

  /// Overwrites the residuals.
  void add(Block& block, double* residuals, Summary& summary) const {
    const Doubles zero = Doubles::zero(), one = Doubles::all(1), per_cap = Doubles::all(1 / cap);
    Doubles sums[count];
    unroll<count>([&](int sum) { sums[sum] = zero; });
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles w = Doubles::load(block.weights + row), residual = Doubles::load(residuals + row);
      const Doubles m = min(abs(residual) * per_cap, one), weighted = w * m;
      sums[size] += weighted;
      sums[size_squared] += weighted * m;
      sums[size_uncapped] += HuberLoss{cap}.curvature(residual, weighted);
      sums[size_above] += where_at_most(zero, residual, weighted);
      sums[weight_above] += where_at_most(zero, residual, w);
      weighted.store(residuals + row);
    }
    unroll<count>([&](int sum) { summary.sums[sum] += sums[sum].sum(); });
    block.add_cross(residuals, summary.cross, precision);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs, cap, precision);
  }
};

/// How many of the rows at the far end of one direction a fit has inside tau.
struct SpreadSupportPass {
  /// The fit, and a direction whose fitted values, where they are positive, are g.
  Matrix coefs;
  double tau = infinity;

  struct Summary {
    /// The sums of w g^2, of that inside tau and within the cap, and of w g^4.
    double squares = 0, inside = 0, uncapped = 0, fourths = 0;

    void merge(const Summary& other) {
      squares += other.squares;
      inside += other.inside;
      uncapped += other.uncapped;
      fourths += other.fourths;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(squares, inside, uncapped, fourths);
    }
  };

  static Summary start(Index /*columns*/) { return {}; }
  static PassCost cost(Index /*columns*/) { return {2, 0}; }

  void add(Block& block, Summary& summary) const {
    double* fitted = block.scratch(2);
    block.multiply(coefs, fitted);
    Doubles squares = Doubles::zero(), inside = squares, uncapped = squares, fourths = squares;
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles w = Doubles::load(block.weights + row);
      const Doubles g = max(where_weighted(w, Doubles::load(fitted + block.stride + row)), Doubles::zero());
      squares += w * g * g;
      const Doubles residual = Doubles::load(block.y + row) - Doubles::load(fitted + row);
      inside += HuberLoss{tau}.curvature(residual, w * g * g);
      uncapped += HuberLoss{spread_cap_in_taus * tau}.curvature(residual, w * g * g);
      fourths += w * g * g * g * g;
    }
    summary.merge({squares.sum(), inside.sum(), uncapped.sum(), fourths.sum()});
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs, tau);
  }
};

}  // namespace ahuber::detail
