#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "ahuber/errors.hpp"

namespace ahuber {

enum class PenaltyKind : std::uint8_t { l1, scad, mcp };

/// Column j costs p(|b_j|; alpha * l1_ratio * factor_j) + alpha * (1 - l1_ratio) * factor_j * b_j^2 / 2.
struct Penalty {
  PenaltyKind kind = PenaltyKind::l1;
  double l1_ratio = 1;
  /// One for each column; empty for all ones. Zero leaves a column unpenalised, and infinity leaves it out.
  Vector factors;
  /// SCAD and MCP stop shrinking at gamma times their level. The defaults are 3.7 and 3.
  std::optional<double> gamma;
  /// Whether b_j is the coefficient of the column scaled to unit variance, or of the column as given.
  bool standardize = true;

  bool is_convex() const { return kind == PenaltyKind::l1; }

  double gamma_or_default() const { return gamma.value_or(kind == PenaltyKind::scad ? 3.7 : 3); }

  /// p'(size; level): level for l1, (level - size / gamma)+ for MCP, and for SCAD
  /// min(level, (gamma level - size)+ / (gamma - 1)).
  double slope(double size, double level) const {
    if (kind == PenaltyKind::l1) return level;
    if (kind == PenaltyKind::mcp) return std::max(0.0, level - size / gamma_or_default());
    return std::clamp((gamma_or_default() * level - size) / (gamma_or_default() - 1), 0.0, level);
  }

  /// p(to) - p(from) for SCAD or MCP, from the slopes, so that a small step loses no precision.
  double rise(double from, double to, double level) const {
    const double flat = kind == PenaltyKind::scad ? level : 0, end = level * gamma_or_default();
    const double first = std::clamp(from, flat, end), last = std::clamp(to, flat, end);
    return level * (std::min(to, flat) - std::min(from, flat)) +
           0.5 * (last - first) * (slope(first, level) + slope(last, level));
  }

  void check(Index columns) const {
    detail::require(0 <= l1_ratio && l1_ratio <= 1, "l1_ratio must be between 0 and 1");
    detail::require(factors.size() == 0 || factors.size() == columns,
                    "penalty_factor needs one number for each column of X");
    detail::require((factors.array() >= 0).all(), "penalty_factor must not be negative or NaN");
    if (!gamma) return;
    detail::require(!is_convex(), "gamma applies only to the SCAD and MCP penalties");
    detail::require(std::isfinite(*gamma) && *gamma > (kind == PenaltyKind::scad ? 2 : 1),
                    "gamma must be finite, and above 2 for SCAD or 1 for MCP");
  }
};

namespace detail {

/// The proximal map of level * |b|.
inline double soft_threshold(double value, double level) { return value - std::clamp(value, -level, level); }

/// The steepest descent of loss + l1 |b| + l2 b^2 / 2 along b, where `negative_gradient` is minus the loss's
/// derivative. Its size is the distance to optimality.
inline double steepest_descent(double negative_gradient, double coef, double l1, double l2) {
  return coef == 0 ? soft_threshold(negative_gradient, l1)
                   : negative_gradient - l2 * coef - std::copysign(l1, coef);
}

}  // namespace detail
}  // namespace ahuber
