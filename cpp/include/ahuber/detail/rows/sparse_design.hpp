#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <vector>

#include "ahuber/detail/rows/block.hpp"

namespace ahuber::detail {

/// A sparse X, copied once into sorted rows of the working design. Zeros stay implicit because a column's
/// centre is its clipped zero, unless the column is full.
class SparseDesign final : public Design {
 public:
  SparseDesign(const SparseView& x, WorkingCoordinates chosen, ThreadPool& pool) : Design(std::move(chosen)) {
    std::vector<Entry> filled;
    if (coordinates.intercept) filled.push_back({0, 1.0});
    for (Index col = 0; col < x.cols; ++col) {
      const double zero = coordinates.standardize(0.0, col);
      if (zero != 0) filled.push_back({col + coordinates.offset(), zero});
    }
    read_rows(x, filled, pool);
    if (!coordinates.derived.empty()) derive_columns(pool);
  }

  std::unique_ptr<Block> make_block(ThreadPool& pool) const override {
    return std::make_unique<Slice>(*this, pool);
  }
  Index block_height(bool /*heavy*/) const override { return 512; }

  /// The inverse itself, so that a row costs the square of its own length.
  DesignMatrix whitener(const Matrix& /*inverse_root*/, const Matrix& inverse,
                        Precision /*precision*/) const override {
    return {inverse, {}};
  }
  /// Transposed, so that an entry of X meets one run of memory.
  DesignMatrix loadings(const Matrix& columns, Precision /*precision*/) const override {
    return {columns.transpose(), {}};
  }

  double row_length() const override {
    return indexed_entry_cost * static_cast<double>(entries_.size()) / static_cast<double>(starts_.size());
  }

 private:
  struct Entry {
    Index col;
    double value;
  };

  struct Row {
    const Entry *first, *last;
    const Entry* begin() const { return first; }
    const Entry* end() const { return last; }
    Index size() const { return last - first; }

    double dot(const double* values) const {
      double sum = 0;
      for (const Entry& entry : *this) sum += entry.value * values[entry.col];
      return sum;
    }
  };

  Row row_at(Index row) const { return {entries_.data() + starts_[row], entries_.data() + starts_[row + 1]}; }

  /// Every row starts with the `filled` columns, at the value that stands for X's zero.
  void read_rows(const SparseView& x, const std::vector<Entry>& filled, ThreadPool& pool) {
    const auto lead = static_cast<Index>(filled.size());
    std::vector<Index> slots(coordinates.size(), -1), ends(x.rows, lead);
    for (Index slot = 0; slot < lead; ++slot) slots[filled[slot].col] = slot;
    for_each_entry(x, pool, [&](Index row, Index col, double) {
      ends[row] += slots[col + coordinates.offset()] < 0 ? 1 : 0;
    });
    starts_.assign(x.rows + 1, 0);
    std::partial_sum(ends.begin(), ends.end(), starts_.begin() + 1);
    entries_.resize(starts_.back());
    for (Index row = 0; row < x.rows; ++row) {
      std::copy(filled.begin(), filled.end(), entries_.begin() + starts_[row]);
      ends[row] = starts_[row] + lead;
    }
    for_each_entry(x, pool, [&](Index row, Index col, double value) {
      const Index slot = slots[col + coordinates.offset()];
      entries_[slot < 0 ? ends[row]++ : starts_[row] + slot] = {col + coordinates.offset(),
                                                                coordinates.standardize(value, col)};
    });
    sort_rows();
  }

  void sort_rows() {
    const auto by_column = [](const Entry& a, const Entry& b) { return a.col < b.col; };
    for (std::size_t row = 0; row + 1 < starts_.size(); ++row) {
      const auto first = entries_.begin() + starts_[row], last = entries_.begin() + starts_[row + 1];
      if (!std::is_sorted(first, last, by_column)) std::sort(first, last, by_column);
    }
  }

  void derive_columns(ThreadPool& pool) {
    std::vector<bool> replaced(coordinates.size(), false);
    for (const Index col : coordinates.derived) replaced[col] = true;
    std::vector<Entry> entries;
    std::vector<Index> starts{0};
    Poller poll(pool);
    for (Index index = 0; index + 1 < static_cast<Index>(starts_.size()); ++index) {
      const Row row = row_at(index);
      poll(row.size() * coordinates.combinations.cols());
      double magnitude = 0;
      for (const Entry& entry : row) {
        magnitude += std::abs(entry.value);
        if (!replaced[entry.col]) entries.push_back(entry);
      }
      for (Index k = 0; k < coordinates.combinations.cols(); ++k) {
        // An exactly dependent column leaves only rounding, which would make it full.
        const double value = row.dot(&coordinates.combinations(0, k));
        if (std::abs(value) > epsilon * magnitude) entries.push_back({coordinates.derived[k], value});
      }
      starts.push_back(static_cast<Index>(entries.size()));
    }
    entries_ = std::move(entries);
    starts_ = std::move(starts);
    sort_rows();
  }

  class Slice final : public Block {
   public:
    Slice(const SparseDesign& design, ThreadPool& threads)
        : Block(threads), design_(design), poll_(threads) {}

    void multiply(const Matrix& coefs, double* out) override {
      for (Index k = 0; k < coefs.cols(); ++k, out += stride) {
        for (Index index = 0; index < count; ++index) out[index] = row(index).dot(coefs.col(k).data());
        std::fill(out + count, out + size, 0.0);
      }
    }

    void add_cross(const double* values, Matrix& sums) override {
      for (Index k = 0; k < sums.cols(); ++k, values += stride) {
        double* target = sums.col(k).data();
        for (Index index = 0; index < count; ++index) {
          const double factor = values[index];
          if (factor == 0) continue;
          for (const Entry& entry : row(index)) target[entry.col] += factor * entry.value;
        }
      }
    }

    void add_to_columns(const double* values, const Index* slots, Matrix& sums) override {
      for (Index index = 0; index < count; ++index) {
        if (slots[index] < 0) continue;
        for (const Entry& entry : row(index)) sums(entry.col, slots[index]) += values[index] * entry.value;
      }
    }

    void add_gram(const double* row_weights, Precision /*precision*/, Matrix& gram) override {
      for (Index index = 0; index < count; ++index) {
        if (row_weights[index] == 0) continue;
        const Row entries = row(index);
        for (const Entry& right : entries) {
          const double factor = row_weights[index] * right.value;
          double* target = gram.col(right.col).data();
          for (const Entry& left : Row{entries.first, &right + 1}) target[left.col] += factor * left.value;
        }
        poll_(entries.size() * entries.size());
      }
    }

    void leverages(const DesignMatrix& whitener, double* out) override {
      std::fill_n(out, size, 0.0);
      for (Index index = 0; index < count; ++index) {
        const Row entries = row(index);
        for (const Entry& right : entries) {
          const double* column = whitener.full.col(right.col).data();
          out[index] +=
              right.value * (2 * Row{entries.first, &right}.dot(column) + right.value * column[right.col]);
        }
        poll_(entries.size() * entries.size());
      }
    }

    void raise_to_largest(const double* row_weights, const DesignMatrix& loadings, double* largest) override {
      Eigen::Map<Eigen::ArrayXd> target(largest, loadings.full.rows());
      Eigen::ArrayXd products(target.size());
      for (Index index = 0; index < count; ++index) {
        if (row_weights[index] == 0) continue;
        products.setZero();
        for (const Entry& entry : row(index)) products += entry.value * loadings.full.col(entry.col).array();
        target = target.max(row_weights[index] * products.square());
        poll_(row(index).size() * target.size());
      }
    }

   private:
    void load_design() override {}
    Row row(Index index) const { return design_.row_at(first_row + index); }

    const SparseDesign& design_;
    Poller poll_;
  };

  std::vector<Entry> entries_;
  std::vector<Index> starts_;
};

}  // namespace ahuber::detail
