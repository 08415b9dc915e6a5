#pragma once

#include "ahuber/detail/stats/histogram.hpp"
#include "ahuber/model/huber_loss.hpp"

namespace ahuber::detail {

/// What a Huber fit clipped off its residuals, and how much of that an estimate of the mean gives back.
struct MeanStep {
  /// Residuals are lightly clipped to this.
  Window kept;
  /// Those of this magnitude or more are sentinels, and give nothing back.
  double sentinel = infinity;
  /// s, the mean of `excess`.
  double size = 0;

  /// `value` for the rows that are not sentinels.
  EIGEN_ALWAYS_INLINE Doubles unless_sentinel(Doubles residual, Doubles value) const {
    return value - where_at_most(Doubles::all(sentinel), abs(residual), value);
  }

  /// e, the lightly clipped residual less psi(r).
  EIGEN_ALWAYS_INLINE Doubles excess(Doubles residual, HuberLoss loss) const {
    const Doubles light = clamp(residual, Doubles::all(kept.lower), Doubles::all(kept.upper));
    return unless_sentinel(residual, light - loss.score(residual));
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(kept, sentinel, size);
  }
};

/// The mean step s shared out over the rows in proportion to h = psi(r)^2 / tau^2, as working coefficients.
struct Pooling {
  /// The least-squares coefficients of h / mean(h), and of the excess e.
  Vector share, own;
  /// The Huber fit's slopes, centred and of length 1; zero if it has none.
  Vector direction;
  /// What moves excess towards the rows of higher fitted value, in proportion to h, by one unit along
  /// `direction`.
  Vector tilt;
  double mean_h = 0;
  /// The part of its own excess that a row keeps. As much again of the rest goes by `tilt`.
  double retention = 0;
};

}  // namespace ahuber::detail
