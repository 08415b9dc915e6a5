// From a prepared problem and its fit to an `Inference`.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "ahuber/detail/inference/bootstrap.hpp"
#include "ahuber/detail/inference/dependence.hpp"
#include "ahuber/detail/unpenalized/fit_problem.hpp"
#include "ahuber/results/inference.hpp"

namespace ahuber::detail {

/// "column 'age'", or "columns x3, x7 and 12 more".
inline std::string name_columns(const std::vector<Index>& columns, const std::vector<std::string>& names) {
  constexpr std::size_t most_named = 10;
  std::string text = columns.size() == 1 ? "column " : "columns ";
  for (std::size_t k = 0; k < std::min(columns.size(), most_named); ++k) {
    const auto col = static_cast<std::size_t>(columns[k]);
    text += (k > 0 ? ", " : "") + (col < names.size() ? "'" + names[col] + "'" : "x" + std::to_string(col));
  }
  return columns.size() > most_named ? text + " and " + std::to_string(columns.size() - most_named) + " more"
                                     : text;
}

inline std::string whole(double count) { return std::to_string(std::llround(count)); }

/// What the fit alone can tell, before any pass over the rows.
inline void require_identified(const Fit& fit, bool intercept, const InferenceOptions& options) {
  const auto parameters = static_cast<double>(fit.coef.size() + (intercept ? 1 : 0));
  if (fit.n < parameters + 1) {
    throw NoInference("standard errors need more rows than parameters, but there are " + whole(fit.n) +
                      " rows for " + whole(parameters) + " parameters" +
                      (fit.aliased.empty() ? "" : ", which leaves some columns aliased"));
  }
  if (fit.aliased.empty()) return;
  throw NoInference(
      "X has aliased " + name_columns(fit.aliased, options.names) +
      ": constant, or a combination of other columns. The coefficients are not identified until you "
      "drop " +
      (fit.aliased.size() == 1 ? "it" : "them"));
}

class Sandwich {
 public:
  Sandwich(UnpenalizedProblem& problem, const InferenceOptions& options, Target target)
      : problem_(problem),
        rows_(problem.rows),
        options_(options),
        for_mean_(target == Target::mean),
        size_(rows_.columns()),
        n_(problem.response.n) {}

  Inference infer(const Fit& fit) && {
    if (for_mean_) {
      anchor_for_mean(fit);
    } else {
      set_anchor(solve_from(fit, Threshold::fixed(fit.tau), fit.tau));
    }
    result_.intercept = rows_.coordinates().intercept;
    result_.bounds = rows_.coordinates().bounds;
    result_.tau = anchor_.tau;
    result_.degrees_of_freedom = freedom(problem_);
    result_.forms.setZero(size_, Inference::roots + 2 * size_);
    set_parameters(Inference::estimate, fit.intercept, fit.coef);
    const Coefficients centre(problem_, anchor_.coefs);
    set_parameters(Inference::centre, centre.intercept, centre.coef);

    MeatPass::Summary sums = sum_rows();
    if (for_mean_) set_leans(sums);
    set_roots(is(CovarianceType::bootstrap) ? bootstrap_covariance() : meat(std::move(sums.meat)));
    if (!result_.forms.allFinite())
      throw NoInference("y is so large beside X that the standard errors overflow");
    return std::move(result_);
  }

 private:
  /// An interval for the mean may clip at most one row: the one that holds over half the sum of squares.
  static constexpr double mean_z = 2;

  bool is(CovarianceType type) const { return options_.covariance == type; }
  double pooled_variance() const { return totals_[BreadPass::second] / freedom(problem_); }

  Solution solve_from(const Fit& fit, Threshold threshold, double start_tau) {
    return solve(problem_, threshold, {1e-10, 1000 + 10 * size_}, fit.working_coefs, start_tau);
  }

  void anchor_for_mean(const Fit& fit) {
    const double z = feasible_z(problem_, mean_z);
    // The root for y itself is seldom below that for the residuals, and Newton steps fall faster than they
    // rise.
    Solution light = solve_from(fit, Threshold::censored(z), censored_root(problem_.response.magnitudes, z));
    // The anchor never clips more than the fit did.
    if (light.tau < fit.tau) light = solve_from(fit, Threshold::fixed(fit.tau), fit.tau);
    try {
      set_anchor(light);
    } catch (const NoInference&) {
      // The few clipped rows held all the noise, or all that is known of a column.
      set_anchor(solve_from(fit, Threshold::fixed(infinity), infinity));
    }
  }

  void set_anchor(const Solution& solution) {
    anchor_ = {solution.coefs, solution.tau, std::min(solution.tau, problem_.response.reach),
               problem_.response.frequency_weights};
    BreadPass::Summary bread = rows_.run(BreadPass{anchor_});
    totals_ = std::move(bread.totals);
    codes_ = bread.last_cluster + 1;
    require_noise();
    if (!(solution.optimality <= 1e-6))
      throw NoInference("the solver does not converge at this tau; use a larger one");
    factor_hessian(std::move(bread.hessian));
  }

  void require_noise() const {
    const double rounding =
        1e-14 * std::sqrt(totals_[BreadPass::fitted] / n_) +
        (epsilon * std::abs(rows_.scaling().y_centre) + 2 * problem_.response.least_tau()) / anchor_.unit;
    if (std::sqrt(totals_[BreadPass::squared] / n_) <= rounding) {
      throw NoInference(std::string("the fit is exact") +
                        (totals_[BreadPass::outside] > 0 ? " on the rows inside tau" : "") +
                        ", so there is no noise from which to estimate standard errors");
    }
  }

  void factor_hessian(Matrix hessian) {
    if (is(CovarianceType::bootstrap) && !for_mean_) {
      // Refits need no Hessian, so they serve even when few rows are inside tau.
      hessian_ = problem_.gram->factor;
      return;
    }
    const char* const advice = ". Use a larger tau, the mean as the target, or the bootstrap";
    // The fit can put as many rows inside as it has parameters, so only the others tell of the noise's
    // density.
    const double inside = totals_[BreadPass::inside];
    if (inside - static_cast<double>(size_) < std::min(totals_[BreadPass::outside], 5.0)) {
      throw NoInference("too few rows lie inside tau: " + whole(inside) + " of " + whole(n_) + ", for " +
                        std::to_string(size_) + " parameters" + advice);
    }
    const Vector least_pivots = 1e-11 * hessian.diagonal();
    hessian_ = Cholesky(std::move(hessian), least_pivots, rows_.pool());
    std::vector<Index> unsupported;
    for (Index col = rows_.coordinates().offset(); col < size_; ++col) {
      if (hessian_.skipped(col)) unsupported.push_back(col - rows_.coordinates().offset());
    }
    if (unsupported.empty()) return;
    throw NoInference("too few rows lie inside tau to determine " +
                      name_columns(unsupported, options_.names) + advice);
  }

  MeatPass::Summary sum_rows() {
    MeatPass pass;
    pass.anchor = anchor_;
    pass.leave_one_out = is(CovarianceType::hc3);
    pass.with_meat = pass.leave_one_out || is(CovarianceType::hc1);
    pass.with_leans = for_mean_;
    if (!pass.with_meat && !pass.with_leans) return {};
    if (pass.leave_one_out || for_mean_) pass.whitener = rows_.design().whitener(hessian_, rows_.pool());
    pass.pooled_variance = totals_[BreadPass::squared] / freedom(problem_);
    pass.common_leverage = static_cast<double>(size_ - 1) / n_;
    pass.spread_cap = 2 * totals_[BreadPass::absolute] / n_;
    MeatPass::Summary sums = rows_.run(pass);
    result_.pinned_rows = std::llround(sums.totals[MeatPass::pinned]);
    return sums;
  }

  Matrix meat(Matrix independent) {
    if (is(CovarianceType::hc3)) return independent;
    if (is(CovarianceType::hc1)) return independent * (n_ / freedom(problem_));
    if (is(CovarianceType::hac)) {
      result_.lags = options_.max_lags.value_or(static_cast<Index>(4 * std::pow(n_ / 100, 2.0 / 9)));
      require(static_cast<double>(result_.lags) < n_, "maxlags must be less than the number of rows");
      return serial_meat(rows_, anchor_, result_.lags);
    }
    const ClusterMeat clustered = cluster_meat(rows_, anchor_, codes_);
    set_clusters(clustered.clusters);
    return clustered.meat * (static_cast<double>(clustered.clusters) / result_.degrees_of_freedom * (n_ - 1) /
                             freedom(problem_));
  }

  void set_clusters(Index count) {
    if (count < 2) throw NoInference("groups has only one cluster, and clustered errors need at least two");
    result_.clusters = count;
    result_.degrees_of_freedom = static_cast<double>(count - 1);
  }

  Matrix bootstrap_covariance() {
    if (const Dataset& data = rows_.data(); data.groups != nullptr) {
      std::vector<bool> present(codes_);
      for (Index row = 0; row < data.rows(); ++row)
        present[data.groups[row]] = present[data.groups[row]] || data.weight(row) > 0;
      set_clusters(std::count(present.begin(), present.end(), true));
    }
    result_.replicates = bootstrap_deviations(problem_, anchor_, options_);
    Matrix covariance = covariance_of_columns(result_.replicates, rows_.pool());
    for (auto refit : result_.replicates.colwise())
      refit = result_.forms.col(Inference::centre) + in_input_units(refit);
    return covariance;
  }

  /// A change of working coefficients, in the anchor's unit, as a change of the parameters.
  Vector in_input_units(Vector working) const {
    const WorkingCoordinates& coordinates = rows_.coordinates();
    working = coordinates.expand(std::move(working));
    auto slopes = working.tail(coordinates.scale.size());
    slopes.array() *= coordinates.scale.array();
    if (coordinates.intercept) working[0] -= slopes.dot(coordinates.centre);
    return working * anchor_.unit;
  }

  void set_parameters(Inference::Form form, double intercept, const Vector& slopes) {
    result_.forms(0, form) = intercept;
    result_.forms.col(form).tail(slopes.size()) = slopes;
  }

  /// Scaled so that `Inference` need only divide each by a standard error.
  void set_leans(const MeatPass::Summary& sums) {
    const double second = totals_[BreadPass::second],
                 noise = std::sqrt(totals_[BreadPass::squared] / freedom(problem_));
    const double imbalance = totals_[BreadPass::signed_second] / second;
    const double skewness = totals_[BreadPass::third] / second / std::sqrt(second);
    const double spread_variance =
        sums.totals[MeatPass::spread_squared] / n_ - square(sums.totals[MeatPass::spread] / n_);
    const auto set = [&](Inference::Form form, double factor) {
      result_.forms.col(form) =
          in_input_units(hessian_.solve(factor * sums.leans.col(form - Inference::leverage_lean)));
    };
    set(Inference::leverage_lean, noise * imbalance * std::abs(imbalance));
    set(Inference::level_lean, noise * imbalance * std::abs(imbalance) / n_);
    set(Inference::spread_lean,
        std::copysign(noise, skewness) / std::sqrt(std::max(spread_variance, 1e-6 * square(noise))));
    set(Inference::outlier_lean, 1 / second);
    result_.skewness = std::min(std::abs(skewness), 1.0);
  }

  /// `middle` is the meat, or for the bootstrap the covariance itself.
  void set_roots(Matrix middle) {
    const Vector least_pivots = 1e-14 * middle.diagonal();
    const Cholesky factor(std::move(middle), least_pivots, rows_.pool());
    const Matrix pooled = hessian_.inverse_root(rows_.pool());
    const auto task = [&](Index col, int) {
      const Vector root = factor.root_row(col);
      result_.forms.col(Inference::roots + col) =
          in_input_units(is(CovarianceType::bootstrap) ? root : hessian_.solve(root));
      result_.forms.col(Inference::roots + size_ + col) =
          in_input_units(std::sqrt(pooled_variance()) * pooled.col(col));
    };
    rows_.pool().run(size_, task, size_ > 64);
  }

  UnpenalizedProblem& problem_;
  PassRunner& rows_;
  const InferenceOptions& options_;
  bool for_mean_;
  Index size_, codes_ = 0;
  double n_;
  Anchor anchor_;
  Vector totals_;
  Cholesky hessian_;
  Inference result_;
};

}  // namespace ahuber::detail
