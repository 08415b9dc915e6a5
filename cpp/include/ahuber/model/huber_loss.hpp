#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/detail/linalg/simd.hpp"

namespace ahuber {

/// psi(r): r clipped to [-tau, tau], the derivative of the loss.
inline double huber_score(double residual, double tau) { return std::clamp(residual, -tau, tau); }

/// r^2 / 2 for |r| <= tau, else tau |r| - tau^2 / 2.
inline double huber_loss(double residual, double tau) {
  const double score = huber_score(residual, tau);
  return score * (residual - 0.5 * score);
}

/// min(1, tau / |r|): the row's weight in the equivalent least-squares problem.
inline double huber_weight(double residual, double tau) {
  return std::abs(residual) <= tau ? 1.0 : tau / std::abs(residual);
}

namespace detail {

EIGEN_ALWAYS_INLINE Doubles huber_score(Doubles residual, Doubles tau) {
  return clamp(residual, Doubles::zero() - tau, tau);
}

using ahuber::huber_score;

}  // namespace detail
}  // namespace ahuber
