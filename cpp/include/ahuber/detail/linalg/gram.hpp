#pragma once

#include "ahuber/detail/linalg/panel_products.hpp"
#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber::detail {

/// Adds X'X to the upper triangle of `gram`, and leaves the lower one undefined. `rows` holds whole packs.
template <class Scalar>
void add_gram(Panel<Scalar> x, Index rows, Matrix& gram, ThreadPool& pool, bool parallel) {
  const auto add_columns = [&](Index first, Index end) {
    for (Index col = first; col < end; col += narrow_group) {
      add_cross_product(x.middle(0, col + narrow_group), x.middle(col, narrow_group), rows, &gram(0, col),
                        gram.rows());
    }
  };
  // A task is long enough to be worth a poll.
  constexpr Index task_work = Index{1} << 18;
  const Index step = round_up(std::max<Index>(task_work / (rows * x.cols + 1), 1), narrow_group);
  const Index tasks = divide_up(x.cols, step);
  // The longest columns go first, which evens out the threads.
  pool.run(
      tasks,
      [&](Index task, int) {
        const Index first = (tasks - 1 - task) * step;
        add_columns(first, std::min(first + step, x.cols));
      },
      parallel);
}

}  // namespace ahuber::detail
