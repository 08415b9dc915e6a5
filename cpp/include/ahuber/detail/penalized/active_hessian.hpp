#pragma once

#include <vector>

#include "ahuber/detail/linalg/updatable_cholesky.hpp"
#include "ahuber/detail/penalized/state.hpp"

namespace ahuber::detail {

/// The factor of H = sum over the rows inside tau of w x x' + diag(l2), on the active columns. It follows the
/// state by updates, as columns come and go and rows cross tau.
class ActiveHessian {
 public:
  static constexpr Index empty = -1;

  explicit ActiveHessian(PenalizedState& state) : state_(state), is_member_(state.coef.size(), 0) {}

  /// The column in each slot, or `empty`.
  const Indices& slots() const { return slots_; }
  const UpdatableCholesky& factor() const { return factor_; }
  /// Whether the last `follow` built the factor from nothing.
  bool is_fresh() const { return fresh_; }

  void clear() {
    for (const Index column : slots_) {
      if (column != empty) is_member_[column] = 0;
    }
    slots_.clear();
    factored_l2_.clear();
    factor_.clear();
  }

  /// `solved` is as in `UpdatableCholesky::remove`.
  void remove(Index slot, double* solved = nullptr) {
    factor_.remove(slot, solved);
    is_member_[std::exchange(slots_[slot], empty)] = 0;
  }

  /// Brings the factor to the state, on its free columns and then `entering`. Returns the first of their
  /// slots.
  Index follow(const Indices& entering) {
    for (Index slot = factor_.size(); slot-- > 0;) {
      if (slots_[slot] != empty && state_.at_kink(slots_[slot])) remove(slot);
    }
    list_members();
    if (const auto live = static_cast<Index>(members_.size()); factor_.size() - live > 4 + live / 16)
      compact();
    if (!follow_rows() || ridge_is_stale()) {
      clear();
      list_members();
    }
    fresh_ = members_.empty();
    arrivals_.clear();
    for (const Index column : state_.working) {
      if (is_member_[column] == 0 && !state_.at_kink(column)) arrivals_.push_back(column);
    }
    const Index first_entering = factor_.size() + static_cast<Index>(arrivals_.size());
    arrivals_.insert(arrivals_.end(), entering.begin(), entering.end());
    const auto count = static_cast<Index>(arrivals_.size());
    for (Index first = 0; first < count; first += state_.columns.batch) {
      append(ColumnList(arrivals_).part({first, std::min(first + state_.columns.batch, count)}));
      if (count > most_vectors) state_.columns.pool.poll();
    }
    return first_entering;
  }

  /// The rows inside tau at the last `follow`.
  Index inside_rows() const { return inside_rows_; }

 private:
  void list_members() {
    members_.clear();
    live_slots_.clear();
    for (Index slot = 0; slot < factor_.size(); ++slot) {
      if (slots_[slot] == empty) continue;
      members_.push_back(slots_[slot]);
      live_slots_.push_back(slot);
    }
  }

  void compact() {
    factor_.compact(live_slots_);
    for (std::size_t slot = 0; slot < live_slots_.size(); ++slot)
      factored_l2_[slot] = factored_l2_[live_slots_[slot]];
    slots_ = members_;
    factored_l2_.resize(slots_.size());
    std::iota(live_slots_.begin(), live_slots_.end(), 0);
  }

  /// The ridge term falls along a path. A factor that is a little off still gives good steps.
  bool ridge_is_stale() const {
    const auto size = static_cast<Index>(members_.size());
    constexpr Index cheap_rebuild = 100'000;
    constexpr double tolerated = 0.15;
    const double slack = size * size * state_.columns.length < cheap_rebuild ? 0 : tolerated;
    return std::any_of(live_slots_.begin(), live_slots_.end(), [&](Index slot) {
      return std::abs(factored_l2_[slot] - state_.penalties[slots_[slot]].l2) >
             slack * square(factor_.pivot(slot));
    });
  }

  /// False when a new factor is needed, or is cheaper.
  bool follow_rows() {
    const Index length = state_.columns.length;
    if (inside_weights_.size() == 0) inside_weights_ = Vector::Zero(length);
    const HuberLoss loss{state_.tau};
    crossed_.clear();
    for (Index first = 0; first < length; first += Doubles::width) {
      const Doubles now = loss.curvature(state_.residual(first), Doubles::load(&state_.weights[first]));
      const Doubles before = Doubles::load(&inside_weights_[first]);
      if (abs(now - before).largest() == 0) continue;
      double difference[Doubles::width];
      (now - before).store(difference);
      now.store(&inside_weights_[first]);
      for (Index lane = 0; lane < Doubles::width; ++lane) {
        if (difference[lane] != 0) crossed_.push_back(first + lane);
        inside_rows_ += static_cast<int>(difference[lane] > 0) - static_cast<int>(difference[lane] < 0);
      }
    }
    const auto count = static_cast<Index>(crossed_.size());
    if (members_.empty() || count == 0) return true;
    if (count >
        8 + (state_.columns.entries(members_) / static_cast<Index>(members_.size()) + factor_.size()) / 12) {
      return false;
    }
    // Gains come first, so that H stays as far from singular as it can.
    const Index gains = std::partition(crossed_.begin(), crossed_.end(),
                                       [&](Index row) { return inside_weights_[row] > 0; }) -
                        crossed_.begin();
    constexpr Index group = 4;
    Poller poll(state_.columns.pool);
    for (Index first = 0; first < count; first += group) {
      const OutVectors rows = slot_vectors(std::min(group, count - first));
      state_.columns.load_rows(members_, &crossed_[first], rows);
      for (Index vector = 0; vector < rows.count; ++vector) {
        spread_over_slots(rows[vector], std::sqrt(state_.weights[crossed_[first + vector]]));
      }
      if (!factor_.update(rows, std::clamp<Index>(gains - first, 0, rows.count))) return false;
      poll(group * factor_.size() * factor_.size());
    }
    return true;
  }

  OutVectors slot_vectors(Index count) {
    const Index stride = padded(factor_.size() + most_vectors);
    if (over_slots_.size() < stride * count) over_slots_.resize(2 * stride * count);
    return {over_slots_.data(), stride, count};
  }

  /// Turns a vector over the members into one over the slots.
  void spread_over_slots(double* values, double factor) const {
    auto member = static_cast<Index>(live_slots_.size());
    std::fill(values + factor_.size(), values + padded(factor_.size()), 0.0);
    for (Index slot = factor_.size(); slot-- > 0;)
      values[slot] = slots_[slot] == empty ? 0 : factor * values[--member];
  }

  void append(ColumnList added) {
    const Index length = state_.columns.length, count = added.size,
                old_members = static_cast<Index>(members_.size());
    if (weighted_.cols() < count) weighted_ = Matrix::Zero(length, std::min(2 * count, state_.columns.batch));
    double* targets[most_vectors];
    for (Index position = 0; position < count; ++position) targets[position] = weighted_.col(position).data();
    state_.columns.load(added, {0, state_.columns.source.rows}, targets);
    for (Index position = 0; position < count; ++position)
      weighted_.col(position).array() *= inside_weights_.array();

    members_.insert(members_.end(), added.data, added.data + count);
    const OutVectors border = slot_vectors(count);
    state_.columns.cross(members_, {weighted_.data(), length, count}, border);
    double corner[most_vectors * most_vectors];
    for (Index position = 0; position < count; ++position) {
      std::copy_n(border[position] + old_members, count, corner + position * count);
      corner[position * count + position] += state_.penalties[added[position]].l2;
      spread_over_slots(border[position], 1);
    }
    factor_.append(border, {corner, count, count});
    for (Index position = 0; position < count; ++position) {
      live_slots_.push_back(static_cast<Index>(slots_.size()));
      slots_.push_back(added[position]);
      factored_l2_.push_back(state_.penalties[added[position]].l2);
      is_member_[added[position]] = 1;
    }
  }

  PenalizedState& state_;
  UpdatableCholesky factor_;
  Indices slots_, members_, live_slots_, arrivals_, crossed_;
  std::vector<char> is_member_;
  std::vector<double> factored_l2_;
  Vector inside_weights_, over_slots_;
  Matrix weighted_;
  Index inside_rows_ = 0;
  bool fresh_ = true;
};

}  // namespace ahuber::detail
