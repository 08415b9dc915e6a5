#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/detail/linalg/simd.hpp"

namespace ahuber {

/// The Huber loss at one threshold, for a residual r or a pack of them.
struct HuberLoss {
  double tau = infinity;

  /// psi(r): r clipped to [-tau, tau], the derivative of the loss.
  double score(double residual) const { return std::clamp(residual, -tau, tau); }
  EIGEN_ALWAYS_INLINE detail::Doubles score(detail::Doubles residual) const {
    return clamp(residual, detail::Doubles::all(-tau), detail::Doubles::all(tau));
  }

  /// r^2 / 2 for |r| <= tau, else tau |r| - tau^2 / 2.
  double value(double residual) const { return score(residual) * (residual - 0.5 * score(residual)); }
  /// The loss over psi(r), which is r - psi(r) / 2. A caller that scales psi first cannot overflow.
  EIGEN_ALWAYS_INLINE detail::Doubles value_per_score(detail::Doubles residual) const {
    return multiply_add(score(residual), detail::Doubles::all(-0.5), residual);
  }
  EIGEN_ALWAYS_INLINE detail::Doubles value(detail::Doubles residual) const {
    return score(residual) * value_per_score(residual);
  }

  /// `weight` times psi'(r), which is 1 for |r| <= tau and else 0.
  double curvature(double residual, double weight = 1) const {
    return std::abs(residual) <= tau ? weight : 0;
  }
  EIGEN_ALWAYS_INLINE detail::Doubles curvature(detail::Doubles residual, detail::Doubles weight) const {
    return where_at_most(abs(residual), detail::Doubles::all(tau), weight);
  }

  /// psi(r) / r = min(1, tau / |r|): the row's weight in the equivalent least-squares problem.
  double irls_weight(double residual) const {
    return std::abs(residual) <= tau ? 1 : tau / std::abs(residual);
  }
  /// `share` of that weight. tau must be finite.
  EIGEN_ALWAYS_INLINE detail::Doubles irls_weight(detail::Doubles residual, double share = 1) const {
    return detail::Doubles::all(share * tau) / max(abs(residual), detail::Doubles::all(tau));
  }
};

inline double huber_score(double residual, double tau) { return HuberLoss{tau}.score(residual); }
inline double huber_loss(double residual, double tau) { return HuberLoss{tau}.value(residual); }
inline double huber_weight(double residual, double tau) { return HuberLoss{tau}.irls_weight(residual); }

namespace detail {

/// psi with a threshold in each lane.
EIGEN_ALWAYS_INLINE Doubles huber_score(Doubles residual, Doubles tau) {
  return clamp(residual, Doubles::zero() - tau, tau);
}

using ahuber::huber_score;

}  // namespace detail
}  // namespace ahuber
