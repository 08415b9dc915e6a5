// Measures, in one pass, what rung_risk.hpp needs to rank the rungs.
#pragma once

#include <cmath>
#include <vector>

#include "ahuber/detail/unpenalized/newton.hpp"
#include "ahuber/detail/unpenalized/tau/rung_risk.hpp"

namespace ahuber::detail {

struct EvidencePass {
  Matrix coefs;
  Vector taus, shifts;
  bool frequency_weights = false;

  /// The rows of `Summary::rungs`.
  enum Sum : std::uint8_t {
    inside_score,
    own,
    mixed,
    own_along_gap,
    mixed_along_gap,
    first_along_gap,
    sum_count
  };

  struct Summary {
    Matrix rungs;
    /// X'Wh, then the sums of w h, w h^2 and v.
    Matrix spread_cross;
    Eigen::Vector3d totals = Eigen::Vector3d::Zero();

    void merge(const Summary& other) {
      rungs += other.rungs;
      spread_cross += other.spread_cross;
      totals += other.totals;
    }
    template <class Archive>
    void fields(Archive& archive) {
      archive(rungs, spread_cross, totals);
    }
  };

  Summary start(Index columns) const {
    return {Matrix::Zero(sum_count, coefs.cols()), Matrix::Zero(columns, 1)};
  }
  PassCost cost(Index columns) const { return {coefs.cols(), columns}; }

  void add(Block& block, Summary& summary) const {
    double* fitted = block.scratch(coefs.cols() + 1);
    block.multiply(coefs, fitted);
    for (Index k = 0; k < coefs.cols(); ++k) add_rung(block, fitted, k, summary.rungs.col(k).data());

    const auto rung = static_cast<Index>(spread_rung(coefs.cols()));
    double* weighted = fitted + coefs.cols() * block.stride;
    const Scorer score(taus[rung]);
    Doubles sum = Doubles::zero(), squares = sum, variance_weight = sum;
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles u =
          score(Doubles::load(block.y + row) - Doubles::load(fitted + rung * block.stride + row));
      const Doubles weight = Doubles::load(block.weights + row), value = weight * u * u;
      value.store(weighted + row);
      sum += value;
      squares += value * u * u;
      variance_weight += frequency_weights ? weight : weight * weight;
    }
    summary.totals += Eigen::Vector3d(sum.sum(), squares.sum(), variance_weight.sum());
    block.add_cross(weighted, summary.spread_cross);
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(coefs, taus, shifts, frequency_weights);
  }

 private:
  struct Scorer {
    Doubles tau, per_tau;

    explicit Scorer(double threshold) : tau(Doubles::all(threshold)), per_tau(Doubles::all(1 / threshold)) {}
    Doubles operator()(Doubles residual) const { return huber_score(residual, tau) * per_tau; }
  };

  void add_rung(const Block& block, const double* fitted, Index k, double* out) const {
    const Scorer first_score(taus[0]), score(taus[k]);
    const Doubles shift = Doubles::all(shifts[k]), least = Doubles::all(std::numeric_limits<double>::min());
    Doubles sums[sum_count];
    unroll<sum_count>([&](int sum) { sums[sum] = Doubles::zero(); });
    for (Index row = 0; row < block.size; row += Doubles::width) {
      const Doubles y = Doubles::load(block.y + row), weight = Doubles::load(block.weights + row);
      const Doubles first_fit = Doubles::load(fitted + row),
                    fit = Doubles::load(fitted + k * block.stride + row);
      const Doubles first = first_score(y - first_fit), u = score(y - fit);
      const Doubles gap = where_at_most(least, weight, (first_fit - fit) * first_score.per_tau - shift);
      const Doubles v = frequency_weights ? weight : weight * weight, v_along_gap = v * gap * gap;
      sums[inside_score] += where_at_most(abs(y - fit), score.tau, weight * u);
      sums[own] += v * u * u;
      sums[mixed] += v * u * first;
      sums[own_along_gap] += v_along_gap * u * u;
      sums[mixed_along_gap] += v_along_gap * u * first;
      sums[first_along_gap] += v_along_gap * first * first;
    }
    unroll<sum_count>([&](int sum) { out[sum] += sums[sum].sum(); });
  }
};

/// Needs two rungs or more.
inline LadderEvidence gather_evidence(UnpenalizedProblem& problem, const std::vector<Solution>& rungs) {
  const auto count = static_cast<Index>(rungs.size());
  const Cholesky& gram = problem.gram->factor;
  const double n = problem.response.n;
  const Index offset = problem.rows.coordinates().offset(), slopes = gram.size() - offset;
  EvidencePass pass{Matrix(gram.size(), count), Vector(count), Vector::Zero(count),
                    problem.response.frequency_weights};
  // In whitened coordinates the first entry is the mean over the rows, and the others are the centred slopes.
  Matrix gaps(gram.size(), count);
  for (Index k = 0; k < count; ++k) {
    pass.coefs.col(k) = rungs[k].coefs;
    pass.taus[k] = rungs[k].tau;
    gaps.col(k) = gram.root_times((rungs[0].coefs - rungs[k].coefs) / rungs[0].tau) / std::sqrt(n);
    if (offset > 0) pass.shifts[k] = gaps(0, k);
  }
  const EvidencePass::Summary sums = problem.rows.run(pass);
  const Vector spread = gram.whiten(sums.spread_cross).tail(slopes) / std::sqrt(n);

  LadderEvidence evidence;
  evidence.weight = n;
  evidence.rows = n * (n / sums.totals[2]);
  evidence.parameters = static_cast<double>(gram.rank());
  evidence.slopes = static_cast<double>(gram.rank() - offset);
  if (offset > 0) evidence.spread = {spread.squaredNorm(), sums.totals[0], sums.totals[1]};
  const double first = sums.rungs(EvidencePass::own, 0);
  evidence.rungs.reserve(rungs.size());
  for (Index k = 0; k < count; ++k) {
    const auto sum = sums.rungs.col(k);
    evidence.rungs.push_back({rungs[k].tau,
                              pass.shifts[k],
                              rungs[k].inside_weight,
                              sum[EvidencePass::inside_score],
                              {sum[EvidencePass::own], sum[EvidencePass::mixed], first},
                              gaps.col(k).tail(slopes).squaredNorm(),
                              {sum[EvidencePass::own_along_gap], sum[EvidencePass::mixed_along_gap],
                               sum[EvidencePass::first_along_gap]},
                              gaps.col(k).tail(slopes).dot(spread)});
  }
  return evidence;
}

}  // namespace ahuber::detail
