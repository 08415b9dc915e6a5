// The meat of the sandwich when rows are correlated within clusters or along time.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "ahuber/detail/data/effect_layout.hpp"
#include "ahuber/detail/inference/passes.hpp"
#include "ahuber/detail/linalg/outer_sum.hpp"

namespace ahuber::detail {

/// Any integers as codes from 0, in the same order, and below the count of rows.
inline std::vector<std::int64_t> cluster_codes(std::vector<std::int64_t> labels) {
  const auto is_code = [&](std::int64_t label) {
    return label >= 0 && label < static_cast<std::int64_t>(labels.size());
  };
  if (std::all_of(labels.begin(), labels.end(), is_code)) return labels;
  std::vector<std::int64_t> distinct = labels;
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (std::int64_t& label : labels)
    label = std::lower_bound(distinct.begin(), distinct.end(), label) - distinct.begin();
  return labels;
}

/// A division of the rows.
struct Clusters {
  /// From 0, and below `count`. Null for the codes that partitions hold.
  const std::int64_t* codes = nullptr;
  Index count = 0;
  /// Whether the codes never fall from one row to the next.
  bool sorted = false;

  /// Calls `use(range)` for ranges whose summaries, of `entries` for each cluster, hold 32 MB; or in memory
  /// up to an eighth of a dense X.
  template <class Use>
  void for_each_range(const PassRunner& rows, Index entries, const Use& use) const {
    const Index budget = std::clamp(rows.data().rows() * rows.columns() / 8, Index{1} << 22, Index{1} << 25);
    const Index step = std::max<Index>(budget / entries, 1);
    for (Index first = 0; first < count; first += step)
      use(ClusterRange{first, std::min(step, count - first), codes});
  }

  /// Calls `use(code, score, weight)`, in order, with the sum of the scores in each cluster that has any
  /// weight. `use` may change the score.
  template <class Use>
  void for_each_score(PassRunner& rows, const Scores& scores, const Use& use) const {
    Vector score(scores.size());
    const auto use_range = [&](Index first, const ClusterPass::Summary& found) {
      for (Index cluster = 0; cluster < found.weights.size(); ++cluster) {
        if (found.weights[cluster] == 0) continue;
        found.sums.stack(cluster, score.data());
        use(first + cluster, score, found.weights[cluster]);
      }
    };
    // Sorted clusters are taken in ranges that fit in the cache, each from its own rows.
    constexpr Index cache_entries = Index{1} << 16, least_step = 512, at_once = 8;
    const Index step = std::max(cache_entries / scores.size(), least_step);
    if (!sorted || count < at_once * step) {
      return for_each_range(rows, scores.size(), [&](const ClusterRange& range) {
        use_range(range.first, rows.run(ClusterPass{scores, range}));
      });
    }
    const Dataset& data = rows.data();
    const auto row_of = [&](Index code) {
      return std::lower_bound(codes, codes + data.rows(), code) - codes;
    };
    std::vector<ClusterPass::Summary> found(at_once);
    for (Index start = 0; start < count; start += at_once * step) {
      const Index ranges = std::min(at_once, divide_up(count - start, step));
      rows.pool().run(ranges, [&](Index k, int) {
        const Index first = start + k * step;
        found[k] =
            rows.with_response(data.y, data.weights)
                .run_around(ClusterPass{scores, {first, step, codes}}, row_of(first), row_of(first + step));
      });
      for (Index k = 0; k < ranges; ++k) use_range(start + k * step, found[k]);
    }
  }
};

inline Clusters clusters_of(const std::vector<std::int64_t>& codes) {
  return {codes.data(), *std::max_element(codes.begin(), codes.end()) + 1,
          std::is_sorted(codes.begin(), codes.end())};
}

/// A code for each pair of codes, in the order of the pairs.
inline std::vector<std::int64_t> pair_codes(const std::vector<std::int64_t>& major,
                                            std::vector<std::int64_t> minor) {
  const Index count = clusters_of(minor).count;
  for (std::size_t row = 0; row < minor.size(); ++row) minor[row] += major[row] * count;
  return cluster_codes(std::move(minor));
}

struct ClusterMeat {
  Matrix meat;
  /// Those with any weight.
  Index clusters = 0;
};

/// The sum of s s' over clusters, s being a cluster's sum of scores.
inline ClusterMeat cluster_meat(PassRunner& rows, const Scores& scores, const Clusters& clusters) {
  OuterSum sum(scores.size(), rows.pool());
  Index present = 0;
  clusters.for_each_score(rows, scores, [&](Index, const Vector& score, double) {
    sum.add(score.data());
    ++present;
  });
  return {sum.finish(), present};
}

/// Newey and West's meat. With Bartlett's weights it is the sum of s s' / (lags + 1), where s is the sum of
/// the scores in a window that slides over the rows, so it costs one Gram matrix however many lags there are.
class SlidingWindow {
 public:
  SlidingWindow(Index columns, Index lags, ThreadPool& pool)
      : recent_(Matrix::Zero(columns, lags + 1)),
        window_(Vector::Zero(columns)),
        sum_(columns, pool),
        poll_(pool) {}

  /// Moves past `repeats` observations with the same score.
  void advance(const double* score, double repeats) {
    const auto moves = static_cast<Index>(std::min(repeats, static_cast<double>(recent_.cols())));
    const VectorView arriving(score, window_.size());
    for (Index move = 1; move <= moves; ++move) {
      window_ += arriving - recent_.col(oldest_);
      recent_.col(oldest_) = arriving;
      if (++oldest_ == recent_.cols()) oldest_ = 0;
      // Once the repeats fill the window, it no longer changes.
      sum_.add(window_.data(), move < moves ? 1 : std::sqrt(repeats - static_cast<double>(moves - 1)));
      poll_(window_.size());
    }
  }

  /// Moves past periods with no observation. Beyond the lags, more change nothing.
  void skip(Index periods) {
    if (periods == 0) return;
    const Vector nothing = Vector::Zero(window_.size());
    advance(nothing.data(), static_cast<double>(std::min(periods, recent_.cols() - 1)));
  }

  Matrix finish() {
    skip(recent_.cols());
    return sum_.finish() / static_cast<double>(recent_.cols());
  }

 private:
  Matrix recent_;
  Vector window_;
  Index oldest_ = 0;
  OuterSum sum_;
  Poller poll_;
};

/// Where each row stands in time. Rows of one panel and period form a cell, and add their scores.
class Timeline {
 public:
  /// `panels` and `times` are codes, and either may be empty. Without times the rows are in order, and
  /// frequency weights repeat a row in place. Rows of no weight are left out.
  Timeline(const Dataset& data, std::vector<std::int64_t> panels, const std::vector<std::int64_t>& times)
      : in_row_order_(times.empty()) {
    panels.resize(data.rows());
    const std::vector<std::int64_t> periods =
        in_row_order_ ? count_rows(data, panels) : rank_times(data, times);
    cells_ = pair_codes(panels, periods);
    places_.resize(clusters_of(cells_).count);
    for (Index row = 0; row < data.rows(); ++row) {
      places_[cells_[row]] = {panels[row], periods[row]};
      if (data.weight(row) > 0) periods_ = std::max<Index>(periods_, periods[row] + 1);
    }
    one_series_ = in_row_order_ && clusters_of(panels).count == 1;
  }

  /// Goes over to the rows that a fit with absorbed effects keeps.
  void select(const EffectLayout& layout) { cells_ = layout.select(cells_); }

  /// The length of the longest series, given the sample size.
  double periods(double n) const { return one_series_ ? n : static_cast<double>(periods_); }

  /// Newey and West's meat, within panels.
  Matrix meat(PassRunner& rows, const Scores& scores, Index lags) const {
    constexpr double most_entries = 1 << 28;
    if (static_cast<double>(rows.columns()) * static_cast<double>(lags) > most_entries) {
      throw TooLarge(
          "maxlags times the number of columns must be under 2^28; use cluster errors on blocks of time");
    }
    SlidingWindow window(scores.size(), lags, rows.pool());
    Place last{-1, 0};
    clusters_of(cells_).for_each_score(rows, scores, [&](Index cell, Vector& score, double weight) {
      const Place place = places_[cell];
      window.skip(place.panel == last.panel ? place.period - last.period - 1 : lags);
      last = place;
      const double repeats = scores.frequency && in_row_order_ ? weight : 1;
      require(repeats == std::floor(repeats), "HAC errors need frequency weights to be whole numbers");
      if (repeats != 1) score /= repeats;
      window.advance(score.data(), repeats);
    });
    return window.finish();
  }

 private:
  struct Place {
    std::int64_t panel, period;
  };

  static std::vector<std::int64_t> count_rows(const Dataset& data, const std::vector<std::int64_t>& panels) {
    std::vector<std::int64_t> periods(data.rows()), earlier(clusters_of(panels).count);
    for (Index row = 0; row < data.rows(); ++row) {
      periods[row] = earlier[panels[row]];
      earlier[panels[row]] += data.weight(row) > 0 ? 1 : 0;
    }
    return periods;
  }

  /// The times that occur are consecutive periods.
  static std::vector<std::int64_t> rank_times(const Dataset& data, std::vector<std::int64_t> times) {
    std::vector<std::int64_t> ranks(clusters_of(times).count + 1);
    for (Index row = 0; row < data.rows(); ++row) ranks[times[row] + 1] |= data.weight(row) > 0 ? 1 : 0;
    std::partial_sum(ranks.begin(), ranks.end(), ranks.begin());
    for (std::int64_t& time : times) time = ranks[time];
    return times;
  }

  bool in_row_order_, one_series_ = true;
  Index periods_ = 0;
  std::vector<std::int64_t> cells_;
  std::vector<Place> places_;
};

/// How the rows depend on each other.
struct Dependence {
  /// None, one, or two and then their intersections.
  std::vector<Clusters> clusters;
  const Timeline* timeline = nullptr;
};

}  // namespace ahuber::detail
