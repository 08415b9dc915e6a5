#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber::detail {

/// A level or a row of a panel. Half the width of an `Index` halves the memory that each pass reads.
using Code = std::int32_t;

/// A factor's distinct labels, rising, and each row's position among them.
struct EncodedLabels {
  std::vector<std::int64_t> levels;
  std::vector<Code> codes;

  Index level_count() const { return static_cast<Index>(levels.size()); }
};

/// `rows` must be positive, and fit in a `Code`.
inline EncodedLabels encode_labels(const std::int64_t* labels, Index rows, ThreadPool& pool) {
  EncodedLabels encoded{{}, std::vector<Code>(rows)};
  const auto [least, most] = std::minmax_element(labels, labels + rows);
  if (*least >= 0 && *most < 2 * rows) {
    // Small labels need no sort.
    std::vector<Code> code_of(*most + 1, 0);
    for (Index row = 0; row < rows; ++row) code_of[labels[row]] = 1;
    for (std::int64_t label = 0; label <= *most; ++label) {
      if (code_of[label] == 0) continue;
      code_of[label] = static_cast<Code>(encoded.levels.size());
      encoded.levels.push_back(label);
    }
    for (Index row = 0; row < rows; ++row) encoded.codes[row] = code_of[labels[row]];
    return encoded;
  }
  Poller poll(pool);
  const auto less = [&](std::int64_t one, std::int64_t other) {
    poll();
    return one < other;
  };
  std::vector<std::int64_t> sorted(labels, labels + rows);
  std::sort(sorted.begin(), sorted.end(), less);
  encoded.levels.assign(sorted.begin(), std::unique(sorted.begin(), sorted.end()));
  const auto first = encoded.levels.begin(), last = encoded.levels.end();
  for (Index row = 0; row < rows; ++row)
    encoded.codes[row] = static_cast<Code>(std::lower_bound(first, last, labels[row], less) - first);
  return encoded;
}

/// The connected components of a graph, as its edges arrive (union-find).
class Components {
 public:
  explicit Components(Index nodes) : parents_(nodes) { std::iota(parents_.begin(), parents_.end(), 0); }

  /// The least node that is connected to `node`.
  Code root(Index node) {
    while (parents_[node] != node) node = parents_[node] = parents_[parents_[node]];
    return static_cast<Code>(node);
  }

  void connect(Index one, Index other) {
    const Code first = root(one), second = root(other);
    parents_[std::max(first, second)] = std::min(first, second);
  }

 private:
  std::vector<Code> parents_;
};

}  // namespace ahuber::detail
