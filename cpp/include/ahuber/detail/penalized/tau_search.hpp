// The threshold of a cross-validated fit, from the held-out residuals of a few trials.
#pragma once

#include <deque>
#include <utility>

#include "ahuber/detail/penalized/alpha_search.hpp"

namespace ahuber::detail {

class TauSearch {
 public:
  TauSearch(const PenalizedProblem& problem, AlphaSearch& search, AlphaCandidates candidates)
      : problem_(problem), search_(search), candidates_(std::move(candidates)) {}

  /// `first` is a guess at the rule's first threshold.
  Taus choose(TauRule rule, double first) {
    constexpr double close = 1.25, rough = 1.6;
    if (rule != TauRule::automatic) return for_the_penalty(rule, follow(rule, first, close));
    const Curve& bulk = follow(rule, first, rough);
    const Curve& light = trial(for_the_mean(bulk));
    if (const Curve* better = problem_.mostly_tied() ? nullptr : better_than(light, bulk))
      return for_the_penalty(rule, *better);
    return against_least_squares(light);
  }

  /// The thresholds tried, falling, with one common loss of each. `chosen` stands in for its own trial.
  std::pair<Vector, Vector> summary(const Curve& chosen) const {
    std::vector<const Curve*> curves{&chosen};
    for (const Curve& curve : trials_) {
      if (curve.taus.fit != chosen.taus.fit) curves.push_back(&curve);
    }
    std::stable_sort(curves.begin(), curves.end(),
                     [](const Curve* a, const Curve* b) { return a->taus.fit > b->taus.fit; });
    Vector taus(curves.size());
    std::vector<const Vector*> predictions;
    for (const Curve* curve : curves) {
      taus[static_cast<Index>(predictions.size())] = curve->taus.fit;
      predictions.push_back(&curve->predictions);
    }
    return {taus, search_.held_out.common_scores(predictions, chosen.thresholds.tuning_free)};
  }

 private:
  /// In standard errors of the held-out loss.
  static constexpr double clear = 1.5, certain = 3;

  const Curve& trial(Taus taus) {
    return trials_.emplace_back(search_.curve(taus, candidates_, CurveKind::lasso_trial));
  }

  /// By how many standard errors `ours` predicts better than the rival, under the Huber loss at `tau`.
  double advantage(const Curve& ours, const Curve& rival, double tau) const {
    return search_.held_out.advantage(ours.predictions, rival.predictions, tau);
  }

  /// Moves tau until it is within a factor of `slack` of what the rule gives for the held-out residuals.
  const Curve& follow(TauRule rule, double tau, double slack) {
    constexpr int most_moves = 6;
    for (int move = 0;; ++move) {
      const Curve& curve = trial(tau);
      const double wanted = curve.thresholds.first(problem_, rule);
      if (move == most_moves || (wanted < slack * tau && tau < slack * wanted)) return curve;
      tau = wanted;
    }
  }

  /// SCAD and MCP leave smaller residuals than the lasso that stood in for them, and tau falls in step.
  double for_the_penalty(TauRule rule, const Curve& lasso) {
    if (search_.is_convex()) return lasso.taus.fit;
    const Curve own = search_.curve(lasso.taus, candidates_, CurveKind::trial);
    return lasso.taus.fit *
           std::min(1.0, own.thresholds.first(problem_, rule) / lasso.thresholds.first(problem_, rule));
  }

  /// Clipping about log n rows costs the mean little. Alpha is scored with the mean step's still lighter
  /// clipping, so that a wild prediction counts in full.
  Taus for_the_mean(const Curve& bulk) const {
    const Vector residuals = search_.held_out.y - bulk.predictions;
    const WeightedSample sample(residuals, search_.held_out.weights);
    const auto at_level = [&](double z) {
      return std::max(sample.censored_tau(bulk.thresholds.centre, problem_.censored_share(z)),
                      bulk.thresholds.tuning_free);
    };
    const double fit = at_level(std::log(problem_.n));
    if (sample.sentinels(problem_.n, problem_.n * problem_.y.tied).count > 0) return {fit, fit};
    return {fit, std::max(fit, at_level(light_level))};
  }

  /// Held-out losses are too noisy to improve on the light fit by taking the least. So a fit of the bulk
  /// replaces it only by predicting better under the tuning-free loss: clearly, or at all once clipping is
  /// shown to be free. Beside gross errors that loss has little power, and the bulk stands unless it
  /// certainly loses.
  const Curve* better_than(const Curve& light, const Curve& classical) {
    constexpr double step_down = 2.5;
    const Vector residuals = search_.held_out.y - classical.predictions;
    const TailEvidence tail(problem_, classical.predictions, residuals, search_.held_out.weights,
                            classical.thresholds);
    const double needed = tail.is_detached() ? -certain : tail.is_free() ? 0 : clear;
    const double tau = std::max(classical.thresholds.tuning_free, classical.taus.fit);
    const double found = advantage(classical, light, tau);
    // A lower threshold seldom gains this much on the classical one.
    if (found < needed - clear) return nullptr;
    const Curve& lower = trial(classical.taus.fit / step_down);
    if (advantage(lower, classical, std::min(lower.thresholds.classical, classical.thresholds.classical)) > 0)
      return advantage(lower, light, tau) > needed ? &lower : nullptr;
    return found > needed ? &classical : nullptr;
  }

  /// Least squares wins if it clearly predicts better, as it can when the largest values are signal. It does
  /// not compete beside sentinels, which leave the two taus equal.
  Taus against_least_squares(const Curve& light) {
    if (light.taus.score == light.taus.fit) return light.taus;
    const Curve& plain = trial({infinity, light.taus.score});
    return advantage(plain, light, light.taus.score) > clear ? plain.taus : light.taus;
  }

  const PenalizedProblem& problem_;
  AlphaSearch& search_;
  const AlphaCandidates candidates_;
  std::deque<Curve> trials_;
};

}  // namespace ahuber::detail
