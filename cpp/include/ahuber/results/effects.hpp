#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "ahuber/options.hpp"

namespace ahuber {

/// The effects of one absorbed factor.
struct FactorEffects {
  /// The distinct labels, rising.
  std::vector<std::int64_t> levels;
  /// Each level's effect on the mean, and at the Huber minimiser; NaN if its rows have no weight.
  Vector values, huber_values;
  /// The connected part of the panel that each level is in. Effects from different parts cannot be added.
  std::vector<Index> components;
};

/// The absorbed effects of a fit. The first factor carries the level of y: in each connected part of the
/// panel, the others have a weighted mean of zero over the rows fitted.
struct Effects {
  std::vector<FactorEffects> factors;
  /// Rows left out of the fit because each was alone in a level. That level's effect fits the row exactly.
  Index singletons = 0;
  /// The count of independent effects among the rows fitted.
  Index rank = 0;
  /// Changes when the labels do.
  std::uint64_t fingerprint = 0;

  bool empty() const { return factors.empty(); }

  /// The sum of each row's effects.
  Vector of(const Labels& labels) const {
    detail::require(labels.cols() == static_cast<Index>(factors.size()),
                    "absorb needs one column of labels for each absorbed factor");
    Vector sums = Vector::Zero(labels.rows());
    for (Index row = 0; row < labels.rows(); ++row) {
      Index component = 0;
      for (Index k = 0; k < labels.cols(); ++k) {
        const FactorEffects& factor = factors[k];
        const auto found = std::lower_bound(factor.levels.begin(), factor.levels.end(), labels(row, k));
        const Index level = found - factor.levels.begin();
        if (found == factor.levels.end() || *found != labels(row, k) || std::isnan(factor.values[level]))
          refuse("a level that is unseen by the fit, " + std::to_string(labels(row, k)) + ",", row);
        if (k > 0 && factor.components[level] != component)
          refuse("levels that the fit's rows do not connect", row);
        component = factor.components[level];
        sums[row] += factor.values[level];
      }
    }
    return sums;
  }

 private:
  [[noreturn]] static void refuse(const std::string& what, Index row) {
    throw InvalidArgument("absorb has " + what + " at row " + std::to_string(row));
  }
};

}  // namespace ahuber
