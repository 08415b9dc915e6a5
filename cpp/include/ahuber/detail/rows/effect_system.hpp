#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "ahuber/detail/data/effect_layout.hpp"
#include "ahuber/detail/data/fingerprint.hpp"
#include "ahuber/detail/linalg/approximate_cholesky.hpp"
#include "ahuber/detail/linalg/cholesky.hpp"

namespace ahuber::detail {

/// Weighted least squares on the effects' dummies, in memory linear in the rows and levels.
///
/// Groups are eliminated by taking their means. That leaves S = D'WD for the minors' dummies D less their
/// group means. A small S is factored. A large one is never formed: conjugate gradients solve it, scaled by
/// its diagonal if that serves, and on a poorly connected panel with an `ApproximateCholesky`.
class EffectSystem {
 public:
  /// `weights` has an entry, which may be zero, for each kept row. The layout and the pool must outlive this.
  EffectSystem(const EffectLayout& layout, Vector weights, ThreadPool& pool)
      : layout_(layout), pool_(pool), weights_(std::move(weights)), per_group_weight_(layout.groups) {
    layout.for_each_group(0, layout.rows(), [&](Index group, Index begin, Index end) {
      const double total = std::accumulate(weights_.data() + begin, weights_.data() + end, 0.0);
      per_group_weight_[group] = total > 1e-300 ? 1 / total : 0;
    });
    if (worth_factoring()) {
      factor_directly();
    } else {
      choose_preconditioner();
    }
  }

  const EffectLayout& layout() const { return layout_; }
  const Vector& weights() const { return weights_; }

  /// The weight in each level.
  Vector level_weights() const {
    Vector sums = Vector::Zero(layout_.size());
    layout_.scatter(weights_.data(), true, 0, layout_.rows(), sums.data());
    return sums;
  }

  /// The count of independent effects. It is exact for two factors, and otherwise at least the true one.
  Index rank() const {
    return layout_.groups +
           (direct_ ? direct_->rank() : layout_.minors - static_cast<Index>(layout_.redundant.size()));
  }

  /// S^-1 v, accurately enough for the step of a solver.
  Vector solve_minors(const Vector& sums) const { return solve_minors(sums, step_tolerance, 0); }

  /// The effects that fit a vector v best, from the sums of Wv over each level.
  Vector solve(const Vector& sums) const {
    Vector column = Vector::Zero(layout_.rows()), effects = Vector::Zero(layout_.size());
    // A column that is constant in groups has the groups' sums; the minors' take the rest.
    effects.tail(layout_.groups) = sums.tail(layout_.groups).cwiseProduct(per_group_weight_);
    layout_.gather(effects.data(), true, 0, layout_.rows(), column.data());
    Vector rest = sums.head(layout_.minors);
    column.array() *= -weights_.array();
    layout_.scatter(column.data(), false, 0, layout_.rows(), rest.data());
    column.setZero();
    subtract_minors(solve_minors(rest, square(round_tolerance), 0), column.data(), effects);
    return effects;
  }

  struct Projection {
    Vector effects;
    /// The column's weighted sum of squares about the groups' means.
    double within_squares = 0;
  };

  /// Replaces a column, whose entries must not be far above 1, by its residual on the effects. Each round
  /// removes all but `round_tolerance` of what is left.
  Projection partial_out(double* column, int rounds) const {
    Vector effects = Vector::Zero(layout_.size());
    subtract_means(0, layout_.rows(), column, effects.data() + layout_.minors);
    const double squares = squared_norm(column), noise = square(attainable) * squares;
    for (int round = 0; round < rounds && layout_.linking_batches > 0; ++round) {
      const Vector sums = sum_batches(
          [&](Index first, Index count, double* values) { std::copy_n(column + first, count, values); });
      subtract_minors(solve_minors(sums, round_tolerance, noise), column, effects);
    }
    return {std::move(effects), squares};
  }

  double squared_norm(const double* column) const {
    return (Eigen::Map<const Eigen::ArrayXd>(column, layout_.rows()).square() * weights_.array()).sum();
  }

  /// Each row's leverage on the effects, over its weight. Where S is not factored, its diagonal stands for
  /// it.
  Vector leverage_forms() const {
    Vector forms =
        per_group_weight_(Eigen::Map<const Eigen::ArrayXi>(layout_.row_slots[0].data(), layout_.rows()) -
                          static_cast<Code>(layout_.minors));
    const Matrix inverse = direct_ ? direct_->inverse(pool_) : Matrix();
    const std::vector<std::vector<Code>>& slots = layout_.row_slots;
    // With m the group's mean of the dummies d, (d - m)' S^-1 (d - m) = d' S^-1 d - 2 d' S^-1 m + m' S^-1 m.
    Vector along_mean(layout_.minors);
    for_each_group_cells(1, slots.size(), [&](const std::vector<Cell>& cells, Index group) {
      const double per_weight = per_group_weight_[group];
      const auto entry = [&](Index one, Index other) {
        if (direct_) return inverse(one, other);
        return one == other && diagonal_[one] > 0 ? 1 / diagonal_[one] : 0.0;
      };
      double of_mean = 0;
      for (const Cell& right : cells) {
        double sum = direct_ ? 0 : entry(right.node, right.node) * right.weight;
        for (std::size_t k = 0; direct_ && k < cells.size(); ++k)
          sum += inverse(cells[k].node, right.node) * cells[k].weight;
        along_mean[right.node] = sum * per_weight;
        of_mean += along_mean[right.node] * right.weight * per_weight;
      }
      for (Index row = layout_.group_starts[group]; row < layout_.group_starts[group + 1]; ++row) {
        if (weights_[row] == 0) continue;
        forms[row] += of_mean;
        for (std::size_t right = 1; right < slots.size(); ++right) {
          forms[row] -= 2 * along_mean[slots[right][row]];
          for (std::size_t left = 1; left < slots.size(); ++left)
            forms[row] += entry(slots[left][row], slots[right][row]);
        }
      }
    });
    return forms;
  }

 private:
  using Cell = ApproximateCholesky::Edge;

  static constexpr double step_tolerance = 1e-3, round_tolerance = 1e-6, attainable = 1e-13;
  /// S is singular. This share of its diagonal keeps rounding from growing along its null space.
  static constexpr double ridge = 1e-13;
  static constexpr Index most_factored = 1024, most_diagonal_steps = 25, most_steps = 5000;

  Index linking_rows() const { return layout_.batch_starts[layout_.linking_batches]; }

  /// Adds each group's mean to `means`, unless that is null.
  void subtract_means(Index first, Index count, double* values, double* means) const {
    const double* weights = weights_.data() + first;
    layout_.for_each_group(first, count, [&](Index group, Index begin, Index end) {
      // Offsets from one of the values leave a constant group with exact zeros.
      const double origin = per_group_weight_[group] > 0 ? values[begin] : 0;
      double sum = 0;
      for (Index row = begin; row < end; ++row) sum += weights[row] * (values[row] - origin);
      const double mean = origin + sum * per_group_weight_[group];
      for (Index row = begin; row < end; ++row) values[row] -= mean;
      if (means != nullptr) means[group] += mean;
    });
  }

  void subtract_minors(const Vector& minors, double* column, Vector& effects) const {
    const Vector negated = -minors;
    Poller poll(pool_);
    for (std::size_t batch = 0; batch + 1 < layout_.batch_starts.size(); ++batch) {
      const Index first = layout_.batch_starts[batch], count = layout_.batch_starts[batch + 1] - first;
      poll(count);
      layout_.gather(negated.data(), false, first, count, column + first);
      subtract_means(first, count, column + first, effects.data() + layout_.minors);
    }
    effects.head(layout_.minors) += minors;
  }

  /// D'Wv for a column v of no group means, which `fill(first, count, values)` gives a batch at a time.
  template <class Fill>
  Vector sum_batches(const Fill& fill) const {
    Vector sums = Vector::Zero(layout_.minors);
    std::vector<double> values;
    Poller poll(pool_);
    for (Index batch = 0; batch < layout_.linking_batches; ++batch) {
      const Index first = layout_.batch_starts[batch], count = layout_.batch_starts[batch + 1] - first;
      poll(count);
      values.assign(count, 0.0);
      fill(first, count, values.data());
      for (Index row = 0; row < count; ++row) values[row] *= weights_[first + row];
      layout_.scatter(values.data(), false, first, count, sums.data());
    }
    return sums;
  }

  Vector times(const Vector& minors) const {
    return ridge * diagonal_.cwiseProduct(minors) +
           sum_batches([&](Index first, Index count, double* values) {
             layout_.gather(minors.data(), false, first, count, values);
             subtract_means(first, count, values, nullptr);
           });
  }

  Vector precondition(const Vector& values) const {
    if (approximate_) return approximate_->solve(values);
    return (diagonal_.array() > 0).select(values.cwiseQuotient(diagonal_), 0.0);
  }

  /// Returns whether the residual's squared norm fell to tolerance^2 of its first, or to `noise`.
  bool conjugate_gradients(Vector residual, double tolerance, double noise, Index steps,
                           Vector& solution) const {
    solution.setZero(residual.size());
    Vector direction = precondition(residual);
    double size = residual.dot(direction);
    const double goal = std::max(square(tolerance) * size, noise);
    for (; steps > 0 && size > goal; --steps) {
      pool_.poll();
      const Vector change = times(direction);
      const double curvature = direction.dot(change);
      if (!(curvature > 0)) break;
      solution += size / curvature * direction;
      residual -= size / curvature * change;
      const Vector preconditioned = precondition(residual);
      const double previous = std::exchange(size, residual.dot(preconditioned));
      direction = preconditioned + size / previous * direction;
    }
    return size <= goal;
  }

  Vector solve_minors(const Vector& sums, double tolerance, double noise) const {
    if (direct_) return direct_->solve(sums);
    const double unit = std::max(sums.lpNorm<Eigen::Infinity>(), 1e-300);
    Vector solution;
    conjugate_gradients(sums / unit, tolerance, noise / unit / unit, most_steps, solution);
    return unit * solution;
  }

  /// Calls `visit(cells, group)` for each linking group, with its weight in each of its levels of the
  /// factors from `first` to `end`.
  template <class Visit>
  void for_each_group_cells(std::size_t first, std::size_t end, const Visit& visit) const {
    std::vector<double> merged(layout_.minors, 0.0);
    std::vector<Cell> cells;
    Poller poll(pool_);
    layout_.for_each_group(0, linking_rows(), [&](Index group, Index begin, Index stop) {
      cells.clear();
      for (std::size_t k = first; k < end; ++k) {
        for (Index row = begin; row < stop; ++row) {
          const Code slot = layout_.row_slots[k][row];
          if (merged[slot] == 0 && weights_[row] > 0) cells.push_back({slot, 0});
          merged[slot] += weights_[row];
        }
      }
      for (Cell& cell : cells) cell.weight = std::exchange(merged[cell.node], 0.0);
      poll(stop - begin + static_cast<Index>(cells.size() * cells.size()));
      visit(cells, group);
    });
  }

  /// Forming S costs the square of each group's count of minors.
  bool worth_factoring() const {
    constexpr double work_per_row = 200, free_work = 2e7;
    const auto factors = static_cast<Index>(layout_.row_slots.size()) - 1;
    double work = 0;
    layout_.for_each_group(0, linking_rows(), [&](Index, Index begin, Index end) {
      work += square(static_cast<double>(std::min((end - begin) * factors, layout_.minors)));
    });
    return layout_.minors <= most_factored &&
           work <= work_per_row * static_cast<double>(layout_.rows()) + free_work;
  }

  void factor_directly() {
    constexpr double least_share = 1e-11;
    const std::vector<std::vector<Code>>& slots = layout_.row_slots;
    Matrix matrix = Matrix::Zero(layout_.minors, layout_.minors);
    for (std::size_t right = 1; right < slots.size(); ++right) {
      for (std::size_t left = 1; left <= right; ++left) {
        pool_.poll();
        for (Index row = 0, rows = linking_rows(); row < rows; ++row)
          matrix(slots[left][row], slots[right][row]) += weights_[row];
      }
    }
    Vector least_pivots = least_share * matrix.diagonal();
    least_pivots(layout_.redundant).setConstant(infinity);
    for_each_group_cells(1, slots.size(), [&](const std::vector<Cell>& cells, Index group) {
      for (const Cell& right : cells) {
        double* column = matrix.col(right.node).data();
        const double share = right.weight * per_group_weight_[group];
        for (const Cell& left : cells) column[left.node] -= share * left.weight;
      }
    });
    direct_.emplace(std::move(matrix), least_pivots, pool_);
  }

  /// Each factor's own block of S is the Laplacian of a graph, in which each group is an eliminated node.
  void choose_preconditioner() {
    diagonal_.setZero(layout_.minors);
    for (std::size_t k = 1; k < layout_.row_slots.size(); ++k) {
      for_each_group_cells(k, k + 1, [&](const std::vector<Cell>& cells, Index group) {
        if (cells.size() < 2) return;
        for (const Cell& cell : cells)
          diagonal_[cell.node] += cell.weight * std::max(1 - cell.weight * per_group_weight_[group], epsilon);
      });
    }
    const Vector trial = sum_batches([&](Index first, Index count, double* values) {
      for (Index row = 0; row < count; ++row)
        values[row] = static_cast<double>(hash_at(0, first + row) >> 11) * 0x1p-53;
      subtract_means(first, count, values, nullptr);
    });
    Vector solution;
    if (conjugate_gradients(trial, round_tolerance, 0, most_diagonal_steps, solution)) return;
    approximate_.emplace(layout_.minors);
    for (std::size_t k = 1; k < layout_.row_slots.size(); ++k)
      for_each_group_cells(k, k + 1, [&](std::vector<Cell>& cells, Index) { approximate_->add_star(cells); });
    approximate_->factor(pool_);
  }

  const EffectLayout& layout_;
  ThreadPool& pool_;
  Vector weights_, per_group_weight_, diagonal_;
  std::optional<Cholesky> direct_;
  std::optional<ApproximateCholesky> approximate_;
};

/// The effects' part of a Gram matrix or Hessian whose groups have been eliminated. With the Cholesky factor
/// of the columns, once the effects are partialled out of them, it solves the whole.
struct EffectBlock {
  EffectSystem system;
  /// The minors that fit each column; none if the columns are already orthogonal to the effects.
  Matrix loadings;

  /// Replaces the columns of `x` by their residuals on the effects, and records their loadings.
  void partial_out(Matrix& x, int rounds, ThreadPool& pool) {
    loadings.resize(system.layout().minors, x.cols());
    const auto task = [&](Index col, int) {
      loadings.col(col) = system.partial_out(x.col(col).data(), rounds).effects.head(loadings.rows());
    };
    pool.run(x.cols(), task, x.rows() > parallel_rows);
  }

  /// `values` ends after the minors or, if there are no loadings, after the groups.
  Vector solve(const Cholesky& columns, Vector values) const {
    auto slopes = values.head(columns.size()), effects = values.tail(values.size() - columns.size());
    if (loadings.size() > 0) slopes -= loadings.transpose().lazyProduct(effects);
    slopes = columns.solve(slopes);
    effects = effects.size() == system.layout().minors ? system.solve_minors(effects) : system.solve(effects);
    if (loadings.size() > 0) effects -= loadings.lazyProduct(slopes);
    return values;
  }
};

}  // namespace ahuber::detail
