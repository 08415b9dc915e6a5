#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "ahuber/detail/rows/pass_runner.hpp"
#include "ahuber/detail/stats/median.hpp"

namespace ahuber::detail {

/// Throws for the first weight or response that is not allowed.
inline void require_valid_response(const Dataset& data) {
  for (Index row = 0; row < data.rows(); ++row) {
    if (!std::isfinite(data.y[row])) throw_not_finite("y", data.y[row], row);
    if (!std::isfinite(data.weight(row))) throw_not_finite("weights", data.weight(row), row);
    if (data.weight(row) < 0)
      throw InvalidArgument("weights has a negative value at row " + std::to_string(row));
  }
}

/// Misra and Gries's count: any value with over a third of the weight ends as one of the two candidates.
struct Votes {
  WeightedValue first{0, 0}, second{0, 0};

  EIGEN_ALWAYS_INLINE void add(double value, double weight) {
    if (value == first.value) {
      first.weight += weight;
    } else if (value == second.value) {
      second.weight += weight;
    } else if (weight <= first.weight && weight <= second.weight) {
      first.weight -= weight;
      second.weight -= weight;
    } else if (first.weight <= second.weight) {
      second.weight -= first.weight;
      first = {value, weight - first.weight};
    } else {
      first.weight -= second.weight;
      second = {value, weight - second.weight};
    }
  }
};

/// The first look at the data. It checks y and the weights, and takes rough centres and spreads from a few
/// rows. Centres are values that occur, so a constant column becomes exactly zero.
struct InitialScan : RawPass {
  bool with_columns = true;

  struct Summary {
    Index rows = 0, weighted_rows = 0;
    double total_weight = 0;
    double y_least = infinity, y_most = -infinity, y_centre = 0, y_spread = 0;
    Votes votes;
    Vector centre, spread;

    void merge(const Summary& other) {
      if (other.weighted_rows > 0 && weighted_rows > 0) {
        spread = spread.cwiseMax(other.spread).cwiseMax((centre - other.centre).cwiseAbs());
      } else if (other.weighted_rows > 0) {
        spread = other.spread;
      }
      if (other.weighted_rows > weighted_rows) centre = other.centre;
      if (other.weighted_rows > 0 && (weighted_rows == 0 || std::abs(other.y_centre) < std::abs(y_centre))) {
        y_centre = other.y_centre;
        y_spread = other.y_spread;
      }
      rows += other.rows;
      weighted_rows += other.weighted_rows;
      total_weight += other.total_weight;
      y_least = std::min(y_least, other.y_least);
      y_most = std::max(y_most, other.y_most);
      votes.add(other.votes.first.value, other.votes.first.weight);
      votes.add(other.votes.second.value, other.votes.second.weight);
    }

    template <class Archive>
    void fields(Archive& archive) {
      archive(rows, weighted_rows, total_weight, y_least, y_most, y_centre, y_spread, votes.first,
              votes.second, centre, spread);
    }
  };

  Summary over(const Dataset& data, ThreadPool& pool) const {
    Summary summary = scan_response(data, pool);
    if (summary.weighted_rows == 0) return summary;
    const std::vector<Index> sample = sample_rows(data, summary.weighted_rows);
    locate_response(data, sample, summary);
    if (!with_columns) return summary;
    summary.centre = summary.spread = Vector::Zero(cols_of(data.x));
    std::visit([&](const auto& x) { locate_columns(x, data, sample, summary, pool); }, data.x);
    return summary;
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(with_columns);
  }

 private:
  static constexpr Index sample_size = 15;

  static Summary scan_response(const Dataset& data, ThreadPool& pool) {
    constexpr Index batch = Index{1} << 20;
    Summary summary;
    summary.rows = data.rows();
    for (Index first = 0; first < summary.rows; first += batch) {
      if (first > 0) pool.poll();
      const Index count = std::min(batch, summary.rows - first);
      Votes votes = summary.votes;
      Index weighted_rows = 0;
      double least = summary.y_least, most = summary.y_most, total = 0;
      bool valid = true;
      for (Index row = first; row < first + count; ++row) {
        const double value = data.y[row], weight = data.weight(row);
        valid = valid && std::isfinite(value) && weight >= 0;
        if (weight == 0) continue;
        ++weighted_rows;
        total += weight;
        least = std::min(least, value);
        most = std::max(most, value);
        votes.add(value, weight);
      }
      if (!valid || !std::isfinite(total)) require_valid_response(data);
      summary = {summary.rows,
                 summary.weighted_rows + weighted_rows,
                 summary.total_weight + total,
                 least,
                 most,
                 0,
                 0,
                 votes,
                 {},
                 {}};
    }
    return summary;
  }

  /// Rows of positive weight, placed by the golden ratio so that no period in the data lines up with them.
  static std::vector<Index> sample_rows(const Dataset& data, Index weighted_rows) {
    std::vector<Index> sample(std::min(sample_size, weighted_rows));
    double position = 0.5;
    for (std::size_t k = 0; k < sample.size(); ++k) {
      position += position < 0.381966011250105 ? 0.618033988749895 : -0.381966011250105;
      sample[k] = weighted_rows > sample_size
                      ? static_cast<Index>(position * static_cast<double>(weighted_rows))
                      : static_cast<Index>(k);
    }
    if (weighted_rows == data.rows()) return sample;
    std::vector<Index> weighted;
    for (Index row = 0; row < data.rows(); ++row) {
      if (data.weight(row) > 0) weighted.push_back(row);
    }
    for (Index& row : sample) row = weighted[row];
    return sample;
  }

  /// The centre leans to small magnitudes: subtracting a huge outlier would erase the other values.
  static void locate_response(const Dataset& data, const std::vector<Index>& sample, Summary& summary) {
    std::array<double, sample_size> values{};
    double* const end =
        std::transform(sample.begin(), sample.end(), values.data(), [&](Index row) { return data.y[row]; });
    double* const third = values.data() + sample.size() / 3;
    std::nth_element(values.data(), third, end, [](double a, double b) { return std::abs(a) < std::abs(b); });
    summary.y_centre = *third;
    for (const double* value = values.data(); value != third; ++value) {
      // By chance, most of so small a sample can be outliers.
      if (*value != 0 && std::abs(*value) < 1e-6 * std::abs(summary.y_centre)) summary.y_centre = *value;
    }
    for (const double* value = values.data(); value != end; ++value) {
      const double gap = std::abs(*value - summary.y_centre);
      if (gap > 0 && (summary.y_spread == 0 || gap < summary.y_spread)) summary.y_spread = gap;
    }
  }

  static double middle_of(double a, double b, double c) {
    return std::max(std::min(a, b), std::min(std::max(a, b), c));
  }

  template <class Scalar>
  static void locate_columns(const DenseView<Scalar>& x, const Dataset& /*data*/,
                             const std::vector<Index>& sample, Summary& summary, ThreadPool& /*pool*/) {
    std::array<Index, 9> rows{};
    for (std::size_t k = 0; k < rows.size(); ++k) rows[k] = sample[k % sample.size()];
    for (Index col = 0; col < x.cols; ++col) {
      const auto middle = [&](int k) {
        return middle_of(x(rows[k], col), x(rows[k + 1], col), x(rows[k + 2], col));
      };
      const double centre = summary.centre[col] = middle_of(middle(0), middle(3), middle(6));
      for (const Index row : rows)
        summary.spread[col] = std::max(summary.spread[col], std::abs(x(row, col) - centre));
    }
  }

  /// Only a full column can have a centre other than zero and stay as sparse as it is.
  static void locate_columns(const SparseView& x, const Dataset& data, const std::vector<Index>& /*sample*/,
                             Summary& summary, ThreadPool& pool) {
    std::vector<Index> stored(x.cols, 0);
    for_each_entry(x, pool, [&](Index row, Index col, double value) {
      if (data.weight(row) == 0) return;
      if (stored[col]++ == 0) summary.centre[col] = value;
      summary.spread[col] = std::max(summary.spread[col], std::abs(value - summary.centre[col]));
    });
    for (Index col = 0; col < x.cols; ++col) {
      if (stored[col] < summary.weighted_rows)
        summary.spread[col] += std::abs(std::exchange(summary.centre[col], 0.0));
    }
  }
};

}  // namespace ahuber::detail
