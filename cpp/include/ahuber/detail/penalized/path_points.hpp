// A path's grid of alphas, its points, and their return to the units of the input.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "ahuber/detail/penalized/path.hpp"
#include "ahuber/detail/penalized/residuals.hpp"
#include "ahuber/results/penalized.hpp"

namespace ahuber::detail {

inline PathSettings settings_for(const PenalizedProblem& problem, const PathOptions& options) {
  constexpr Index lamm_steps = 2'000'000, newton_steps = 20'000, steps_per_column = 20;
  constexpr Index most_polished_entries = 20'000;
  const Columns& columns = *problem.columns;
  PathSettings settings{options.penalty, problem.y.scale, problem.fit_intercept, options.solver};
  settings.tolerance = options.tolerance.value_or(settings.tolerance);
  settings.max_iterations = options.max_iterations.value_or(
      options.solver == Solver::lamm
          ? lamm_steps
          : newton_steps + steps_per_column * std::min(columns.rows, columns.cols));
  settings.polish = columns.rows * columns.cols <= most_polished_entries || options.alphas.size() == 1;
  return settings;
}

/// Alphas that fall geometrically, in the problem's units.
struct AlphaGrid {
  double top = 0, log_step = 0;

  /// `entering` is the least alpha that selects nothing, or 0 if none selects anything: then any grid will
  /// do.
  AlphaGrid(const PenalizedProblem& problem, const PathSettings& settings, double entering, double tau,
            Index count, std::optional<double> ratio)
      : top(entering > 0 ? entering : std::min(tau, 1.0)) {
    constexpr double tall_ratio = 1e-3, wide_ratio = 1e-2, ridge_to_ratio = 10;
    const Penalty& penalty = settings.penalty;
    const bool is_tall =
        problem.n > static_cast<double>(problem.columns->cols) || penalty.kind == PenaltyKind::adaptive;
    const double usual = is_tall ? tall_ratio : wide_ratio;
    // The ridge term's weight has no units, so it must fall to the same level whatever y's are.
    if (penalty.l1_ratio == 0) top /= settings.ridge_scale;
    const double ridge = top * (1 - penalty.l1_ratio) * settings.ridge_scale;
    log_step = std::log(ratio.value_or(usual / std::max(1.0, ridge / ridge_to_ratio))) /
               static_cast<double>(std::max<Index>(count - 1, 1));
  }

  /// Every `stride`-th alpha.
  Vector alphas(Index count, Index stride = 1) const {
    return Vector::NullaryExpr(
        count, [&](Index point) { return top * std::exp(log_step * static_cast<double>(point * stride)); });
  }
};

/// A solution on standardised columns, in the problem's units.
struct PathPoint {
  double alpha = 0;
  /// The non-zero coefficients. The intercept, which is the column after X's last, comes first.
  Indices columns;
  std::vector<double> coefs;
  PointReport report;
  double mean_step = 0;

  PathPoint() = default;
  /// `coef` is over all the columns, and zero outside `support`.
  PathPoint(double level, const Vector& coef, const Indices& support, PointReport outcome = {})
      : alpha(level), report(outcome) {
    for (const Index column : support) {
      if (coef[column] == 0) continue;
      columns.push_back(column);
      coefs.push_back(coef[column]);
    }
  }

  /// The count of X's `cols` columns that are selected.
  Index selected(Index cols) const {
    return static_cast<Index>(columns.size()) - (!columns.empty() && columns[0] == cols ? 1 : 0);
  }
};

inline PathPoint solve_point(const PenalizedProblem& problem, PathSolver& solver, double alpha,
                             bool with_mean_step, bool convex = false) {
  const PointReport report = solver.solve(alpha, convex);
  const PenalizedState& state = solver.state();
  PathPoint point(alpha, state.coef, state.working, report);
  if (with_mean_step) {
    Vector residuals = state.y - state.fitted;
    point.mean_step =
        mean_step(problem, residuals, state.weights, state.tau, point.selected(problem.columns->cols));
  }
  problem.pool.poll();
  return point;
}

/// Returns zeroed memory for the coefficients of this many alphas, one alpha after another.
using Storage = std::function<double*(Index)>;

/// Fills a `PathFit` point by point, but for its coefficients, which go to the storage.
class PathWriter {
 public:
  /// `alphas` and `tau` are in y's units.
  PathWriter(const PenalizedProblem& problem, Penalty penalty, Vector alphas, double tau,
             const Storage& storage)
      : problem_(problem), coefs_(storage(alphas.size())) {
    path.intercepts = path.huber_intercepts = path.optimality = Vector::Zero(alphas.size());
    path.alphas = std::move(alphas);
    path.tau = tau;
    path.penalty = std::move(penalty);
    path.bounds = problem.bounds;
  }

  void add(const PathPoint& point) {
    const auto index = static_cast<Index>(path.iterations.size());
    if (path.converged()) path.termination = point.report.termination;
    path.iterations.push_back(point.report.iterations);
    path.optimality[index] = point.report.optimality;
    const Index cols = problem_.columns->cols;
    const ScaledResponse& y = problem_.y;
    double shift = 0;
    for (std::size_t position = 0; position < point.columns.size(); ++position) {
      const Index column = point.columns[position];
      if (column == cols) {
        shift += point.coefs[position] * y.scale;
      } else {
        const double coef = point.coefs[position] * problem_.transform.scale[column] * y.scale;
        coefs_[index * cols + column] = coef;
        shift -= coef * problem_.transform.centre[column];
      }
    }
    require(std::isfinite(y.centre + shift), "y is so large beside X that the coefficients overflow");
    path.huber_intercepts[index] = y.centre + shift;
    path.intercepts[index] = path.huber_intercepts[index] + point.mean_step * y.scale;
  }

  PathFit path;

 private:
  const PenalizedProblem& problem_;
  double* coefs_;
};

}  // namespace ahuber::detail
