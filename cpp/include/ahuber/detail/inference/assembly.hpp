// From a prepared problem and its fit to an `Inference` in the input's units.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "ahuber/detail/inference/sandwich.hpp"
#include "ahuber/detail/unpenalized/fit_problem.hpp"
#include "ahuber/results/inference.hpp"

namespace ahuber::detail {

class InferenceAssembly {
 public:
  InferenceAssembly(UnpenalizedProblem& problem, const Fit& fit, const InferenceOptions& options,
                    Dependence dependence)
      : problem_(problem),
        coordinates_(problem.rows.coordinates()),
        fit_(fit),
        options_(options),
        dependence_(std::move(dependence)),
        metric_(problem),
        size_(problem.gram->factor.size()) {}

  Inference assemble(Target target) && {
    const bool for_mean = target == Target::mean, by_default_rule = fit_.route != Route::none;
    result_.intercept = coordinates_.intercept;
    result_.bounds = coordinates_.bounds;
    result_.tau = fit_.tau;
    result_.absorbed = problem_.gram->effects != nullptr;
    leading_.setZero(size_, LinearForms::leading);
    leading_.col(LinearForms::estimate) = leading_.col(LinearForms::centre) =
        for_mean ? parameters(fit_.intercept, fit_.coef) : parameters(fit_.huber_intercept, fit_.huber_coef);
    describe_estimate(for_mean, for_mean && by_default_rule && fit_.working.took_mean_step);
    if (for_mean && !by_default_rule) describe_light_fit();

    LinearForms& forms = result_.forms;
    for (Index block = 0; block < LinearForms::blocks; ++block) forms.widths[block] = blocks_[block].cols();
    forms.values.resize(size_, forms.first(LinearForms::blocks));
    forms.values.leftCols(LinearForms::leading) = leading_;
    Index first = LinearForms::leading;
    for (const Matrix& block : blocks_) {
      if (block.size() > 0) forms.values.middleCols(first, block.cols()) = block;
      first += block.cols();
    }
    if (!forms.values.allFinite())
      throw NoInference("y is so large beside X that the standard errors overflow");
    return std::move(result_);
  }

 private:
  /// Errors in the coefficients below this cosine are far below the standard errors.
  static constexpr double enough_optimality = 1e-6;
  /// Scores further apart in size than this would underflow when squared in single precision.
  static constexpr double most_single_range = 1e9;

  Vector parameters(double intercept, const Vector& slopes) const {
    Vector all = Vector::Constant(size_, intercept);
    all.tail(slopes.size()) = slopes;
    return all;
  }

  Matrix in_input_units(Matrix changes, double unit) const {
    changes = coordinates_.to_parameters(std::move(changes));
    changes *= unit;
    return changes;
  }

  void set_skew(const Sandwich::Covariance& found, double unit) {
    leading_.col(LinearForms::skew) = in_input_units(found.skew, unit);
    leading_.col(LinearForms::design_skew) = in_input_units(found.design_skew, unit);
  }

  Solution refit(Threshold threshold, double start_tau) {
    constexpr double tolerance = 1e-10;
    Solution solution =
        solve(problem_, threshold, {tolerance, 1000 + 10 * size_}, fit_.working.huber, start_tau);
    if (!(solution.optimality <= enough_optimality))
      throw NoInference("the solver does not converge at this tau; use a larger one");
    return solution;
  }

  void describe_estimate(bool for_mean, bool with_skew) {
    const bool solved = fit_.optimality <= enough_optimality;
    const Vector coefs = solved ? fit_.working.huber : refit(Threshold::fixed(fit_.tau), fit_.tau).coefs;
    Scores scores = scores_of(problem_, coefs, fit_.tau, for_mean ? &fit_.working : nullptr);
    // Six digits serve the default. At a given tau, the errors equal other software's to rounding.
    if (fit_.route != Route::none && scores.level_unit < most_single_range * fit_.tau)
      scores.precision = problem_.gram->precision;
    Sandwich sandwich(problem_, metric_, scores, fit_.working.pooling, options_.covariance, dependence_);
    Sandwich::Covariance found = sandwich.covariance(options_, with_skew);
    blocks_[LinearForms::root] = in_input_units(std::move(found.root), sandwich.unit());
    if (for_mean && fit_.working.possible_bias.size() > 0)
      add_to_root(fit_.working.possible_bias.head(size_), 1);
    set_skew(found, sandwich.unit());
    result_.forms.degrees_of_freedom = found.degrees_of_freedom;
    result_.clusters = found.clusters;
    result_.lags = found.lags;
    result_.pinned_rows = sandwich.pinned_rows();
    if (found.deviations.size() > 0) {
      result_.replicates = in_input_units(std::move(found.deviations), sandwich.unit());
      result_.replicates.colwise() += leading_.col(LinearForms::estimate);
    }
    const double noise = sandwich.noise() * sandwich.unit();
    if (!describe_model(sandwich, noise) && options_.covariance == CovarianceType::hc3)
      borrow_from_light_fit(sandwich, noise);
  }

  /// Where all of a small group but one row is clipped, that row sets its fitted value, and the sandwich
  /// takes tau for the size of its noise. Such fitted values are medians, and get pi / 2 times the variance
  /// that they have in the light fit.
  void borrow_from_light_fit(Sandwich& clipped, double noise) {
    constexpr double median_error = 1.2533;
    const Solution light = light_fit();
    Sandwich sandwich(problem_, metric_, scores_of(problem_, light.coefs, light.tau, nullptr),
                      fit_.working.pooling, CovarianceType::hc3, dependence_);
    ThreadPool& pool = problem_.rows.pool();
    const Matrix light_root = sandwich.covariance(options_, false).root;
    // Rows that are alone in the light fit too have their stand-in already.
    const Matrix pinned = (clipped.pinned_gram() - sandwich.pinned_gram()).selfadjointView<Eigen::Upper>();
    add_to_root(product(clipped.hessian().inverse(pool), product(pinned, light_root, pool), pool),
                median_error * sandwich.unit());
    result_.pinned_rows = sandwich.pinned_rows();
    describe_model(sandwich, noise);
  }

  void add_to_root(const Matrix& changes, double unit) {
    Matrix& root = blocks_[LinearForms::root];
    root.conservativeResize(size_, root.cols() + changes.cols());
    root.rightCols(changes.cols()) = in_input_units(changes, unit);
  }

  /// It clips only a row that holds over half the sum of squares, and never more than the fit did.
  Solution light_fit() {
    const double z = feasible_z(problem_, light_level);
    // The root for y itself is seldom below that for the residuals, and Newton steps fall faster than they
    // rise.
    const Solution light = refit(Threshold::censored(z), problem_.response.light_tau);
    return light.tau < fit_.tau ? refit(Threshold::fixed(fit_.tau), fit_.tau) : light;
  }

  /// The published rules clip more than an interval for the mean can allow for, so it also reaches as far as
  /// that of the light fit.
  void describe_light_fit() {
    const Solution light = light_fit();
    CovarianceType type = options_.covariance;
    if (type == CovarianceType::bootstrap)
      type = dependence_.clusters.empty() ? CovarianceType::hc3 : CovarianceType::cluster;
    Sandwich sandwich(problem_, metric_, scores_of(problem_, light.coefs, light.tau, nullptr),
                      fit_.working.pooling, type, dependence_);
    Sandwich::Covariance found = sandwich.covariance(options_, true);
    const Coefficients centre(problem_, light.coefs);
    leading_.col(LinearForms::centre) = parameters(centre.intercept, centre.coef);
    set_skew(found, sandwich.unit());
    blocks_[LinearForms::light_root] = in_input_units(std::move(found.root), sandwich.unit());
  }

  /// Finds the weak and the aliased parameters. Returns whether the sandwich sees enough of each weak one.
  bool describe_model(Sandwich& sandwich, double noise) {
    blocks_[LinearForms::model_root] = noise * sandwich.model_root();
    find_null_directions(sandwich, noise);
    const std::vector<Index> suspects = sandwich.suspects();
    const auto [degrees, visible] =
        suspects.empty() ? std::pair<Vector, Vector>() : sandwich.support(suspects);
    std::vector<Index> weak;
    for (Index k = 0; k < degrees.size(); ++k) {
      if (is_weak(degrees[k], visible[k], result_.forms.degrees_of_freedom)) weak.push_back(k);
    }
    Matrix& errors = blocks_[LinearForms::weak].setZero(size_, static_cast<Index>(weak.size()));
    for (Index k = 0; k < errors.cols(); ++k) {
      const Index parameter = suspects[weak[k]];
      errors(parameter, k) = noise * sandwich.model_errors()[parameter];
    }
    result_.forms.weak_degrees = degrees(weak);
    result_.forms.weak_visible = visible(weak).cwiseMin(1.0);
    return (result_.forms.weak_visible.array() >= enough_visible).all();
  }

  /// An aliased column less its projection on the others, at about the size of a standard error. A constant
  /// column is as good as left out, so it leaves the intercept determined.
  void find_null_directions(const Sandwich& sandwich, double noise) {
    const Matrix& hessian = sandwich.hessian_matrix();
    std::vector<Vector> directions;
    result_.held.clear();
    for (Index col = 0; col < size_; ++col) {
      if (!sandwich.hessian().skipped(col)) continue;
      if (hessian(col, col) == 0 && coordinates_.intercept && coordinates_.centre[col - 1] != 0) {
        result_.held.push_back(col);
        continue;
      }
      Vector products = hessian.row(col).transpose();
      products.head(col) = hessian.col(col).head(col);
      const double length = hessian(col, col) > 0 ? std::sqrt(hessian(col, col)) : 1;
      directions.emplace_back((Vector::Unit(size_, col) - sandwich.hessian().solve(products)) / length);
      problem_.rows.pool().poll();
    }
    Matrix& null = blocks_[LinearForms::null] = Matrix(size_, directions.size());
    for (Index k = 0; k < null.cols(); ++k) null.col(k) = directions[k];
    null = in_input_units(std::move(null), noise);
  }

  UnpenalizedProblem& problem_;
  const WorkingCoordinates& coordinates_;
  const Fit& fit_;
  const InferenceOptions& options_;
  Dependence dependence_;
  SlopeMetric metric_;
  Index size_;
  Matrix leading_;
  std::array<Matrix, LinearForms::blocks> blocks_;
  Inference result_;
};

}  // namespace ahuber::detail
