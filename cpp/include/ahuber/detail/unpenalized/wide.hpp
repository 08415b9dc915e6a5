#pragma once

#include <numeric>
#include <utility>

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
    fit.huber_intercept -= fit.coef.dot(coordinates_.centre);
    fit.bounds = coordinates_.bounds;
    // Generic columns past the rank are the ones that depend on the others.
    fit.aliased.resize(columns_ - (fit.rank - coordinates_.offset()));
    std::iota(fit.aliased.begin(), fit.aliased.end(), fit.rank - coordinates_.offset());
    fit.working_coefs = {};
  }

 private:
  Vector slopes(const Vector& amounts) const {
    return transposed_.topRows(columns_).lazyProduct(amounts).cwiseProduct(coordinates_.scale);
  }

  void read_rows(const Dataset& data, double total_weight, ThreadPool& pool) {
    transposed_.setZero(round_up(columns_, row_multiple<double>), data.rows());
    auto rows = transposed_.topRows(columns_);
    for (Index col = 0; col < columns_; ++col) rows(col, 0) = coordinates_.standardize(0.0, col);
    for (Index row = 1; row < data.rows(); ++row) rows.col(row) = rows.col(0);
    const auto store = [&](Index row, Index col, double value) {
      rows(col, row) = coordinates_.standardize(value, col);
    };
    std::visit([&](const auto& x) { x.for_each_entry(store); }, data.x);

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
};

}  // namespace ahuber::detail
