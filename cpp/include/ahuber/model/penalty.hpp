#pragma once

#include <algorithm>
#include <cmath>

#include "ahuber/penalized_options.hpp"

namespace ahuber {

/// The convex penalty of one coefficient: l1 |b| + l2 b^2 / 2, and with `positive` the constraint b >= 0.
struct CoordinatePenalty {
  double l1 = 0, l2 = 0;
  bool positive = false;

  /// Whether a step must stop at zero.
  bool has_kink() const { return l1 > 0 || positive; }
  bool at_kink(double coef) const { return coef == 0 && has_kink(); }

  /// The side of the kink that the coefficient is on, or would move to.
  double sign(double coef, double negative_gradient) const {
    return positive ? 1 : std::copysign(1.0, coef != 0 ? coef : negative_gradient);
  }

  /// The minimiser of  curvature (b - coef)^2 / 2 - negative_gradient (b - coef) + penalty(b).
  double prox(double coef, double negative_gradient, double curvature) const {
    return soft_threshold(curvature * coef + negative_gradient) / (curvature + l2);
  }

  /// The steepest descent of the loss plus the penalty along this coordinate.
  double descent(double coef, double negative_gradient) const {
    return coef == 0 ? soft_threshold(negative_gradient)
                     : negative_gradient - l2 * coef - std::copysign(l1, coef);
  }

  /// The distance to optimality.
  double violation(double coef, double negative_gradient) const {
    return std::abs(descent(coef, negative_gradient));
  }

 private:
  double soft_threshold(double value) const {
    return positive && value < 0 ? 0 : value - std::clamp(value, -l1, l1);
  }
};

/// SCAD or MCP, p(|b|; level). Solvers minimise its tangents in turn, each of which is a lasso.
class ConcavePenalty {
 public:
  explicit ConcavePenalty(const Penalty& penalty)
      : is_scad_(penalty.kind == PenaltyKind::scad),
        gamma_(penalty.gamma.value_or(is_scad_ ? scad_gamma : mcp_gamma)) {}

  /// p'(size; level): (level - size / gamma)+ for MCP, and min(level, (gamma level - size)+ / (gamma - 1))
  /// for SCAD.
  double slope(double size, double level) const {
    return is_scad_ ? std::clamp((gamma_ * level - size) / (gamma_ - 1), 0.0, level)
                    : std::max(0.0, level - size / gamma_);
  }

  /// p(to) - p(from), from the slopes, so that a small step loses no precision.
  double rise(double from, double to, double level) const {
    const double flat = is_scad_ ? level : 0, end = level * gamma_;
    const double first = std::clamp(from, flat, end), last = std::clamp(to, flat, end);
    return level * (std::min(to, flat) - std::min(from, flat)) +
           0.5 * (last - first) * (slope(first, level) + slope(last, level));
  }

 private:
  static constexpr double scad_gamma = 3.7, mcp_gamma = 3;

  bool is_scad_;
  double gamma_;
};

}  // namespace ahuber
