#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include "ahuber/detail/penalized/pilot.hpp"
#include "ahuber/detail/penalized/tau_search.hpp"

namespace ahuber::detail {

/// Makes one penalised result from data and options. A tau that is passed in or out is in the problem's
/// units, and one that is passed in replaces the rule's.
class PenalizedFitter {
 public:
  PenalizedFitter(const Dataset& data, PathOptions given, ThreadPool& pool)
      : options(checked(std::move(given), cols_of(data.x))), problem(data, options, pool) {}

  /// The threshold for a fit down to the least of the given alphas, or for a path down to 0.
  double tau_without_folds() {
    if (options.tau.rule == TauRule::fixed) return options.tau.value / problem.y.scale;
    const Pilot pilot = run_pilot(problem, options.penalty, options.tau.rule);
    rows_apart_ = pilot.rows_apart;
    const double alpha = options.alphas.size() > 0 ? options.alphas.minCoeff() / problem.y.scale : 0;
    return alpha > 0 ? tau_at_alpha(problem, settings_for(problem, options), pilot, options.tau.rule, alpha)
                     : pilot.tau;
  }

  void truncate(const Truncation& truncation) {
    problem.truncate(truncation);
    if (search_) search_->follow_truncation();
  }

  AlphaSearch& search() {
    if (search_) return *search_;
    PathSettings folds = settings_for(problem, options);
    if (folds.penalty.kind == PenaltyKind::adaptive) folds.penalty.kind = PenaltyKind::l1;
    if (options.alphas.size() == 0) folds.ridge_scale = 1;
    PathSettings whole = folds;
    whole.tolerance *= std::min(alpha_factor(), 1.0);
    search_ = std::make_unique<AlphaSearch>(problem, splits_for(problem, std::move(options.cv)),
                                            std::move(folds), std::move(whole), takes_mean_step());
    return *search_;
  }

  AlphaCandidates candidates() const {
    return {options.alphas / problem.y.scale, options.alpha_count, options.alpha_min_ratio};
  }

  /// The mean absolute held-out error at each alpha, less that of y's centre.
  Vector absolute_errors(double tau) {
    Vector errors = search().curve(tau, candidates(), CurveKind::full).scores;
    const HeldOutRows& rows = search().held_out;
    for (Index point = 0; point < errors.size(); ++point) {
      const Vector predictions = search().predictions(point);
      errors[point] =
          rows.mean_of([&](Index row) { return relative_absolute_error(rows.y[row], predictions[row]); });
    }
    return errors;
  }

  PathFit path(const Storage& storage, std::optional<double> tau = {}) {
    PathSettings settings = settings_for(problem, options);
    if (is_adaptive()) {
      TauSearch tau_search(problem, search(), {});
      tau = first_stage(tau_search, tau).fit;
      settings.penalty = search().paths().whole_settings().penalty;
      search_.reset();
    }
    const double threshold = tau ? *tau : tau_without_folds(), unit = problem.y.scale;
    PathSolver solver(*problem.columns, problem.transform, problem.y.values, problem.weights, settings,
                      problem.pool);
    const AlphaGrid grid(problem, settings, solver.start(threshold), threshold, options.alpha_count,
                         options.alpha_min_ratio);
    const Vector alphas =
        options.alphas.size() > 0 ? options.alphas : Vector(grid.alphas(options.alpha_count) * unit);
    solver.expect(std::max(alphas.size(), PathSolver::stages_between(grid.top, alphas.minCoeff() / unit)));
    PathWriter writer(problem, settings.penalty, alphas, reported(threshold), storage);
    for (const double alpha : alphas) {
      writer.add(solve_point(problem, solver, alpha / unit, takes_mean_step()));
      if (options.on_point) options.on_point();
    }
    writer.path.rows_apart = rows_apart_;
    return std::move(writer.path);
  }

  /// `point` replaces the rule's choice of alpha.
  CrossValidation cross_validate(const Storage& storage, std::optional<double> tau = {},
                                 std::optional<Index> point = {}) {
    TauSearch tau_search(problem, search(), is_adaptive() ? AlphaCandidates() : candidates());
    const Curve curve = search().curve(first_stage(tau_search, tau), candidates(), CurveKind::full);
    const double unit = problem.y.scale;
    CrossValidation cv;
    cv.rule = options.cv.rule.value_or(is_adaptive() ? AlphaRule::one_standard_error : AlphaRule::least_loss);
    cv.best = point ? *point : search().choose(curve, cv.rule);
    require(0 <= cv.best && cv.best < curve.alphas.size(), "the path has no such point");
    cv.scores = curve.scores * unit * unit;
    cv.standard_errors = curve.standard_errors * unit * unit;
    cv.fold_scores = curve.fold_scores * unit * unit;
    cv.selection_frequency = search().paths().selection_frequency(cv.best);
    std::tie(cv.taus, cv.tau_scores) = tau_search.summary(curve);
    for (double& tried : cv.taus) tried = reported(tried);
    cv.tau_scores = cv.tau_scores * unit * unit;
    cv.bulk_scale = curve.thresholds.classical * unit;

    Penalty penalty = search().paths().whole_settings().penalty;
    penalty.l1_ratio = std::min(penalty.l1_ratio / alpha_factor(), 1.0);
    PathWriter writer(
        problem, std::move(penalty),
        options.alphas.size() > 0 ? options.alphas : Vector(curve.alphas * unit * alpha_factor()),
        reported(curve.taus.fit), storage);
    for (Index index = 0; index < curve.alphas.size(); ++index) writer.add(search().paths().whole(index));
    cv.path = std::move(writer.path);
    cv.path.optimality /= alpha_factor();
    if (options.tau.rule == TauRule::automatic) {
      const Vector residuals = search().held_out.y - curve.predictions;
      cv.path.rows_apart = curve.thresholds.rows_apart(problem, {residuals, search().held_out.weights});
    }
    return cv;
  }

  /// The splits may be set until `search` is first called.
  PathOptions options;
  PenalizedProblem problem;

 private:
  static PathOptions checked(PathOptions options, Index columns) {
    options.check(columns);
    std::sort(options.alphas.begin(), options.alphas.end(), std::greater<>());
    return options;
  }

  bool is_adaptive() const { return options.penalty.kind == PenaltyKind::adaptive; }
  bool takes_mean_step() const { return problem.fit_intercept && targets_mean(options.tau.rule); }
  double reported(double tau) const {
    return options.tau.rule == TauRule::fixed ? options.tau.value : tau * problem.y.scale;
  }

  /// On its own grid, cross-validation divides the ridge term by y's scale s, so that no units matter. That
  /// is the usual objective at alpha * m and l1_ratio / m, for this m = l1_ratio + (1 - l1_ratio) / s.
  double alpha_factor() const {
    const double ratio = options.penalty.l1_ratio;
    return options.alphas.size() > 0 ? 1 : ratio + (1 - ratio) / problem.y.scale;
  }

  /// Returns the thresholds, having also fitted the lasso that sets an adaptive one's factors.
  Taus first_stage(TauSearch& tau_search, std::optional<double> tau) {
    if (!tau && options.tau.rule == TauRule::fixed) tau = tau_without_folds();
    const Taus taus = tau ? Taus(*tau) : tau_search.choose(options.tau.rule, first_tau());
    if (is_adaptive()) search().paths().adapt(search().curve(taus, {}, CurveKind::full).best);
    return taus;
  }

  /// On tall data a trial costs less than the pilot, so the search starts from y itself.
  double first_tau() {
    const TauRule rule = options.tau.rule;
    if (search().is_tall())
      return ResidualThresholds(problem, {problem.y.values, problem.weights}, 0).first(problem, rule);
    const bool starts_low = rule == TauRule::automatic && !problem.mostly_tied();
    return run_pilot(problem, options.penalty, starts_low ? TauRule::classical : rule).tau;
  }

  std::unique_ptr<AlphaSearch> search_;
  double rows_apart_ = 0;
};

}  // namespace ahuber::detail
