// The default shares the tail out among all rows, and this keeps that from moving any one group too far.
#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/detail/unpenalized/tau/slope_metric.hpp"

namespace ahuber::detail {

/// No group is left further than this from its own mean, in its own standard errors.
inline constexpr double most_group_gap = 3.5;

/// Rows whose gap is about the same form a group, which in a model of categories is a cell.
struct GroupGapPass {
  /// A lightly clipped fit, and the estimate less that.
  Matrix coefs;
  double tau = infinity;
  /// Gaps are told apart by this many bits of their fraction.
  int bits = 0;

  /// The range of the gaps, as powers of 2 times tau. Smaller ones belong to rows with next to no noise.
  static constexpr int least_octave = -12, octaves = 18;

  struct Summary {
    /// For each sign and bin, the sums of w, of w gap / tau and of w (r / tau)^2.
    Matrix sums;

    void merge(const Summary& other) { sums += other.sums; }
    template <class Archive>
    void fields(Archive& archive) {
      archive(sums);
    }
  };

  Index bins() const { return Index{octaves} << bits; }
  Summary start(Index /*columns*/) const { return {Matrix::Zero(3, 2 * bins())}; }
  PassCost cost(Index /*columns*/) const { return {3, 6 * bins()}; }

  void add(Block& block, Summary& summary) const {
    const int dropped = std::numeric_limits<double>::digits - 1 - bits;
    const auto key = [dropped](double value) {
      return static_cast<Index>(bits_of(std::abs(value)) >> dropped);
    };
    const Index first_key = key(std::ldexp(1.0, least_octave)), last_bin = bins() - 1;
    double *fitted = block.scratch(2), *gaps = fitted + block.stride;
    block.multiply(coefs, fitted);
    const double per_tau = 1 / tau, *y = block.y, *weights = block.weights;
    double* const all = summary.sums.data();
    for (Index row = 0, count = block.count; row < count; ++row) {
      const double weight = weights[row], gap = gaps[row] * per_tau;
      const Index bin = std::min(key(gap) - first_key, last_bin);
      if (bin < 0 || weight == 0) continue;
      double* sums = all + 3 * (2 * bin + static_cast<Index>(bits_of(gap) >> 63));
      sums[0] += weight;
      sums[1] += weight * gap;
      sums[2] += weight * square((y[row] - fitted[row]) * per_tau);
    }
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs, tau, bits);
  }
};

/// The furthest that `light` + `gap` leaves any group from `light`, a fit that gives groups their own means,
/// in the standard errors of that group's mean.
inline double largest_group_gap(UnpenalizedProblem& problem, const SlopeMetric& metric, const Vector& light,
                                const Vector& gap, double tau) {
  // Few rows do not measure a standard error.
  constexpr double least_rows = 15;
  // With 8 bins to an octave for each slope, two cells seldom share one.
  constexpr int least_bits = 4, most_bits = 9, bins_per_slope = 8;
  const int bits = std::ilogb(2 * bins_per_slope * std::max(metric.slopes(), 1.0) - 1);
  GroupGapPass pass{Matrix(gap.size(), 2), tau, std::clamp(bits, least_bits, most_bits)};
  pass.coefs << light, gap;
  const Matrix sums = problem.rows.run(pass).sums;
  double largest = 0;
  for (const double* group = sums.data(); group != sums.data() + sums.size(); group += sums.rows()) {
    if (group[0] >= least_rows) largest = std::max(largest, std::abs(group[1]) / std::sqrt(group[2]));
  }
  return largest;
}

}  // namespace ahuber::detail
