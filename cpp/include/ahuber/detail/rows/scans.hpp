// The passes that describe X and y before any fitting.
#pragma once

#include <cstdint>
#include <vector>

#include "ahuber/detail/data/fingerprint.hpp"
#include "ahuber/detail/rows/pass_runner.hpp"
#include "ahuber/detail/stats/histogram.hpp"

namespace ahuber::detail {

/// X'WX and, when `hashes` is set, the fingerprint of X.
struct GramPass {
  Precision precision = Precision::full;
  bool hashes = false;

  struct Summary {
    Matrix gram;
    std::uint64_t fingerprint = 0;
    /// False if a row, which may be one that the Gram matrix leaves out, holds a NaN or overflows.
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
    block.add_gram(block.weights, precision, summary.gram);
    if (hashes)
      summary.fingerprint += fingerprint_rows(block.data->x, block.first_row, block.count, block.pool);
    if (block.data->weights == nullptr) return;
    double* sums = block.scratch(1);
    block.multiply(Matrix::Ones(summary.gram.rows(), 1), sums);
    summary.finite = summary.finite && (Eigen::Map<Eigen::ArrayXd>(sums, block.size) * 0).sum() == 0;
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(precision, hashes);
  }
};

/// What `Fit::fingerprint` holds after a fit on the rows.
struct FingerprintPass : RawPass {
  struct Summary {
    std::uint64_t fingerprint = 0;

    void merge(const Summary& other) { fingerprint += other.fingerprint; }
    template <class Archive>
    void fields(Archive& archive) {
      archive(fingerprint);
    }
  };

  static Summary over(const Dataset& data, ThreadPool& pool) { return {fingerprint(data, pool)}; }

  template <class Archive>
  void fields(Archive& /*archive*/) {}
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
      summary.reach[col] = std::max(summary.reach[col], std::abs(coordinates.centred(value, col)));
    };
    const auto scan = [&](const auto& x) {
      if constexpr (std::is_same_v<decltype(x), const SparseView&>) {
        for_each_entry(x, pool, add);
      } else {
        Poller poll(pool);
        for (Index row = 0; row < x.rows; ++row) {
          for (const Index col : columns) add(row, col, x(row, col));
          poll(static_cast<Index>(columns.size()));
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
    summary.fingerprint += fingerprint_response(*block.data, block.first_row, block.count);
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
