#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ahuber/detail/data/sample_size.hpp"
#include "ahuber/detail/rows/initial_scan.hpp"
#include "ahuber/detail/rows/truncation.hpp"
#include "ahuber/detail/stats/apart.hpp"
#include "ahuber/detail/stats/censored_equation.hpp"
#include "ahuber/detail/unpenalized/conditioning.hpp"

namespace ahuber {

/// The most columns of an unpenalised fit, whose Gram matrix then takes 3.2 GB.
inline constexpr Index most_unpenalized_columns = 20000;

namespace detail {

/// What the solver knows of y and the weights.
struct Response {
  /// The sample size, and the total of the normalised weights: the count of weighted rows, or the total of
  /// frequency weights if that is more.
  double n = 0;
  /// Rows of positive weight.
  Index weighted_rows = 0;
  bool frequency_weights = false;
  /// The weight on y's commonest value if that is over a third of it all, and otherwise 0.
  double tied_weight = 0;
  /// The non-zero |y - centre|, rising; binned when they are many.
  std::vector<WeightedValue> magnitudes;
  /// A typical one, and the largest.
  double scale = 1, reach = 1;
  /// The threshold that clips y itself lightly.
  double light_tau = 1;
  std::uint64_t fingerprint = 0;

  void set_tied_weight(double weight) { tied_weight = 3 * weight > n * (1 + rank_slack) ? weight : 0; }
  bool mostly_tied() const { return detail::mostly_tied(n, tied_weight); }
  /// Residuals below this are rounding, so no threshold goes under it.
  double least_tau() const { return std::max(1e-12 * scale, 1e-300); }
};

/// A regression problem, checked and ready for any number of solvers.
struct UnpenalizedProblem {
  PassRunner rows;
  std::shared_ptr<const GramFactor> gram;
  Response response;

  /// Changes when X, y or the weights do.
  std::uint64_t fingerprint() const { return gram->fingerprint + response.fingerprint; }

  /// The residuals of `coefs` as the response of an intercept-only problem.
  UnpenalizedProblem residuals(const Vector& coefs) {
    auto constant = std::make_shared<GramFactor>();
    constant->factor = Cholesky(Matrix::Constant(1, 1, response.n), Vector::Zero(1), rows.pool());
    constant->magnitudes = Vector::Ones(1);
    return {rows.residuals(coefs),
            std::move(constant),
            {response.n,
             response.weighted_rows,
             response.frequency_weights,
             response.tied_weight,
             {},
             response.scale,
             response.reach}};
  }
};

/// All of a problem but its rows and `magnitudes`. A fit keeps it, so that inference need not compute it
/// again.
struct Preparation {
  std::shared_ptr<const GramFactor> gram;
  ResponseScaling scaling;
  Response response;

  /// `rows` must be in the `gram`'s coordinates.
  UnpenalizedProblem with(PassRunner rows) const {
    rows.set_scaling(scaling);
    return {std::move(rows), gram, response};
  }
};

inline void require_few_columns(Index columns) {
  if (columns <= most_unpenalized_columns) return;
  throw TooLarge("X has " + std::to_string(columns) + " columns, and an unpenalised fit takes at most " +
                 std::to_string(most_unpenalized_columns) +
                 ": use fit_penalized, which needs no Gram matrix");
}

inline InitialScan::Summary scan_rows(PassRunner& rows, bool with_columns) {
  InitialScan::Summary scan = rows.run(InitialScan{{}, with_columns});
  require(scan.rows > 0, "X and y have no rows");
  require_usable_total(scan.total_weight);
  require(std::isfinite(scan.y_most - scan.y_least), "y has values so far apart that they overflow");
  return scan;
}

inline Bounds choose_bounds(PassRunner& rows, const InitialScan::Summary& scan, const Truncation& truncate) {
  if (truncate.scales == infinity) return truncate.bounds;
  return robust_scales(rows, scan.rows, scan.total_weight).bounds(truncate.scales);
}

inline WorkingCoordinates choose_coordinates(const InitialScan::Summary& scan, Bounds bounds,
                                             bool intercept) {
  WorkingCoordinates coordinates(intercept, std::move(bounds), scan.centre, scan.spread);
  for (Index col = 0; col < coordinates.centre.size(); ++col) {
    const double centre = coordinates.clip(scan.centre[col], col);
    double spread = scan.spread[col];
    if (!coordinates.bounds.empty())
      spread = std::min(spread, coordinates.bounds.upper[col] - coordinates.bounds.lower[col]);
    coordinates.centre[col] = intercept ? centre : 0;
    coordinates.scale[col] = scale_for(intercept ? spread : spread + std::abs(centre));
  }
  return coordinates;
}

/// Sets the rows' scaling from the scan, and returns the pass that completes `response`.
inline ResponsePass scale_response(PassRunner& rows, const InitialScan::Summary& scan, WeightType type,
                                   Response& response) {
  response.weighted_rows = scan.weighted_rows;
  response.n = sample_size(scan.weighted_rows, scan.total_weight, type);
  response.frequency_weights = type == WeightType::frequency;
  const double centre = rows.coordinates().intercept ? scan.y_centre : 0;
  rows.set_scaling({centre, response.n / scan.total_weight, false, {}});
  const double reach = std::max(scan.y_most - centre, centre - scan.y_least);
  response.scale = response.reach = reach > 0 ? reach : (centre != 0 ? std::abs(centre) : 1.0);
  const double least = std::max(std::min(scan.y_spread, reach) * 1e-4, std::numeric_limits<double>::min());
  return {{least, std::max(reach, least)},
          {scan.votes.first.value - centre, scan.votes.second.value - centre}};
}

inline void complete_response(const ResponsePass::Summary& summary, Response& response) {
  response.fingerprint = summary.fingerprint;
  response.set_tied_weight(summary.tied_weights.maxCoeff());
  response.magnitudes = summary.magnitudes.points();
  response.light_tau = censored_root(response.magnitudes, light_level);
  response.scale =
      sorted_value_at(response.magnitudes, 0.25 * total_weight(response.magnitudes)).value_or(response.scale);
}

/// Checks the data and describes it in two rounds; truncation and ill-conditioning take more. The same data
/// and options give the same coordinates, bit for bit. `options.weights` is not read: the rows hold the
/// weights.
inline UnpenalizedProblem prepare_problem(PassRunner rows, const CommonOptions& options) {
  require_few_columns(cols_of(rows.data().x));
  const InitialScan::Summary scan = scan_rows(rows, true);
  rows.set_coordinates(
      choose_coordinates(scan, choose_bounds(rows, scan, options.truncate), options.fit_intercept));
  require(rows.columns() > 0, "X has no columns and fit_intercept is false, so there is nothing to fit");
  Response response;
  const ResponsePass response_pass = scale_response(rows, scan, options.weight_type, response);
  const bool sparse = std::holds_alternative<SparseView>(rows.data().x);
  const Precision precision = sparse ? Precision::full : first_precision(scan.weighted_rows, rows.columns());
  auto [products, summary] = rows.run(Both<GramPass, ResponsePass>{{precision, true}, response_pass});
  complete_response(summary, response);
  auto gram = std::make_shared<GramFactor>(
      GramFactorBuilder(rows, response.n, precision, std::move(products)).build());
  return {std::move(rows), std::move(gram), std::move(response)};
}

/// Fills in the `response` of a problem whose design is already prepared.
inline void describe_response(UnpenalizedProblem& problem, WeightType type) {
  const InitialScan::Summary scan = scan_rows(problem.rows, false);
  complete_response(problem.rows.run(scale_response(problem.rows, scan, type, problem.response)),
                    problem.response);
}

/// Another y on the design and weights of a prepared problem in memory. Several threads may call it at once.
inline UnpenalizedProblem with_response(const UnpenalizedProblem& prepared, const double* y,
                                        WeightType type) {
  UnpenalizedProblem other{prepared.rows.with_response(y, prepared.rows.data().weights), prepared.gram, {}};
  describe_response(other, type);
  return other;
}

}  // namespace detail
}  // namespace ahuber
