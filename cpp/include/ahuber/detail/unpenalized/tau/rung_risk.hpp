// Where the rungs of tau="auto" stand, and which of them to keep. docs/methods.md derives the formulas.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/types.hpp"

namespace ahuber::detail {

/// The censoring levels z, rising geometrically from the tuning-free level `first` to a fit of the bulk.
/// `free_rows` is the count of rows, less the slopes and the repeats of y's median: a level above it would
/// collapse tau onto the ties.
inline std::vector<double> ladder_levels(double first, double free_rows) {
  constexpr double widest_step = 4.5, least_span = 1.2;
  // With few rows to a slope, gross errors leak into every residual, and only a lower tau keeps them out.
  const double bulk_share = std::min(0.6 + 0.4 * first / free_rows, 0.8);
  const double span = bulk_share * free_rows / first;
  if (!(span > least_span)) return {first};
  const int steps = static_cast<int>(std::clamp(std::ceil(std::log(span) / std::log(widest_step)), 2.0, 7.0));
  const double step = std::pow(span, 1.0 / steps);
  std::vector<double> levels(static_cast<std::size_t>(steps) + 1, first);
  for (std::size_t rung = 1; rung < levels.size(); ++rung) levels[rung] = levels[rung - 1] * step;
  return levels;
}

/// The rung whose clipped squares show how the noise's spread varies with x: the last but one, which sees
/// more of the tails than the bulk fit and is still deaf to gross errors.
inline std::size_t spread_rung(std::size_t rungs) { return rungs - 2; }

/// Products of a rung's score u = psi(r) / tau with itself and with rung 0's score u0.
struct ScoreProducts {
  double own = 0, mixed = 0, first = 0;  ///< Sums of u^2, u u0 and u0^2.
};

/// What the choice needs of one rung. w is the row weight, and v is w for frequency weights and w^2 for
/// sampling weights. Lengths and products of slope vectors are in the covariance of x, so that
/// |b|^2 = sum w (x'b)^2 / sum w with x centred.
struct RungEvidence {
  double tau = 0;
  /// Rung 0's prediction at the mean of x, less this rung's, over rung 0's tau.
  double shift = 0;
  /// Over the rows with |r| <= tau, the sums of w and of w u.
  double inside = 0, inside_score = 0;
  /// Weighted by v.
  ScoreProducts scores;
  /// With g = (b0 - b) / (rung 0's tau): |g|^2, the products weighted by v (x'g)^2, and g's product with
  /// `SpreadEvidence`'s slopes, which is sum w (x'g) h / sum w.
  double gap_squared = 0;
  ScoreProducts scores_along_gap;
  double gap_along_spread = 0;
};

/// The least-squares regression of h = u^2 on x at `spread_rung`. Leave it zero in a fit with no intercept.
struct SpreadEvidence {
  double slopes_squared = 0;
  /// The sums of w h and w h^2.
  double sum = 0, sum_of_squares = 0;
};

struct LadderEvidence {
  std::vector<RungEvidence> rungs;
  SpreadEvidence spread;
  /// The sum of w, and the effective count of rows: that sum for frequency weights, else (sum w)^2 / sum w^2.
  double weight = 0, rows = 0;
  /// The rank of the centred X, and that with the intercept.
  double slopes = 0, parameters = 0;
};

/// Turns the spread's slopes into the gradient of the noise's log scale, shrunk to zero unless it stands
/// well clear of chance. Returns that gradient's length.
inline double spread_gradient(const LadderEvidence& ladder) {
  constexpr double chance_deviations = 3.5;
  const SpreadEvidence& spread = ladder.spread;
  const RungEvidence& rung = ladder.rungs[spread_rung(ladder.rungs.size())];
  const double variance = spread.sum_of_squares / ladder.weight - square(spread.sum / ladder.weight);
  const double chance = variance / (ladder.rows - ladder.slopes) *
                        (ladder.slopes + chance_deviations * std::sqrt(2 * ladder.slopes));
  // The mean of h answers a change of log scale by twice the inside scores' sum of squares about their mean.
  const double inside_squares = spread.sum - (ladder.weight - rung.inside);
  const double response = 2 * (inside_squares - square(rung.inside_score) / rung.inside) / ladder.weight;
  if (!(spread.slopes_squared > std::max(chance, 0.0) && response > 1e-6)) return 0;
  return (spread.slopes_squared - chance) / std::sqrt(spread.slopes_squared) / response;
}

/// How a rung's slopes differ from rung 0's by chance alone.
struct GapNoise {
  double typical;    ///< The variance in an average direction.
  double along_gap;  ///< The variance in the direction of the gap, and at least `typical`.
  double doubt;      ///< The log odds against bias that the data must overcome.
};

/// A false alarm costs all of rung 0's variance, so doubt grows with the factor by which a rung cuts that.
/// At the factors that gross errors give, it also covers rows that are not independent.
inline double doubt_of_bias(double variance_factor) {
  const double stake = std::log(std::max(variance_factor, 1.0));
  return std::min(1.2 + stake * (0.3 + 0.2 * stake), 40.0);
}

/// The squared bias that the gap shows beyond chance, by a tail bound for sums of squared normal variables.
inline double observed_bias(const RungEvidence& rung, const GapNoise& noise, double slopes) {
  const double allowance =
      noise.typical * (slopes + 2 * std::sqrt(noise.doubt * slopes)) + 2 * noise.doubt * noise.along_gap;
  return std::max(rung.gap_squared - allowance, 0.0);
}

/// The squared bias expected from skew and varying spread together: the distance from the mean to the centre
/// of the inside rows, times the gradient of log scale. Gross errors mimic skew and cause no such bias, so
/// it is weighed by how well the gap bears it out.
inline double predicted_bias(double skew, double gradient, double observed, const GapNoise& noise) {
  constexpr double prior_log_odds = 4;
  if (!(square(skew) > 2 * noise.typical)) return 0;
  const double bias = (skew - 2 * noise.typical / skew) * gradient;
  const double log_odds = prior_log_odds - noise.doubt + bias * (observed - 0.5 * bias) / noise.along_gap;
  return square(bias) / (1 + std::exp(-log_odds));
}

/// The estimated mean squared error of each rung's slopes, in the covariance of x and over rung 0's tau^2.
inline std::vector<double> rung_risks(const LadderEvidence& ladder) {
  // Under normal noise the rungs' variances differ by less than their own error: lean towards least squares.
  constexpr double clipping_charge = 0.07;
  constexpr double tiny = std::numeric_limits<double>::min();
  const RungEvidence& first = ladder.rungs.front();
  const double row_weight = ladder.weight / ladder.rows;
  // A row's influence on the slopes is x u times this; the fit itself uses up one inside row per parameter.
  const auto influence = [&](const RungEvidence& rung) {
    return rung.tau / first.tau / std::max(rung.inside - ladder.parameters * row_weight, row_weight);
  };
  const double first_influence = influence(first),
               first_variance = square(first_influence) * first.scores.own;
  const double gradient = ladder.rungs.size() > 1 ? spread_gradient(ladder) : 0;

  std::vector<double> risks;
  risks.reserve(ladder.rungs.size());
  for (const RungEvidence& rung : ladder.rungs) {
    const double own_influence = influence(rung), variance = square(own_influence) * rung.scores.own;
    const double clipping = rung.scores.own / ladder.rungs.back().scores.own;
    risks.push_back(ladder.slopes * variance * (1 + clipping_charge * clipping));
    if (&rung == &first || !(rung.gap_squared > 0)) continue;

    const auto difference = [&](const ScoreProducts& sums) {
      return square(own_influence) * sums.own - 2 * own_influence * first_influence * sums.mixed +
             square(first_influence) * sums.first;
    };
    const double typical = std::max(difference(rung.scores), tiny);
    const GapNoise noise{typical, std::max(difference(rung.scores_along_gap) / rung.gap_squared, typical),
                         doubt_of_bias(first_variance / std::max(variance, tiny))};
    double bias = observed_bias(rung, noise, ladder.slopes);
    if (gradient > 0 && rung.inside > 0) {
      const double skew = rung.shift - rung.tau / first.tau * rung.inside_score / rung.inside;
      const double observed = rung.gap_along_spread / std::sqrt(ladder.spread.slopes_squared);
      bias = std::max(bias, predicted_bias(skew, gradient, observed, noise));
    }
    risks.back() += bias;
  }
  return risks;
}

/// The rung of least risk. Beside huge errors the lower risks underflow to a tie, which the later rung wins.
inline std::size_t least_risk_rung(const std::vector<double>& risks) {
  std::size_t best = 0;
  for (std::size_t rung = 1; rung < risks.size(); ++rung) {
    if (risks[rung] <= risks[best]) best = rung;
  }
  return best;
}

}  // namespace ahuber::detail
