// From a vector of effects to one value for each of the caller's levels.
#pragma once

#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "ahuber/detail/unpenalized/absorbed.hpp"
#include "ahuber/results/effects.hpp"

namespace ahuber::detail {

/// A hash of which kept rows share a level.
inline std::uint64_t fingerprint(const EffectLayout& layout) {
  std::uint64_t total = 0;
  for (const std::vector<Code>& slots : layout.row_slots) {
    total *= 3;
    for (Index row = 0; row < layout.rows(); ++row) total += hash_at(slots[row], layout.source_rows[row]);
  }
  return total;
}

class LevelEffects {
 public:
  explicit LevelEffects(const AbsorbedRows& rows)
      : rows_(rows), layout_(rows.layout()), shares_(rows.system().level_weights()) {
    blank_ = {{}, static_cast<Index>(layout_.singletons.size()), rows.system().rank(), fingerprint(layout_)};
    std::vector<Index> firsts{0};
    for (const EffectLayout::Factor& factor : layout_.factors)
      firsts.push_back(firsts.back() + factor.level_count());
    Components parts(firsts.back());
    for (std::size_t k = 1; k < layout_.factors.size(); ++k) {
      for (Index row = 0; row < rows.data().rows(); ++row) {
        if (rows.data().weight(row) > 0)
          parts.connect(layout_.factors[0].codes[row], firsts[k] + layout_.factors[k].codes[row]);
      }
    }
    for (std::size_t k = 0; k < layout_.factors.size(); ++k) {
      FactorEffects& factor =
          blank_.factors.emplace_back(FactorEffects{layout_.factors[k].levels, {}, {}, {}});
      for (Index node = firsts[k]; node < firsts[k + 1]; ++node)
        factor.components.push_back(parts.root(node));
    }
  }

  /// Everything but the values.
  const Effects& blank() const { return blank_; }

  /// Sets the `field` of each factor, for the response `y` and the slopes `coef`.
  void fill(Effects& out, Vector FactorEffects::* field, const Vector& effects, const double* y,
            const Vector& coef) const {
    for (std::size_t k = 0; k < out.factors.size(); ++k) {
      const std::vector<Code>& slots = layout_.factors[k].slots;
      out.factors[k].*field = Vector::NullaryExpr(static_cast<Index>(slots.size()), [&](Index level) {
        return slots[level] >= 0 ? effects[slots[level]] : std::numeric_limits<double>::quiet_NaN();
      });
    }
    for (std::size_t k = 1; k < out.factors.size(); ++k)
      centre(k, out.factors[k].*field, out.factors[0].*field);
    const Vector terms = rows_.singleton_terms(coef);
    // In reverse, each finds its other levels either known, or seen nowhere else.
    for (auto singleton = layout_.singletons.rbegin(); singleton != layout_.singletons.rend(); ++singleton) {
      const auto effect = [&](std::size_t k) -> double& {
        return (out.factors[k].*field)[layout_.factors[k].codes[singleton->row]];
      };
      double rest = y[singleton->row] - terms[singleton->row];
      for (std::size_t k = 0; k < out.factors.size(); ++k) {
        if (std::isnan(effect(k))) effect(k) = 0;
        rest -= effect(k);
      }
      effect(singleton->factor) += rest;
    }
  }

 private:
  /// Moves the mean of factor `k`, in each connected part, to the first factor.
  void centre(std::size_t k, Vector& values, Vector& first) const {
    // A part is numbered by its first level of the first factor.
    Vector means = Vector::Zero(first.size()), totals = means;
    const std::vector<Code>& slots = layout_.factors[k].slots;
    const std::vector<Index>& parts = blank_.factors[k].components;
    for (Index level = 0; level < values.size(); ++level) {
      if (slots[level] < 0) continue;
      totals[parts[level]] += shares_[slots[level]];
      means[parts[level]] +=
          shares_[slots[level]] / totals[parts[level]] * (values[level] - means[parts[level]]);
    }
    for (Index level = 0; level < values.size(); ++level) {
      if (slots[level] >= 0) values[level] -= means[parts[level]];
    }
    first += means(blank_.factors[0].components);
  }

  const AbsorbedRows& rows_;
  const EffectLayout& layout_;
  /// The weight in each slot.
  Vector shares_;
  Effects blank_;
};

}  // namespace ahuber::detail
