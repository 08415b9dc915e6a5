#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "ahuber/detail/data/predict.hpp"
#include "ahuber/detail/penalized/tau.hpp"

namespace ahuber {

/// The objective is the weighted mean Huber loss plus alpha times the penalty. `solver` is `automatic` or
/// `lamm`. `tolerance` (1e-4) bounds each violation of the optimality conditions over alpha, and
/// `max_iterations` counts the steps at one alpha.
struct PenalizedCommonOptions : CommonOptions {
  Penalty penalty;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it extends the base's
  void check(Index columns) const {
    CommonOptions::check(columns);
    penalty.check(columns);
    detail::require(solver != Solver::irls, "solver 'irls' is for unpenalised fits; use 'auto' or 'lamm'");
  }
};

struct PathOptions : PenalizedCommonOptions {
  /// Sorted to fall before use. If empty, `alpha_count` of them fall geometrically from the least alpha that
  /// selects nothing to `alpha_min_ratio` of it: by default 0.001 if n > d, else 0.01.
  Vector alphas;
  Index alpha_count = 100;
  std::optional<double> alpha_min_ratio;
  /// Called on the calling thread as each alpha is finished.
  std::function<void()> on_point;
};

/// The most coefficients of a path, alphas times columns, which then take 4 GB.
inline constexpr Index most_path_coefficients = 500'000'000;
inline constexpr Index most_path_alphas = 1'000'000;

/// Penalised fits at falling alphas and one tau, in the units of the input.
struct PathFit {
  Vector alphas;
  /// One column for each alpha.
  Matrix coefs;
  Vector intercepts;
  /// The intercepts that minimise the objective. The mean step moved them to `intercepts`.
  Vector huber_intercepts;
  double tau = 0;
  /// Why the solver stopped at the first alpha that did not converge, if there is one.
  Termination termination = Termination::converged;
  /// At each alpha: steps, and the largest violation of the optimality conditions over alpha.
  std::vector<Index> iterations;
  Vector optimality;
  Bounds bounds;

  bool converged() const { return termination == Termination::converged; }

  /// Predictions at the alpha with this index.
  template <class Input>
  Vector predict(const Input& x, Index point, const Execution& execution = {}) const {
    detail::require(0 <= point && point < alphas.size(), "the path has no such point");
    return ahuber::predict(x, coefs.col(point), intercepts[point], bounds, execution);
  }
};

namespace detail {

inline PathSettings settings_for(const PenalizedProblem& problem, const PenalizedCommonOptions& options) {
  const Columns& columns = *problem.columns;
  const Index steps =
      options.solver == Solver::lamm ? 2'000'000 : 20000 + 20 * std::min(columns.rows, columns.cols);
  return {options.penalty,
          problem.y_scale,
          problem.fit_intercept,
          options.solver,
          options.tolerance.value_or(1e-4),
          options.max_iterations.value_or(steps),
          columns.rows * columns.cols <= 20000};
}

inline double default_alpha_ratio(const PenalizedProblem& problem) {
  return problem.n > static_cast<double>(problem.columns->cols) ? 0.001 : 0.01;
}

/// When no alpha selects anything, any grid will do.
inline double top_alpha(double largest, double tau) { return largest > 0 ? largest : std::min(tau, 1.0); }

inline void check_alphas(const PathOptions& options, Index columns) {
  const Index count = options.alphas.size() > 0 ? options.alphas.size() : options.alpha_count;
  require(count > 0, "alphas must be a positive count or hold at least one value");
  require(options.alphas.allFinite() && (options.alphas.array() >= 0).all(),
          "alpha must be finite and not negative");
  require(!options.alpha_min_ratio || (0 < *options.alpha_min_ratio && *options.alpha_min_ratio < 1),
          "alpha_min_ratio must be between 0 and 1");
  if (count <= most_path_alphas && count * columns <= most_path_coefficients) return;
  throw TooLarge("a path holds at most " + std::to_string(most_path_alphas) + " alphas and " +
                 std::to_string(most_path_coefficients) +
                 " coefficients (alphas times columns): ask for fewer alphas");
}

/// The threshold in the problem's units, for a fit at `alpha` in those units, or for a path down to 0.
inline double choose_tau(const PenalizedProblem& problem, const PenalizedCommonOptions& options,
                         double alpha) {
  if (options.tau.rule == TauRule::fixed) return options.tau.value / problem.y_scale;
  const Pilot pilot = run_pilot(problem, options.penalty, options.tau);
  return alpha > 0 ? tau_at_alpha(problem, settings_for(problem, options), pilot, options.tau.rule, alpha)
                   : pilot.tau;
}

/// Fills all of a `PathFit` but its coefficients, which go to the zeroed columns of `storage(alphas)`.
/// `tau` is in the problem's units.
inline PathFit solve_path(const PenalizedProblem& problem, const PathOptions& options, double tau,
                          bool with_mean_step, const std::function<double*(Index)>& storage) {
  const Index cols = problem.columns->cols;
  PathSettings settings = settings_for(problem, options);
  settings.polish = settings.polish || options.alphas.size() == 1;
  PathSolver solver(*problem.columns, problem.transform, problem.y, problem.weights, settings, problem.pool);
  const double top = top_alpha(solver.start(tau), tau) * problem.y_scale;

  PathFit path;
  path.alphas = options.alphas;
  std::sort(path.alphas.begin(), path.alphas.end(), std::greater<>());
  if (path.alphas.size() == 0) {
    const double ratio = options.alpha_min_ratio.value_or(default_alpha_ratio(problem));
    const auto last = static_cast<double>(std::max<Index>(options.alpha_count - 1, 1));
    path.alphas = Vector::NullaryExpr(options.alpha_count, [&](Index point) {
      return top * std::pow(ratio, static_cast<double>(point) / last);
    });
  }
  const Index count = path.alphas.size();
  path.tau = options.tau.rule == TauRule::fixed ? options.tau.value : tau * problem.y_scale;
  path.intercepts = path.huber_intercepts = path.optimality = Vector::Zero(count);
  path.bounds = problem.transform.bounds;
  double* coefs = storage(count);
  const double last_alpha = std::max(path.alphas[count - 1], 1e-5 * top);
  solver.expect(std::max(count, static_cast<Index>(6 * std::log(top / last_alpha))));

  const PenalizedState& state = solver.state();
  for (Index point = 0; point < count; ++point, coefs += cols) {
    const PointReport report = solver.solve(path.alphas[point] / problem.y_scale);
    if (path.converged()) path.termination = report.termination;
    path.iterations.push_back(report.iterations);
    path.optimality[point] = report.optimality;
    double offset = 0;
    for (const Index column : state.working) {
      if (column == cols || state.coef[column] == 0) continue;
      coefs[column] = state.coef[column] * problem.transform.scale[column] * problem.y_scale;
      offset += coefs[column] * problem.transform.centre[column];
    }
    const double intercept = problem.y_centre + (state.coef[cols] * problem.y_scale - offset);
    require(std::isfinite(intercept), "y is so large beside X that the coefficients overflow");
    path.intercepts[point] = path.huber_intercepts[point] = intercept;
    if (with_mean_step && problem.fit_intercept)
      path.intercepts[point] += mean_step(problem, state) * problem.y_scale;
    problem.pool.poll();
    if (options.on_point) options.on_point();
  }
  return path;
}

inline PathFit fit_path_of(const PenalizedProblem& problem, const PathOptions& options, double tau) {
  Matrix coefs;
  PathFit path = solve_path(problem, options, tau, targets_mean(options.tau.rule),
                            [&](Index count) { return coefs.setZero(problem.columns->cols, count).data(); });
  path.coefs = std::move(coefs);
  return path;
}

inline double least_alpha(const PenalizedProblem& problem, const PathOptions& options) {
  return options.alphas.size() > 0 ? options.alphas.minCoeff() / problem.y_scale : 0;
}

/// Returns `use(problem)` for any Eigen X and y.
template <class Input, class Response, class Use>
auto with_problem(const Input& x, const Eigen::DenseBase<Response>& y, const PenalizedCommonOptions& options,
                  const Use& use) {
  require(y.cols() == 1, "y must be one column");
  options.check(x.cols());
  const Vector response = y.derived().col(0).template cast<double>();
  ThreadPool pool(options.execution);
  return with_view(x, [&](const MatrixView& view) {
    return use(PenalizedProblem(dataset_of(view, response.data(), response.size(), view_of(options.weights)),
                                options, pool));
  });
}

}  // namespace detail

/// Penalised Huber regression along a warm-started path of alphas, for any dense or sparse Eigen matrix.
template <class Input, class Response>
PathFit fit_path(const Input& x, const Eigen::DenseBase<Response>& y, const PathOptions& options = {}) {
  detail::check_alphas(options, x.cols());
  return detail::with_problem(x, y, options, [&](const detail::PenalizedProblem& problem) {
    return detail::fit_path_of(problem, options, choose_tau(problem, options, least_alpha(problem, options)));
  });
}

}  // namespace ahuber
