#pragma once

#include "ahuber/detail/inference/passes.hpp"
#include "ahuber/detail/linalg/product.hpp"
#include "ahuber/detail/unpenalized/tau/pooling.hpp"

namespace ahuber::detail {

/// The matrix that maps a sum of scores to the error of the working coefficients, in the scores' unit.
/// `huber` is the inverse of `bread.hessian`, and so that map for the Huber fit.
inline Matrix influence_matrix(const UnpenalizedProblem& problem, const SlopeMetric& metric,
                               const Scores& scores, const Pooling& pooling, const Matrix& huber,
                               const BreadPass::Summary& bread) {
  if (scores.correction == Correction::none) return huber;
  const Index columns = huber.cols();
  const double per_step = scores.level_unit / scores.unit;
  Matrix map(columns, scores.size());
  // The mean step falls as the fit rises on the clipped rows.
  Vector fall = bread.cross.col(0) / scores.n;
  if (scores.correction == Correction::level) {
    map << huber - metric.constant().lazyProduct(huber.transpose().lazyProduct(fall).eval().transpose()),
        per_step * metric.constant();
    return map;
  }

  // dh / db = -2 x psi / tau^2 on the rows inside, which moves the share's numerator and its denominator.
  const double rate = -2 * scores.step.size / scores.tau / pooling.mean_h;
  fall += rate / scores.n * bread.cross.col(1);
  ThreadPool& pool = problem.rows.pool();
  const Matrix least_squares = problem.gram->factor.inverse(pool);
  const Matrix lean = bread.lean.selfadjointView<Eigen::Upper>();
  Matrix pooled = huber + rate * product(least_squares, product(lean, huber, pool), pool);
  pooled -= pooling.share.lazyProduct(huber.transpose().lazyProduct(fall).eval().transpose());
  map << retain(pooling, metric, pooled, least_squares), least_squares,
      retain(pooling, metric, per_step * pooling.share, Vector::Zero(columns)),
      pooling.retention * pooling.tilt;
  return map;
}

}  // namespace ahuber::detail
