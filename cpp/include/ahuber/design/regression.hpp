#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ahuber/design/geometry.hpp"
#include "ahuber/design/survey.hpp"
#include "ahuber/design/truncation.hpp"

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
  std::uint64_t fingerprint = 0;

  bool mostly_tied() const { return tied_weight >= 0.5 * n * (1 - rank_slack); }
  /// Residuals below this are rounding, so no threshold goes under it.
  double least_tau() const { return std::max(1e-12 * scale, 1e-300); }
};

/// A regression problem, checked and ready for any number of solvers.
struct Regression {
  Rows rows;
  std::shared_ptr<const Geometry> geometry;
  Response response;

  /// Changes when X, y or the weights do.
  std::uint64_t fingerprint() const { return geometry->fingerprint + 5 * response.fingerprint; }

  /// The residuals of `coefs` as the response of an intercept-only problem.
  Regression residuals(const Vector& coefs) {
    auto constant = std::make_shared<Geometry>();
    constant->gram = Cholesky(Matrix::Constant(1, 1, response.n), Vector::Zero(1), rows.team());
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

inline void require_few_columns(Index columns) {
  if (columns <= most_unpenalized_columns) return;
  throw TooLarge("X has " + std::to_string(columns) + " columns, and an unpenalised fit takes at most " +
                 std::to_string(most_unpenalized_columns) +
                 ": use fit_penalized, which needs no Gram matrix");
}

inline Survey::Summary survey_rows(Rows& rows, bool with_columns) {
  Survey::Summary survey = rows.run(Survey{{}, with_columns});
  require(survey.rows > 0, "X and y have no rows");
  require(survey.weighted_rows > 0, "weights are all zero");
  require(survey.total_weight < 1e300 && survey.total_weight > 1e-290,
          "weights are too large or too small to add up");
  require(std::isfinite(survey.y_most - survey.y_least), "y has values so far apart that they overflow");
  return survey;
}

inline Bounds choose_bounds(Rows& rows, const Survey::Summary& survey, const Truncation& truncate) {
  if (truncate.scales == infinity) return truncate.bounds;
  return robust_scales(rows, survey.rows, survey.total_weight).bounds(truncate.scales);
}

inline Basis choose_basis(const Survey::Summary& survey, Bounds bounds, bool intercept) {
  Basis basis{intercept, std::move(bounds), survey.centre, survey.spread, {}, {}};
  for (Index col = 0; col < basis.centre.size(); ++col) {
    const double centre = basis.clip(survey.centre[col], col);
    double spread = survey.spread[col];
    if (!basis.bounds.empty()) spread = std::min(spread, basis.bounds.upper[col] - basis.bounds.lower[col]);
    basis.centre[col] = intercept ? centre : 0;
    basis.scale[col] = scale_for(intercept ? spread : spread + std::abs(centre));
  }
  return basis;
}

/// Sets the rows' frame from the survey, and returns the pass that completes `response`.
inline ResponsePass frame_response(Rows& rows, const Survey::Summary& survey, WeightType type,
                                   Response& response) {
  response.weighted_rows = survey.weighted_rows;
  response.n = static_cast<double>(survey.weighted_rows);
  response.frequency_weights = type == WeightType::frequency;
  if (response.frequency_weights) response.n = std::max(response.n, survey.total_weight);
  const double centre = rows.basis().intercept ? survey.y_centre : 0;
  rows.set_frame({centre, response.n / survey.total_weight, false, {}});
  const double reach = std::max(survey.y_most - centre, centre - survey.y_least);
  response.scale = response.reach = reach > 0 ? reach : (centre != 0 ? std::abs(centre) : 1.0);
  const double least = std::max(std::min(survey.y_spread, reach) * 1e-4, std::numeric_limits<double>::min());
  return {{least, std::max(reach, least)},
          {survey.votes.first.value - centre, survey.votes.second.value - centre}};
}

inline void complete_response(const ResponsePass::Summary& summary, Response& response) {
  response.fingerprint = summary.fingerprint;
  const double tied = summary.tied_weights.maxCoeff();
  if (3 * tied > response.n * (1 + rank_slack)) response.tied_weight = tied;
  response.magnitudes = summary.magnitudes.points();
  response.scale =
      sorted_value_at(response.magnitudes, 0.25 * total_weight(response.magnitudes)).value_or(response.scale);
}

/// Checks the data and describes it in two rounds; truncation and ill-conditioning take more. The same data
/// and options give the same basis, bit for bit. `options.weights` is not read: the rows hold the weights.
inline Regression prepare_regression(Rows rows, const CommonOptions& options) {
  require_few_columns(cols_of(rows.data().x));
  const Survey::Summary survey = survey_rows(rows, true);
  rows.set_basis(choose_basis(survey, choose_bounds(rows, survey, options.truncate), options.fit_intercept));
  require(rows.columns() > 0, "X has no columns and fit_intercept is false, so there is nothing to fit");
  Response response;
  const ResponsePass response_pass = frame_response(rows, survey, options.weight_type, response);
  const bool sparse = std::holds_alternative<SparseView>(rows.data().x);
  const Precision precision =
      sparse ? Precision::full : first_precision(survey.weighted_rows, rows.columns());
  auto [gram, scan] = rows.run(Both<GramPass, ResponsePass>{{precision, rows.columns()}, response_pass});
  complete_response(scan, response);
  auto geometry =
      std::make_shared<Geometry>(GeometryBuilder(rows, response.n, precision, std::move(gram)).build());
  return {std::move(rows), std::move(geometry), std::move(response)};
}

/// Another y on the design and weights of a prepared problem in memory. Several threads may call it at once.
inline Regression with_response(const Regression& prepared, const double* y, WeightType type) {
  Regression other{prepared.rows.with_response(y, prepared.rows.data().weights), prepared.geometry, {}};
  const Survey::Summary survey = survey_rows(other.rows, false);
  complete_response(other.rows.run(frame_response(other.rows, survey, type, other.response)), other.response);
  return other;
}

}  // namespace detail
}  // namespace ahuber
