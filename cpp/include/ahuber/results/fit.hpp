#pragma once

#include <cstdint>
#include <vector>

#include "ahuber/detail/data/predict.hpp"

namespace ahuber {

/// The fits that the default threshold was chosen from, before the mean step, from the largest tau down.
struct Ladder {
  Vector taus, intercepts;
  /// One column for each rung.
  Matrix coefs;
  Index chosen = 0;
};

/// An unpenalised fit, in the units of the input.
struct Fit {
  Vector coef;
  double intercept = 0;
  double tau = 0;
  Termination termination = Termination::converged;
  Index iterations = 0;
  /// At most the tolerance when converged. It bounds the cosine between psi(r) and any column.
  double optimality = 0;

  /// The intercept that minimises the Huber loss at `tau`. The mean step moved it to `intercept`.
  double huber_intercept = 0;
  /// The share of the weight on rows outside tau.
  double clipped_share = 0;
  /// The spread of the bulk of the residuals, where the ladder measured it, and otherwise 0.
  double bulk_scale = 0;
  Ladder ladder;
  Bounds bounds;

  /// The rank of X with the intercept, and the columns that depend on others. Constant columns get 0,
  /// and the others share their effect with the least standardised norm.
  Index rank = 0;
  std::vector<Index> aliased;
  /// The sample size: rows of positive weight, or the total of frequency weights.
  double n = 0;
  /// Passes over the rows.
  Index rounds = 0;

  /// For inference: the Huber minimiser in the solver's coordinates, and a hash of the data that it was
  /// fitted to.
  Vector working_coefs;
  std::uint64_t fingerprint = 0;

  bool converged() const { return termination == Termination::converged; }

  template <class Input>
  Vector predict(const Input& x, const Execution& execution = {}) const {
    return ahuber::predict(x, coef, intercept, bounds, execution);
  }
};

}  // namespace ahuber
