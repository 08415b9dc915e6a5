// y as the penalised solvers see it, and every special case for a huge y.
#pragma once

#include "ahuber/detail/stats/weighted_sample.hpp"

namespace ahuber::detail {

/// y in robust scales about its median. Taus and alphas inside the solvers are in those units too.
struct ScaledResponse {
  /// Padded with zeros, and zero in the rows of no weight.
  Vector values;
  double centre = 0, scale = 1;
  /// The share of the weight that lies on y's median.
  double tied = 0;

  ScaledResponse() = default;

  /// `weights` is padded and sums to 1.
  ScaledResponse(const double* y, Index rows, const Vector& weights, bool centred, Tau tau)
      : values(Vector::Zero(weights.size())) {
    std::copy_n(y, rows, values.data());
    const WeightedSample sample(values, weights);
    const double median = sample.median();
    centre = centred ? median : 0;
    double largest = 0;
    for (Index row = 0; row < rows; ++row) {
      if (y[row] == median) tied += weights[row];
      if (weights[row] > 0) largest = std::max(largest, std::abs(y[row] - centre));
    }
    require(std::isfinite(largest), "y has values so far apart that they overflow");
    scale =
        largest > 0 ? std::min(sample.robust_scale(centre, true), largest) : std::max(std::abs(median), 1.0);
    // A huge y that a given tau does not clip must keep its value.
    if (tau.rule == TauRule::fixed && std::min(tau.value, largest) > std::sqrt(largest_value) * scale)
      scale = std::min(tau.value, largest);
    for (Index row = 0; row < rows; ++row)
      values[row] =
          weights[row] > 0 ? std::clamp((y[row] - centre) / scale, -largest_value, largest_value) : 0;
  }

 private:
  /// Values are held within this, so that their squares are finite.
  static constexpr double largest_value = 1e100;
};

/// The sum of w l(y - fitted) over padded rows, less a constant of each row. For a remote y that is
/// tau |y| - tau^2 / 2, which would otherwise round away what the fitted value, and every other row, adds.
inline double sum_of_relative_losses(HuberLoss loss, const double* y, const double* fitted,
                                     const double* weights, Index size) {
  constexpr double remote = 1e3;
  const Doubles limit = Doubles::all(remote * (1 + loss.tau)), half = Doubles::all(0.5);
  Doubles sums = Doubles::zero();
  for (Index row = 0; row < size; row += Doubles::width) {
    const Doubles value = Doubles::load(y + row), guess = Doubles::load(fitted + row),
                  weight = Doubles::load(weights + row);
    // psi(y) for a remote y, and else zero.
    const Doubles lean = where_at_most(limit, abs(value), loss.score(value)),
                  gap = loss.score(value - guess) - lean;
    sums += weight * gap * (value - guess - lean - half * gap) - weight * lean * guess;
  }
  return sums.sum();
}

/// |y - fitted| - |y|, which keeps its precision beside a huge y.
inline double relative_absolute_error(double y, double fitted) {
  const double toward = std::copysign(1.0, y) * fitted;
  return std::max(-toward, toward - 2 * std::abs(y));
}

/// l(residual + change) - l(residual), which keeps its precision beside a huge residual.
inline double loss_change(HuberLoss loss, double residual, double change) {
  const double before = loss.score(residual), after = loss.score(residual + change);
  return before * change + (after - before) * (residual + change - 0.5 * (after + before));
}

}  // namespace ahuber::detail
