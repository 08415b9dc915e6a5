#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "ahuber/detail/data/column_transform.hpp"
#include "ahuber/detail/data/matrix_view.hpp"
#include "ahuber/options.hpp"

namespace ahuber::detail {

/// The rows that one process holds: all of them, or one partition.
struct Dataset {
  MatrixView x;
  const double* y = nullptr;
  /// Null for equal weights.
  const double* weights = nullptr;
  /// A cluster code for each row, or null.
  const std::int64_t* groups = nullptr;

  /// Where effects have been partialled out of a dense X, their part of each row's x' A^-1 x; or null.
  const double* partialled_forms = nullptr;

  Index rows() const { return rows_of(x); }
  double weight(Index row) const { return weights != nullptr ? weights[row] : 1.0; }
};

/// Checks the lengths. Empty weights stand for equal ones.
inline Dataset dataset_of(const MatrixView& x, const double* y, Index y_rows, const VectorView& weights) {
  require_rows("y", y_rows, rows_of(x));
  if (weights.size() > 0) require_rows("weights", weights.size(), rows_of(x));
  return {x, y, weights.size() > 0 ? weights.data() : nullptr};
}

/// The coordinates in which the solver works. The working design is [1, (clip(X) - centre) * scale], where
/// each column that nearly depends on others is then replaced by its residual on them.
struct WorkingCoordinates : ColumnTransform {
  bool intercept = true;
  /// The replaced columns, and for each a column of `combinations` that builds it from the unreplaced design.
  std::vector<Index> derived;
  Matrix combinations;

  WorkingCoordinates() = default;
  WorkingCoordinates(bool with_intercept, Bounds limits, Vector centres, Vector scales,
                     std::vector<Index> replaced = {}, Matrix replacements = {})
      : ColumnTransform{std::move(limits), std::move(centres), std::move(scales)},
        intercept(with_intercept),
        derived(std::move(replaced)),
        combinations(std::move(replacements)) {}

  /// Where X's first column sits in the working design.
  Index offset() const { return intercept ? 1 : 0; }
  Index size() const { return centre.size() + offset(); }

  /// Working coefficients as coefficients of the unreplaced design.
  Vector expand(Vector working) const {
    if (derived.empty()) return working;
    const Vector amounts = working(derived);
    working(derived).setZero();
    for (Index k = 0; k < amounts.size(); ++k) working += amounts[k] * combinations.col(k);
    return working;
  }

  /// Changes of the working coefficients, one in each column, as changes of the intercept and the slopes.
  Matrix to_parameters(Matrix changes) const {
    for (auto change : changes.colwise()) {
      if (!derived.empty()) change = expand(change);
      auto slopes = change.tail(scale.size());
      slopes.array() *= scale.array();
      if (intercept) change[0] -= slopes.dot(centre);
    }
    return changes;
  }

  template <class Archive>
  void fields(Archive& archive) {
    archive(intercept, bounds.lower, bounds.upper, centre, scale, derived, combinations);
  }
};

}  // namespace ahuber::detail
