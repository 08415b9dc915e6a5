#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "ahuber/detail/linalg/outer_sum.hpp"
#include "ahuber/detail/rows/pass_runner.hpp"
#include "ahuber/results/linear_forms.hpp"

namespace ahuber {

/// A test of several linear restrictions at once. Its numbers are NaN if one of them has no standard error.
struct WaldTest {
  /// On the scale of an F statistic.
  double statistic = 0;
  double pvalue = 1;
  Index restrictions = 0;
  double degrees_of_freedom = 1;
};

/// Standard errors, intervals and tests for the parameters: the intercept, if there is one, and then the
/// slopes. It holds no rows of the data.
struct Inference {
  detail::LinearForms forms;
  bool intercept = true;
  /// Whether the fit absorbed effects, which are not among the parameters.
  bool absorbed = false;
  Bounds bounds;
  /// The parameters of constant columns, which the fit holds at 0.
  std::vector<Index> held;

  /// The threshold of the fit.
  double tau = infinity;
  /// The fewest in any dimension.
  Index clusters = 0;
  Index lags = 0;
  /// Rows of leverage one. They have no residual, so HC3 gives them the pooled variance.
  Index pinned_rows = 0;
  /// The bootstrap's refits, one in each column.
  Matrix replicates;

  Index size() const { return forms.values.rows(); }

  Estimates parameters() const {
    Estimates described = describe(forms.values, size());
    for (const Index parameter : held)
      detail::LinearForms::withhold(described.entries[parameter], Support::aliased);
    return described;
  }

  Vector standard_errors() const { return parameters().standard_errors(); }
  Vector pvalues() const { return parameters().pvalues(); }
  /// Lower bounds in the first column and upper bounds in the second.
  Matrix intervals(double level = 0.95) const { return parameters().intervals(level); }

  /// The rows and columns of parameters with no standard error are NaN.
  Matrix covariance(const Execution& execution = {}) const {
    detail::ThreadPool pool(execution);
    detail::OuterSum sum(size(), pool);
    for (Index col = 0; col < forms.widths[Forms::root]; ++col)
      sum.add(forms.values.col(Forms::leading + col).data());
    Matrix covariance = sum.finish().selfadjointView<Eigen::Upper>();
    const Vector nan_if_withheld = 0 * standard_errors();
    covariance.colwise() += nan_if_withheld;
    covariance.rowwise() += nan_if_withheld.transpose();
    return covariance;
  }

  /// The regression function at the rows of any dense or sparse Eigen matrix, truncated as in the fit.
  template <class Input>
  Estimates at(const Input& x, const Execution& execution = {}) const {
    return detail::with_view(x, [&](const MatrixView& view) { return at(view, execution); });
  }

  Estimates at(const MatrixView& x, const Execution& execution = {}) const {
    if (absorbed)
      throw NoInference("absorbed effects have no standard errors, so predictions have no intervals");
    const Index cols = size() - (intercept ? 1 : 0);
    detail::require(cols_of(x) == cols, "X must have as many columns as in the fit");
    bounds.check(cols);
    const Vector zeros = Vector::Zero(rows_of(x));
    detail::ThreadPool pool(execution);
    detail::PassRunner rows({x, zeros.data()}, pool);
    rows.set_coordinates({intercept, bounds, Vector::Zero(cols), Vector::Ones(cols), {}, {}}, false);
    Estimates described{std::vector<Estimate>(rows_of(x))};
    rows.run_in_memory(Describe{&forms, described.entries.data()});
    const auto finite = [](const Estimate& entry) {
      return std::isfinite(entry.estimate + (entry.support == Support::supported ? entry.standard_error : 0));
    };
    if (std::all_of(described.entries.begin(), described.entries.end(), finite)) return described;
    detail::require_finite(x);
    throw InvalidArgument("X is so large that its predictions overflow");
  }

  /// Each row of `contrasts` times the parameters.
  Estimates combine(const Matrix& contrasts) const { return describe(forms_of(contrasts), contrasts.rows()); }

  /// Tests `restrictions * parameters = values`. One restriction gets the p-value that agrees with its
  /// interval. Several are judged by their most significant combination, which without skew is the usual F
  /// test.
  WaldTest wald_test(const Matrix& restrictions, const Vector& values,
                     const Execution& execution = {}) const {
    const Index count = restrictions.rows();
    detail::require(count > 0 && values.size() == count && values.allFinite(),
                    "a Wald test needs at least one restriction, and one finite value for each");
    const Matrix combined = forms_of(restrictions);
    for (const Estimate& entry : describe(combined, count).entries) {
      if (entry.support != Support::supported)
        return {entry.standard_error, entry.standard_error, count, entry.degrees_of_freedom};
    }
    Matrix gaps = combined.topRows(count).transpose();
    gaps.row(Forms::estimate) -= values.transpose();
    gaps.row(Forms::centre) -= values.transpose();
    detail::ThreadPool pool(execution);
    decorrelate(gaps, pool);
    Vector worst = Vector::Zero(gaps.rows());
    for (Index k = 0; k < count; ++k) worst += (count > 1 ? gaps(Forms::estimate, k) : 1.0) * gaps.col(k);
    worst.tail(forms.widths[Forms::null]).setZero();
    Estimate entry;
    forms.describe({worst.data(), worst.size(), 1}, 1, &entry);
    const double statistic = detail::square(entry.quantile_at(0)) / static_cast<double>(count);
    const detail::FDistribution law(static_cast<double>(count), entry.degrees_of_freedom);
    return {statistic, std::isnan(statistic) ? statistic : law.tail(statistic), count,
            entry.degrees_of_freedom};
  }

 private:
  using Forms = detail::LinearForms;

  struct Describe {
    const Forms* forms;
    Estimate* out;

    struct Summary {
      void merge(const Summary& /*other*/) {}
    };
    static Summary start(Index /*columns*/) { return {}; }
    detail::PassCost cost(Index /*columns*/) const { return {forms->values.cols(), 0}; }
    void add(detail::Block& block, Summary& /*summary*/) const {
      double* combined = block.scratch(forms->values.cols());
      block.multiply(forms->values, combined);
      forms->describe({combined, forms->values.cols(), block.stride}, block.count, out + block.first_row);
    }
  };

  Estimates describe(const Matrix& combined, Index count) const {
    Estimates described{std::vector<Estimate>(count)};
    forms.describe(detail::panel_of(combined), count, described.entries.data());
    return described;
  }

  /// contrasts * forms, with spare rows of zeros.
  Matrix forms_of(const Matrix& contrasts) const {
    if (contrasts.cols() != size() || !contrasts.allFinite()) {
      throw InvalidArgument("each restriction or contrast needs " + std::to_string(size()) +
                            " finite numbers" + (intercept ? ", the intercept's first" : ""));
    }
    Matrix padded = Matrix::Zero(detail::round_up(contrasts.rows(), detail::row_multiple<double>), size());
    padded.topRows(contrasts.rows()) = contrasts;
    Matrix combined(padded.rows(), forms.values.cols());
    detail::multiply_panels(detail::panel_of(padded), padded.rows(), detail::panel_of(forms.values),
                            combined.data(), combined.rows());
    detail::require(combined.allFinite(), "a restriction or contrast is so large that it overflows");
    return combined;
  }

  /// Recombines the columns so that their errors are uncorrelated and of size one. Gram-Schmidt on the roots
  /// keeps twice the digits that factoring their covariance would.
  void decorrelate(Matrix& gaps, detail::ThreadPool& pool) const {
    constexpr double least_own_part = 1e-13;
    const auto root = [&](Index k) { return gaps.col(k).segment(Forms::leading, forms.widths[Forms::root]); };
    for (Index k = 0; k < gaps.cols(); ++k) {
      pool.poll();
      const double length = root(k).stableNorm();
      for (Index step = 0; step < 2 * k; ++step)
        gaps.col(k) -= root(step % k).dot(root(k)) * gaps.col(step % k);
      const double rest = root(k).stableNorm();
      if (!(rest > least_own_part * length) || (clusters > 0 && k + 1 >= clusters)) {
        throw InvalidArgument("restriction " + std::to_string(k) +
                              " is zero or follows from the ones before it" +
                              (clusters > 0 ? ", or there are too few clusters to test so many" : ""));
      }
      gaps.col(k) /= rest;
    }
  }
};

/// One response's inference, or why it has none.
struct InferenceAttempt {
  std::optional<Inference> inference;
  std::string refusal;
};

}  // namespace ahuber
