// The covariance of one estimate, in working coordinates.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ahuber/detail/inference/bootstrap.hpp"
#include "ahuber/detail/inference/cluster_support.hpp"
#include "ahuber/detail/inference/influence.hpp"
#include "ahuber/detail/inference/partialled.hpp"
#include "ahuber/detail/inference/roots.hpp"
#include "ahuber/results/fit.hpp"

namespace ahuber::detail {

inline std::string whole(double count) { return std::to_string(std::llround(count)); }

/// The scores of a Huber fit, and of what `working` did to it if that is given.
inline Scores scores_of(const UnpenalizedProblem& problem, const Vector& coefs, double tau,
                        const WorkingFit* working) {
  const Response& response = problem.response;
  Scores scores;
  scores.coefs = coefs;
  scores.tau = tau;
  scores.n = response.n;
  scores.unit = scores.level_unit = std::min(tau, response.reach);
  scores.frequency = response.frequency_weights;
  if (working == nullptr || !working->took_mean_step) return scores;
  scores.correction = Correction::level;
  scores.step = working->step;
  scores.level_unit =
      std::max(scores.unit, std::min(scores.step.kept.upper - scores.step.kept.lower, response.reach));
  const Pooling& pooling = working->pooling;
  if (pooling.share.size() == 0) return scores;
  scores.correction = Correction::pooled;
  scores.unit = scores.level_unit;
  scores.coefs.resize(coefs.size(), 4);
  scores.coefs << coefs, pooling.share, pooling.own, pooling.direction;
  scores.mean_h = pooling.mean_h;
  scores.retention = pooling.retention;
  return scores;
}

/// Vectors and roots here are in the scores' unit.
class Sandwich {
 public:
  /// The arguments but `scores` and `pooling` must outlive this.
  Sandwich(UnpenalizedProblem& problem, const SlopeMetric& metric, const Scores& scores,
           const Pooling& pooling, CovarianceType type, Dependence dependence)
      : problem_(problem),
        metric_(metric),
        huber_coefs_(scores.coefs.col(0)),
        partialled_(partial_out_effects(problem, scores, dependence.clusters.empty())),
        rows_(partialled_ ? partialled_->rows() : problem.rows),
        scores_(of_slopes(scores, rows_.columns())),
        pooling_(of_slopes(pooling, rows_.columns())),
        type_(type),
        dependence_(std::move(dependence)) {
    measure_bread();
    for (Clusters& clusters : dependence_.clusters) {
      if (clusters.codes == nullptr) clusters.count = bread_.last_cluster + 1;
    }
  }
  Sandwich(const Sandwich&) = delete;
  Sandwich& operator=(const Sandwich&) = delete;

  struct Covariance {
    Matrix root;
    /// See `LinearForms::skew` and `design_skew`; zero unless asked for.
    Vector skew, design_skew;
    double degrees_of_freedom = 1;
    Index clusters = 0, lags = 0;
    /// The bootstrap's refits, less the estimate.
    Matrix deviations;
  };

  Covariance covariance(const InferenceOptions& options, bool with_skew) {
    Covariance found;
    found.degrees_of_freedom = freedom(problem_);
    found.skew = found.design_skew = Vector::Zero(rows_.columns());
    MeatPass::Summary sums = sum_rows(with_skew);
    if (with_skew) found.skew = influence_.lazyProduct(Vector(sums.skew.stacked() / sums.squares));
    if (with_skew && dependence_.clusters.empty() && scores_.correction != Correction::level)
      found.design_skew = design_skew(sums);
    pinned_rows_ = std::llround(sums.pinned);
    if (type_ == CovarianceType::bootstrap) {
      resample(options, found);
    } else if (type_ == CovarianceType::cluster) {
      add_clusters(found);
    } else if (type_ == CovarianceType::hac) {
      const double periods = dependence_.timeline->periods(scores_.n);
      found.lags = options.max_lags.value_or(
          static_cast<Index>(std::min(4 * std::pow(periods / 100, 2.0 / 9), periods - 1)));
      require(static_cast<double>(found.lags) < periods,
              "maxlags must be less than the number of rows, or of periods");
      found.root = root_from(dependence_.timeline->meat(rows_, scores_, found.lags) * small_sample_factor(0));
    } else {
      Cholesky meat = factor_covariance(std::move(sums).meat(), rows_.pool());
      if (scores_.precision == Precision::single && !resolves(meat)) {
        scores_.precision = Precision::full;
        measure_bread();
        return covariance(options, with_skew);
      }
      found.root = root_from(std::move(meat));
      found.root *= std::sqrt(small_sample_factor(0));
    }
    return found;
  }

  double unit() const { return scores_.unit; }
  const Cholesky& hessian() const { return hessian_; }
  /// H, in the upper triangle.
  const Matrix& hessian_matrix() const { return bread_.hessian; }
  /// The root mean square of w psi.
  double noise() const { return std::sqrt(bread_.totals[BreadPass::second] / freedom(problem_)); }

  /// A root of the parameters' covariance if the noise were independent and of unit variance, and the lengths
  /// of its rows.
  const Matrix& model_root() const { return model_root_; }
  const Vector& model_errors() const { return model_errors_; }

  /// After HC3's `covariance`: the count of the rows of leverage one, and their part of H.
  Index pinned_rows() const { return pinned_rows_; }
  Matrix pinned_gram() { return rows_.run(PinnedPass{scores_, whitener_}).gram; }

  /// After `covariance`: the parameters that few rows or clusters may be behind.
  std::vector<Index> suspects() const {
    // Only HC3 makes up for what rows of high leverage hide.
    const bool hides = type_ != CovarianceType::hc3 && 1 - largest_leverage_ < enough_visible;
    std::vector<Index> found;
    for (Index parameter = 0; parameter < loadings_.cols() && !too_few_inside_; ++parameter) {
      if (hides || !dependence_.clusters.empty() || largest_shares_[parameter] >= notable_share)
        found.push_back(parameter);
    }
    return found;
  }

  /// After `covariance`: these parameters' degrees of freedom, and the shares of their variances that the
  /// covariance holds. Where a parameter is not weak, they may be overstated.
  std::pair<Vector, Vector> support(const std::vector<Index>& parameters) {
    const Matrix loadings = loadings_(Eigen::indexing::all, parameters);
    if (dependence_.clusters.empty()) {
      const SupportSums sums =
          rows_.run(RowSupportPass{scores_, whitener_, loadings, type_ == CovarianceType::hc3});
      return {sums.degrees(), sums.visible() * small_sample_factor(0)};
    }
    Vector degrees = Vector::Constant(loadings.cols(), infinity), visible = degrees;
    const ClusterSupport clustered{rows_, scores_, hessian_, whitener_};
    const auto measure = [&](std::size_t way) {
      const SupportSums sums = clustered.measure(dependence_.clusters[way], loadings);
      degrees = degrees.cwiseMin(sums.degrees());
      visible = visible.cwiseMin(sums.visible() * small_sample_factor(cluster_counts_[way]));
    };
    std::vector<std::size_t> skipped;
    for (std::size_t way = 0; way < std::min<std::size_t>(dependence_.clusters.size(), 2); ++way)
      clustered.is_evenly_spread(dependence_.clusters[way]) ? skipped.push_back(way) : measure(way);
    bool any_weak = false;
    for (Index k = 0; k < degrees.size(); ++k)
      any_weak = any_weak || is_weak(degrees[k], visible[k], static_cast<double>(fewest_clusters() - 1));
    if (any_weak) std::for_each(skipped.begin(), skipped.end(), measure);
    return {degrees, visible};
  }

 private:
  /// The share of its squared norm under which a pivot is not known to three digits in single precision.
  static constexpr double least_single_part = 1e-4;

  Index fewest_clusters() const { return *std::min_element(cluster_counts_.begin(), cluster_counts_.end()); }

  void measure_bread() {
    bread_ = rows_.run(BreadPass{scores_});
    require_noise();
    factor_hessian();
    ThreadPool& pool = rows_.pool();
    const WorkingCoordinates& coordinates = problem_.rows.coordinates();
    Matrix inverse_root = hessian_.inverse_root(pool),
           inverse = Cholesky::times_transpose(inverse_root, pool);
    whitener_ = rows_.design().whitener(inverse_root, inverse, scores_.precision);
    influence_ = influence_matrix(problem_, metric_, scores_, pooling_, inverse, bread_);
    model_root_ = coordinates.to_parameters(std::move(inverse_root));
    model_errors_ = row_lengths(panel_of(model_root_), model_root_.rows());
    loadings_ = coordinates.to_parameters(std::move(inverse)).transpose();
    for (Index parameter = 0; parameter < loadings_.cols(); ++parameter) {
      if (model_errors_[parameter] > 0) loadings_.col(parameter) /= model_errors_[parameter];
    }
  }

  /// With noise of one shape in every row, an estimate sum a r has the third moment sum a^3 E r^3. The
  /// regression of the leverages on X gives sum a^3 / sum a^2, exactly so for a difference of two cells and
  /// for independent columns. At the centre of X it must be 1 / n.
  Vector design_skew(const MeatPass::Summary& sums) const {
    Vector ratios = hessian_.solve(sums.leverage_cross);
    if (metric_.has_constant() && !partialled_)
      ratios -= metric_.slopes() / bread_.totals[BreadPass::inside] * metric_.constant();
    return sums.cubes / sums.squares * ratios;
  }

  /// Single precision cannot tell a leverage from one, and loses a group whose noise is a hundred times
  /// smaller than the others'.
  bool resolves(const Cholesky& meat) const {
    constexpr double most_leverage = 0.99;
    if (largest_leverage_ > most_leverage) return false;
    for (Index col = 0; col < hessian_.size(); ++col) {
      if (!hessian_.skipped(col) && !(meat.own_share(col) > least_single_part)) return false;
    }
    return true;
  }

  void require_noise() const {
    constexpr double fitted_rounding = 1e-14;
    const Vector& totals = bread_.totals;
    const double rounding =
        fitted_rounding * std::sqrt(totals[BreadPass::fitted] / scores_.n) +
        (epsilon * std::abs(rows_.scaling().y_centre) + 2 * problem_.response.least_tau()) / scores_.unit;
    if (std::sqrt(totals[BreadPass::squared] / scores_.n) + std::abs(scores_.step.size) / scores_.unit <=
        rounding) {
      throw NoInference(std::string("the fit is exact") +
                        (totals[BreadPass::outside] > 0 ? " on the rows inside tau" : "") +
                        ", so there is no noise from which to estimate standard errors");
    }
  }

  /// When the rows inside tau do not determine some column, those outside lend it a little curvature, which
  /// errs towards wide intervals.
  void factor_hessian() {
    constexpr double least_spare = 5, least_own_part = 1e-11, damping = 0.1;
    const Cholesky& gram = problem_.gram->factor;
    // The fit can put as many rows inside as it has parameters, so only the others tell of the noise's
    // density.
    const double inside = bread_.totals[BreadPass::inside], parameters = scores_.n - freedom(problem_);
    too_few_inside_ = inside - parameters < std::min(bread_.totals[BreadPass::outside], least_spare);
    // Refits need no Hessian, so they serve even then.
    if (too_few_inside_ && type_ != CovarianceType::bootstrap) {
      throw NoInference("too few rows lie inside tau: " + whole(inside) + " of " + whole(scores_.n) +
                        ", for " + whole(parameters) + " parameters. Use a larger tau or the bootstrap");
    }
    const auto factor = [&](double share) {
      Vector least_pivots = share * bread_.hessian.diagonal();
      for (Index col = 0; col < gram.size(); ++col) {
        if (gram.skipped(col)) least_pivots[col] = infinity;
      }
      hessian_ = Cholesky(bread_.hessian, std::move(least_pivots), rows_.pool());
      return hessian_.rank() == gram.rank();
    };
    if (scores_.precision == Precision::single) {
      if (factor(least_single_part)) return;
      scores_.precision = Precision::full;
      bread_ = rows_.run(BreadPass{scores_});
    }
    if (factor(least_own_part)) return;
    scores_.damping = damping;
    bread_ = rows_.run(BreadPass{scores_});
    factor(epsilon);
  }

  MeatPass::Summary sum_rows(bool with_skew) {
    MeatPass pass{scores_, {}, {}};
    pass.leave_one_out = type_ == CovarianceType::hc3;
    pass.with_meat = pass.leave_one_out || type_ == CovarianceType::hc1;
    pass.with_skew = with_skew;
    pass.pooled_variance = bread_.totals[BreadPass::squared] / freedom(problem_);
    if (dependence_.clusters.empty()) {
      pass.whitener = std::move(whitener_);
      pass.loadings = rows_.design().loadings(loadings_, scores_.precision);
    } else if (!with_skew) {
      return {};
    }
    MeatPass::Summary sums = rows_.run(pass);
    if (dependence_.clusters.empty()) whitener_ = std::move(pass.whitener);
    largest_leverage_ = sums.largest_leverage;
    largest_shares_ = std::move(sums.largest_shares);
    return sums;
  }

  /// Those that statsmodels applies by default.
  double small_sample_factor(Index clusters) const {
    if (type_ == CovarianceType::hc1) return scores_.n / freedom(problem_);
    // It gives HAC errors none, but absorbed effects take a share of the rows that does not vanish.
    if (type_ == CovarianceType::hac && partialled_) return scores_.n / freedom(problem_);
    if (type_ != CovarianceType::cluster) return 1;
    return static_cast<double>(clusters) / static_cast<double>(clusters - 1) * (scores_.n - 1) /
           cluster_freedom_;
  }

  Matrix root_from(Cholesky meat) const {
    return product(influence_, std::move(meat).lower_root(), rows_.pool());
  }
  Matrix root_from(Matrix meat) const { return root_from(factor_covariance(std::move(meat), rows_.pool())); }

  void note_clusters(Index count, Covariance& found) {
    if (count < 2) throw NoInference("groups has only one cluster, and clustered errors need at least two");
    cluster_counts_.push_back(count);
    found.clusters = fewest_clusters();
    found.degrees_of_freedom = static_cast<double>(found.clusters - 1);
  }

  /// Two ways of clustering add up, less their intersections (Cameron, Gelbach and Miller 2011).
  void add_clusters(Covariance& found) {
    cluster_freedom_ = freedom(problem_);
    if (partialled_)
      cluster_freedom_ +=
          static_cast<double>(nested_effects(problem_.gram->effects->system, dependence_.clusters));
    std::vector<Matrix> roots;
    for (const Clusters& clusters : dependence_.clusters) {
      const ClusterMeat clustered = cluster_meat(rows_, scores_, clusters);
      note_clusters(clustered.clusters, found);
      roots.push_back(root_from(clustered.meat * small_sample_factor(clustered.clusters)));
    }
    ThreadPool& pool = rows_.pool();
    found.root = roots.size() == 1
                     ? std::move(roots[0])
                     : root_of_difference(outer_square(roots[0], pool) + outer_square(roots[1], pool),
                                          outer_square(roots[2], pool), hessian_, pool);
  }

  /// The Huber fit is solved again, and its correction follows to first order.
  void resample(const InferenceOptions& options, Covariance& found) {
    const std::int64_t* groups = nullptr;
    if (!dependence_.clusters.empty()) {
      Index present = 0;
      dependence_.clusters[0].for_each_score(rows_, scores_,
                                             [&](Index, const Vector&, double) { ++present; });
      note_clusters(present, found);
      groups = dependence_.clusters[0].codes;
    }
    const Matrix hessian = bread_.hessian.selfadjointView<Eigen::Upper>();
    const auto correct = [&](const double* weights, const Vector& change) -> Vector {
      if (scores_.correction == Correction::none) return change;
      PassRunner drawn = rows_.with_response(rows_.data().y, weights);
      Vector score = drawn.run_in_memory(ScoreSumPass{scores_}).stacked();
      score.head(change.size()) = hessian.lazyProduct(change);
      return influence_.lazyProduct(score);
    };
    found.deviations = bootstrap_deviations(problem_, scores_, huber_coefs_, groups, options, correct);

    found.root = root_of(covariance_of_columns(found.deviations, rows_.pool()), rows_.pool());
  }

  UnpenalizedProblem& problem_;
  const SlopeMetric& metric_;
  Vector huber_coefs_;
  /// With absorbed effects, the rows, scores and pooling below are those of the slopes alone.
  std::unique_ptr<PartialledRows> partialled_;
  PassRunner& rows_;
  Scores scores_;
  Pooling pooling_;
  CovarianceType type_;
  Dependence dependence_;
  BreadPass::Summary bread_;
  Cholesky hessian_;
  Matrix influence_, model_root_;
  /// H^-1 c for each parameter, scaled so that the sum of w a^2 over all rows is 1.
  Matrix loadings_;
  Vector model_errors_, largest_shares_;
  DesignMatrix whitener_;
  bool too_few_inside_ = false;
  Index pinned_rows_ = 0;
  double largest_leverage_ = 0, cluster_freedom_ = 1;
  std::vector<Index> cluster_counts_;
};

}  // namespace ahuber::detail
