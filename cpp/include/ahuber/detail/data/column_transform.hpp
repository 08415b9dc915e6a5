#pragma once

#include <algorithm>

#include "ahuber/detail/linalg/simd.hpp"
#include "ahuber/options.hpp"

namespace ahuber::detail {

/// `value` clipped to [lower, upper]. Adding value - value turns an inf, which clipping would hide, to NaN.
template <class Value>
EIGEN_ALWAYS_INLINE Value clip_to(Value value, Value lower, Value upper) {
  using std::clamp;
  return clamp(value, lower, upper) + (value - value);  // NOLINT(misc-redundant-expression)
}

/// A `ColumnTransform` for one pack: several rows of a column, or several columns of a row.
template <bool Clipped>
struct PackedTransform {
  Doubles lower, upper, centre, scale;

  EIGEN_ALWAYS_INLINE Doubles centred(Doubles values) const {
    if constexpr (Clipped) values = clip_to(values, lower, upper);
    return values - centre;
  }
  EIGEN_ALWAYS_INLINE Doubles standardize(Doubles values) const { return centred(values) * scale; }
};

/// What turns X into the design of a fit: entry (i, j) is (clip(x_ij) - centre_j) * scale_j.
struct ColumnTransform {
  Bounds bounds;
  Vector centre, scale;

  double clip(double value, Index col) const {
    return bounds.empty() ? value : clip_to(value, bounds.lower[col], bounds.upper[col]);
  }
  double centred(double value, Index col) const { return clip(value, col) - centre[col]; }
  double standardize(double value, Index col) const { return centred(value, col) * scale[col]; }

  /// For packs that run down column `col`. `Clipped` must be false when there are no bounds.
  template <bool Clipped>
  EIGEN_ALWAYS_INLINE PackedTransform<Clipped> down_column(Index col) const {
    return packed<Clipped>([col](const Vector& values) { return Doubles::all(values[col]); });
  }

  /// For packs that run along a row from column `col`.
  template <bool Clipped>
  EIGEN_ALWAYS_INLINE PackedTransform<Clipped> along_row(Index col) const {
    return packed<Clipped>([col](const Vector& values) { return Doubles::load(values.data() + col); });
  }

 private:
  template <bool Clipped, class Read>
  EIGEN_ALWAYS_INLINE PackedTransform<Clipped> packed(const Read& read) const {
    if constexpr (Clipped) {
      return {read(bounds.lower), read(bounds.upper), read(centre), read(scale)};
    } else {
      return {Doubles::zero(), Doubles::zero(), read(centre), read(scale)};
    }
  }
};

}  // namespace ahuber::detail
