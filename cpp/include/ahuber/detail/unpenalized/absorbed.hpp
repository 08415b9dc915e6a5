#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "ahuber/detail/data/predict.hpp"
#include "ahuber/detail/rows/absorbed_design.hpp"
#include "ahuber/detail/unpenalized/problem.hpp"

namespace ahuber {

/// The most entries of X in a fit with absorbed effects, which keeps a dense copy: 17 GB.
inline constexpr Index most_absorbed_entries = Index{1} << 31;

namespace detail {

/// X and the absorbed factors, ready for any number of responses. The working design is X less its
/// least-squares fit on the effects, and then their dummies: the same model, with a block-diagonal Gram
/// matrix. It is only a change of coordinates, since the effects are still solved with the slopes.
class AbsorbedRows {
 public:
  AbsorbedRows(const Dataset& data, const Labels& labels, const CommonOptions& options, ThreadPool& pool)
      : data_(data),
        pool_(pool),
        weight_type_(options.weight_type),
        bounds_(check_rows(data, options, pool)),
        layout_(data, labels, weight_type_, pool) {
    auto effects = std::make_shared<EffectBlock>(EffectBlock{{layout_, normalised_weights(), pool}, {}});
    const EffectSystem& system = effects->system;
    Matrix x = read_columns();
    const Vector scales = scale_columns(x);
    const Vector noise = partial_out(system, x);
    WorkingCoordinates coordinates = condition(system, noise, x);
    loadings_ *= scales.cwiseInverse().asDiagonal();
    coordinates.scale.array() *= scales.array();
    coordinates.bounds = bounds_;
    design_ = std::make_shared<AbsorbedDesign>(layout_, std::move(x), std::move(coordinates));

    gram_->fingerprint = fingerprint(data.x, pool);
    gram_->magnitudes.conservativeResize(scales.size() + layout_.minors);
    gram_->magnitudes.tail(layout_.minors) = system.level_weights().head(layout_.minors) / n_;
    gram_->effects = std::move(effects);
  }
  AbsorbedRows(const AbsorbedRows&) = delete;
  AbsorbedRows& operator=(const AbsorbedRows&) = delete;
  ~AbsorbedRows() = default;

  const Dataset& data() const { return data_; }
  const EffectLayout& layout() const { return layout_; }
  const AbsorbedDesign& design() const { return *design_; }
  const EffectSystem& system() const { return gram_->effects->system; }
  /// Those of the kept rows, which add up to n.
  const Vector& weights() const { return system().weights(); }

  /// The problem for the response `y`, less each group's median, which is written to `medians`. Several
  /// threads may call it at once.
  UnpenalizedProblem problem(const double* y, Vector& medians) const {
    const Dataset given{data_.x, y, data_.weights};
    if (y != data_.y) check_response(given, pool_);
    Vector values = Eigen::Map<const Vector>(y, data_.rows())(layout_.source_rows);
    const double tied_weight = centre_groups(values, medians);
    UnpenalizedProblem problem{
        {design_, std::move(values), data_.weights != nullptr ? weights().data() : nullptr, pool_},
        gram_,
        {}};
    describe_response(problem, weight_type_);
    problem.response.set_tied_weight(tied_weight);
    problem.response.fingerprint = fingerprint_response(given, 0, given.rows());
    return problem;
  }

  /// The effects that go with `coef` on the caller's columns, from the working coefficients.
  Vector effects(const Vector& working, const Vector& coef, const Vector& medians) const {
    Vector values = working.tail(layout_.size()) - loadings_.lazyProduct(coef);
    values.tail(layout_.groups) += medians;
    require(values.allFinite(), "y is so large beside X that the effects overflow");
    return values;
  }

  /// clip(x)'coef in each of the caller's rows; empty if none is a singleton.
  Vector singleton_terms(const Vector& coef) const {
    Vector terms = Vector::Zero(layout_.singletons.empty() ? 0 : data_.rows());
    if (terms.size() == 0) return terms;
    const auto stop_with_pool = [this] {
      pool_.poll();
      return false;
    };
    predict_into(data_.x, coef, Vector::Zero(1), bounds_, {1, stop_with_pool}, terms.data());
    return terms;
  }

 private:
  /// Effects are solved to about 1e-13, so less of a column than this is error.
  static constexpr double least_unabsorbed = 1e-10;

  static InitialScan::Summary check_response(const Dataset& data, ThreadPool& pool) {
    PassRunner rows(data, pool);
    return scan_rows(rows, false);
  }

  static Bounds check_rows(const Dataset& data, const CommonOptions& options, ThreadPool& pool) {
    require_few_columns(cols_of(data.x));
    if (data.rows() * cols_of(data.x) > most_absorbed_entries) {
      throw TooLarge("X has " + std::to_string(data.rows() * cols_of(data.x)) +
                     " entries, zeros included, and absorb takes at most 2^31: absorb its dummies too");
    }
    PassRunner rows(data, pool);
    return choose_bounds(rows, check_response(data, pool), options.truncate);
  }

  Vector normalised_weights() {
    Vector values = Vector::NullaryExpr(layout_.rows(),
                                        [&](Index row) { return data_.weight(layout_.source_rows[row]); });
    const double total = std::accumulate(values.begin(), values.end(), 0.0);
    require_usable_total(total);
    n_ = sample_size(layout_.rows(), total, weight_type_);
    return values * (n_ / total);
  }

  Matrix read_columns() const {
    require_finite(data_.x);
    Matrix x = AbsorbedDesign::allocate(layout_, cols_of(data_.x), pool_);
    std::visit([&](const auto& given) { copy_rows(given, x); }, data_.x);
    for (Index col = 0; col < x.cols() && !bounds_.empty(); ++col) {
      auto values = x.col(col).head(layout_.rows());
      values = values.cwiseMax(bounds_.lower[col]).cwiseMin(bounds_.upper[col]);
    }
    return x;
  }

  template <class Scalar>
  void copy_rows(const DenseView<Scalar>& given, Matrix& x) const {
    constexpr Index height = 1024;
    const auto task = [&](Index index, int) {
      const Index end = std::min((index + 1) * height, layout_.rows());
      for (Index col = 0; col < x.cols(); ++col) {
        for (Index row = index * height; row < end; ++row) x(row, col) = given(layout_.source_rows[row], col);
      }
    };
    pool_.run(divide_up(layout_.rows(), height), task, x.rows() > parallel_rows);
  }

  void copy_rows(const SparseView& given, Matrix& x) const {
    std::vector<Code> places(given.rows, -1);
    for (Code row = 0; row < layout_.rows(); ++row) places[layout_.source_rows[row]] = row;
    for_each_entry(given, pool_, [&](Index row, Index col, double value) {
      if (places[row] >= 0) x(places[row], col) = value;
    });
  }

  Vector scale_columns(Matrix& x) const {
    Vector scales(x.cols());
    pool_.run(
        x.cols(),
        [&](Index col, int) { x.col(col) *= scales[col] = scale_for(x.col(col).lpNorm<Eigen::Infinity>()); },
        x.rows() > parallel_rows);
    return scales;
  }

  /// Sets the columns that the effects absorb to zero. Returns the norm of the error in each of the others.
  Vector partial_out(const EffectSystem& system, Matrix& x) {
    Vector noise(x.cols());
    loadings_.resize(layout_.size(), x.cols());
    const auto task = [&](Index col, int) {
      double* column = x.col(col).data();
      const double rounding = 4 * epsilon * std::sqrt(system.squared_norm(column));
      const EffectSystem::Projection projection = system.partial_out(column, 2);
      loadings_.col(col) = projection.effects;
      noise[col] = rounding + least_unabsorbed * std::sqrt(projection.within_squares);
      if (system.squared_norm(column) <= square(noise[col])) x.col(col).setZero();
    };
    pool_.run(x.cols(), task, x.rows() > parallel_rows);
    return noise;
  }

  /// Factors the columns' Gram matrix as for any fit, and puts them in the coordinates that it chooses. A
  /// column that depends on earlier ones is dropped.
  WorkingCoordinates condition(const EffectSystem& system, const Vector& noise, Matrix& x) {
    // No pass here reads y, so the weights stand in for it.
    const double* weights = system.weights().data();
    PassRunner rows({DenseView<double>{x.data(), layout_.rows(), x.cols(), 1, x.rows()}, weights,
                     data_.weights != nullptr ? weights : nullptr},
                    pool_);
    rows.set_coordinates({false, {}, Vector::Zero(x.cols()), Vector::Ones(x.cols())}, false);
    gram_ = std::make_shared<GramFactor>(
        GramFactorBuilder(rows, n_, Precision::full, rows.run(GramPass{}), noise).build());
    gram_->null_space = {};
    const WorkingCoordinates& coordinates = rows.coordinates();
    if ((coordinates.scale.array() != 1).any()) x *= coordinates.scale.asDiagonal();
    Matrix derived(x.rows(), coordinates.combinations.cols());
    multiply_panels(panel_of(x), x.rows(), panel_of(coordinates.combinations), derived.data(), x.rows());
    for (Index k = 0; k < derived.cols(); ++k) x.col(coordinates.derived[k]) = derived.col(k);
    return coordinates;
  }

  /// Returns the weight of the rows that share their group's median, whose residuals can all vanish at once.
  double centre_groups(Vector& y, Vector& medians) const {
    medians.resize(layout_.groups);
    const Vector& row_weights = weights();
    std::vector<WeightedValue> points;
    double tied_weight = 0;
    Poller poll(pool_);
    layout_.for_each_group(0, layout_.rows(), [&](Index group, Index begin, Index end) {
      poll(8 * (end - begin));
      points.resize(end - begin);
      for (Index row = begin; row < end; ++row) points[row - begin] = {y[row], row_weights[row]};
      const double median = medians[group] = weighted_median(points);
      double rows = 0, weight = 0;
      for (Index row = begin; row < end; ++row) {
        y[row] -= median;
        rows += y[row] == 0 ? 1 : 0;
        weight += y[row] == 0 ? row_weights[row] : 0;
      }
      if ((weight_type_ == WeightType::frequency ? std::max(rows, weight) : rows) > 1) tied_weight += weight;
    });
    return tied_weight;
  }

  Dataset data_;
  ThreadPool& pool_;
  WeightType weight_type_;
  Bounds bounds_;
  EffectLayout layout_;
  double n_ = 0;
  /// The effects that fit each of the caller's columns.
  Matrix loadings_;
  std::shared_ptr<const AbsorbedDesign> design_;
  std::shared_ptr<GramFactor> gram_;
};

}  // namespace detail
}  // namespace ahuber
