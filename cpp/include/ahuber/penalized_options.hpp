#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ahuber/options.hpp"

namespace ahuber {

enum class PenaltyKind : std::uint8_t {
  l1,        ///< The lasso.
  scad,      ///< Leaves large coefficients unshrunk.
  mcp,       ///< Likewise, and starts to relax at once.
  adaptive,  ///< A lasso whose factors are divided by the sizes of a cross-validated lasso's coefficients.
};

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
  /// Which coefficients may not be negative: one flag for them all, or one for each column.
  std::vector<bool> positive;

  bool is_convex() const { return kind != PenaltyKind::scad && kind != PenaltyKind::mcp; }
  double factor(Index column) const { return factors.size() > 0 ? factors[column] : 1; }
  bool is_positive(Index column) const {
    return !positive.empty() && positive[positive.size() > 1 ? column : 0];
  }

  void check(Index columns) const {
    detail::require(0 <= l1_ratio && l1_ratio <= 1, "l1_ratio must be between 0 and 1");
    detail::require(factors.size() == 0 || factors.size() == columns,
                    "penalty_factor needs one number for each column of X");
    detail::require((factors.array() >= 0).all(), "penalty_factor must not be negative or NaN");
    detail::require(positive.size() <= 1 || static_cast<Index>(positive.size()) == columns,
                    "positive needs one flag, or one for each column of X");
    if (!gamma) return;
    detail::require(!is_convex(), "gamma applies only to the SCAD and MCP penalties");
    detail::require(std::isfinite(*gamma) && *gamma > (kind == PenaltyKind::scad ? 2 : 1),
                    "gamma must be finite, and above 2 for SCAD or 1 for MCP");
  }
};

/// The rows on which one fold is fitted and tested.
struct Split {
  /// Rows may repeat. Without `train`, it is all the rows that are not in `test`.
  std::optional<std::vector<Index>> train;
  std::vector<Index> test;
};

enum class AlphaRule : std::uint8_t {
  least_loss,          ///< For SCAD and MCP, whose curves have a flat floor, the middle of that floor.
  one_standard_error,  ///< The largest alpha within one standard error of the least loss.
};

struct CrossValidationOptions {
  /// The rows of positive weight are shuffled into this many folds, `repeats` times over.
  Index folds = 5, repeats = 1;
  std::uint64_t seed = 0;
  /// Used in place of shuffled folds, if there are any.
  std::vector<Split> splits;
  /// By default `one_standard_error` for the adaptive lasso, and else `least_loss`.
  std::optional<AlphaRule> rule;
};

/// The most coefficients of a path, alphas times columns, which then take 4 GB.
inline constexpr Index most_path_coefficients = 500'000'000;
inline constexpr Index most_path_alphas = 1'000'000;
/// The most repeats of shuffled folds, and the most rows times repeats.
inline constexpr Index most_repeats = 1000, most_repeated_rows = 50'000'000;

/// The objective is the weighted mean Huber loss plus alpha times the penalty. `solver` is `automatic` or
/// `lamm`. `tolerance` (1e-4) bounds each violation of the optimality conditions over alpha, and
/// `max_iterations` counts the steps at one alpha.
struct PathOptions : CommonOptions {
  Penalty penalty;
  /// Sorted to fall before use. If empty, `alpha_count` of them fall geometrically from the least alpha that
  /// selects nothing to `alpha_min_ratio` of it: by default 0.001 if n > d, else 0.01.
  Vector alphas;
  Index alpha_count = 100;
  std::optional<double> alpha_min_ratio;
  /// A path uses folds only for the adaptive lasso's first stage.
  CrossValidationOptions cv;
  /// Called on the calling thread as each alpha is finished.
  std::function<void()> on_point;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it extends the base's
  void check(Index columns) const {
    CommonOptions::check(columns);
    penalty.check(columns);
    detail::require(solver != Solver::irls, "solver 'irls' is for unpenalised fits; use 'auto' or 'lamm'");
    const Index count = alphas.size() > 0 ? alphas.size() : alpha_count;
    detail::require(count > 0, "alphas must be a positive count or hold at least one value");
    detail::require(alphas.allFinite() && (alphas.array() >= 0).all(),
                    "alpha must be finite and not negative");
    detail::require(!alpha_min_ratio || (0 < *alpha_min_ratio && *alpha_min_ratio < 1),
                    "alpha_min_ratio must be between 0 and 1");
    if (count <= most_path_alphas && count * columns <= most_path_coefficients) return;
    throw TooLarge("a path holds at most " + std::to_string(most_path_alphas) + " alphas and " +
                   std::to_string(most_path_coefficients) +
                   " coefficients (alphas times columns): ask for fewer alphas");
  }
};

struct PenalizedOptions : PathOptions {
  /// If not given, cross-validation chooses among the path's alphas.
  std::optional<double> alpha;
};

}  // namespace ahuber
