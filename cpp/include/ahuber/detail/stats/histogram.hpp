// Order statistics from summaries that add up over row blocks and do not grow with n.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "ahuber/detail/linalg/simd.hpp"
#include "ahuber/detail/stats/median.hpp"

namespace ahuber::detail {

inline std::uint64_t bits_of(double value) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

/// A closed range of values.
struct Window {
  double lower = -infinity, upper = infinity;

  template <class Archive>
  void fields(Archive& archive) {
    archive(lower, upper);
  }
};

/// The weight below a window and what lies in it: the values themselves while they are few, and otherwise a
/// histogram. Bins are equal ranges of bit patterns, so they resolve every scale alike.
class Histogram {
 public:
  Histogram() = default;
  explicit Histogram(Window window) : window_(window), first_key_(key_of(window.lower)) {
    while (((key_of(window.upper) - first_key_) >> shift_) >= bin_count) ++shift_;
  }

  static constexpr std::size_t bin_count = 1024;

  /// Adds `count` values, a multiple of the vector width. Those of zero weight are ignored.
  void add(const double* values, const double* weights, Index count) {
    assert_padded(count);
    constexpr Index batch = 256;
    WeightedValue inside[batch];
    for (Index first = 0; first < count; first += batch) {
      const Index end = std::min(first + batch, count);
      add_outside(values + first, weights + first, end - first);
      const Window window = window_;
      std::size_t found = 0;
      for (Index pack = first; pack < end; pack += Doubles::width) {
        if (!any_between(Doubles::load(values + pack), Doubles::all(window.lower),
                         Doubles::all(window.upper)))
          continue;
        for (Index at = pack; at < pack + Doubles::width; ++at) {
          inside[found] = {values[at], weights[at]};
          found += static_cast<std::size_t>(values[at] >= window.lower) &
                   static_cast<std::size_t>(values[at] <= window.upper) &
                   static_cast<std::size_t>(weights[at] > 0);
        }
      }
      add_inside(inside, found);
    }
  }

  void merge(const Histogram& other) {
    below_ += other.below_;
    next_above_ = std::min(next_above_, other.next_above_);
    add_inside(other.points_.data(), other.points_.size());
    if (other.bins_.empty()) return;
    spill();
    for (std::size_t bin = 0; bin < bin_count; ++bin) bins_[bin] += other.bins_[bin];
    seen_ = {std::min(seen_.lower, other.seen_.lower), std::max(seen_.upper, other.seen_.upper)};
  }

  Window window() const { return window_; }
  double below() const { return below_; }
  /// The least value above the window.
  double next_above() const { return next_above_; }
  /// Whether `points` are the values themselves, and not the middles of bins.
  bool exact() const { return bins_.empty() || seen_.lower == seen_.upper; }

  /// What lies in the window, in rising order.
  std::vector<WeightedValue> points() const {
    std::vector<WeightedValue> sorted = sorted_points();
    for (std::size_t bin = 0; bin < bins_.size(); ++bin) {
      if (bins_[bin] == 0) continue;
      const Window edges = bin_edges(bin);
      sorted.push_back({edges.lower + 0.5 * (edges.upper - edges.lower), bins_[bin]});
    }
    return sorted;
  }

  /// The range of the values that one of `points` stands for.
  Window range_of(double point) const { return exact() ? Window{point, point} : bin_edges(bin_of(point)); }

  template <class Archive>
  void fields(Archive& archive) {
    archive(window_, first_key_, shift_, below_, next_above_, seen_, points_, bins_);
  }

 private:
  static constexpr std::size_t most_points = 256;
  static constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63;

  /// Rises with the value. Both zeros share a key.
  static std::uint64_t key_of(double value) {
    const std::uint64_t bits = bits_of(value);
    return (bits & sign_bit) != 0 ? sign_bit - (bits & ~sign_bit) : sign_bit + bits;
  }

  static double value_of(std::uint64_t key) {
    const std::uint64_t bits = key >= sign_bit ? key - sign_bit : (sign_bit - key) | sign_bit;
    double value = 0;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }

  std::size_t bin_of(double value) const { return (key_of(value) - first_key_) >> shift_; }

  Window bin_edges(std::size_t bin) const {
    const std::uint64_t first = first_key_ + (std::uint64_t{bin} << shift_);
    const std::uint64_t span = std::min((std::uint64_t{1} << shift_) - 1, key_of(seen_.upper) - first);
    return {std::max(value_of(first), seen_.lower), value_of(first + span)};
  }

  /// Each point's place is the count of those below it. For so few, that beats a sort's missed branches.
  std::vector<WeightedValue> sorted_points() const {
    const auto count = static_cast<Index>(points_.size()), length = round_up(count, Doubles::width);
    double values[most_points];
    std::transform(points_.begin(), points_.end(), values, [](const auto& point) { return point.value; });
    std::fill(values + count, values + length, infinity);
    std::vector<WeightedValue> sorted(points_.size(), {0, 0});
    std::uint8_t ties[most_points] = {};
    for (const WeightedValue& point : points_) {
      Doubles others = Doubles::zero();
      for (Index at = 0; at < length; at += Doubles::width)
        others += where_at_most(Doubles::all(point.value), Doubles::load(values + at), Doubles::all(1));
      const Index below = length - static_cast<Index>(others.sum());
      sorted[below + ties[below]++] = point;
    }
    return sorted;
  }

  void add_outside(const double* values, const double* weights, Index count) {
    const Doubles lower = Doubles::all(window_.lower), upper = Doubles::all(window_.upper);
    const Doubles beyond = Doubles::all(infinity);
    Doubles below = Doubles::zero(), next = beyond;
    for (Index at = 0; at < count; at += Doubles::width) {
      const Doubles value = Doubles::load(values + at), weight = Doubles::load(weights + at);
      below += weight - where_at_most(lower, value, weight);
      next = min(
          next, value + where_at_most(value, upper, beyond) + where_at_most(weight, Doubles::zero(), beyond));
    }
    below_ += below.sum();
    next_above_ = std::min(next_above_, -(Doubles::zero() - next).largest());
  }

  void add_inside(const WeightedValue* points, std::size_t count) {
    if (bins_.empty() && points_.size() + count <= most_points) {
      points_.insert(points_.end(), points, points + count);
    } else {
      spill();
      add_to_bins(points, count);
    }
  }

  void spill() {
    if (!bins_.empty()) return;
    bins_.assign(bin_count, 0.0);
    add_to_bins(points_.data(), points_.size());
    points_ = {};
  }

  void add_to_bins(const WeightedValue* points, std::size_t count) {
    Window seen = seen_;
    for (const WeightedValue* point = points; point != points + count; ++point) {
      bins_[bin_of(point->value)] += point->weight;
      seen = {std::min(seen.lower, point->value), std::max(seen.upper, point->value)};
    }
    seen_ = seen;
  }

  Window window_;
  std::uint64_t first_key_ = 0;
  int shift_ = 0;
  double below_ = 0, next_above_ = infinity;
  Window seen_{infinity, -infinity};
  std::vector<WeightedValue> points_;
  std::vector<double> bins_;
};

inline double total_weight(const std::vector<WeightedValue>& points) {
  double total = 0;
  for (const WeightedValue& point : points) total += point.weight;
  return total;
}

/// The first of the sorted `points` whose cumulative weight reaches `rank`, if any does.
inline std::optional<double> sorted_value_at(const std::vector<WeightedValue>& points, double rank) {
  for (const WeightedValue& point : points) {
    rank -= point.weight;
    if (rank <= 0) return point.value;
  }
  return std::nullopt;
}

/// Finds an exact weighted median by narrowing a window a thousandfold with each histogram. Any first window
/// will do; a good guess saves rounds.
class MedianSearch {
 public:
  MedianSearch(double total_weight, Window guess) : half_(0.5 * total_weight), window_(guess) {}

  /// Seven histograms single out any double; the rest allow for wrong guesses.
  static constexpr int most_rounds = 24;

  Window window() const { return window_; }
  bool done() const { return done_; }
  double median() const { return median_; }

  void tell(const Histogram& histogram) {
    const double rank = half_ * (1 - rank_slack) - histogram.below();
    const std::vector<WeightedValue> points = histogram.points();
    const std::optional<double> low = sorted_value_at(points, rank);
    if (rank <= 0) {
      window_ = {-infinity, window_.lower};
    } else if (!low) {
      window_ = {window_.upper, infinity};
    } else if (histogram.exact()) {
      const std::optional<double> high =
          sorted_value_at(points, half_ * (1 + rank_slack) - histogram.below());
      median_ = 0.5 * *low + 0.5 * high.value_or(histogram.next_above());
      done_ = true;
    } else {
      median_ = *low;
      window_ = histogram.range_of(*low);
    }
  }

 private:
  double half_;
  Window window_;
  double median_ = 0;
  bool done_ = false;
};

}  // namespace ahuber::detail
