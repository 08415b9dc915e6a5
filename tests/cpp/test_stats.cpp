// Order statistics against sorting, and roots against the equations that they solve.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "ahuber/detail/stats/distributions.hpp"
#include "ahuber/detail/stats/weighted_sample.hpp"

namespace stats_tests {

using namespace ahuber;
using namespace ahuber::detail;

/// Skewed, heavy-tailed values with whole weights, some of them zero, and the same as repeated values.
struct Sample {
  Vector values, counts, shares;
  std::vector<double> repeated;

  explicit Sample(Index rows, double rounding = 0) : values(Vector::Zero(padded(rows))), counts(values) {
    for (Index row = 0; row < rows; ++row) {
      const double value = std::pow(std::fmod(0.618034 * static_cast<double>(row + 1), 1), -0.7) - 2;
      values[row] = rounding > 0 ? std::round(value / rounding) : value;
      counts[row] = static_cast<double>((row + 1) % 4);
      repeated.insert(repeated.end(), static_cast<std::size_t>(counts[row]), values[row]);
    }
    shares = counts / n();
    std::sort(repeated.begin(), repeated.end());
  }

  double n() const { return static_cast<double>(repeated.size()); }
  double median() const {
    return 0.5 * (repeated[repeated.size() / 2] + repeated[(repeated.size() - 1) / 2]);
  }
  WeightedSample weighted() const { return {values, shares}; }

  double level_at(double centre, double tau) const {
    double level = 0;
    for (const double value : repeated) level += std::min(square((value - centre) / tau), 1.0);
    return level;
  }
  double score_at(double centre, double tau) const {
    double score = 0;
    for (const double value : repeated) score += std::clamp(value - centre, -tau, tau);
    return score / tau;
  }
};

TEST_CASE("both weighted medians are that of the repeated values") {
  for (const Index rows : {1, 2, 3, 4, 50, 51, 3000}) {
    for (const double rounding : {0.0, 0.5}) {
      const Sample sample(rows, rounding);
      CHECK(sample.weighted().median() == sample.median());
      for (const Window guess : {Window{}, Window{5, 6}, Window{-9, -8}}) {
        MedianSearch search(sample.n(), guess);
        for (int round = 0; round < MedianSearch::most_rounds && !search.done(); ++round) {
          const Index split = sample.values.size() / (2 * line_padding) * line_padding;
          Histogram first(search.window()), second(search.window());
          first.add(sample.values.data(), sample.counts.data(), split);
          second.add(&sample.values[split], &sample.counts[split], sample.values.size() - split);
          first.merge(second);
          search.tell(first);
        }
        CHECK(search.done());
        CHECK(search.median() == sample.median());
      }
    }
  }
}

TEST_CASE("a histogram accounts for the weight below, in and above its window") {
  const Sample sample(3000);
  const auto rank_of = [&](double value) {
    return std::upper_bound(sample.repeated.begin(), sample.repeated.end(), value);
  };
  Histogram histogram({-0.5, 3});
  histogram.add(sample.values.data(), sample.counts.data(), sample.values.size());
  CHECK_FALSE(histogram.exact());
  CHECK(histogram.below() == rank_of(-0.5) - sample.repeated.begin());
  CHECK(total_weight(histogram.points()) == rank_of(3) - rank_of(-0.5));
  CHECK(histogram.next_above() == *rank_of(3));
}

TEST_CASE("the robust scale can leave out the tied values") {
  const Vector values = (Vector(8) << 1, 1, 1, 1, 1, 3, -3, 9).finished(),
               shares = Vector::Constant(8, 0.125);
  CHECK(WeightedSample(values, shares).robust_scale(1) == 0);
  CHECK(WeightedSample(values, shares).robust_scale(1, true) == doctest::Approx(4 / normal_mad));
}

TEST_CASE("every solver of the censored equation solves it") {
  const Sample sample(501);
  const WeightedSample weighted = sample.weighted();
  std::vector<WeightedValue> magnitudes;
  for (const double value : sample.repeated) magnitudes.push_back({std::abs(value), 1});
  std::sort(magnitudes.begin(), magnitudes.end(),
            [](const auto& a, const auto& b) { return a.value < b.value; });
  for (const double z : {0.5, 2.0, 7.3, 300.0}) {
    CHECK(sample.level_at(0, censored_root(magnitudes, z)) == doctest::Approx(z).epsilon(1e-12));
    const double mean = weighted.censored_mean(z / sample.n()),
                 tau = weighted.censored_tau(mean, z / sample.n());
    CHECK(sample.level_at(mean, tau) == doctest::Approx(z).epsilon(1e-12));
    CHECK(std::abs(sample.score_at(mean, tau)) < 1e-10);
    CHECK(weighted.location(tau, 40) == doctest::Approx(mean).epsilon(1e-10));
  }
  CHECK(censored_root({{1, 5}, {1e300, 1}}, 2) == doctest::Approx(std::sqrt(5)));
}

TEST_CASE("z is held where the censored equation has a useful root") {
  CHECK(feasible_z(7, 1000, 499, 990) == 7);
  CHECK(feasible_z(7, 12, 0, 6) == 3);
  CHECK(feasible_z(7, 1000, 970, 990) == doctest::Approx(3));
  CHECK(feasible_z(70, 1000, 970, 990, 40) == 15);
  CHECK(feasible_z(7, 1000, 999, 990) == 0.5);
}

TEST_CASE("sentinels are up to log n values that stand far above the next") {
  CHECK(find_sentinels({{90, 1}, {9, 1}, {8, 1}}, 100, 0).count == 0);
  CHECK(find_sentinels({{1e6, 1}, {900, 3}, {6, 1}}, 100, 0).count == 4);
  CHECK(find_sentinels({{1e6, 1}, {900, 4}, {6, 1}}, 100, 0).least == 1e6);
  CHECK(find_sentinels({{900, 3}, {0, 97}}, 100, 97).count == 0);
}

TEST_CASE("the mean step leaves sentinels at the fit's cap") {
  Sample sample(501), capped(501);
  const double n = sample.n();
  CHECK(sample.weighted().light_mean(n, 0, 3) == sample.weighted().censored_mean(2 / n));
  // Their weights add up to 6, just under log n.
  sample.values.head(3) << 1e90, -1e9, 1e9;
  capped.values.head(3) << 3, -3, 3;
  CHECK(sample.weighted().sentinels(n, 0).count == doctest::Approx(6));
  CHECK(sample.weighted().light_mean(n, 0, 3) == capped.weighted().censored_mean(2 / n));
}

TEST_CASE("log gamma and the F quantiles match the library's and the tables'") {
  for (const double x : {0.5, 1.0, 7.25, 1e4})
    CHECK(log_gamma(x) == doctest::Approx(std::lgamma(x)).epsilon(1e-13));
  CHECK(std::sqrt(FDistribution(1, 10).inverse_tail(0.05)) == doctest::Approx(2.228139));
  for (const double probability : {1e-12, 0.05, 0.9}) {
    const FDistribution law(3, 4.5);
    CHECK(law.tail(law.inverse_tail(probability)) / probability == doctest::Approx(1).epsilon(1e-7));
  }
}

}  // namespace stats_tests
