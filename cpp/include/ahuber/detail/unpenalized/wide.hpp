#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "ahuber/detail/unpenalized/fit_problem.hpp"

namespace ahuber::detail {

/// With far more columns than rows, the least-norm coefficients are a combination of the standardised rows Z.
/// Regressing on ZZ' finds that combination from an n x n problem, with no d x d Gram matrix.
class WideDesign {
 public:
  static bool suits(const MatrixView& x) { return cols_of(x) > std::max<Index>(rows_of(x), 256); }

  WideDesign(const Dataset& data, const CommonOptions& options, ThreadPool& pool)
      : columns_(cols_of(data.x)) {
    require_few_columns(columns_);
    PassRunner rows(data, pool);
    const InitialScan::Summary scan = scan_rows(rows, true);
    require_finite(data.x);
    coordinates_ =
        choose_coordinates(scan, choose_bounds(rows, scan, options.truncate), options.fit_intercept);
    read_rows(data, scan.total_weight, pool);
    products_ = Matrix::Zero(data.rows(), data.rows());
    add_gram(panel_of(transposed_), transposed_.rows(), products_, pool, true);
    products_ = products_.selfadjointView<Eigen::Upper>();
  }

  /// ZZ', to be fitted in place of X, with no truncation.
  MatrixView products() const {
    return DenseView<double>{products_.data(), products_.rows(), products_.cols(), 1, products_.rows()};
  }

  /// Notes what every fit on `problem`, which was prepared from `products`, must report of X.
  void describe(const UnpenalizedProblem& problem, const MatrixView& x) {
    ThreadPool& pool = problem.rows.pool();
    fingerprint_change_ = fingerprint(x, pool) - problem.gram->fingerprint;
    const std::vector<Index> kept = independent_columns(problem.gram->rank() - coordinates_.offset(), pool);
    for (Index col = 0; col < columns_; ++col) {
      if (!std::binary_search(kept.begin(), kept.end(), col)) aliased_.push_back(col);
    }
  }

  /// Rewrites a fit on ZZ' as one on X.
  void restore(Fit& fit) const {
    Matrix ladder_coefs(columns_, fit.ladder.coefs.cols());
    for (Index k = 0; k < ladder_coefs.cols(); ++k) {
      ladder_coefs.col(k) = slopes(fit.ladder.coefs.col(k));
      fit.ladder.intercepts[k] -= ladder_coefs.col(k).dot(coordinates_.centre);
    }
    fit.ladder.coefs = std::move(ladder_coefs);
    fit.coef = slopes(fit.coef);
    fit.intercept -= fit.coef.dot(coordinates_.centre);
    fit.huber_coef = slopes(fit.huber_coef);
    fit.huber_intercept -= fit.huber_coef.dot(coordinates_.centre);
    fit.bounds = coordinates_.bounds;
    fit.aliased = aliased_;
    fit.fingerprint += fingerprint_change_;
    fit.working = {};
  }

 private:
  Vector slopes(const Vector& amounts) const {
    return transposed_.topRows(columns_).lazyProduct(amounts).cwiseProduct(coordinates_.scale);
  }

  /// The first `rank` columns that do not depend on those before them, sought a batch at a time.
  std::vector<Index> independent_columns(Index rank, ThreadPool& pool) const {
    constexpr double least_share = 1e-10;
    const Index rows = transposed_.cols(), batch = rank + 16;
    std::vector<Index> kept;
    for (Index first = 0; first < columns_ && static_cast<Index>(kept.size()) < rank; first += batch) {
      std::vector<Index> tried = std::exchange(kept, {});
      for (Index col = first; col < std::min(first + batch, columns_); ++col) tried.push_back(col);
      const auto count = static_cast<Index>(tried.size());
      Matrix values = Matrix::Zero(round_up(rows, row_multiple<double>), count),
             gram = Matrix::Zero(count, count);
      for (Index k = 0; k < count; ++k) values.col(k).head(rows) = transposed_.row(tried[k]).transpose();
      add_gram(panel_of(values), values.rows(), gram, pool, true);
      const Vector least_pivots = least_share * gram.diagonal();
      const Cholesky factor(std::move(gram), least_pivots, pool);
      for (Index k = 0; k < count && static_cast<Index>(kept.size()) < rank; ++k) {
        if (!factor.skipped(k)) kept.push_back(tried[k]);
      }
    }
    return kept;
  }

  void read_rows(const Dataset& data, double total_weight, ThreadPool& pool) {
    transposed_.setZero(round_up(columns_, row_multiple<double>), data.rows());
    auto rows = transposed_.topRows(columns_);
    for (Index col = 0; col < columns_; ++col) rows(col, 0) = coordinates_.standardize(0.0, col);
    for (Index row = 1; row < data.rows(); ++row) rows.col(row) = rows.col(0);
    const auto store = [&](Index row, Index col, double value) {
      rows(col, row) = coordinates_.standardize(value, col);
    };
    for_each_entry(data.x, pool, store);

    Vector means = Vector::Zero(columns_), variances = Vector::Zero(columns_);
    for (Index row = 0; row < data.rows() && coordinates_.intercept; ++row)
      means += data.weight(row) / total_weight * rows.col(row);
    for (Index row = 0; row < data.rows(); ++row) {
      pool.poll();
      rows.col(row) = (rows.col(row) - means) * (data.weight(row) > 0 ? 1.0 : 0.0);
      variances += data.weight(row) / total_weight * rows.col(row).cwiseAbs2();
    }
    require(variances.allFinite(), "X has values so far apart that they overflow");
    const Vector per_spread = (variances.array() > 0).select(variances.cwiseSqrt().cwiseInverse(), 0.0);
    rows.array().colwise() *= per_spread.array();
    coordinates_.centre += means.cwiseQuotient(coordinates_.scale);
    coordinates_.scale.array() *= per_spread.array();
  }

  Index columns_;
  WorkingCoordinates coordinates_;
  Matrix transposed_, products_;
  std::vector<Index> aliased_;
  std::uint64_t fingerprint_change_ = 0;
};

}  // namespace ahuber::detail
