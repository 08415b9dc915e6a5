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
  double choose(TauRule rule, double first) {
    constexpr double close = 1.25, rough = 1.6;
    if (rule != TauRule::automatic) return follow(rule, first, close).tau;
    if (problem_.mostly_tied()) return against_least_squares(follow(rule, first, close)).tau;
    return for_the_mean(follow(rule, first, rough)).tau;
  }

  /// The thresholds tried, falling, with one common loss of each. `chosen` stands in for its own trial.
  std::pair<Vector, Vector> summary(const Curve& chosen) const {
    std::vector<const Curve*> curves{&chosen};
    for (const Curve& curve : trials_) {
      if (curve.tau != chosen.tau) curves.push_back(&curve);
    }
    std::stable_sort(curves.begin(), curves.end(),
                     [](const Curve* a, const Curve* b) { return a->tau > b->tau; });
    Vector taus(curves.size());
    std::vector<const Vector*> predictions;
    for (const Curve* curve : curves) {
      taus[static_cast<Index>(predictions.size())] = curve->tau;
      predictions.push_back(&curve->predictions);
    }
    return {taus, search_.held_out.common_scores(predictions, chosen.thresholds.tuning_free)};
  }

 private:
  /// In standard errors of the held-out loss.
  static constexpr double clear = 1.5, certain = 3;

  const Curve& trial(double tau) { return trials_.emplace_back(search_.curve(tau, candidates_, true)); }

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

  /// The tuning-free threshold clips so little that it estimates the mean, and held-out losses are too noisy
  /// to improve on it by taking the least. So a fit of the bulk replaces it only by predicting better under
  /// the tuning-free loss: clearly, or at all once clipping is shown to be free. Beside gross errors that
  /// loss has little power, and the bulk stands unless it certainly loses.
  const Curve& for_the_mean(const Curve& classical) {
    constexpr double step_down = 2.5;
    const double light_tau = classical.thresholds.tuning_free;
    if (light_tau <= classical.tau) return against_least_squares(classical);
    const Curve& light = trial(light_tau);
    const Vector residuals = search_.held_out.y - classical.predictions;
    const TailEvidence tail(problem_, classical.predictions, residuals, search_.held_out.weights,
                            classical.thresholds);
    const double needed = tail.is_detached() ? -certain : tail.is_free() ? 0 : clear;
    double found = advantage(classical, light, light_tau);
    const Curve* bulk = &classical;
    // A lower threshold seldom gains more than this on the classical one.
    if (found > needed - clear) {
      const Curve& lower = trial(classical.tau / step_down);
      if (advantage(lower, classical, std::min(lower.thresholds.classical, classical.thresholds.classical)) >
          0) {
        bulk = &lower;
        found = advantage(lower, light, light_tau);
      }
    }
    return found > needed ? *bulk : against_least_squares(light);
  }

  /// Least squares wins if it clearly predicts better under the mean step's own light clipping, as it can
  /// when the largest values are signal. It does not compete beside sentinels, or if nothing is clipped.
  const Curve& against_least_squares(const Curve& light) {
    const Vector residuals = search_.held_out.y - light.predictions;
    const WeightedSample sample(residuals, search_.held_out.weights);
    const bool has_sentinels = sample.sentinels(problem_.n, problem_.n * problem_.y.tied).count > 0;
    const InsideSums sums = sample.inside(0, light.tau);
    if (has_sentinels || sums.above + sums.below == 0) return light;
    const double tau = std::max(
        sample.censored_tau(light.thresholds.centre, problem_.censored_share(light_level)), light.tau);
    const Curve& plain = trial(infinity);
    return advantage(plain, light, tau) > clear ? plain : light;
  }

  const PenalizedProblem& problem_;
  AlphaSearch& search_;
  const AlphaCandidates candidates_;
  std::deque<Curve> trials_;
};

}  // namespace ahuber::detail
