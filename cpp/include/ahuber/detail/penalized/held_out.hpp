// Compares fits by their predictions of held-out rows.
#pragma once

#include <vector>

#include "ahuber/detail/penalized/residuals.hpp"
#include "ahuber/penalized_options.hpp"

namespace ahuber::detail {

/// The test rows of all the splits, one split after another. Vectors over them are padded.
class HeldOutRows {
 public:
  HeldOutRows(const PenalizedProblem& problem, const std::vector<Split>& splits)
      : problem_(problem), starts_{0} {
    for (const Split& split : splits)
      starts_.push_back(starts_.back() + static_cast<Index>(split.test.size()));
    y = weights = Vector::Zero(padded(starts_.back()));
    Index position = 0;
    for (const Split& split : splits) {
      for (const Index row : split.test) {
        y[position] = problem.y.values[row];
        coverage += weights[position++] = problem.weights[row];
      }
    }
    weights /= coverage;
    split_weights = sums_by_split([](Index) { return 1.0; });
  }

  /// Each split's sum of weight * term(position).
  template <class Term>
  Vector sums_by_split(const Term& term) const {
    Vector sums = Vector::Zero(static_cast<Index>(starts_.size()) - 1);
    for (Index split = 0; split < sums.size(); ++split) {
      double sum = 0;
      for (Index position = starts_[split]; position < starts_[split + 1]; ++position)
        sum += weights[position] > 0 ? weights[position] * term(position) : 0;
      sums[split] = sum;
    }
    return sums;
  }

  template <class Term>
  double mean_of(const Term& term) const {
    const Vector sums = sums_by_split(term);
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  }

  /// The weighted mean of each row of `by_split`, which has a column for each split.
  Vector means(const Matrix& by_split) const {
    Vector sums = Vector::Zero(by_split.rows());
    for (Index split = 0; split < by_split.cols(); ++split)
      sums += split_weights[split] * by_split.col(split);
    return sums;
  }

  /// Of those means. Repeats test the same rows again, so only the splits of one count as independent.
  Vector standard_errors(const Matrix& by_split) const {
    const double independent = static_cast<double>(by_split.cols()) / std::max(std::round(coverage), 1.0);
    return (means((by_split.colwise() - means(by_split)).cwiseAbs2()) / std::max(independent - 1, 1.0))
        .cwiseSqrt();
  }

  /// Each split's sum of losses, with the residuals held within `limit`. An outlier adds the same to its
  /// split's loss at every alpha, so its size must not count as error.
  Vector capped_losses(const Vector& predictions, double tau, double limit) const {
    return sums_by_split(
        [&](Index row) { return HuberLoss{tau}.value(HuberLoss{limit}.score(y[row] - predictions[row])); });
  }

  /// The predictions moved to their residuals' Huber location, since the mean step will replace the
  /// intercept.
  Vector relocated(const Vector& predictions, double tau) const {
    if (!problem_.fit_intercept) return predictions;
    const Vector residuals = y - predictions;
    return predictions.array() + WeightedSample(residuals, weights).location(tau, 0);
  }

  /// By how many standard errors the Huber loss of `predictions` lies below the rival's, once both are
  /// relocated.
  double advantage(const Vector& predictions, const Vector& other, double tau) const {
    const Vector ours = relocated(predictions, tau), rival = relocated(other, tau);
    // Differences under this share of the loss are rounding, which must never decide a choice.
    constexpr double tie = 1e-7;
    const auto change = [&](Index row) {
      return loss_change({tau}, y[row] - ours[row], ours[row] - rival[row]);
    };
    const double mean = mean_of(change);
    const double error = std::sqrt(mean_of([&](Index row) { return square(change(row) - mean); }) /
                                   (problem_.variance_divisor * std::min(coverage, 1.0)));
    return error > tie * capped_losses(ours, tau, tau).sum() ? mean / error : 0;
  }

  /// The mean Huber loss of each set of predictions once relocated, with the outliers' constant capped.
  Vector common_scores(const std::vector<const Vector*>& predictions, double tau) const {
    constexpr double cap = 3;
    Vector scores(predictions.size());
    const Vector first = relocated(*predictions[0], tau);
    for (Index fit = 0; fit < scores.size(); ++fit) {
      const Vector own = fit == 0 ? first : relocated(*predictions[fit], tau);
      scores[fit] =
          mean_of([&](Index row) { return loss_change({tau}, y[row] - first[row], first[row] - own[row]); });
    }
    Index best = 0;
    const double least = scores.minCoeff(&best);
    return scores.array() - least + capped_losses(relocated(*predictions[best], tau), tau, cap * tau).sum();
  }

  /// The weights sum to 1, as do the splits' totals of them.
  Vector y, weights, split_weights;
  /// How many times a row is tested, on average.
  double coverage = 0;

 private:
  const PenalizedProblem& problem_;
  Indices starts_;
};

}  // namespace ahuber::detail
