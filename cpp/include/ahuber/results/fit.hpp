#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ahuber/detail/data/predict.hpp"
#include "ahuber/detail/stats/mean_step.hpp"
#include "ahuber/results/effects.hpp"

namespace ahuber {

/// How the default rule got from its Huber fits to the mean.
enum class Route : std::uint8_t {
  none,         ///< Another rule set tau.
  symmetric,    ///< The noise shows no skew, so the Huber fit of least variance is the estimate.
  independent,  ///< It is skewed but independent of X, so that fit's intercept alone is corrected.
  pooled,       ///< Otherwise few rows are clipped, and their excess is shared out by each row's spread.
};

inline const char* to_string(Route route) {
  constexpr const char* names[] = {"none", "symmetric", "independent", "pooled"};
  return names[static_cast<int>(route)];
}

/// The Huber fits that the default rule compared, from the largest tau down.
struct Ladder {
  Vector taus, intercepts;
  /// One column for each rung.
  Matrix coefs;
  /// The rung at the fit's tau.
  Index chosen = 0;
};

namespace detail {

struct Preparation;

/// What inference needs of a fit, in the solver's coordinates.
struct WorkingFit {
  /// The Huber minimiser, and the estimate.
  Vector huber, mean;
  bool took_mean_step = false;
  MeanStep step;
  /// Empty unless the route is `pooled`.
  Pooling pooling;
  /// A bias that the data cannot rule out. Its square is added to the variance.
  Vector possible_bias;
  /// Null with absorbed effects, and where there can be no inference.
  std::shared_ptr<const Preparation> preparation;
};

}  // namespace detail

/// An unpenalised fit, in the units of the input.
struct Fit {
  /// The estimate. The default and tuning-free rules correct the Huber fit for what it clipped.
  Vector coef;
  double intercept = 0;
  double tau = 0;
  Termination termination = Termination::converged;
  Index iterations = 0;
  /// At most the tolerance when converged. It bounds the cosine between psi(r) and any column.
  double optimality = 0;

  /// The exact minimiser of the Huber loss at `tau`.
  Vector huber_coef;
  double huber_intercept = 0;
  /// How far the correction moved the mean prediction.
  double mean_step = 0;
  /// The default rule's route, and in a few words why it took it.
  Route route = Route::none;
  const char* route_reason = "";
  /// The share of the weight on rows outside tau.
  double clipped_share = 0;
  /// Where the default rule measured them, and otherwise 0: the spread of the bulk of the residuals, how far
  /// the mean lies from that bulk, and the count of rows that stand far apart from it on one side.
  double bulk_scale = 0, bulk_shift = 0, rows_apart = 0;
  Ladder ladder;
  Bounds bounds;
  /// Empty unless `Options::absorb` was given. The intercept is then 0.
  Effects effects;

  /// The rank of X with the intercept or the effects, and the columns that depend on others. Constant columns
  /// get 0, and the others share their effect with the least standardised norm.
  Index rank = 0;
  std::vector<Index> aliased;
  /// The sample size: rows of positive weight, or the total of frequency weights.
  double n = 0;
  /// Passes over the rows.
  Index rounds = 0;

  /// For inference: the fit in the solver's coordinates, and a hash of the data that it was fitted to.
  detail::WorkingFit working;
  std::uint64_t fingerprint = 0;

  bool converged() const { return termination == Termination::converged; }

  template <class Input>
  Vector predict(const Input& x, const Execution& execution = {}) const {
    detail::require(effects.empty(), "the fit absorbed effects, so predict needs the rows' labels");
    return ahuber::predict(x, coef, intercept, bounds, execution);
  }

  /// For a fit with absorbed effects. An unseen level is an error.
  template <class Input, class Given>
  Vector predict(const Input& x, const Eigen::MatrixBase<Given>& absorb,
                 const Execution& execution = {}) const {
    detail::require_rows("absorb", absorb.rows(), x.rows());
    return ahuber::predict(x, coef, intercept, bounds, execution) + effects.of(absorb);
  }
};

}  // namespace ahuber
