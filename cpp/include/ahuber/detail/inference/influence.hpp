#pragma once

#include <utility>

#include "ahuber/detail/inference/passes.hpp"
#include "ahuber/detail/unpenalized/tau/pooling.hpp"

namespace ahuber::detail {

/// The linear map from a sum of scores to the error of the working coefficients, in the scores' unit.
class Influence {
 public:
  /// `hessian` factors `bread.hessian`. Every argument but `bread` must outlive this.
  Influence(const UnpenalizedProblem& problem, const SlopeMetric& metric, const Scores& scores,
            const Pooling& pooling, const Cholesky& hessian, const BreadPass::Summary& bread)
      : gram_(problem.gram->factor),
        metric_(metric),
        scores_(scores),
        pooling_(pooling),
        hessian_(hessian),
        mean_cross_(bread.cross / scores.n) {
    if (scores.correction == Correction::pooled)
      lean_ = (bread.tilted - bread.hessian).selfadjointView<Eigen::Upper>();
  }

  Vector operator()(const Vector& score) const {
    const Index columns = hessian_.size();
    Vector huber = hessian_.solve(score.head(columns));
    if (scores_.correction == Correction::none) return huber;
    // The mean step falls as the fit rises on the clipped rows.
    const double step = score[score.size() - scores_.scalars()] * (scores_.level_unit / scores_.unit) -
                        mean_cross_.col(0).dot(huber);
    if (scores_.correction == Correction::level) return huber + step * metric_.constant();

    // dh / db = -2 x psi / tau^2 on the rows inside, which moves the share's numerator and its denominator.
    const double rate = -2 * scores_.step.size / scores_.tau / pooling_.mean_h;
    Vector through_h = Vector::Zero(columns);
    for (Index col = 0; col < columns; ++col) through_h += (rate * huber[col]) * lean_.col(col);
    const Vector pooled =
        huber + (step - rate * mean_cross_.col(1).dot(huber)) * pooling_.share + gram_.solve(through_h);
    return retain(pooling_, metric_, pooled, gram_.solve(score.head(columns))) +
           gram_.solve(score.segment(columns, columns)) +
           (pooling_.retention * score[score.size() - 1]) * pooling_.tilt;
  }

 private:
  const Cholesky& gram_;
  const SlopeMetric& metric_;
  const Scores& scores_;
  const Pooling& pooling_;
  const Cholesky& hessian_;
  Matrix mean_cross_;
  /// The sum of w x x' psi / tau over the rows inside tau.
  Matrix lean_;
};

}  // namespace ahuber::detail
