// Truncated covariates: each column is clipped to a number of robust scales about its median.
#pragma once

#include <cmath>
#include <vector>

#include "ahuber/detail/data/working_coordinates.hpp"
#include "ahuber/detail/stats/median.hpp"

namespace ahuber::detail {

/// Each column's weighted median and robust scale, MAD / 0.6745.
struct RobustScales {
  Vector median, scale;

  /// Columns of zero scale, such as dummies and most counts, are left whole.
  Bounds bounds(double scales) const {
    const Vector half_width = (scale.array() > 0).select(scales * scale, infinity);
    return {median - half_width, median + half_width};
  }
};

inline void set_scale(std::vector<WeightedValue>& points, Index col, RobustScales& found) {
  const double median = found.median[col] = weighted_median(points);
  for (WeightedValue& point : points) point.value = std::abs(point.value - median);
  found.scale[col] = weighted_median(points) / normal_mad;
}

template <class Scalar>
void select_scales(const DenseView<Scalar>& x, const Dataset& data, double /*weight*/, RobustScales& found,
                   ThreadPool& pool) {
  constexpr Index group = 16;
  const auto task = [&](Index index, int) {
    std::vector<WeightedValue> points;
    for (Index col = index * group; col < std::min((index + 1) * group, x.cols); ++col) {
      points.clear();
      for (Index row = 0; row < x.rows; ++row) {
        if (!std::isfinite(x(row, col))) require_finite(data.x);
        if (data.weight(row) > 0) points.push_back({x(row, col), data.weight(row)});
      }
      set_scale(points, col, found);
    }
  };
  pool.run(divide_up(x.cols, group), task, x.rows * x.cols > 10000);
}

/// A column that is mostly zeros has no scale, so only the others are gathered.
inline void select_scales(const SparseView& x, const Dataset& data, double weight, RobustScales& found,
                          ThreadPool& pool) {
  require_finite(data.x);
  Vector stored = Vector::Zero(x.cols);
  for_each_entry(x, pool, [&](Index row, Index col, double) { stored[col] += data.weight(row); });
  std::vector<std::vector<WeightedValue>> columns(x.cols);
  for_each_entry(x, pool, [&](Index row, Index col, double value) {
    if (stored[col] > 0.49 * weight && data.weight(row) > 0)
      columns[col].push_back({value, data.weight(row)});
  });
  pool.run(x.cols, [&](Index col, int) {
    if (columns[col].empty()) return;
    if (weight - stored[col] > rank_slack * weight) columns[col].push_back({0.0, weight - stored[col]});
    set_scale(columns[col], col, found);
  });
}

}  // namespace ahuber::detail
