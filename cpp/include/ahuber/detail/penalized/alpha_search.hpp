// Cross-validation of alpha at one tau, in the problem's units.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ahuber/detail/penalized/fold_solvers.hpp"
#include "ahuber/detail/penalized/held_out.hpp"
#include "ahuber/detail/penalized/tall_folds.hpp"

namespace ahuber::detail {

/// The folds' paths at one tau.
struct Curve {
  Taus taus;
  Vector alphas;
  /// At each alpha: the mean held-out loss, its standard error, and each split's loss.
  Vector scores, standard_errors;
  Matrix fold_scores;
  /// The point of least score, its held-out predictions, and the thresholds of their residuals.
  Index best = 0;
  Vector predictions;
  ResidualThresholds thresholds;
};

/// The position of the least score, or of the first that only rounding sets apart from it.
inline Index first_least(const Vector& scores) {
  constexpr double tie = 1e-9, flat = 1e-3;
  const double least = scores.minCoeff(), size = std::min(std::abs(least), 1.0);
  const double limit = least + tie * std::min(size, scores[0] - least + flat * size);
  Index point = 0;
  while (point + 1 < scores.size() && !(scores[point] <= limit)) ++point;
  return point;
}

/// Given alphas, or else the size and depth of a grid.
struct AlphaCandidates {
  /// Falling.
  Vector values;
  Index count = PathOptions().alpha_count;
  std::optional<double> ratio;
};

class AlphaSearch {
 public:
  /// The settings and `with_mean_step` are as in `FoldPaths`.
  AlphaSearch(const PenalizedProblem& problem, std::vector<Split> splits, PathSettings folds,
              PathSettings whole, bool with_mean_step)
      : held_out(problem, splits),
        problem_(problem),
        splits_(std::move(splits)),
        fold_settings_(std::move(folds)),
        whole_settings_(std::move(whole)),
        with_mean_step_(with_mean_step) {
    follow_truncation();
  }

  /// To be called when the problem's truncation has changed.
  void follow_truncation() {
    tall_.reset();
    const auto as_lasso = [this](PathSettings settings) {
      if (!is_convex()) settings.penalty.kind = PenaltyKind::l1;
      return settings;
    };
    if (TallFolds::suits(problem_, splits_, fold_settings_)) {
      tall_ = std::make_unique<TallFolds>(problem_, splits_, as_lasso(fold_settings_),
                                          as_lasso(whole_settings_), with_mean_step_);
      if (is_convex()) return;
    }
    if (solvers_) {
      solvers_->follow_truncation();
    } else {
      solvers_ =
          std::make_unique<FoldSolvers>(problem_, splits_, fold_settings_, whole_settings_, with_mean_step_);
    }
  }

  bool is_tall() const { return tall_ != nullptr; }
  bool is_convex() const { return whole_settings_.penalty.is_convex(); }
  /// Those of the last curve.
  FoldPaths& paths() const { return tall_ && !concave_ ? static_cast<FoldPaths&>(*tall_) : *solvers_; }

  Vector predictions(Index point) const {
    Vector found = Vector::Zero(held_out.y.size());
    paths().predict(point, found.data());
    return found;
  }

  Curve curve(Taus taus, const AlphaCandidates& candidates, CurveKind kind) {
    constexpr double cap_in_classical = 3;
    Curve curve;
    curve.taus = taus;
    walk(curve, candidates, kind);
    curve.best = first_least(totals_);
    last_best_ = {taus.fit, curve.alphas[curve.best]};
    curve.predictions = predictions(curve.best);
    const Vector residuals = held_out.y - curve.predictions;
    curve.thresholds = {problem_, {residuals, held_out.weights}, paths().mean_selected(curve.best)};

    const Vector level = held_out.capped_losses(
        curve.predictions, taus.score, std::max(taus.score, cap_in_classical * curve.thresholds.classical));
    curve.fold_scores = losses_;

    for (Index split = 0; split < level.size(); ++split) {
      const double weight = held_out.split_weights[split];
      curve.fold_scores.col(split) =
          ((losses_.col(split).array() - losses_(curve.best, split)) / held_out.coverage + level[split]) /
          weight;
    }
    curve.scores = held_out.means(curve.fold_scores);
    curve.standard_errors = held_out.standard_errors(curve.fold_scores);
    if (on_curve) on_curve();
    return curve;
  }

  Index choose(const Curve& curve, AlphaRule rule) const {
    // SCAD's and MCP's curves have a flat floor, whose least point is noise and may lie by a jump.
    constexpr double floor_in_rows = 12, deepest_floor = 0.15;
    const double least = curve.scores[curve.best];
    Index first = 0, last = curve.best;
    if (rule == AlphaRule::one_standard_error) {
      // The adaptive lasso has few false columns left to shed, so it takes the smaller error of the
      // differences.
      const Vector errors =
          paths().whole_settings().penalty.kind == PenaltyKind::adaptive
              ? held_out.standard_errors(curve.fold_scores.rowwise() - curve.fold_scores.row(last))
              : Vector::Constant(curve.scores.size(), curve.standard_errors[last]);
      while (first < last && curve.scores[first] > least + errors[first]) ++first;
      return first;
    }
    if (is_convex() || curve.best == 0) return curve.best;
    const double wall = least * (1 + std::min(floor_in_rows / problem_.variance_divisor, deepest_floor));
    for (first = curve.best; first > 0 && curve.scores[first - 1] <= wall;) --first;
    while (last + 1 < curve.scores.size() && curve.scores[last + 1] <= wall) ++last;
    return (first + last + 1) / 2;
  }

  struct Comparison {
    Vector scores;
    /// The position of the least score, and by how many standard errors it beats the first.
    Index best;
    double advantage;
  };

  /// Compares curves, each at its best alpha, by one robust loss.
  Comparison compare(const std::vector<const Curve*>& curves) const {
    double tau = infinity;
    std::vector<const Vector*> found;
    for (const Curve* curve : curves) {
      require(curve != nullptr && curve->predictions.size() == held_out.y.size(),
              "a curve is of other splits");
      tau = std::min(tau, curve->thresholds.first(problem_, TauRule::automatic));
      found.push_back(&curve->predictions);
    }
    require(!found.empty(), "there are no curves to compare");
    const Vector scores = held_out.common_scores(found, tau);
    const Index best = first_least(scores);
    return {scores, best, held_out.advantage(*found[best], *found[0], tau)};
  }

  const HeldOutRows held_out;
  /// Called on the calling thread as each curve is finished.
  std::function<void()> on_curve;

 private:
  struct Best {
    double tau, alpha;
  };

  /// Sets the curve's alphas, and `losses_`. The default grid ends once it is clearly past its minimum, and
  /// goes on past its end while the loss still falls, as it does when there is little noise.
  void walk(Curve& curve, const AlphaCandidates& candidates, CurveKind kind) {
    double depth = least_depth(curve.taus.fit);
    const bool concave = !is_convex() && kind != CurveKind::lasso_trial;
    if (concave && candidates.values.size() == 0 && !candidates.ratio) {
      // SCAD and MCP shrink less than the lasso, so they overfit sooner, and are slow to solve once they do.
      walk(curve, candidates, CurveKind::lasso_trial);
      depth = std::max(depth, curve.alphas[first_least(totals_)]);
      last_best_.reset();
    }
    concave_ = concave;
    constexpr Index least_strided = 40, most_lengthening = 7;
    constexpr double log_margin = 0.45;
    const Index count = candidates.values.size() > 0 ? candidates.values.size() : candidates.count;
    const Index stride = kind != CurveKind::full && count >= least_strided ? paths().trial_stride() : 1,
                size = divide_up(count, stride);
    const double entering = paths().start(curve.taus, kind);
    const AlphaGrid grid(problem_, paths().whole_settings(), entering, curve.taus.fit, count,
                         candidates.ratio);
    const bool is_open = candidates.values.size() == 0 && !candidates.ratio && size > 1;
    Vector alphas = grid.alphas(is_open ? most_lengthening * size : size, stride);
    for (Index point = 0; point * stride < candidates.values.size(); ++point)
      alphas[point] = candidates.values[point * stride];
    losses_.resize(0, static_cast<Index>(splits_.size()));
    Index end = size;
    if (is_open) {
      const auto margin =
          static_cast<Index>(std::ceil(-log_margin / (grid.log_step * static_cast<double>(stride))));
      const auto count_above = [&](double alpha) { return std::min(size, (alphas.array() > alpha).count()); };
      const auto end_at = [&](double alpha) {
        return std::min(size, std::max(count_above(alpha), margin + 1));
      };
      // Only where the last stretch would select hundreds of columns is it worth looking before it.
      constexpr double many = 1000, shallower = 3;
      const bool is_large = std::min(problem_.n, paths().mean_usable()) > many;
      end = end_at(is_large ? shallower * depth : depth);
      extend(alphas, is_large ? end : std::max(end, count_above(likely_end(curve.taus.fit))));
      while (end < size &&
             !(is_past_minimum(end, margin) && (end >= end_at(depth) || has_risen(curve.taus.score, end)))) {
        const Index needed = first_least(totals_.head(end)) + margin + 1;
        end = std::min(size, std::max(needed, end + divide_up(margin, 2)));
        extend(alphas, end);
      }
      while (size <= end && end < alphas.size() &&
             (still_falls(curve.taus.score, margin) || factors_hold_back(curve.taus.score, alphas[end])))
        extend(alphas, end = std::min(alphas.size(), end + margin));
    }
    extend(alphas, end);
    losses_.conservativeResize(end, Eigen::NoChange);
    totals_.conservativeResize(end);
    curve.alphas = alphas.head(end);
  }

  void extend(const Vector& alphas, Index end) {
    const Index added = end - losses_.rows();
    if (added <= 0) return;
    losses_.conservativeResize(end, Eigen::NoChange);
    losses_.bottomRows(added) = paths().extend(alphas.segment(end - added, added));
    totals_ = Vector::Zero(end);
    for (Index split = 0; split < losses_.cols(); ++split) totals_ += losses_.col(split);
  }

  /// The default grid goes this far unless its loss `has_risen`: somewhat under the noise's gradient if y
  /// were all noise.
  double least_depth(double tau) const {
    constexpr double of_noise_level = 0.1;
    return of_noise_level * std::min(tau, 1.0) * std::log(static_cast<double>(problem_.columns->cols + 1)) /
           std::sqrt(problem_.variance_divisor);
  }

  /// A guess at an alpha a little past the best. It saves stopping and starting the folds, and changes no
  /// choice.
  double likely_end(double tau) const {
    constexpr double past_best = 0.65;
    if (!last_best_ || paths().resumes_freely()) return infinity;
    // Above y's scale, which is 1, tau hardly changes the gradients.
    return past_best * last_best_->alpha * std::min(tau / std::min(last_best_->tau, 1.0), 1.0);
  }

  bool is_past_minimum(Index end, Index margin) const {
    return end - 1 - first_least(totals_.head(end)) >= margin && has_grown(end);
  }

  /// By the loss of so many rows that no later dip would make up for it.
  bool has_risen(double tau, Index end) const {
    constexpr double rows = 100;
    const double rise = (totals_[end - 1] - totals_.head(end).minCoeff()) / held_out.coverage;
    return rise > rows / problem_.variance_divisor * loss_at(end - 1, tau);
  }

  /// A flat stretch with the same columns selected says nothing of what lies beyond it.
  bool has_grown(Index end) const {
    constexpr double growth = 1.25, extra_columns = 4;
    const double enough =
        std::min({growth * paths().mean_selected(first_least(totals_.head(end))) + extra_columns,
                  paths().mean_usable(), 0.5 * problem_.n});
    return paths().mean_selected(end - 1) >= enough * (1 - rank_slack);
  }

  /// Whether some column's factor still keeps it out, though its gradient may be above the noise. Beside one
  /// huge effect, an adaptive lasso's loss stays flat for a long way before the others enter.
  bool factors_hold_back(double tau, double alpha) const {
    double most = 0;
    for (const double factor : paths().whole_settings().penalty.factors)
      most = std::max(most, factor < infinity ? factor : 0);
    return most > 1 && !has_grown(totals_.size()) &&
           problem_.variance_divisor * square(most * alpha) > last_loss(tau);
  }

  double last_loss(double tau) const { return loss_at(totals_.size() - 1, tau); }
  double loss_at(Index point, double tau) const {
    return held_out.capped_losses(predictions(point), tau, std::max(tau, 1.0)).sum();
  }

  /// By more than a tenth of one row's loss; or by 3% for a wide lasso, which ends by interpolating.
  bool still_falls(double tau, Index margin) const {
    constexpr double share_of_row = 0.1, wide_share = 0.03;
    const Index last = totals_.size() - 1;
    const double fall = (totals_[std::max<Index>(last - margin, 0)] - totals_[last]) / held_out.coverage;
    if (!(fall > 0)) return false;
    const bool interpolates = problem_.n <= paths().mean_usable() && whole_settings_.penalty.l1_ratio > 0;
    const double level = last_loss(tau);
    return level > 0 && fall > level * (interpolates ? wide_share : share_of_row / problem_.variance_divisor);
  }

  const PenalizedProblem& problem_;
  const std::vector<Split> splits_;
  const PathSettings fold_settings_, whole_settings_;
  const bool with_mean_step_;
  std::unique_ptr<FoldSolvers> solvers_;
  std::unique_ptr<TallFolds> tall_;
  /// Of the current paths: by alpha and split, and by alpha.
  Matrix losses_;
  Vector totals_;
  std::optional<Best> last_best_;
  /// Whether the last curve was of SCAD or MCP themselves.
  bool concave_ = false;
};

}  // namespace ahuber::detail
