#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ahuber/detail/linalg/line_products.hpp"

namespace ahuber::detail {

/// The factor L of a positive definite H = L L' that gains and loses variables and rank-one terms, each in
/// time of order size^2. A removed variable leaves an empty slot until `compact`, so removal moves no memory.
/// Vectors are over slots, padded with zeros.
class UpdatableCholesky {
 public:
  /// H is damped by this, so no true pivot's square is smaller. Along a singular direction a Newton step is
  /// then very long, and the line search or a sign change cuts it short, like a simplex pivot.
  static constexpr double damping = 1e-11;

  Index size() const { return static_cast<Index>(pivot_.size()); }

  void clear() {
    pivot_.clear();
    inverse_.clear();
  }

  /// Overwrites each vector with L^-1 times it.
  void solve_lower(OutVectors vectors) const {
    for (Index first = 0; first < size(); first += line_padding) {
      const Index end = std::min(first + line_padding, size());
      for (Index slot = first; slot < end; ++slot) {
        for (Index vector = 0; vector < vectors.count; ++vector) {
          double* values = vectors[vector];
          double value = values[slot];
          for (Index earlier = first; earlier < slot; ++earlier)
            value -= lower_(slot, earlier) * values[earlier];
          values[slot] = value * inverse_[slot];
        }
      }
      if (end == size()) break;
      add_combinations(lines(), {first, end}, {end, padded(size())},
                       {vectors.data, vectors.stride, vectors.count}, vectors, -1);
    }
  }

  /// Writes L'^-1 values to `out`, for the slots from `from` on.
  void solve_upper(const double* values, double* out, Index from = 0) const {
    const Index length = padded(size());
    for (Index first = length - line_padding; first >= 0 && first + line_padding > from;
         first -= line_padding) {
      const Index end = std::min(first + line_padding, size());
      std::fill_n(out + first, line_padding, 0.0);
      add_dots(lines(), {first, end}, {first + line_padding, length}, {out}, {out});
      for (Index slot = end; slot-- > first;) {
        double value = values[slot] - out[slot];
        for (Index later = end; --later > slot;) value -= lower_(later, slot) * out[later];
        out[slot] = value * inverse_[slot];
      }
    }
  }

  /// Adds variables, given their entries of H with the slots (`border`, overwritten) and with each other.
  void append(OutVectors border, InVectors corner) {
    const Index old_size = size(), count = border.count;
    solve_lower(border);
    double explained[most_vectors * most_vectors];
    std::fill_n(explained, count * count, 0.0);
    add_dots(PlainLines{border.data, border.stride}, {0, count}, {0, padded(old_size)},
             {border.data, border.stride, count}, {explained, count, count});
    grow(old_size + count);
    for (Index slot = 0; slot < old_size; ++slot) {
      for (Index added = 0; added < count; ++added) lower_(old_size + added, slot) = border[added][slot];
    }
    for (Index added = 0; added < count; ++added) {
      const Index slot = old_size + added;
      for (Index other = added; other < count; ++other) {
        double value = corner[added][other] - explained[added * count + other];
        for (Index earlier = old_size; earlier < slot; ++earlier) {
          value -= lower_(old_size + other, earlier) * lower_(slot, earlier);
        }
        if (other == added) {
          set_pivot(slot, std::sqrt(std::max(value, 0.0) + damping));
        } else {
          lower_(old_size + other, slot) = value * inverse_[slot];
        }
      }
    }
  }

  /// Removes a variable. If given, `solved` = L^-1 g becomes the same for the smaller system.
  void remove(Index slot, double* solved = nullptr) {
    double* column = lower_.col(slot).data();
    double carried = solved != nullptr ? std::exchange(solved[slot], 0.0) : 0;
    for (Index later = slot + 1; later < size(); ++later) {
      if (inverse_[later] == 0) continue;
      const Rotation rotation = absorb(later, column);
      if (solved == nullptr) continue;
      const double value = solved[later];
      solved[later] = rotation.cosine * value + rotation.sine * carried;
      carried = rotation.cosine * carried - rotation.sine * value;
    }
    std::fill(column + slot, column + padded(size()), 0.0);
    for (Index earlier = 0; earlier < slot; ++earlier) lower_(slot, earlier) = 0;
    inverse_[slot] = 0;
  }

  /// H += v v' for the first `gains` vectors and H -= v v' for the rest, overwriting them. False means that
  /// rounding has spoilt the factor.
  bool update(OutVectors vectors, Index gains) {
    for (Index slot = 0; slot < size(); ++slot) {
      if (inverse_[slot] == 0) continue;
      for (Index vector = 0; vector < gains; ++vector) absorb(slot, vectors[vector]);
      for (Index vector = gains; vector < vectors.count; ++vector) {
        if (!release(slot, vectors[vector])) return false;
      }
    }
    return true;
  }

  /// Closes the gaps, keeping `slots`, which rise.
  void compact(const std::vector<Index>& slots) {
    const auto count = static_cast<Index>(slots.size());
    for (Index to = 0; to < count; ++to) {
      const double* from = lower_.col(slots[to]).data();
      double* target = lower_.col(to).data();
      for (Index row = to + 1; row < count; ++row) target[row] = from[slots[row]];
      std::fill(target + count, target + padded(count), 0.0);
      set_pivot(to, pivot_[slots[to]]);
    }
    pivot_.resize(count);
    inverse_.resize(count);
  }

  double pivot(Index slot) const { return pivot_[slot]; }

 private:
  struct Rotation {
    double cosine, sine;
  };

  PlainLines lines() const { return {lower_.data(), lower_.rows()}; }

  /// Rotations run over whole packs. What that leaves on and above the diagonal is never used.
  static Index first_pack(Index slot) { return (slot + 1) / Doubles::width * Doubles::width; }

  void set_pivot(Index slot, double pivot) {
    pivot_[slot] = pivot;
    inverse_[slot] = 1 / pivot;
  }

  Rotation absorb(Index slot, double* vector) {
    const double pivot = pivot_[slot], entry = vector[slot];
    set_pivot(slot, std::sqrt(pivot * pivot + entry * entry));
    const Rotation rotation{pivot * inverse_[slot], entry * inverse_[slot]};
    const Doubles cosine = Doubles::all(rotation.cosine), sine = Doubles::all(rotation.sine);
    double* column = lower_.col(slot).data();
    for (Index row = first_pack(slot), end = size(); row < end; row += Doubles::width) {
      const Doubles old = Doubles::load(column + row), value = Doubles::load(vector + row);
      multiply_add(cosine, old, sine * value).store(column + row);
      (cosine * value - sine * old).store(vector + row);
    }
    return rotation;
  }

  /// A hyperbolic rotation, in the mixed form, which is the stable one.
  bool release(Index slot, double* vector) {
    const double pivot = pivot_[slot], entry = vector[slot], inverse = inverse_[slot];
    const double remaining = (pivot - entry) * (pivot + entry);
    if (!(remaining > damping / 4)) return false;
    set_pivot(slot, std::sqrt(remaining));
    const Doubles cosine = Doubles::all(pivot_[slot] * inverse), sine = Doubles::all(entry * inverse);
    const Doubles secant = Doubles::all(pivot * inverse_[slot]);
    double* column = lower_.col(slot).data();
    for (Index row = first_pack(slot), end = size(); row < end; row += Doubles::width) {
      const Doubles value = Doubles::load(vector + row);
      const Doubles updated = (Doubles::load(column + row) - sine * value) * secant;
      updated.store(column + row);
      (cosine * value - sine * updated).store(vector + row);
    }
    return true;
  }

  /// Touches only the lower triangle, so the pages above it are never mapped.
  void grow(Index new_size) {
    const Index old_size = size(), old_length = padded(old_size), length = padded(new_size);
    if (length > lower_.rows()) {
      // An odd number of cache lines spreads the entries of a row over the cache.
      const Index capacity = padded(std::max<Index>(new_size + new_size / 2, 32)) | line_padding;
      Matrix larger(capacity, capacity);
      for (Index slot = 0; slot < old_size; ++slot) {
        const Index first = slot / line_padding * line_padding;
        std::copy_n(&lower_(first, slot), old_length - first, &larger(first, slot));
      }
      lower_.swap(larger);
    }
    for (Index slot = length > old_length ? 0 : old_size; slot < new_size; ++slot) {
      double* column = lower_.col(slot).data();
      std::fill(column + (slot < old_size ? old_length : slot / line_padding * line_padding), column + length,
                0.0);
    }
    pivot_.resize(new_size);
    inverse_.resize(new_size);
  }

  Matrix lower_;
  /// The diagonal and its reciprocal, which is zero in an empty slot.
  std::vector<double> pivot_, inverse_;
};

}  // namespace ahuber::detail
