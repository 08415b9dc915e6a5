#pragma once

#include <vector>

#include "ahuber/detail/penalized/fold_tiles.hpp"
#include "ahuber/detail/penalized/gram_model.hpp"

namespace ahuber::detail {

/// One point of a path on all the rows, on its way to the optimum.
struct PathIterate {
  double alpha = 0;
  /// Over the standardised columns and the intercept. The gradient is current in `listed`, or if `complete`
  /// in every column; `by_split` then has each split's share of it.
  Vector coef, negative_gradient = {};
  Matrix by_split = {};
  Indices listed = {};
  bool complete = true;
  /// The share of the weight that lies inside tau.
  double inside = 1;
  PointReport report = {};

  /// The last few points with the signs of `coef`, and their negative gradients.
  std::vector<std::pair<Vector, Vector>> history = {};
};

/// Solves many alphas of a convex penalty at once. On tall data a pass over the rows is bound by memory, so
/// each pass serves all the alphas, and the steps between passes come from a `GramModel`.
class BatchSolver {
 public:
  BatchSolver(const PenalizedProblem& problem, FoldTiles& tiles, GramModel& model)
      : problem_(problem), tiles_(tiles), model_(model), every_(problem.columns->all) {
    if (problem.fit_intercept) every_.insert(every_.begin(), problem.columns->cols);
  }

  /// The columns, with the intercept first if there is one.
  const Indices& every_column() const { return every_; }

  /// Brings each iterate within the tolerance, with a complete gradient. Those for which the model proves too
  /// poor go to `exact`, which has been started at this tau. A `trial` ends as soon as its last iterate is
  /// close: the slow ones are at large alphas, whose fits are too poor to be chosen.
  void solve(std::vector<PathIterate>& iterates, double tau, const PathSettings& settings, bool trial,
             PathSolver& exact) {
    constexpr Index most_rounds = 24;
    // Near the best alpha, an error of this share of alpha is far under the noise.
    constexpr double trial_tolerance = 0.2;
    // One more step usually gains this factor.
    constexpr double nearly = 6;
    const double allowed = trial ? trial_tolerance : PathSolver::goal * settings.tolerance;
    std::vector<PathIterate*> open;
    open.reserve(iterates.size());
    for (PathIterate& iterate : iterates) open.push_back(&iterate);
    for (Index round = 0; round < std::min(most_rounds, settings.max_iterations); ++round) {
      evaluate(open, tau);
      for (PathIterate* iterate : open) iterate->report.optimality = violation(*iterate, exact.penalties());
      const auto is_done = [&](const PathIterate* one) {
        return one->complete && one->report.optimality <= allowed;
      };
      open.erase(std::remove_if(open.begin(), open.end(), is_done), open.end());
      if (open.empty() || (trial && round > 0 && is_done(&iterates.back()))) return;
      for (PathIterate* iterate : open) {
        const double excess = iterate->report.optimality / allowed;
        if (excess > 1 && excess < infinity) step(*iterate, exact.penalties());
        iterate->complete = trial || excess <= nearly || 2 * iterate->listed.size() > every_.size();
      }
    }
    for (PathIterate* iterate : open) {
      iterate->report = exact.solve(iterate->alpha);
      iterate->coef = exact.state().coef;
      iterate->complete = true;
    }
    evaluate(open, tau);
  }

 private:
  struct Group {
    PointGroup points;
    /// Its members are consecutive from `first`, and want the gradient in these columns.
    Index first;
    Indices wanted;
  };

  /// Puts the iterates that want a complete gradient last.
  std::vector<Group> grouped(std::vector<PathIterate*>& iterates) const {
    const Index partial = std::stable_partition(iterates.begin(), iterates.end(),
                                                [](const PathIterate* one) { return !one->complete; }) -
                          iterates.begin();
    std::vector<PathPoint> points;
    points.reserve(iterates.size());
    for (const PathIterate* iterate : iterates) points.emplace_back(iterate->alpha, iterate->coef, every_);
    std::vector<Group> groups;
    for (Index first = 0, count = 0; first < static_cast<Index>(points.size()); first += count) {
      count =
          std::min(PointGroup::most, (first < partial ? partial : static_cast<Index>(points.size())) - first);
      Group group{{points, first, count}, first, every_};
      if (first < partial) {
        Indices& wanted = group.wanted = group.points.columns;
        for (Index member = first; member < first + count; ++member)
          wanted.insert(wanted.end(), iterates[member]->listed.begin(), iterates[member]->listed.end());
        std::sort(wanted.begin(), wanted.end());
        wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
      }
      groups.push_back(std::move(group));
    }
    return groups;
  }

  /// One pass over the rows, for the gradients and the weights inside tau.
  void evaluate(std::vector<PathIterate*> iterates, double tau) {
    const std::vector<Group> groups = grouped(iterates);
    const Index size = problem_.columns->cols + 1;
    // Row `size` is for the weight inside tau.
    std::vector<Matrix> sums(tiles_.pieces.size(),
                             Matrix::Zero(size + 1, static_cast<Index>(iterates.size())));
    tiles_.for_each([&](Index piece, const Tile& tile, Matrix& fitted) {
      for (const Group& group : groups) {
        const OutVectors values{fitted.data(), fitted.rows(), group.points.coefs.cols()};
        tile.multiply(group.points.columns, group.points.coefs, values);
        for (Index member = 0; member < values.count; ++member)
          sums[piece](size, group.first + member) += turn_to_scores(tile, {tau}, values[member]);
        tile.add_cross(group.wanted, {values.data, values.stride, values.count},
                       {&sums[piece](0, group.first), size + 1, values.count});
      }
    });
    for (const Group& group : groups) {
      for (Index member = group.first; member < group.first + group.points.coefs.cols(); ++member)
        collect(sums, member, group.wanted, *iterates[member]);
    }
  }

  /// Replaces fitted values by w psi(r), and returns the weight inside tau.
  static double turn_to_scores(const Tile& tile, HuberLoss loss, double* values) {
    const double *y = tile.y(), *weights = tile.weights();
    Doubles inside = Doubles::zero();
    for (Index row = 0, size = tile.size; row < size; row += Doubles::width) {
      const Doubles residual = Doubles::load(y + row) - Doubles::load(values + row),
                    weight = Doubles::load(weights + row);
      (loss.score(residual) * weight).store(values + row);
      inside += loss.curvature(residual, weight);
    }
    return inside.sum();
  }

  void collect(const std::vector<Matrix>& sums, Index member, const Indices& wanted,
               PathIterate& iterate) const {
    // With fewer rows than this inside tau, their share says nothing of the curvature.
    constexpr double least_inside_rows = 10;
    const Index size = problem_.columns->cols + 1;
    if (iterate.complete) {
      iterate.negative_gradient.setZero(size);
      iterate.by_split.setZero(size, tiles_.pieces.back().split + 1);
    }
    for (const Index column : wanted) iterate.negative_gradient[column] = 0;
    iterate.inside = 0;
    const double share = 1 / tiles_.repeats;
    for (std::size_t piece = 0; piece < sums.size(); ++piece) {
      const double* found = &sums[piece](0, member);
      for (const Index column : wanted) {
        iterate.negative_gradient[column] += share * *found;
        iterate.by_split(column, tiles_.pieces[piece].split) += *found++;
      }
      iterate.inside += share * sums[piece](size, member);
    }
    iterate.inside = std::max(iterate.inside, least_inside_rows / problem_.variance_divisor);
  }

  /// The largest violation over alpha. Lists the columns that are free or should be.
  double violation(PathIterate& iterate, const ColumnPenalties& penalties) const {
    double worst = 0;
    iterate.listed.clear();
    for (const Index column : every_) {
      if (penalties.factors[column] == infinity) continue;
      const CoordinatePenalty penalty = penalties.at(column, iterate.alpha);
      const double distance = penalty.violation(iterate.coef[column], iterate.negative_gradient[column]);
      if (!std::isfinite(distance + iterate.coef[column])) return infinity;
      if (distance > 0 || !penalty.at_kink(iterate.coef[column])) iterate.listed.push_back(column);
      if (distance > 0) worst = std::max(worst, distance / (iterate.alpha * penalties.units[column]));
    }
    return worst;
  }

  void step(PathIterate& iterate, const ColumnPenalties& penalties) {
    constexpr std::size_t remembered = 2;
    auto& history = iterate.history;
    if (!history.empty() && history.back().first.cwiseSign() != iterate.coef.cwiseSign()) history.clear();
    Vector coef = iterate.coef, negative_gradient = iterate.negative_gradient;
    if (!history.empty()) extrapolate(iterate, penalties, coef, negative_gradient);
    if (history.size() == remembered) history.erase(history.begin());
    history.emplace_back(iterate.coef, iterate.negative_gradient);
    iterate.coef = model_.step(coef, negative_gradient, iterate.inside, iterate.alpha);
    ++iterate.report.iterations;
  }

  /// The model's curvature is wrong along the signal that a large alpha leaves in the residuals, and along
  /// any gradient of their spread. Changes in the gradient measure the true one along the last steps, so this
  /// moves to the least objective in their span, as conjugate gradients would.
  static void extrapolate(const PathIterate& iterate, const ColumnPenalties& penalties, Vector& coef,
                          Vector& negative_gradient) {
    constexpr double longest = 8, least_angle = 1e-3;
    const auto& [older, older_gradient] = iterate.history.front();
    const auto& [newer, newer_gradient] = iterate.history.back();
    const auto moves = [&, &first = newer, &second = older](Index column) {
      return Eigen::Vector2d(coef[column] - first[column], first[column] - second[column]);
    };
    const auto falls = [&, &first = newer_gradient, &second = older_gradient](Index column) {
      return Eigen::Vector2d(first[column] - negative_gradient[column], second[column] - first[column]);
    };
    Eigen::Matrix2d curvature = Eigen::Matrix2d::Zero();
    Eigen::Vector2d descent = Eigen::Vector2d::Zero();
    for (const Index column : iterate.listed) {
      const CoordinatePenalty penalty = penalties.at(column, iterate.alpha);
      curvature += moves(column) * (falls(column) + penalty.l2 * moves(column)).transpose();
      descent += moves(column) * penalty.descent(coef[column], negative_gradient[column]);
    }
    if (!(curvature(0, 0) > 0)) return;
    const double cross = 0.5 * (curvature(0, 1) + curvature(1, 0)),
                 diagonal = curvature(0, 0) * curvature(1, 1);
    Eigen::Vector2d lengths(descent[0] / curvature(0, 0), 0);
    if (diagonal - square(cross) > least_angle * std::abs(diagonal)) {
      lengths << curvature(1, 1) * descent[0] - cross * descent[1],
          curvature(0, 0) * descent[1] - cross * descent[0];
      lengths /= diagonal - square(cross);
    }
    lengths /= std::max(1.0, lengths.cwiseAbs().maxCoeff() / longest);
    for (const Index column : iterate.listed) {
      if (coef[column] == 0) continue;
      const double move = moves(column).dot(lengths), fall = falls(column).dot(lengths);
      coef[column] += move;
      negative_gradient[column] -= fall;
    }
  }

  const PenalizedProblem& problem_;
  FoldTiles& tiles_;
  GramModel& model_;
  Indices every_;
};

}  // namespace ahuber::detail
