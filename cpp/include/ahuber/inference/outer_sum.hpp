#pragma once

#include <utility>

#include "ahuber/core/parallel.hpp"
#include "ahuber/core/products.hpp"

namespace ahuber::detail {

/// The sum of v v' over vectors that arrive one at a time. They are batched, for the speed of a matrix
/// product.
class OuterSum {
 public:
  OuterSum(Index size, Team& team) : batch_(height + 8, size), sum_(Matrix::Zero(size, size)), team_(team) {}

  void add(const double* vector, double factor = 1) {
    for (Index col = 0; col < batch_.cols(); ++col) batch_(filled_, col) = factor * vector[col];
    if (++filled_ == height) flush();
  }

  /// The sum in the upper triangle; the lower one is undefined.
  Matrix finish() {
    flush();
    return std::move(sum_);
  }

 private:
  static constexpr Index height = 256;

  void flush() {
    const Index rows = round_up(filled_, Doubles::width);
    batch_.middleRows(filled_, rows - filled_).setZero();
    const Panel<double> batch = panel_of(batch_);
    const auto task = [&](Index group, int) {
      const Index first = group * 4 * narrow_group;
      const Panel<double> right = batch.middle(first, Index{4} * narrow_group);
      add_cross_product(batch.middle(0, first + right.cols), right, rows, &sum_(0, first), sum_.rows());
    };
    team_.run(divide_up(batch.cols, Index{4} * narrow_group), task, batch.cols > 64);
    filled_ = 0;
  }

  Matrix batch_, sum_;
  Index filled_ = 0;
  Team& team_;
};

}  // namespace ahuber::detail
