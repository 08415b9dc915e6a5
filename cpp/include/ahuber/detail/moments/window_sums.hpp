// The scans behind a censored mean of unweighted values of any size.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "ahuber/detail/linalg/simd.hpp"
#include "ahuber/detail/stats/censored_equation.hpp"

namespace ahuber::detail {

/// Every finite value.
inline constexpr Window finite_window{std::numeric_limits<double>::lowest(),
                                      std::numeric_limits<double>::max()};

/// Gathers `InsideSums` a pack at a time. The window always holds zero, so zeros may be left out or added as
/// padding.
class WindowSums {
 public:
  WindowSums(Window window, double unit)
      : lower_(Doubles::all(std::clamp(window.lower, finite_window.lower, 0.0))),
        upper_(Doubles::all(std::clamp(window.upper, 0.0, finite_window.upper))),
        inverse_unit_(Doubles::all(1 / unit)),
        unit_(unit) {}

  EIGEN_ALWAYS_INLINE void add(Doubles values) {
    const Doubles one = Doubles::all(1);
    const Doubles inside = where_at_most(lower_, values, where_at_most(values, upper_, values));
    const Doubles scaled = inside * inverse_unit_;
    lanes_ += Doubles::width;
    not_above_ += where_at_most(values, upper_, one);
    not_below_ += where_at_most(lower_, values, one);
    zeros_ += where_at_most(abs(values), Doubles::zero(), one);
    largest_ = max(largest_, abs(inside));
    sum_ += scaled;
    squares_ = multiply_add(scaled, scaled, squares_);
  }

  /// The sums for a sample of `count` values, zeros included.
  InsideSums total(double count) const {
    const double above = lanes() - not_above_.sum(), below = lanes() - not_below_.sum();
    return {count - above - below, sum_.sum(), squares_.sum(), above, below, unit_};
  }
  double nonzero() const { return lanes() - zeros_.sum(); }

  /// The unit itself, unless squares in it could overflow or vanish.
  double safe_unit() const {
    constexpr double safe_range = 1e100;
    if (largest_.largest() == 0) return unit_;
    const double largest = std::max(largest_.largest(), std::numeric_limits<double>::min());
    return largest > unit_ * safe_range || largest * safe_range < unit_ ? largest : unit_;
  }

 private:
  double lanes() const { return static_cast<double>(lanes_); }

  Doubles lower_, upper_, inverse_unit_;
  Doubles not_above_ = Doubles::zero(), not_below_ = not_above_, zeros_ = not_above_, largest_ = not_above_,
          sum_ = not_above_, squares_ = not_above_;
  double unit_;
  Index lanes_ = 0;
};

/// Returns `add_all(WindowSums)`, which adds every value to its argument, in a `unit` that suits the values.
template <class AddAll>
WindowSums sums_in_safe_unit(Window window, double& unit, const AddAll& add_all) {
  while (true) {
    const WindowSums sums = add_all(WindowSums(window, unit));
    if (std::exchange(unit, sums.safe_unit()) == sums.safe_unit()) return sums;
  }
}

}  // namespace ahuber::detail
