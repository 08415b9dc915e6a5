// The medians and scales behind truncation, found by passes over the rows.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "ahuber/detail/data/truncation.hpp"
#include "ahuber/detail/rows/pass_runner.hpp"
#include "ahuber/detail/stats/histogram.hpp"

namespace ahuber::detail {

/// Histograms of a range of columns of a dense X, or of their distances from `centres`.
struct ColumnHistograms : RawPass {
  Index first_column = 0;
  /// Every row, or only each `step`-th, for a guess.
  Index step = 1;
  std::vector<Window> windows;
  Vector centres;

  struct Summary {
    std::vector<Histogram> histograms;

    void merge(const Summary& other) {
      for (std::size_t k = 0; k < histograms.size(); ++k) histograms[k].merge(other.histograms[k]);
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(histograms);
    }
  };

  Summary over(const Dataset& data, ThreadPool& pool) const {
    Summary summary{{windows.begin(), windows.end()}};
    const auto columns = static_cast<Index>(windows.size());
    if (data.rows() == 0) return summary;
    // Wide groups read a row-major X in long runs; two at least keep a second thread busy.
    const Index group = divide_up(columns, std::max<Index>(2, divide_up(columns, 64) * 2));
    pool.run(divide_up(columns, group), [&](Index index, int) {
      const Index first = index * group, end = std::min(first + group, columns);
      if (const auto* doubles = std::get_if<DenseView<double>>(&data.x)) {
        add_columns(*doubles, data, first, end, summary, pool);
      } else {
        add_columns(std::get<DenseView<float>>(data.x), data, first, end, summary, pool);
      }
    });
    return summary;
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(first_column, step, windows, centres);
  }

 private:
  template <class Scalar>
  void add_columns(const DenseView<Scalar>& x, const Dataset& data, Index first, Index end, Summary& summary,
                   ThreadPool& pool) const {
    constexpr Index height = 256;
    const Index columns = end - first;
    const DenseView<Scalar> rows{x.at(0, first_column + first), divide_up(x.rows, step), columns,
                                 step * x.row_stride, x.col_stride};
    const WorkingCoordinates unchanged(false, {}, Vector::Zero(columns), Vector::Ones(columns));
    Matrix tile(Block::stride_for(height), columns);
    std::array<double, height> weights{};
    for (Index top = 0; top < rows.rows; top += height) {
      const Index count = std::min(height, rows.rows - top), size = round_up(count, row_multiple<double>);
      weights.fill(0.0);
      for (Index row = 0; row < count; ++row) weights[row] = data.weight((top + row) * step);
      load_tile(rows, unchanged, top, count, tile.data(), tile.rows());
      for (Index k = first; k < end; ++k) {
        auto values = tile.col(k - first).head(size).array();
        if (!std::isfinite((values * 0).sum())) require_finite(data.x);
        if (centres.size() > 0) values = (values - centres[k]).abs().min(std::numeric_limits<double>::max());
        summary.histograms[k].add(&tile(0, k - first), weights.data(), size);
      }
      pool.poll();
    }
  }
};

/// Exact medians from passes whose summaries do not grow with n. A thin sample places the first windows.
inline Vector search_medians(PassRunner& rows, ColumnHistograms pass, Index row_count, double weight) {
  constexpr Index sampled_rows = 240;
  // A sample of that size has the median between these quantiles, but for a chance of 2e-4.
  constexpr double low_share = 0.38, high_share = 0.62;
  pass.step = divide_up(row_count, sampled_rows) | 1;
  std::vector<MedianSearch> searches;
  for (const Histogram& histogram : rows.run(pass).histograms) {
    const std::vector<WeightedValue> points = histogram.points();
    const std::optional<double> low = sorted_value_at(points, low_share * total_weight(points));
    const std::optional<double> high = sorted_value_at(points, high_share * total_weight(points));
    searches.emplace_back(
        weight,
        low && high ? Window{histogram.range_of(*low).lower, histogram.range_of(*high).upper} : Window{});
  }
  pass.step = 1;
  Vector medians(searches.size());
  bool done = false;
  for (int round = 0; round < MedianSearch::most_rounds && !done; ++round) {
    for (std::size_t k = 0; k < searches.size(); ++k) pass.windows[k] = searches[k].window();
    const ColumnHistograms::Summary summary = rows.run(pass);
    done = true;
    for (std::size_t k = 0; k < searches.size(); ++k) {
      if (!searches[k].done()) searches[k].tell(summary.histograms[k]);
      medians[static_cast<Index>(k)] = searches[k].median();
      done = done && searches[k].done();
    }
  }
  return medians;
}

inline RobustScales search_scales(PassRunner& rows, Index row_count, double weight) {
  constexpr Index most_columns = 256;
  const Index columns = cols_of(rows.data().x);
  RobustScales found{Vector(columns), Vector(columns)};
  for (Index first = 0; first < columns; first += most_columns) {
    const Index count = std::min(most_columns, columns - first);
    ColumnHistograms pass{{}, first, 1, std::vector<Window>(count), {}};
    found.median.segment(first, count) = pass.centres = search_medians(rows, pass, row_count, weight);
    found.scale.segment(first, count) = search_medians(rows, pass, row_count, weight) / normal_mad;
  }
  return found;
}

/// `weight` is the total of the raw weights, which must be valid and not all zero.
inline RobustScales robust_scales(PassRunner& rows, Index row_count, double weight) {
  // Past this, histograms of tiles are faster than gathering each column.
  constexpr Index most_selected_rows = 1000;
  const Dataset& data = rows.data();
  if (rows.partitioned() || (row_count > most_selected_rows && !std::holds_alternative<SparseView>(data.x))) {
    return search_scales(rows, row_count, weight);
  }
  RobustScales found{Vector::Zero(cols_of(data.x)), Vector::Zero(cols_of(data.x))};
  std::visit([&](const auto& x) { select_scales(x, data, weight, found, rows.pool()); }, data.x);
  return found;
}

/// `weights` may be null.
inline RobustScales robust_scales(const MatrixView& x, const double* weights, ThreadPool& pool) {
  PassRunner rows({x, nullptr, weights}, pool);
  double weight = 0;
  for (Index row = 0; row < rows_of(x); ++row) weight += rows.data().weight(row);
  return robust_scales(rows, rows_of(x), weight);
}

}  // namespace ahuber::detail
