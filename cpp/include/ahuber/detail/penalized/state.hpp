#pragma once

#include <cmath>
#include <vector>

#include "ahuber/detail/penalized/working_columns.hpp"
#include "ahuber/model/huber_loss.hpp"
#include "ahuber/model/penalty.hpp"

namespace ahuber::detail {

/// A point of the problem  sum w l_tau(y - X b) + sum penalty_j(b_j)  on standardised columns,
/// with what every step reads. Steps move only the working columns, which include all with b_j != 0.
struct PenalizedState {
  /// `response` and `row_weights` are padded with zeros, and the weights sum to 1.
  PenalizedState(WorkingColumns& design, const Vector& response, const Vector& row_weights)
      : columns(design),
        y(response),
        weights(row_weights),
        fitted(Vector::Zero(design.length)),
        score(fitted),
        change(fitted),
        coef(Vector::Zero(design.intercept() + 1)),
        negative_gradient(coef),
        inverse_allowance(coef),
        penalties(coef.size()) {}

  WorkingColumns& columns;
  const Vector &y, &weights;
  double tau = infinity;
  /// Over rows: X b; w psi(r); and X times the step being tried. Residuals are never stored, since beside a
  /// huge y they would lose the fitted value.
  Vector fitted, score, change;
  /// The root mean square of psi(r).
  double score_size = 0;
  /// Over columns, the intercept last. `negative_gradient` is X' score. All but `coef` are current only for
  /// working columns.
  Vector coef, negative_gradient;
  /// One over the distance to optimality that the tolerance allows.
  Vector inverse_allowance;
  std::vector<CoordinatePenalty> penalties;
  Indices working;

  double descent(Index column) const {
    return penalties[column].descent(coef[column], negative_gradient[column]);
  }
  double violation(Index column) const {
    return penalties[column].violation(coef[column], negative_gradient[column]);
  }
  /// A coefficient that a step may move only down its gradient, and that stays at zero unless it gains by
  /// that.
  bool at_kink(Index column) const { return penalties[column].at_kink(coef[column]); }
  double sign(Index column) const { return penalties[column].sign(coef[column], negative_gradient[column]); }

  /// Recomputes the scores and the gradient from `fitted`.
  void refresh() {
    const HuberLoss loss{tau};
    Doubles squares = Doubles::zero();
    for (Index row = 0; row < columns.length; row += Doubles::width) {
      const Doubles clipped = loss.score(residual(row)), weighted = clipped * Doubles::load(&weights[row]);
      weighted.store(&score[row]);
      squares = multiply_add(weighted, clipped, squares);
    }
    score_size = std::sqrt(squares.sum());
    refresh_gradient(working);
  }

  void refresh_gradient(const Indices& list) {
    gathered_.resize(list.size());
    columns.cross(list, {score.data()}, {gathered_.data()});
    for (std::size_t position = 0; position < list.size(); ++position)
      negative_gradient[list[position]] = gathered_[position];
  }

  /// Recomputes `fitted`, shedding the rounding that steps have left in it.
  void refit() {
    gathered_.clear();
    for (const Index column : working) gathered_.push_back(coef[column]);
    fitted.setZero();
    columns.add_multiple(working, gathered_.data(), fitted.data());
    refresh();
  }

  /// Sets `change` to X times a step in the listed columns.
  void try_step(const Indices& list, const std::vector<double>& step) {
    change.setZero();
    columns.add_multiple(list, step.data(), change.data());
  }

  /// Moves the rows by `length` times `change`, once the caller has moved `coef`.
  void take_step(double length) {
    fitted += length * change;
    refresh();
  }

  /// How far the loss at `length` times `change` lies above its tangent, with no cancellation.
  double loss_above_tangent(double length) const {
    const HuberLoss loss{tau};
    const Doubles half = Doubles::all(0.5), step = Doubles::all(length);
    Doubles sums = Doubles::zero();
    for (Index row = 0; row < columns.length; row += Doubles::width) {
      const Doubles before = residual(row), after = before - step * Doubles::load(&change[row]);
      const Doubles old_score = loss.score(before), new_score = loss.score(after);
      const Doubles gap = (new_score - old_score) * Doubles::load(&weights[row]);
      sums = multiply_add(gap, after - half * (new_score + old_score), sums);
    }
    return sums.sum();
  }

  /// The length up to `limit` that minimises the loss along `change` plus a quadratic, given the slope at 0
  /// of the two together and the quadratic's curvature. The slope is piecewise linear, so Newton's method
  /// ends on the root, and bisection guards it.
  double line_search(double slope, double curvature, double limit, double guess = 1) const {
    constexpr int most_rounds = 200;
    constexpr double close_enough = 1e-2, rounding = 1e-13, longest_stride = 16;
    double low = 0, high = infinity, length = std::min(guess, limit);
    for (int round = 0; round < most_rounds; ++round) {
      const Derivatives loss = derivatives(length);
      const double first = slope + loss.rise + curvature * length, second = loss.curvature + curvature;
      if (std::abs(first) <= close_enough * std::min(length * second, -slope) ||
          std::abs(first) <= -rounding * slope) {
        return length;
      }
      (first < 0 ? low : high) = length;
      if (low >= limit || high - low <= 4 * epsilon * low) break;
      const double newton = length - first / second;
      if (high == infinity) {
        length = std::min({limit, newton, longest_stride * length});
      } else if (low < newton && newton < high && round % 4 != 3) {
        length = newton;
      } else {
        length = low == 0 ? high / longest_stride : std::sqrt(low * high);
      }
    }
    return low;
  }

  EIGEN_ALWAYS_INLINE Doubles residual(Index row) const {
    return Doubles::load(&y[row]) - Doubles::load(&fitted[row]);
  }

 private:
  struct Derivatives {
    /// The loss's slope less its slope at 0, and its second derivative.
    double rise, curvature;
  };

  Derivatives derivatives(double length) const {
    const HuberLoss loss{tau};
    const Doubles step = Doubles::all(length);
    Doubles rise = Doubles::zero(), curvature = rise;
    for (Index row = 0; row < columns.length; row += Doubles::width) {
      const Doubles moved = Doubles::load(&change[row]), weighted = moved * Doubles::load(&weights[row]);
      const Doubles before = residual(row), after = before - step * moved;
      rise = multiply_add(weighted, loss.score(before) - loss.score(after), rise);
      curvature += loss.curvature(after, weighted * moved);
    }
    return {rise.sum(), curvature.sum()};
  }

  std::vector<double> gathered_;
};

}  // namespace ahuber::detail
