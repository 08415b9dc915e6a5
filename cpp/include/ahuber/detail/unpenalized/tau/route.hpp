// The rule of tau="auto": clip hard only where that is shown to be free. docs/methods.md derives the
// formulas.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/stats/apart.hpp"
#include "ahuber/detail/unpenalized/tau/ladder.hpp"
#include "ahuber/detail/unpenalized/tau/ladder_evidence.hpp"
#include "ahuber/results/fit.hpp"

namespace ahuber::detail {

/// A test rejects at this many standard errors, and more when clipping would cut the variance by much, since
/// a false alarm forfeits that gain. The cap on the stake keeps it near three however heavy the tail.
inline constexpr double least_evidence = 2.2, evidence_per_stake = 0.25, most_stake = 4;
/// Skew needs less, since a false alarm leaves the independent route open.
inline constexpr double least_evidence_of_skew = 1.7;
/// With fewer rows than this those tests have little power, so two likely faults need only this.
inline constexpr double few_rows = 500, least_suspicion = 1.2;
/// The relative variance charged for clipping every row. It settles near ties towards least squares, the more
/// so in a small sample, whose least variance is partly luck.
inline constexpr double clipping_charge = 0.14, clipping_charge_in_rows = 40;
/// A rung is kept only with this many more rows inside tau than parameters, since they set its standard
/// errors.
inline constexpr double least_spare_rows = 12;
/// Noise counts as independent of X once its spread is shown to grow less than this share as fast as it would
/// under proportional effects.
inline constexpr double share_of_proportional = 0.6;
/// It must also be shown to grow less than this for each standard deviation of the fitted values, which few
/// rows cannot.
inline constexpr double most_spread_gradient = 0.62;

/// Absorbed groups count as alike once they are shown to explain less than this share of the spread's
/// variance.
inline constexpr double most_spread_between = 0.25;
/// An effect passes each row's noise to the others, so residuals show its spread only if the effects leave
/// this share of the rows free: groups of about six.
inline constexpr double least_share_beside_effects = 0.8;

/// The normal deviate that is as rare as `squared_length`, for a vector whose d independent parts have the
/// variances (`largest`, `typical`, `typical`, ...): Satterthwaite's chi-squared, by Wilson and Hilferty.
inline double normal_deviate(double squared_length, double largest, double typical, double d) {
  if (!(largest > 0)) return 0;
  const double ratio = typical / largest, trace = 1 + (d - 1) * ratio;
  const double variance = 2 * (1 + (d - 1) * square(ratio)) / (9 * square(trace));
  return (std::cbrt(squared_length / largest / trace) - 1 + variance) / std::sqrt(variance);
}

struct RouteChoice {
  Route route = Route::pooled;
  const char* reason = "";
  /// The level of the fit to keep.
  double z = 0;
  /// Whether the independent route is taken for values that stand apart, which are no part of any group's own
  /// mean.
  bool gross_errors = false;
};

/// Judges a solved ladder.
class RouteFinder {
 public:
  /// `groups` holds each row's cluster, or is null.
  RouteFinder(UnpenalizedProblem& problem, const SlopeMetric& metric, const LadderSolver& ladder,
              const std::int64_t* groups)
      : problem_(problem),
        metric_(metric),
        ladder_(ladder),
        rungs_(ladder.rungs()),
        n_(problem.response.n),
        count_(static_cast<Index>(rungs_.size())),
        pass_(make_pass(groups)),
        sums_(problem.rows.run(pass_)) {
    for (Index rung = 1; rung < count_; ++rung) {
      // Rungs that clip nothing tie up to rounding, and the first wins. Beside huge errors the lower
      // variances underflow to 0, and the last wins.
      constexpr double rounding = 1e-4;
      if (1 / pass_.influences[rung] >= least_spare_rows &&
          variance(rung) <= (1 - rounding) * variance(best_))
        best_ = rung;
    }
    const double stake = std::min(std::log(variance(0) / variance(best_)), most_stake);
    extra_evidence_ = evidence_per_stake * (stake > 0 ? stake : 0);
  }

  RouteChoice choose() const {
    if (metric_.slopes() == 0) return {Route::pooled, "the model has no slopes", ladder_.level(0)};
    if (count_ == 1) return pooled("ties or few rows leave no bulk to lean on");
    const double drift = largest_over_steps(&RouteFinder::slope_drift);
    if (tails_follow_columns(drift)) return hardly_clipped("the side of the long tail changes with X");
    if (drift > least_evidence + extra_evidence_) return pooled("the slopes drift as tau falls");
    const double z = ladder_.level(best_), margin = 2 * std::sqrt(gradient_noise());
    // Errors that stand apart from the bulk do not grow with its spread, and pooling them would drown the
    // slopes.
    const auto has_gross_errors = [&] {
      return weight_apart() > std::log(n_) && margin < proportional_gradient();
    };
    const RouteChoice beside_errors{Route::independent,
                                    "values that stand apart from the rest do not follow X", z, true};
    if (problem_.gram->effects && !groups_share_a_spread())
      return has_gross_errors() ? beside_errors : pooled("the absorbed groups may differ in spread");
    if (is_symmetric()) return {Route::symmetric, "the noise shows no skew", z};
    if (!metric_.has_constant()) return pooled("the noise is skewed, and the model has no constant");
    if (has_gross_errors()) return beside_errors;
    if (has_small_groups())
      return pooled("the noise is skewed, and small groups hide how its spread changes");
    if (spread_deviate() > least_evidence + extra_evidence_)
      return pooled("the noise is skewed, and its spread changes with X");
    const Vector gradient = sums_.spread.gradient(problem_, metric_);
    const Vector effect = metric_.centred(rungs_.back().coefs) / metric_.length(rungs_.back().coefs);
    const double along_effect = std::abs(metric_.product(effect, gradient));
    if (!(along_effect + margin < std::min(proportional_gradient(), most_spread_gradient)) ||
        is_suspect(tail_deviate(effect)))
      return pooled("the noise is skewed, and may grow with the effects");
    return {Route::independent, "the noise is skewed, but independent of X", z};
  }

  /// z = d log n + 5, for at most 40% of the rows. Sentinels get places of their own.
  RouteChoice pooled(const char* reason) const {
    constexpr double spare_rows = 5, most_share = 0.4;
    const double z = metric_.slopes() * std::log(n_) + spare_rows + sentinel_places();
    return {Route::pooled, reason,
            std::max(feasible_z(problem_, metric_, std::min(z, most_share * n_)), ladder_.level(0))};
  }

  /// Next to least squares: only a row that holds over half the sum of squares is clipped, and sentinels.
  RouteChoice hardly_clipped(const char* reason) const {
    return {Route::pooled, reason, feasible_z(problem_, light_level + sentinel_places())};
  }

  /// The weight of the rows that stand far from the bulk on one side. An effect passes an error to the other
  /// rows of a small group with the opposite sign, so beside those either side counts.
  double weight_apart() const {
    std::vector<WeightedValue> distant = sums_.above.points();
    for (const WeightedValue& point : sums_.below.points()) distant.push_back({point.value, -point.weight});
    return detail::weight_apart(std::move(distant), pass_.tail.lower,
                                0.5 * (n_ - problem_.response.tied_weight),
                                has_small_groups() ? 0 : one_sided_share);
  }

  /// Whether `fit` clips nearly all of a small, noisy group. It then gives that group its median, and no test
  /// or standard error sees the group's noise. Such a group would hold most of the spread's gradient.
  bool clips_a_group_whole(const Solution& fit) const {
    constexpr double least_uncapped = 0.45;
    const Vector direction = metric_.centred(problem_.gram->solve(sums_.spread.cross));
    // No row's part in this is much above 1.
    const double squares = n_ * square(metric_.length(direction));
    if (!(spread_deviate() > least_evidence + extra_evidence_) || squares > n_ - fit.inside_weight)
      return false;
    SpreadSupportPass pass{Matrix(direction.size(), 2), fit.tau};
    pass.coefs << fit.coefs, direction;
    const SpreadSupportPass::Summary sums = problem_.rows.run(pass);
    return sums.uncapped < least_uncapped * sums.squares &&
           sums.inside * sums.squares < least_spare_rows * sums.fourths;
  }

 private:
  EvidencePass make_pass(const std::int64_t* groups) const {
    EvidencePass pass;
    pass.coefs.resize(problem_.rows.columns(), count_);
    pass.taus = pass.levels = pass.influences = Vector(count_);
    for (Index rung = 0; rung < count_; ++rung) {
      const Solution& fit = rungs_[rung];
      pass.coefs.col(rung) = fit.coefs;
      pass.taus[rung] = fit.tau;
      pass.levels[rung] = metric_.level(fit.coefs);
      pass.influences[rung] = 1 / std::max(fit.inside_weight - (n_ - freedom(problem_)), 1.0);
    }
    if (const auto& effects = problem_.gram->effects) {
      pass.slopes = pass.coefs.topRows(problem_.gram->factor.size());
      // Effects shrink the scores by this, and the weight inside by its square.
      pass.influences *= std::sqrt(1 - static_cast<double>(effects->system.rank()) / n_);
    }
    const double bulk_tau = pass.taus[count_ - 1];
    pass.spread.cap = std::min(pass.taus[std::max<Index>(count_ - 2, 0)], spread_cap_in_taus * bulk_tau);
    pass.tail = {2 * bulk_tau, std::max(4 * problem_.response.reach, 2 * bulk_tau)};
    pass.frequency_weights = problem_.response.frequency_weights;
    pass.groups = groups;
    pass.precision = pass.spread.precision = ladder_.precision();
    return pass;
  }

  double sum(EvidencePass::RungSum which, Index rung) const { return sums_.rungs(which, rung); }
  double spread(SpreadPass::Sum which) const { return sums_.spread.sums[which]; }
  double clipped_weight(Index rung) const { return n_ - rungs_[rung].inside_weight; }

  double sentinel_places() const { return std::min(weight_apart(), std::log(n_)); }
  bool has_small_groups() const {
    return problem_.gram->effects && freedom(problem_) < least_share_beside_effects * n_;
  }

  bool is_suspect(double deviate) const {
    return n_ < few_rows && deviate > least_suspicion + extra_evidence_;
  }

  /// How clearly the tail that the last rung clips grows along `effect`, though the bulk's spread may not.
  double tail_deviate(const Vector& effect) const {
    const double gap = metric_.product(effect, rungs_.front().coefs - rungs_.back().coefs) / pass_.taus[0];
    return (pass_.levels[0] > pass_.levels[count_ - 1] ? gap : -gap) /
           std::sqrt(variance(0) * design_effect(1, true));
  }

  /// How clearly the last rung clips more rows at both ends of its step's direction, as under a random slope.
  double bowl_deviate() const {
    const Index last = count_ - 1;
    const double inside = rungs_[last].inside_weight / n_;
    const double squares =
        square(metric_.length((rungs_[last - 1].coefs - rungs_[last].coefs) / pass_.taus[last - 1]));
    // A balanced dummy has g^2 constant, and then this is rounding over rounding.
    constexpr double least_kurtosis = 1.1;
    const double fourths =
        std::max(sum(EvidencePass::fourths, last), least_kurtosis * sums_.variance_weight * square(squares));
    return (inside * n_ * squares - sum(EvidencePass::lower_inside_along, last)) /
           std::sqrt(inside * (1 - inside) * (fourths - sums_.variance_weight * square(squares)));
  }

  /// The variance of the spread's gradient in any one direction.
  double gradient_noise() const {
    const double mean = spread(SpreadPass::size) / n_, response = spread(SpreadPass::size_uncapped) / n_;
    return (spread(SpreadPass::size_squared) / n_ - square(mean)) / square(response) * sums_.variance_weight /
           n_ / freedom(problem_) * design_effect(count_ - 1, true);
  }

  double spread_deviate() const {
    const double noise = gradient_noise(), length = metric_.length(sums_.spread.gradient(problem_, metric_));
    return normal_deviate(square(length), noise, noise, metric_.slopes());
  }

  /// Of a rung's slopes in any one direction, over the first rung's tau^2, with the charge for clipping.
  double variance(Index rung) const {
    const double charge = clipping_charge + clipping_charge_in_rows / n_;
    return square(pass_.influences[rung] * (pass_.taus[rung] / pass_.taus[0])) *
           sum(EvidencePass::squares, rung) * (1 + charge * clipped_weight(rung) / n_);
  }

  /// How far clusters inflate the variance of a step's change in the level, or in the slopes.
  double design_effect(Index rung, bool of_slopes) const {
    if (sums_.clusters.size() == 0) return 1;
    const double independent = sum(of_slopes ? EvidencePass::change_along : EvidencePass::change, rung);
    return std::max(1.0, sums_.clusters.col(2 * rung + (of_slopes ? 1 : 0)).squaredNorm() / independent);
  }

  /// Adjacent rungs give a far sharper test than the first and last do. One that clips under three rows says
  /// nothing, and neither do two at the floor of tau.
  double largest_over_steps(double (RouteFinder::*deviate)(Index) const) const {
    constexpr double least_clipped = 3;
    double largest = 0;
    for (Index rung = 1; rung < count_; ++rung) {
      if (clipped_weight(rung) >= least_clipped && pass_.taus[rung - 1] > problem_.response.least_tau())
        largest = std::max(largest, (this->*deviate)(rung));
    }
    return largest;
  }

  double level_drift(Index rung) const {
    const double gap = (pass_.levels[rung - 1] - pass_.levels[rung]) / pass_.taus[rung - 1];
    return std::abs(gap) / std::sqrt(sum(EvidencePass::change, rung) * design_effect(rung, false));
  }

  double slope_drift(Index rung) const {
    const double gap = metric_.length((rungs_[rung - 1].coefs - rungs_[rung].coefs) / pass_.taus[rung - 1]);
    // Along the gap, the Hessian is that of the rows which the gap moves. The parameters use up a share of
    // it.
    constexpr double most_curvature_ratio = 4;
    const auto influence = [&](Index at, EvidencePass::RungSum inside) {
      const double inside_along =
          std::max(sum(inside, rung) / square(gap), rungs_[at].inside_weight / most_curvature_ratio);
      return pass_.influences[at] * rungs_[at].inside_weight / inside_along;
    };
    const double upper = influence(rung - 1, EvidencePass::upper_inside_along);
    const double lower =
        influence(rung, EvidencePass::lower_inside_along) * (pass_.taus[rung] / pass_.taus[rung - 1]);
    const double along = (square(upper) * sum(EvidencePass::upper_along, rung) -
                          2 * upper * lower * sum(EvidencePass::mixed_along, rung) +
                          square(lower) * sum(EvidencePass::lower_along, rung)) /
                         square(gap);
    // Beside errors of one size, two rungs have proportional scores, and differ only by their Hessians.
    constexpr double least_share_of_error = 0.15;
    const double least =
        square(least_share_of_error * pass_.influences[rung] * (pass_.taus[rung] / pass_.taus[rung - 1])) *
        sum(EvidencePass::squares, rung);
    const double typical = std::max(sum(EvidencePass::change, rung), least);
    const double largest = std::max(along, metric_.slopes() > 1 ? typical : least);
    return normal_deviate(square(gap) / design_effect(rung, true), largest, typical, metric_.slopes());
  }

  /// Residuals in a small group look symmetric whatever the noise, and clipping takes weight from the noisier
  /// groups, whose slopes may differ. So the groups must be shown to explain little of the spread m. By
  /// chance, one of T rows explains T / (T - 1) of its variance, which for pairs is all of it.
  bool groups_share_a_spread() const {
    const EffectSystem& system = problem_.gram->effects->system;
    const EffectLayout& layout = system.layout();
    const Vector weights = system.level_weights().tail(layout.groups);
    const double mean = spread(SpreadPass::size) / n_;
    double between = 0, chance = 0;
    layout.for_each_group(0, layout.rows(), [&](Index group, Index begin, Index end) {
      const double weight = weights[group],
                   sum = sums_.spread.cross(sums_.spread.cross.rows() - layout.groups + group, 0);
      const double rows =
          problem_.response.frequency_weights ? std::max(weight, 2.0) : static_cast<double>(end - begin);
      between += square(sum - mean * weight) / weight;
      chance += rows / (rows - 1) * sums_.variance_weight / square(n_);
    });
    const double share = between / (spread(SpreadPass::size_squared) - n_ * square(mean));
    const double error = chance * std::sqrt(2 / static_cast<double>(layout.groups));
    return share + least_evidence * error - chance < most_spread_between * std::max(1 - chance, 0.0);
  }

  /// Whether far residuals fall on both sides and X tells which, as when a slope is skewed from row to row.
  /// Their excess is then part of the slopes, and would cancel in a pool.
  bool tails_follow_columns(double drift) const {
    constexpr double most_net = 0.6001, least_explained = 0.9, evidence = 4;
    // Truncated rows miss the fit on the side that X tells, and there that is the error.
    if (!problem_.rows.coordinates().bounds.empty()) return false;
    const double weight = sums_.far_weight, d = metric_.slopes();
    if (!(std::abs(sums_.far_net) < most_net * weight)) return false;
    if (is_suspect(drift) && is_suspect(bowl_deviate()) && is_symmetric() && !is_suspect(spread_deviate()))
      return true;
    // By chance this is chi-squared, and with signs that X foretells it is about their count.
    const double explained = square(n_ * metric_.length(problem_.gram->solve(sums_.far_cross))) / weight;
    const double chance = (d + evidence * std::sqrt(2 * d)) * sums_.variance_weight / n_;
    return explained > std::max(least_explained * weight, chance * design_effect(count_ - 1, true));
  }

  bool is_symmetric() const {
    return largest_over_steps(&RouteFinder::level_drift) < least_evidence_of_skew + extra_evidence_;
  }

  /// If effects were proportional, the log spread would rise along them by their size over the distance from
  /// the bulk to its short end. Returns the share of that which must be ruled out. With no clear effect it
  /// cannot be, so an experiment never passes.
  double proportional_gradient() const {
    const double above = spread(SpreadPass::size_above), weight_above = spread(SpreadPass::weight_above);
    // Twice the mean distance on one side is about the 5% quantile.
    const double short_end =
        2 * std::min(above / weight_above, (spread(SpreadPass::size) - above) / (n_ - weight_above));
    return share_of_proportional * metric_.length(rungs_.back().coefs) / pass_.spread.cap / short_end;
  }

  UnpenalizedProblem& problem_;
  const SlopeMetric& metric_;
  const LadderSolver& ladder_;
  const std::vector<Solution>& rungs_;
  double n_;
  Index count_;
  EvidencePass pass_;
  EvidencePass::Summary sums_;
  /// The rung of least variance.
  Index best_ = 0;
  double extra_evidence_ = 0;
};

}  // namespace ahuber::detail
