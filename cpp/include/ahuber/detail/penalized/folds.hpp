#pragma once

#include <random>
#include <string>
#include <vector>

#include "ahuber/detail/penalized/path_points.hpp"

namespace ahuber::detail {

/// Each repeat holds a few numbers for every row.
inline void check_repeats(Index repeats, Index rows) {
  if (repeats <= most_repeats && (repeats == 1 || repeats * rows <= most_repeated_rows)) return;
  throw TooLarge("cross-validation takes at most " + std::to_string(most_repeats) + " repeats, and " +
                 std::to_string(most_repeated_rows) + " rows over them all: ask for fewer repeats");
}

/// The given splits, checked, or else shuffled folds of the rows that have weight.
inline std::vector<Split> splits_for(const PenalizedProblem& problem, CrossValidationOptions cv) {
  const auto in_range = [&](const Indices& rows) {
    return std::all_of(rows.begin(), rows.end(),
                       [&](Index row) { return 0 <= row && row < problem.columns->rows; });
  };
  for (const Split& split : cv.splits) {
    require(in_range(split.test) && (!split.train || in_range(*split.train)),
            "cv has a row index out of range");
    require(std::any_of(split.test.begin(), split.test.end(),
                        [&](Index row) { return problem.weights[row] > 0; }),
            "cv has a split with no weight on its test rows");
  }
  if (!cv.splits.empty()) return std::move(cv.splits);

  Indices rows;
  for (Index row = 0; row < problem.columns->rows; ++row) {
    if (problem.weights[row] > 0) rows.push_back(row);
  }
  require(cv.folds >= 2 && cv.repeats >= 1, "cv needs at least 2 folds and 1 repeat");
  check_repeats(cv.repeats, problem.columns->rows);
  require(static_cast<Index>(rows.size()) >= cv.folds,
          "cv has more folds than there are rows of positive weight: use fewer, or give alpha");
  // The engine's sequence is fixed by the standard, unlike std::shuffle's.
  std::mt19937_64 engine(cv.seed);
  Indices fold_of(rows.size());
  for (Index repeat = 0; repeat < cv.repeats; ++repeat) {
    for (std::size_t position = 0; position < rows.size(); ++position) {
      fold_of[position] = static_cast<Index>(position) % cv.folds;
      std::swap(fold_of[position], fold_of[engine() % (position + 1)]);
    }
    cv.splits.resize((repeat + 1) * cv.folds);
    for (std::size_t position = 0; position < rows.size(); ++position)
      cv.splits[repeat * cv.folds + fold_of[position]].test.push_back(rows[position]);
    problem.pool.poll();
  }
  return std::move(cv.splits);
}

/// The thresholds of the loss that is fitted, and of the one that scores the test rows.
struct Taus {
  double fit = infinity, score = infinity;

  Taus(double both = infinity) : fit(both), score(both) {}
  Taus(double fitted, double scored) : fit(fitted), score(scored) {}
};

/// A trial serves only to compare taus or truncations, so it skips most alphas and the path on all the rows.
enum class CurveKind : std::uint8_t {
  lasso_trial,  ///< Leaves SCAD and MCP at the lasso, whose curve is smooth.
  trial,
  full,
};

/// Paths at one tau on the training rows of each split, and on all the rows, in the problem's units.
class FoldPaths {
 public:
  /// `whole` is for the path on all the rows, which takes the mean step if `with_mean_step`.
  FoldPaths(const PenalizedProblem& problem, const std::vector<Split>& splits, const PathSettings& folds,
            const PathSettings& whole, bool with_mean_step)
      : problem_(problem),
        splits_(splits),
        folds_(static_cast<Index>(splits.size())),
        with_mean_step_(with_mean_step),
        settings_(folds_, folds),
        points_(folds_ + 1) {
    settings_.push_back(whole);
  }
  FoldPaths(const FoldPaths&) = delete;
  FoldPaths& operator=(const FoldPaths&) = delete;
  virtual ~FoldPaths() = default;

  /// Begins new paths, and returns the least alpha that selects nothing on all the rows.
  double start(Taus taus, CurveKind kind) {
    taus_ = taus;
    kind_ = kind;
    const double top = restart();
    for (std::vector<PathPoint>& points : points_) points.clear();
    return top;
  }

  /// Continues the paths to these smaller alphas. Returns, for each alpha (row) and split, the test rows'
  /// `sum_of_relative_losses`.
  virtual Matrix extend(const Vector& alphas) = 0;
  /// Writes the test rows' predictions at one point, split after split.
  virtual void predict(Index point, double* out) = 0;
  /// A trial needs only every this-many-th alpha of a long grid.
  virtual Index trial_stride() const = 0;
  /// Whether many short extensions cost no more than one long one.
  virtual bool resumes_freely() const = 0;

  const PathPoint& whole(Index point) const { return points_.back()[point]; }
  const PathSettings& whole_settings() const { return settings_.back(); }

  /// The mean count of columns that the splits select at one point.
  double mean_selected(Index point) const {
    Index total = 0;
    for (Index fold = 0; fold < folds_; ++fold)
      total += points_[fold][point].selected(problem_.columns->cols);
    return static_cast<double>(total) / static_cast<double>(folds_);
  }

  /// The mean count that they could.
  double mean_usable() const {
    Index left_out = 0;
    for (Index fold = 0; fold < folds_; ++fold)
      left_out += (settings_[fold].penalty.factors.array() == infinity).count();
    return static_cast<double>(problem_.columns->cols) -
           static_cast<double>(left_out) / static_cast<double>(folds_);
  }

  Vector selection_frequency(Index point) const {
    Vector counts = Vector::Zero(problem_.columns->cols + 1);
    for (Index fold = 0; fold < folds_; ++fold) {
      for (const Index column : points_[fold][point].columns) ++counts[column];
    }
    return counts.head(problem_.columns->cols) / static_cast<double>(folds_);
  }

  /// Turns each lasso into the adaptive one: factor_j *= max |b| / |b_j| over the penalised columns at this
  /// point. Each split uses its own b, since one that had seen its test rows would favour the false columns.
  void adapt(Index point) {
    const Index cols = problem_.columns->cols;
    for (Index fold = 0; fold <= folds_; ++fold) {
      Penalty& penalty = settings_[fold].penalty;
      const PathPoint& found = points_[fold][point];
      Vector sizes = Vector::Zero(cols);
      for (std::size_t position = 0; position < found.columns.size(); ++position) {
        const Index column = found.columns[position];
        if (column == cols || penalty.factor(column) == 0) continue;
        sizes[column] =
            std::abs(found.coefs[position]) * (penalty.standardize ? 1 : problem_.transform.scale[column]);
      }
      const double largest = sizes.maxCoeff();
      for (Index column = 0; column < cols; ++column) {
        const double factor = penalty.factor(column);
        sizes[column] = factor == 0 ? 0 : sizes[column] > 0 ? factor * largest / sizes[column] : infinity;
      }
      penalty.factors = std::move(sizes);
      penalty.kind = PenaltyKind::adaptive;
    }
    forget_solvers();
  }

 protected:
  virtual double restart() = 0;
  /// Called when the penalties have changed.
  virtual void forget_solvers() = 0;

  bool is_trial() const { return kind_ != CurveKind::full; }

  const PenalizedProblem& problem_;
  const std::vector<Split>& splits_;
  const Index folds_;
  const bool with_mean_step_;
  /// For each split, and last for all the rows.
  std::vector<PathSettings> settings_;
  std::vector<std::vector<PathPoint>> points_;
  Taus taus_;
  CurveKind kind_ = CurveKind::full;
};

}  // namespace ahuber::detail
