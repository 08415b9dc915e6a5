#pragma once

#include <utility>

#include "ahuber/detail/linalg/gram.hpp"
#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber::detail {

/// The sum of v v' over vectors that arrive one at a time. They are batched, for the speed of a matrix
/// product.
class OuterSum {
 public:
  OuterSum(Index size, ThreadPool& pool)
      : batch_(height + 8, size), sum_(Matrix::Zero(size, size)), pool_(pool) {}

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
    add_gram(panel_of(batch_), rows, sum_, pool_, batch_.cols() > 64);
    filled_ = 0;
  }

  Matrix batch_, sum_;
  Index filled_ = 0;
  ThreadPool& pool_;
};

}  // namespace ahuber::detail
