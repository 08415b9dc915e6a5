#pragma once

#include <optional>
#include <vector>

#include "ahuber/detail/data/predict.hpp"
#include "ahuber/penalized_options.hpp"

namespace ahuber {

/// Penalised fits at falling alphas and one tau, in the units of the input.
struct PathFit {
  /// The strengths of the penalty.
  Vector alphas;
  /// One column of coefficients for each alpha.
  Matrix coefs;
  /// One for each alpha, after the mean step.
  Vector intercepts;
  /// The intercepts that minimise the objective. The mean step moved them to `intercepts`.
  Vector huber_intercepts;
  /// The Huber threshold.
  double tau = 0;
  /// The penalty that was minimised. The adaptive lasso has its factors here, and an elastic net that was
  /// cross-validated on its own grid has the `l1_ratio` that gives the same fits in y's units.
  Penalty penalty;
  /// Why the solver stopped at the first alpha that did not converge, if there is one.
  Termination termination = Termination::converged;
  /// The solver's steps at each alpha.
  std::vector<Index> iterations;
  /// At each alpha, the largest violation of the optimality conditions, over alpha.
  Vector optimality;
  /// The limits to which X was clipped, which `predict` applies again; empty with no truncation.
  Bounds bounds;
  /// Under the automatic rule, the count of rows that stand far apart from the rest on one side.
  double rows_apart = 0;

  bool converged() const { return termination == Termination::converged; }

  /// Predictions at the alpha with this index.
  template <class Input>
  Vector predict(const Input& x, Index point, const Execution& execution = {}) const {
    detail::require(0 <= point && point < alphas.size(), "the path has no such point");
    return ahuber::predict(x, coefs.col(point), intercepts[point], bounds, execution);
  }
};

/// What cross-validation saw.
struct CrossValidation {
  /// The fits of all the rows at the chosen tau, at each alpha that was scored.
  PathFit path;
  /// At each alpha, the mean held-out Huber loss. Far outliers add a constant to every score, which is
  /// capped.
  Vector scores;
  /// The standard errors of `scores` over the folds.
  Vector standard_errors;
  /// The scores of each split (column) at each alpha (row).
  Matrix fold_scores;
  /// The index of the chosen alpha.
  Index best = 0;
  /// The rule that chose it.
  AlphaRule rule = AlphaRule::least_loss;
  /// For each column, the share of the splits that selected it at the chosen alpha.
  Vector selection_frequency;
  /// The thresholds that were tried, falling.
  Vector taus;
  /// One common held-out loss of each of `taus`, at its best alpha.
  Vector tau_scores;
  /// The classical threshold of the held-out residuals: the scale of their bulk.
  double bulk_scale = 0;
};

/// A penalised fit at one alpha, in the units of the input.
struct PenalizedFit {
  /// One for each column of X; zero where the column was not selected.
  Vector coef;
  /// After the mean step; zero if none was fitted.
  double intercept = 0;
  /// The intercept that minimises the objective. The mean step moved it to `intercept`.
  double huber_intercept = 0;
  /// The strength of the penalty, given or chosen.
  double alpha = 0;
  /// The Huber threshold.
  double tau = 0;
  /// As in `PathFit`.
  Penalty penalty;
  /// Why the solver stopped: here, or at the first alpha of `cv->path` that did not converge.
  Termination termination = Termination::converged;
  /// The solver's steps at `alpha`.
  Index iterations = 0;
  /// The largest violation of the optimality conditions, over alpha.
  double optimality = 0;
  /// The limits to which X was clipped, which `predict` applies again; empty with no truncation.
  Bounds bounds;
  /// Present if alpha was cross-validated.
  std::optional<CrossValidation> cv;

  PenalizedFit() = default;
  /// One point of a path.
  PenalizedFit(const PathFit& path, Index point)
      : coef(path.coefs.col(point)),
        intercept(path.intercepts[point]),
        huber_intercept(path.huber_intercepts[point]),
        alpha(path.alphas[point]),
        tau(path.tau),
        penalty(path.penalty),
        termination(path.termination),
        iterations(path.iterations[point]),
        optimality(path.optimality[point]),
        bounds(path.bounds) {}

  bool converged() const { return termination == Termination::converged; }

  template <class Input>
  Vector predict(const Input& x, const Execution& execution = {}) const {
    return ahuber::predict(x, coef, intercept, bounds, execution);
  }
};

}  // namespace ahuber
