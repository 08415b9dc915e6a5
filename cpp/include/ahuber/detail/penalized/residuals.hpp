// What a penalised fit's residuals say of the mean, of tau, and of the cost of clipping.
#pragma once

#include <cmath>

#include "ahuber/detail/penalized/problem.hpp"

namespace ahuber::detail {

/// In robust scales of y. Any lower, and rounding would hide whether a fit at a small alpha is optimal.
inline constexpr double least_penalized_tau = 1e-8;
/// When most of y is tied, the classical threshold is zero; this keeps a given alpha from selecting nothing.
inline constexpr double least_tied_tau = 1e-4;

/// Turns r into r + psi(r) df / (rows inside tau - df): about what it would be if its row were held out.
inline void inflate_as_if_held_out(const PenalizedProblem& problem, Vector& residuals, const Vector& weights,
                                   double tau, Index selected) {
  constexpr double most_inflation = 4;
  const double inside = problem.variance_divisor * WeightedSample(residuals, weights).inside(0, tau).weight;
  const auto used = static_cast<double>(selected + (problem.fit_intercept ? 1 : 0));
  const double inflation = used > 0 ? used / std::max(inside - used, used / most_inflation) : 0;
  residuals += inflation * residuals.cwiseMax(-tau).cwiseMin(tau);
}

/// How far the mean step moves the intercept: the lightly clipped mean of the residuals, which it overwrites.
inline double mean_step(const PenalizedProblem& problem, Vector& residuals, const Vector& weights, double tau,
                        Index selected) {
  inflate_as_if_held_out(problem, residuals, weights, tau, selected);
  return WeightedSample(residuals, weights).light_mean(problem.n, problem.n * problem.y.tied, tau);
}

/// The thresholds that the two published rules give for a set of residuals.
struct ResidualThresholds {
  double centre = 0, classical = 0, tuning_free = 0;

  ResidualThresholds() = default;
  ResidualThresholds(const PenalizedProblem& problem, const WeightedSample& sample, double selected)
      : centre(problem.fit_intercept ? sample.median() : 0),
        classical(std::max(classical_scales * sample.robust_scale(centre),
                           problem.mostly_tied() ? least_tied_tau : least_penalized_tau)),
        tuning_free(
            std::max(sample.censored_tau(centre, problem.censored_share(selected + std::log(problem.n))),
                     least_penalized_tau)) {}

  /// The count of rows that stand apart from the bulk on one side; none if that bulk is fitted exactly.
  double rows_apart(const PenalizedProblem& problem, const WeightedSample& sample) const {
    constexpr double exact = 1e-6, bulk_end = 1.5;
    if (classical < exact) return 0;
    return sample.rows_apart(centre, bulk_end * classical, problem.n, problem.n * problem.y.tied);
  }

  /// The automatic rule starts from the bulk, unless ties leave none.
  double first(const PenalizedProblem& problem, TauRule rule) const {
    return rule == TauRule::tuning_free || (rule == TauRule::automatic && problem.mostly_tied()) ? tuning_free
                                                                                                 : classical;
  }
};

/// Whether clipping at the classical threshold could cost the slopes of the mean anything.
class TailEvidence {
 public:
  /// `fitted` and `residuals` are of a fit near that threshold.
  TailEvidence(const PenalizedProblem& problem, const Vector& fitted, const Vector& residuals,
               const Vector& weights, const ResidualThresholds& thresholds)
      : problem_(problem),
        residuals_(residuals),
        weights_(weights),
        sample_(residuals, weights),
        thresholds_(thresholds) {
    // A few rows of high leverage would pass for a wide range of the mean.
    constexpr double most_scales = 2;
    const WeightedSample sample(fitted, weights);
    const double median = sample.median(), limit = most_scales * sample.robust_scale(median, true);
    fitted_ = (fitted.array() - median).max(-limit).min(limit);
    fitted_.array() -= mean_of([&](Index row) { return fitted_[row]; });
    fitted_variance_ = mean_of([&](Index row) { return square(fitted_[row]); });
  }

  /// More than log n residuals stand apart from the bulk, with few between, whatever their fitted values:
  /// gross errors, not a tail or a signal.
  bool is_detached() const {
    // The share is not a round one, at which counts of rows would tie and rounding would decide.
    constexpr double gap = 5, kept_share = 0.6001, below_tuning_free = 30, standard_errors = 3;
    const auto detached_at = [&](double limit) {
      const double beyond = outside(gap * limit);
      if (beyond <= std::max(std::log(problem_.n) / problem_.n, kept_share * outside(limit))) return false;
      const double lean = mean_of([&](Index row) {
        return std::abs(residuals_[row] - thresholds_.centre) > gap * limit ? fitted_[row] : 0;
      });
      return problem_.variance_divisor * square(lean) <= square(standard_errors) * fitted_variance_ * beyond;
    };
    return detached_at(bulk_end()) ||
           detached_at(std::max(bulk_end(), thresholds_.tuning_free / below_tuning_free));
  }

  /// Far residuals fall on one side more often than chance explains, and neither test clears that.
  bool may_bias_slopes() const {
    // Just under 2, at which counts of rows would tie.
    constexpr double standard_errors = 1.999;
    const InsideSums sums = sample_.inside(thresholds_.centre, 2 * thresholds_.classical);
    const bool skewed = problem_.variance_divisor * square(sums.above - sums.below) >
                        square(standard_errors) * (sums.above + sums.below);
    return skewed && !is_detached() && !is_free();
  }

  /// The data rule out noise that grows in proportion to the mean, under which clipping shrinks the slopes.
  /// The log of such a spread would rise, per standard deviation of the fitted values, by that deviation over
  /// the distance from the residuals' centre to their short end. With no clear effect it cannot be ruled out.
  bool is_free() const {
    constexpr double standard_errors = 2, most_of_proportional = 0.3, end_share = 0.05;
    const auto size = [&](Index row) {
      return std::min(std::abs(residuals_[row] - thresholds_.centre), bulk_end());
    };
    const double mean_size = mean_of(size);
    const auto product = [&](Index row) { return fitted_[row] * (size(row) - mean_size); };
    const double covariance = mean_of(product);
    const double error = std::sqrt(mean_of([&](Index row) { return square(product(row) - covariance); }) /
                                   problem_.variance_divisor);
    // The derivative of the mean capped size by the log of the spread.
    const double response = mean_of([&](Index row) { return size(row) < bulk_end() ? size(row) : 0; });

    const double longest_end =
        most_of_proportional * fitted_variance_ * response / (std::abs(covariance) + standard_errors * error);
    if (!(longest_end > 0)) return false;
    const InsideSums ends = sample_.inside(thresholds_.centre, longest_end);
    return std::min(ends.above, ends.below) < end_share * (1 - rank_slack);
  }

 private:
  double bulk_end() const { return 4 * thresholds_.classical; }

  double outside(double limit) const {
    const InsideSums sums = sample_.inside(thresholds_.centre, limit);
    return sums.above + sums.below;
  }

  template <class Term>
  double mean_of(const Term& term) const {
    double sum = 0;
    for (Index row = 0; row < weights_.size(); ++row)
      sum += weights_[row] > 0 ? weights_[row] * term(row) : 0;
    return sum;
  }

  const PenalizedProblem& problem_;
  const Vector &residuals_, &weights_;
  WeightedSample sample_;
  ResidualThresholds thresholds_;
  /// Clipped and centred.
  Vector fitted_;
  double fitted_variance_ = 0;
};

}  // namespace ahuber::detail
