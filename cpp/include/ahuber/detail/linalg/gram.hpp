#pragma once

#include "ahuber/detail/linalg/panel_products.hpp"
#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber::detail {

/// Adds X'X to the upper triangle of `gram`, and leaves the lower one undefined. `rows` holds whole packs.
template <class Scalar>
void add_gram(Panel<Scalar> x, Index rows, Matrix& gram, ThreadPool& pool, bool parallel) {
  // A task is long enough to be worth a poll.
  constexpr Index task_work = Index{1} << 18;
  const Index step = round_up(std::max<Index>(task_work / (rows * x.cols + 1), 1), strip_width);
  const Index tasks = divide_up(x.cols, step);
  // The longest columns go first, which evens out the threads.
  pool.run(
      tasks,
      [&](Index task, int) {
        const Index first = (tasks - 1 - task) * step;
        add_cross_product(x, x.middle(first, step), rows, &gram(0, first), gram.rows(), nullptr, first);
      },
      parallel);
}

/// The same for X' diag(weights) X, on one thread. `spare` has room for `strip_width` of X's columns.
template <class Scalar>
void add_weighted_gram(Panel<Scalar> x, const Scalar* weights, Index rows, Scalar* spare, Matrix& gram,
                       Lookahead& ahead, ThreadPool& pool) {
  using Packed = Pack<Scalar>;
  Poller poll(pool);
  for (Index first = 0; first < x.cols; first += strip_width) {
    const Panel<Scalar> strip = x.middle(first, strip_width);
    for (Index col = 0; col < strip.cols; ++col) {
      for (Index row = 0; row < rows; row += Packed::width)
        (Packed::load(strip.col(col) + row) * Packed::load(weights + row))
            .store(spare + col * x.stride + row);
    }
    add_cross_product<Scalar>(x, {spare, strip.cols, x.stride}, rows, &gram(0, first), gram.rows(), &ahead,
                              first);
    poll(first * rows);
  }
}

}  // namespace ahuber::detail
