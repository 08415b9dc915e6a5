// The passes that describe X and y before any fitting.
#pragma once

#include <cstdint>
#include <vector>

#include "ahuber/detail/rows/pass_runner.hpp"
#include "ahuber/detail/stats/histogram.hpp"

namespace ahuber::detail {

/// A hash of values and their positions that adds up over any split of the rows.
inline std::uint64_t fingerprint_of(const double* values, Index first_position, Index count) {
  std::uint64_t sum = 0;
  auto salt = static_cast<std::uint64_t>(first_position) * 0x9E3779B97F4A7C15U;
  for (Index at = 0; at < count; ++at, salt += 0x9E3779B97F4A7C15U) {
    const std::uint64_t bits = bits_of(values[at]);
    const std::uint64_t mixed = ((bits ^ (bits >> 32)) + salt) * 0xD6E8FEB86659FD93U;
    sum += mixed ^ (mixed >> 29);
  }
  return sum;
}

/// X'WX, and a fingerprint of X from one arbitrary combination of its columns, which also shows any NaN.
struct GramPass {
  Precision precision = Precision::full;
  Matrix combination;

  GramPass() = default;
  GramPass(Precision chosen, Index columns) : precision(chosen), combination(columns, 1) {
    for (Index col = 0; col < columns; ++col)
      combination(col) = 1 + 1 / (1.6180339887 + static_cast<double>(col));
  }

  struct Summary {
    Matrix gram;
    std::uint64_t fingerprint = 0;
    bool finite = true;

    void merge(const Summary& other) {
      gram += other.gram;
      fingerprint += other.fingerprint;
      finite = finite && other.finite;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(gram, fingerprint, finite);
    }
  };

  static Summary start(Index columns) { return {Matrix::Zero(columns, columns)}; }
  static PassCost cost(Index columns) { return {columns / 2 + 2, columns * columns}; }

  void add(Block& block, Summary& summary) const {
    double* combined = block.scratch(1);
    block.multiply(combination, combined);
    summary.finite = summary.finite && (Eigen::Map<Eigen::ArrayXd>(combined, block.size) * 0).sum() == 0;
    summary.fingerprint += fingerprint_of(combined, block.first_row, block.count);
    if (summary.finite) block.add_gram(block.weights, precision, summary.gram);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(precision, combination);
  }
};

/// How far chosen columns reach from their centres. With `check` set, it first throws for any NaN or inf.
struct ColumnReach : RawPass {
  WorkingCoordinates coordinates;
  std::vector<Index> columns;
  bool check = false;

  struct Summary {
    Vector reach;

    void merge(const Summary& other) { reach = reach.cwiseMax(other.reach); }
    template <class Archive>
    void fields(Archive& archive) {
      archive(reach);
    }
  };

  Summary over(const Dataset& data, ThreadPool& pool) const {
    if (check) require_finite(data.x);
    Summary summary{Vector::Zero(cols_of(data.x))};
    const auto add = [&](Index row, Index col, double value) {
      if (data.weight(row) == 0) return;
      summary.reach[col] =
          std::max(summary.reach[col], std::abs(coordinates.clip(value, col) - coordinates.centre[col]));
    };
    const auto scan = [&](const auto& x) {
      if constexpr (std::is_same_v<decltype(x), const SparseView&>) {
        x.for_each_entry(add);
      } else {
        for (Index row = 0; row < x.rows; ++row) {
          for (const Index col : columns) add(row, col, x(row, col));
          if (row % 4096 == 4095) pool.poll();
        }
      }
    };
    std::visit(scan, data.x);
    return summary;
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coordinates, columns, check);
  }
};

/// A histogram of |y - centre|, the weight on two values of y, and a fingerprint of y and the weights.
struct ResponsePass {
  Window window;
  Eigen::Vector2d counted_values = Eigen::Vector2d::Zero();

  struct Summary {
    Histogram magnitudes;
    Eigen::Vector2d tied_weights = Eigen::Vector2d::Zero();
    std::uint64_t fingerprint = 0;

    void merge(const Summary& other) {
      magnitudes.merge(other.magnitudes);
      tied_weights += other.tied_weights;
      fingerprint += other.fingerprint;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(magnitudes, tied_weights, fingerprint);
    }
  };

  Summary start(Index /*columns*/) const { return {Histogram(window)}; }
  static PassCost cost(Index /*columns*/) { return {1, 100}; }

  void add(Block& block, Summary& summary) const {
    double* magnitudes = block.scratch(1);
    const Doubles zero = Doubles::zero(), first = Doubles::all(counted_values[0]),
                  second = Doubles::all(counted_values[1]);
    Doubles on_first = zero, on_second = zero;
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles y = Doubles::load(block.y + row), weight = Doubles::load(block.weights + row);
      abs(y).store(magnitudes + row);
      on_first += where_at_most(abs(y - first), zero, weight);
      on_second += where_at_most(abs(y - second), zero, weight);
    }
    summary.tied_weights += Eigen::Vector2d(on_first.sum(), on_second.sum());
    summary.magnitudes.add(magnitudes, block.weights, block.size);
    summary.fingerprint += fingerprint_of(block.data->y + block.first_row, block.first_row, block.count);
    if (block.data->weights == nullptr) return;
    summary.fingerprint +=
        3 * fingerprint_of(block.data->weights + block.first_row, block.first_row, block.count);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(window, counted_values);
  }
};

/// Two passes in one round over the rows.
template <class First, class Second>
struct Both {
  First first;
  Second second;

  struct Summary {
    typename First::Summary first;
    typename Second::Summary second;

    void merge(const Summary& other) {
      first.merge(other.first);
      second.merge(other.second);
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(first, second);
    }
  };

  Summary start(Index columns) const { return {first.start(columns), second.start(columns)}; }

  PassCost cost(Index columns) const {
    const PassCost one = first.cost(columns), other = second.cost(columns);
    return {one.products + other.products, one.summary_size + other.summary_size};
  }

  void add(Block& block, Summary& summary) const {
    first.add(block, summary.first);
    second.add(block, summary.second);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(first, second);
  }
};

}  // namespace ahuber::detail
