#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <queue>
#include <random>
#include <utility>
#include <vector>

#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber::detail {

/// A sparse preconditioner for a graph's Laplacian, whose quality hardly depends on how well the graph is
/// connected (Kyng and Sachdeva 2016; Gao, Kyng and Spielman 2023). Eliminating a node would join all its
/// neighbours; a random tree with the same expected weights joins them instead. The seed is fixed.
class ApproximateCholesky {
 public:
  struct Edge {
    Index node;
    double weight;
  };

  explicit ApproximateCholesky(Index nodes) : neighbours_(nodes), degrees_(nodes, 0) {}

  /// Adds what is left of a further node, with these edges to distinct nodes, once it is eliminated. Returns
  /// their total weight.
  double add_star(std::vector<Edge>& edges) {
    std::sort(edges.begin(), edges.end(), [](const Edge& one, const Edge& other) {
      return one.weight != other.weight ? one.weight > other.weight : one.node < other.node;
    });
    totals_.assign(1, 0.0);
    for (const Edge& edge : edges) totals_.push_back(totals_.back() + edge.weight);
    for (std::size_t k = 1; k < edges.size(); ++k) {
      // Each joins one heavier neighbour, drawn by weight.
      const double drawn = totals_[k] * (static_cast<double>(random_() >> 11) * 0x1p-53);
      const auto heavier = std::upper_bound(&totals_[1], &totals_[k], drawn) - &totals_[1];
      connect(edges[k].node, edges[heavier].node, edges[k].weight * (totals_[k] / totals_.back()));
    }
    return totals_.back();
  }

  /// Eliminates every node, those with the fewest edges first. Call it once, after the stars are in.
  void factor(ThreadPool& pool) {
    using Entry = std::pair<Index, Index>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
    std::vector<Index> queued = degrees_;
    for (Index node = 0; node < static_cast<Index>(degrees_.size()); ++node)
      queue.emplace(queued[node], node);
    std::vector<double> merged(degrees_.size(), 0.0);
    Poller poll(pool);
    while (!queue.empty()) {
      const auto [degree, node] = queue.top();
      queue.pop();
      if (degrees_[node] == eliminated || degree != queued[node]) continue;
      if (degrees_[node] > degree) {
        queue.emplace(queued[node] = degrees_[node], node);
        continue;
      }
      poll(16 * (degree + 1));
      std::vector<Edge> edges = remove(node, merged);
      const double total = add_star(edges);
      for (const Edge& edge : edges) {
        shares_.push_back({edge.node, edge.weight / total});
        if (degrees_[edge.node] < queued[edge.node])
          queue.emplace(queued[edge.node] = degrees_[edge.node], edge.node);
      }
      pivots_.push_back({node, total > 0 ? 1 / total : 0});
      starts_.push_back(shares_.size());
    }
    neighbours_ = {};
  }

  /// The last node of each component gets zero.
  Vector solve(Vector values) const {
    for (std::size_t k = 0; k < pivots_.size(); ++k) {
      const double value = values[pivots_[k].node];
      for (std::size_t at = starts_[k]; at < starts_[k + 1]; ++at)
        values[shares_[at].node] += shares_[at].weight * value;
    }
    for (std::size_t k = pivots_.size(); k-- > 0;) {
      double value = values[pivots_[k].node] * pivots_[k].weight;
      for (std::size_t at = starts_[k]; at < starts_[k + 1]; ++at)
        value += shares_[at].weight * values[shares_[at].node];
      values[pivots_[k].node] = value;
    }
    return values;
  }

 private:
  static constexpr Index eliminated = -1;

  void connect(Index one, Index other, double weight) {
    if (!(weight > 0)) return;
    neighbours_[one].push_back({other, weight});
    neighbours_[other].push_back({one, weight});
    ++degrees_[one];
    ++degrees_[other];
  }

  /// Takes a node out of the graph, and returns its edges with the parallel ones added up. `merged` is zero
  /// before and after.
  std::vector<Edge> remove(Index node, std::vector<double>& merged) {
    std::vector<Edge> edges;
    for (const Edge& edge : std::exchange(neighbours_[node], {})) {
      if (degrees_[edge.node] == eliminated) continue;
      --degrees_[edge.node];
      if (merged[edge.node] == 0) edges.push_back(edge);
      merged[edge.node] += edge.weight;
    }
    for (Edge& edge : edges) edge.weight = std::exchange(merged[edge.node], 0.0);
    degrees_[node] = eliminated;
    return edges;
  }

  std::vector<std::vector<Edge>> neighbours_;
  std::vector<Index> degrees_;
  std::vector<double> totals_;
  std::mt19937_64 random_{1};  // NOLINT(cert-msc51-cpp,cert-msc32-c,bugprone-random-generator-seed)
  /// In the order of elimination: each node with the reciprocal of its pivot, and where its shares start.
  std::vector<Edge> pivots_, shares_;
  std::vector<std::size_t> starts_{0};
};

}  // namespace ahuber::detail
