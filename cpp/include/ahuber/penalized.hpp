#pragma once

#include <optional>

#include "ahuber/detail/penalized/fit_path.hpp"

namespace ahuber {

struct PenalizedOptions : PenalizedCommonOptions {
  /// If not given, the level that the noise's pulls seldom reach, from a pilot fit. Python cross-validates
  /// instead.
  std::optional<double> alpha;
};

/// A penalised fit at one alpha, in the units of the input.
struct PenalizedFit {
  Vector coef;
  double intercept = 0;
  /// The intercept that minimises the objective. The mean step moved it to `intercept`.
  double huber_intercept = 0;
  double alpha = 0, tau = 0;
  Termination termination = Termination::converged;
  Index iterations = 0;
  /// The largest violation of the optimality conditions, over alpha.
  double optimality = 0;
  Bounds bounds;

  bool converged() const { return termination == Termination::converged; }

  template <class Input>
  Vector predict(const Input& x, const Execution& execution = {}) const {
    return ahuber::predict(x, coef, intercept, bounds, execution);
  }
};

namespace detail {

/// The pilot's alpha, which is for standardised columns and a pure lasso, in terms of the penalty given.
inline double plug_in_alpha(const PenalizedProblem& problem, const Penalty& penalty, const Pilot& pilot) {
  double log_scales = 0, count = 0;
  for (const double inverse_scale : problem.transform.scale) {
    if (penalty.standardize || inverse_scale == 0) continue;
    log_scales -= std::log(inverse_scale);
    ++count;
  }
  return pilot.alpha * problem.y_scale * std::exp(log_scales / std::max(count, 1.0)) /
         std::max(penalty.l1_ratio, 1e-3);
}

inline PenalizedFit fit_penalized_of(const PenalizedProblem& problem, PathOptions options) {
  double tau = 0;
  if (options.alphas.size() > 0) {
    tau = choose_tau(problem, options, least_alpha(problem, options));
  } else {
    const Pilot pilot = run_pilot(problem, options.penalty, options.tau);
    options.alphas = Vector::Constant(1, plug_in_alpha(problem, options.penalty, pilot));
    tau = pilot.tau;
  }
  PathFit path = fit_path_of(problem, options, tau);
  return {path.coefs.col(0), path.intercepts[0], path.huber_intercepts[0], path.alphas[0],        path.tau,
          path.termination,  path.iterations[0], path.optimality[0],       std::move(path.bounds)};
}

}  // namespace detail

/// Penalised Huber regression of y on any dense or sparse Eigen matrix.
template <class Input, class Response>
PenalizedFit fit_penalized(const Input& x, const Eigen::DenseBase<Response>& y,
                           const PenalizedOptions& options = {}) {
  PathOptions single{options, options.alpha ? Vector::Constant(1, *options.alpha) : Vector(), 1, {}, {}};
  detail::check_alphas(single, x.cols());
  return detail::with_problem(x, y, options, [&](const detail::PenalizedProblem& problem) {
    return detail::fit_penalized_of(problem, std::move(single));
  });
}

}  // namespace ahuber
