// Inference with absorbed effects, by Frisch, Waugh and Lovell's theorem: the slopes' sandwich is that of an
// ordinary fit on the columns less the effects, if those are fitted with the Hessian's weights.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "ahuber/detail/inference/dependence.hpp"
#include "ahuber/detail/rows/absorbed_design.hpp"

namespace ahuber::detail {

/// Rows with no effects, which have the same residuals at the same slopes as an absorbed fit.
class PartialledRows {
 public:
  PartialledRows(UnpenalizedProblem& problem, const Scores& scores, bool with_leverages)
      : x_(copy_of(dynamic_cast<const AbsorbedDesign&>(problem.rows.design()).x, problem.rows.pool())),
        y_(problem.rows.residual_vector(scores.coefs.col(0))),
        rows_(partial_out(problem, scores, with_leverages), problem.rows.pool()) {
    rows_.set_coordinates({false, {}, Vector::Zero(x_.cols()), Vector::Ones(x_.cols())});
    rows_.set_scaling(problem.rows.scaling());
  }
  PartialledRows(const PartialledRows&) = delete;
  PartialledRows& operator=(const PartialledRows&) = delete;
  ~PartialledRows() = default;

  PassRunner& rows() { return rows_; }

 private:
  static Matrix copy_of(const Matrix& x, ThreadPool& pool) {
    Matrix copy(x.rows(), x.cols());
    pool.run(x.cols(), [&](Index col, int) { copy.col(col) = x.col(col); }, x.rows() > parallel_rows);
    return copy;
  }

  Dataset partial_out(const UnpenalizedProblem& problem, const Scores& scores, bool with_leverages) {
    // A level with no row inside tau still needs a centre.
    constexpr double damping = 1e-9;
    const EffectSystem& plain = problem.gram->effects->system;
    const HuberLoss loss{scores.tau};
    Vector curvatures = plain.weights();
    bool clipped = false;
    for (Index row = 0; row < y_.size(); ++row) {
      if (loss.curvature(y_[row]) > 0) continue;
      curvatures[row] *= damping * loss.irls_weight(y_[row]);
      clipped = true;
    }
    if (clipped) {
      ThreadPool& pool = problem.rows.pool();
      EffectBlock hessian{{plain.layout(), std::move(curvatures), pool}, {}};
      hessian.partial_out(x_, 2, pool);
      if (with_leverages) forms_ = hessian.system.leverage_forms();
    } else if (with_leverages) {
      forms_ = plain.leverage_forms();
    }
    for (Index col = 0; col < x_.cols(); ++col) y_ += scores.coefs(col, 0) * x_.col(col).head(y_.size());
    Dataset data{DenseView<double>{x_.data(), y_.size(), x_.cols(), 1, x_.rows()}, y_.data(),
                 problem.rows.data().weights};
    data.partialled_forms = with_leverages ? forms_.data() : nullptr;
    return data;
  }

  Matrix x_;
  Vector y_, forms_;
  PassRunner rows_;
};

/// Null for a problem with no effects.
inline std::unique_ptr<PartialledRows> partial_out_effects(UnpenalizedProblem& problem, const Scores& scores,
                                                           bool with_leverages) {
  return problem.gram->effects ? std::make_unique<PartialledRows>(problem, scores, with_leverages) : nullptr;
}

/// The same scores for the first `slopes` coefficients alone. A shift of the level moves none of them.
inline Scores of_slopes(Scores scores, Index slopes) {
  if (slopes == scores.coefs.rows()) return scores;
  scores.coefs = scores.coefs.topRows(slopes).eval();
  if (scores.correction == Correction::level) scores.correction = Correction::none;
  return scores;
}

inline Pooling of_slopes(Pooling pooling, Index slopes) {
  for (Vector* coefs : {&pooling.share, &pooling.own, &pooling.direction, &pooling.tilt})
    coefs->conservativeResize(std::min(slopes, coefs->size()));
  return pooling;
}

/// The effects that cluster errors do not count. As in fixest, they count a constant, and the further levels
/// of each factor that is nested in no way of clustering.
inline Index nested_effects(const EffectSystem& system, const std::vector<Clusters>& clusters) {
  const EffectLayout& layout = system.layout();
  Index counted = 1;
  for (const std::vector<Code>& slots : layout.row_slots) {
    const auto [first, last] = std::minmax_element(slots.begin(), slots.end());
    const auto holds_factor = [&, least = *first, most = *last](const Clusters& way) {
      const std::int64_t* codes = way.codes;
      std::vector<std::int64_t> seen(most - least + 1, -1);
      for (Index row = 0; row < layout.rows(); ++row) {
        const std::int64_t before = std::exchange(seen[slots[row] - least], codes[row]);
        if (before >= 0 && before != codes[row]) return false;
      }
      return true;
    };
    if (std::none_of(clusters.begin(), clusters.end(), holds_factor)) counted += *last - *first;
  }
  return std::max<Index>(system.rank() - counted, 0);
}

}  // namespace ahuber::detail
