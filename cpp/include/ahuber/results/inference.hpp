#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "ahuber/detail/linalg/outer_sum.hpp"
#include "ahuber/detail/rows/pass_runner.hpp"
#include "ahuber/results/estimates.hpp"

namespace ahuber {

/// A test of several linear restrictions at once.
struct WaldTest {
  /// On the scale of an F statistic.
  double statistic = 0;
  double pvalue = 1;
  Index restrictions = 0;
};

/// Standard errors, intervals and tests for the parameters: the intercept, if there is one, and then the
/// slopes. It holds no rows of the data.
struct Inference {
  /// The layout of `forms`. Two square blocks follow these columns: a root of the covariance, and a root of
  /// the covariance that noise of constant spread would give.
  enum Form : std::uint8_t { estimate, centre, leverage_lean, level_lean, spread_lean, outlier_lean, roots };

  /// One row for each parameter. A combination of parameters needs only that combination of the rows.
  Matrix forms;
  /// The size of the skewness of the sum of scores, between 0 and 1; 0 when the target is Huber's.
  double skewness = 0;
  /// Of the t and F distributions.
  double degrees_of_freedom = 1;
  bool intercept = true;
  Bounds bounds;

  /// The threshold of the fit that the covariance belongs to.
  double tau = infinity;
  Index clusters = 0, lags = 0;
  /// Rows of leverage one. They have no residual, so HC3 gives them the pooled variance.
  Index pinned_rows = 0;
  /// The bootstrap's refits, one in each column.
  Matrix replicates;

  Index size() const { return forms.rows(); }

  Estimates parameters() const {
    Estimates margins{std::vector<Estimate>(size()), degrees_of_freedom};
    describe(detail::panel_of(forms), size(), margins.entries.data());
    return margins;
  }

  Vector standard_errors() const { return parameters().standard_errors(); }
  Vector pvalues() const { return parameters().pvalues(); }
  /// Lower bounds in the first column and upper bounds in the second.
  Matrix intervals(double level = 0.95) const { return parameters().intervals(level); }

  Matrix covariance(const Execution& execution = {}) const {
    detail::ThreadPool pool(execution);
    detail::OuterSum sum(size(), pool);
    for (Index col = 0; col < size(); ++col) sum.add(forms.col(roots + col).data());
    return sum.finish().selfadjointView<Eigen::Upper>();
  }

  /// The regression function at the rows of any dense or sparse Eigen matrix, truncated as in the fit.
  template <class Input>
  Estimates at(const Input& x, const Execution& execution = {}) const {
    return detail::with_view(x, [&](const MatrixView& view) { return at(view, execution); });
  }

  Estimates at(const MatrixView& x, const Execution& execution = {}) const {
    const Index cols = size() - (intercept ? 1 : 0);
    detail::require(cols_of(x) == cols, "X must have as many columns as in the fit");
    bounds.check(cols);
    const Vector zeros = Vector::Zero(rows_of(x));
    detail::ThreadPool pool(execution);
    detail::PassRunner rows({x, zeros.data()}, pool);
    rows.set_coordinates({intercept, bounds, Vector::Zero(cols), Vector::Ones(cols), {}, {}}, false);
    Estimates margins{std::vector<Estimate>(rows_of(x)), degrees_of_freedom};
    rows.run_in_memory(Describe{this, margins.entries.data()});
    const auto finite = [](const Estimate& margin) {
      return std::isfinite(margin.estimate + margin.standard_error);
    };
    if (std::all_of(margins.entries.begin(), margins.entries.end(), finite)) return margins;
    detail::require_finite(x);
    throw InvalidArgument("X is so large that its predictions overflow");
  }

  /// Each row of `contrasts` times the parameters.
  Estimates combine(const Matrix& contrasts) const {
    const Matrix combined = forms_of(contrasts);
    Estimates margins{std::vector<Estimate>(contrasts.rows()), degrees_of_freedom};
    describe(detail::panel_of(combined), contrasts.rows(), margins.entries.data());
    return margins;
  }

  /// Tests `restrictions * parameters = values`. One restriction gets the p-value that agrees with its
  /// interval. Several are judged by their most significant combination, which without skew is the usual F
  /// test.
  WaldTest wald_test(const Matrix& restrictions, const Vector& values,
                     const Execution& execution = {}) const {
    const Index count = restrictions.rows();
    detail::require(count > 0 && values.size() == count && values.allFinite(),
                    "a Wald test needs at least one restriction, and one finite value for each");
    Matrix gaps = forms_of(restrictions).topRows(count).transpose();
    gaps.row(estimate) -= values.transpose();
    gaps.row(centre) -= values.transpose();
    detail::ThreadPool pool(execution);
    decorrelate(gaps, pool);
    Vector worst = Vector::Zero(gaps.rows());
    for (Index k = 0; k < count; ++k) worst += (count > 1 ? gaps(centre, k) : 1.0) * gaps.col(k);
    Estimate margin;
    describe({worst.data(), worst.size(), 1}, 1, &margin);
    const double statistic = detail::square(margin.statistic(0)) / static_cast<double>(count);
    return {statistic, detail::FDistribution(static_cast<double>(count), degrees_of_freedom).tail(statistic),
            count};
  }

 private:
  struct Describe {
    const Inference* inference;
    Estimate* out;

    struct Summary {
      void merge(const Summary& /*other*/) {}
    };
    static Summary start(Index /*columns*/) { return {}; }
    detail::PassCost cost(Index /*columns*/) const { return {inference->forms.cols(), 0}; }
    void add(detail::Block& block, Summary& /*summary*/) const {
      double* combined = block.scratch(inference->forms.cols());
      block.multiply(inference->forms, combined);
      inference->describe({combined, inference->forms.cols(), block.stride}, block.count,
                          out + block.first_row);
    }
  };

  /// contrasts * forms, with spare rows of zeros.
  Matrix forms_of(const Matrix& contrasts) const {
    if (contrasts.cols() != size() || !contrasts.allFinite()) {
      throw InvalidArgument("each restriction or contrast needs " + std::to_string(size()) +
                            " finite numbers" + (intercept ? ", the intercept's first" : ""));
    }
    Matrix padded = Matrix::Zero(detail::round_up(contrasts.rows(), detail::row_multiple<double>), size());
    padded.topRows(contrasts.rows()) = contrasts;
    Matrix combined(padded.rows(), forms.cols());
    detail::multiply_panels(detail::panel_of(padded), padded.rows(), detail::panel_of(forms), combined.data(),
                            combined.rows());
    detail::require(combined.allFinite(), "a restriction or contrast is so large that it overflows");
    return combined;
  }

  /// Recombines the columns so that their errors are uncorrelated and of size one. Gram-Schmidt on the roots
  /// keeps twice the digits that factoring their covariance would.
  void decorrelate(Matrix& gaps, detail::ThreadPool& pool) const {
    const auto root = [&](Index k) { return gaps.col(k).segment(roots, size()); };
    for (Index k = 0; k < gaps.cols(); ++k) {
      pool.poll();
      const double length = root(k).stableNorm();
      for (Index step = 0; step < 2 * k; ++step)
        gaps.col(k) -= root(step % k).dot(root(k)) * gaps.col(step % k);
      const double rest = root(k).stableNorm();
      if (!(rest > 1e-13 * length) || (clusters > 0 && k + 1 >= clusters)) {
        throw InvalidArgument("restriction " + std::to_string(k) +
                              " is zero or follows from the ones before it" +
                              (clusters > 0 ? ", or there are too few clusters to test so many" : ""));
      }
      gaps.col(k) /= rest;
    }
  }

  /// The lengths of the rows of a square block, with no overflow in any units.
  Vector lengths(detail::Panel<double> combined, Index first, Index count) const {
    const auto column = [&](Index col) {
      return detail::VectorView(combined.col(first + col), count).array();
    };
    Eigen::ArrayXd largest = Eigen::ArrayXd::Constant(count, std::numeric_limits<double>::min());
    for (Index col = 0; col < size(); ++col) largest = largest.max(column(col).abs());
    const Eigen::ArrayXd scale = largest.inverse();
    Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(count);
    for (Index col = 0; col < size(); ++col) sums += (column(col) * scale).square();
    return sums.sqrt() * largest;
  }

  void describe(detail::Panel<double> combined, Index count, Estimate* out) const {
    const Vector errors = lengths(combined, roots, count), pooled = lengths(combined, roots + size(), count);
    for (Index row = 0; row < count; ++row) {
      const auto form = [&](Form which) { return combined.col(which)[row]; };
      // Variances are sums over all rows, so one below epsilon times the pooled variance is rounding.
      const double error = std::max(errors[row], std::sqrt(epsilon) * pooled[row]);
      detail::Lean lean;
      if (error > 0) {
        lean = {form(leverage_lean) / pooled[row], form(level_lean) / pooled[row],
                form(spread_lean) / pooled[row], form(outlier_lean) / error, skewness};
      }
      out[row] = {form(estimate), form(centre), error, error * lean.stretch(-1), error * lean.stretch(1)};
    }
  }
};

}  // namespace ahuber
