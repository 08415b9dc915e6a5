#pragma once

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "ahuber/detail/data/labels.hpp"
#include "ahuber/detail/data/working_coordinates.hpp"

namespace ahuber::detail {

/// Columns of fewer rows are not worth a thread each.
inline constexpr Index parallel_rows = 20000;

/// The rows of a fit with absorbed effects: those that are kept, sorted by the factor with the most levels.
/// That factor's levels are the groups, and all other factors' levels are the minors. A vector of effects
/// holds the minors, factor by factor, and then the groups.
class EffectLayout {
 public:
  struct Factor : EncodedLabels {
    /// Each level's place in a vector of effects, or -1 if none of its rows is kept.
    std::vector<Code> slots;
    /// The factor's first slot, and its count of them.
    Index first = 0, count = 0;
  };

  /// A row that was alone in its level of `factor`, which therefore fits it exactly.
  struct Singleton {
    Code row, factor;
  };

  /// As the caller gave them, with a code for each of the caller's rows.
  std::vector<Factor> factors;
  /// In the order in which they were dropped: dropping one can leave another alone.
  std::vector<Singleton> singletons;
  /// The caller's row at each kept one.
  std::vector<Code> source_rows;
  /// For each factor, the most levels first, the slot of each kept row.
  std::vector<std::vector<Code>> row_slots;
  /// The first row of each group, and then the count of rows.
  std::vector<Index> group_starts;
  /// The same for batches of whole groups. The first `linking_batches` hold every group whose rows differ in
  /// a minor level; the other groups say nothing of those levels.
  std::vector<Index> batch_starts;
  Index linking_batches = 0;
  Index minors = 0, groups = 0;
  /// Minor levels that other effects can stand in for. With three factors or more, there may be others.
  std::vector<Code> redundant;

  EffectLayout(const Dataset& data, const Labels& labels, WeightType type, ThreadPool& pool) {
    require_rows("absorb", labels.rows(), data.rows());
    if (labels.size() > std::numeric_limits<Code>::max() / 2)
      throw TooLarge("absorb takes at most 2^30 labels, over all rows and factors");
    for (Index k = 0; k < labels.cols(); ++k)
      factors.push_back({encode_labels(labels.col(k).data(), data.rows(), pool), {}});
    const std::vector<std::vector<Code>> counts = count_kept_rows(data, type, pool);
    std::vector<Index> by_size(factors.size());
    std::iota(by_size.begin(), by_size.end(), 0);
    std::stable_sort(by_size.begin(), by_size.end(),
                     [&](Index one, Index other) { return factors[one].count > factors[other].count; });
    for (std::size_t k = 1; k < by_size.size(); ++k) place_minors(factors[by_size[k]], counts[by_size[k]]);
    place_groups(factors[by_size[0]], counts[by_size[0]], pool);
    for (const Index k : by_size) {
      pool.poll();
      std::vector<Code>& slots = row_slots.emplace_back(source_rows.size());
      for (Index row = 0; row < rows(); ++row)
        slots[row] = factors[k].slots[factors[k].codes[source_rows[row]]];
    }
    for (std::size_t k = 1; k < by_size.size(); ++k) find_redundant(k, factors[by_size[k]], pool);
  }

  Index rows() const { return static_cast<Index>(source_rows.size()); }
  Index size() const { return minors + groups; }
  Index group_of(Index row) const { return row_slots[0][row] - minors; }

  /// The entries of the kept rows, from those of the caller's. Empty stays empty.
  std::vector<std::int64_t> select(const std::vector<std::int64_t>& labels) const {
    std::vector<std::int64_t> kept(labels.empty() ? 0 : source_rows.size());
    for (std::size_t row = 0; row < kept.size(); ++row) kept[row] = labels[source_rows[row]];
    return kept;
  }

  /// Adds to `out` the effects of `count` rows from `first`. Without `with_groups`, only the minors' are
  /// read.
  void gather(const double* effects, bool with_groups, Index first, Index count, double* out) const {
    for (std::size_t k = with_groups ? 0 : 1; k < row_slots.size(); ++k) {
      const Code* slots = row_slots[k].data() + first;
      for (Index row = 0; row < count; ++row) out[row] += effects[slots[row]];
    }
  }

  /// Adds each row's value to the sums of its levels.
  void scatter(const double* values, bool with_groups, Index first, Index count, double* sums) const {
    for (std::size_t k = with_groups ? 0 : 1; k < row_slots.size(); ++k) {
      const Code* slots = row_slots[k].data() + first;
      for (Index row = 0; row < count; ++row) sums[slots[row]] += values[row];
    }
  }

  /// Calls `visit(group, begin, end)` for the groups that make up `count` rows from `first`, which is row 0
  /// to `begin` and `end`.
  template <class Visit>
  void for_each_group(Index first, Index count, const Visit& visit) const {
    for (Index group = group_of(first); group_starts[group] < first + count; ++group)
      visit(group, group_starts[group] - first, group_starts[group + 1] - first);
  }

 private:
  static constexpr Index batch_rows = 480;

  /// Drops rows of no weight, and then singletons until none is left. Returns each level's count of rows.
  std::vector<std::vector<Code>> count_kept_rows(const Dataset& data, WeightType type, ThreadPool& pool) {
    // The exclusive or of a level's rows is the row itself once only one is left.
    std::vector<std::vector<Code>> counts, lone_rows;
    std::vector<Singleton> pending;
    kept_.resize(data.rows());
    for (Index row = 0; row < data.rows(); ++row) kept_[row] = data.weight(row) > 0 ? 1 : 0;
    const auto note = [&](Code k, Index level) {
      const Code row = lone_rows[k][level];
      // A frequency weight above 1 stands for several rows.
      if (counts[k][level] == 1 && (type != WeightType::frequency || data.weight(row) <= 1))
        pending.push_back({row, k});
    };
    const auto factor_count = static_cast<Code>(factors.size());
    for (Code k = 0; k < factor_count; ++k) {
      pool.poll();
      Code *count = counts.emplace_back(factors[k].levels.size()).data(),
           *lone = lone_rows.emplace_back(factors[k].levels.size()).data();
      for (Code row = 0; row < data.rows(); ++row) {
        count[factors[k].codes[row]] += kept_[row];
        lone[factors[k].codes[row]] ^= kept_[row] * row;
      }
      for (Index level = 0; level < factors[k].level_count(); ++level) note(k, level);
    }
    Poller poll(pool);
    for (std::size_t next = 0; next < pending.size(); ++next) {
      poll(factor_count);
      const Singleton dropped = pending[next];
      if (std::exchange(kept_[dropped.row], 0) == 0) continue;
      singletons.push_back(dropped);
      for (Code k = 0; k < factor_count; ++k) {
        const Code level = factors[k].codes[dropped.row];
        --counts[k][level];
        lone_rows[k][level] ^= dropped.row;
        note(k, level);
      }
    }
    for (Code k = 0; k < factor_count; ++k)
      factors[k].count = factors[k].level_count() - std::count(counts[k].begin(), counts[k].end(), 0);
    require(factors[0].count > 0,
            "absorb leaves no rows: each is alone in a level, whose effect fits it exactly");
    return counts;
  }

  void place_minors(Factor& factor, const std::vector<Code>& counts) {
    factor.first = minors;
    for (const Code count : counts) factor.slots.push_back(count > 0 ? static_cast<Code>(minors++) : -1);
  }

  /// Whether each level of `main` has rows that differ in another factor.
  std::vector<char> find_linking(const Factor& main, ThreadPool& pool) const {
    std::vector<char> linking(main.levels.size(), 0);
    for (const Factor& other : factors) {
      if (&other == &main) continue;
      pool.poll();
      std::vector<Code> seen(main.levels.size(), -1);
      for (std::size_t row = 0; row < kept_.size(); ++row) {
        if (kept_[row] == 0) continue;
        const Code level = main.codes[row], before = std::exchange(seen[level], other.codes[row]);
        if (before >= 0 && before != other.codes[row]) linking[level] = 1;
      }
    }
    return linking;
  }

  void place_groups(Factor& main, const std::vector<Code>& counts, ThreadPool& pool) {
    const std::vector<char> linking = find_linking(main, pool);
    std::vector<Index> next_rows(counts.size());
    main.first = minors;
    main.slots.assign(counts.size(), -1);
    group_starts = batch_starts = {0};
    for (const int wanted : {1, 0}) {
      for (Index level = 0; level < main.level_count(); ++level) {
        if (counts[level] == 0 || linking[level] != wanted) continue;
        main.slots[level] = static_cast<Code>(minors + groups++);
        next_rows[level] = group_starts.back();
        group_starts.push_back(next_rows[level] + counts[level]);
        if (group_starts.back() - batch_starts.back() >= batch_rows)
          batch_starts.push_back(group_starts.back());
      }
      if (group_starts.back() > batch_starts.back()) batch_starts.push_back(group_starts.back());
      if (wanted == 1) linking_batches = static_cast<Index>(batch_starts.size()) - 1;
    }
    source_rows.resize(group_starts.back());
    for (std::size_t row = 0; row < kept_.size(); ++row) {
      if (kept_[row] != 0) source_rows[next_rows[main.codes[row]]++] = static_cast<Code>(row);
    }
  }

  /// In each connected part of two factors, a constant can pass from one to the other. The larger factor that
  /// gives the most parts is used.
  void find_redundant(std::size_t place, const Factor& factor, ThreadPool& pool) {
    std::vector<Code> most;
    for (std::size_t larger = 0; larger < place; ++larger) {
      pool.poll();
      Components parts(size());
      for (Index row = 0; row < rows(); ++row) parts.connect(row_slots[place][row], row_slots[larger][row]);
      std::vector<char> taken(size(), 0);
      std::vector<Code> found;
      for (Index slot = factor.first; slot < factor.first + factor.count; ++slot) {
        if (std::exchange(taken[parts.root(slot)], 1) == 0) found.push_back(static_cast<Code>(slot));
      }
      if (found.size() > most.size()) most = std::move(found);
    }
    redundant.insert(redundant.end(), most.begin(), most.end());
  }

  std::vector<std::uint8_t> kept_;
};

}  // namespace ahuber::detail
