#include <memory>

#include "ahuber/detail/penalized/folds.hpp"
#include "module.hpp"
#include "options.hpp"

namespace ahuber::bindings {
namespace {

/// One penalised problem, kept between the calls by which Python chooses among its fits. Taus, alphas and
/// residuals pass in the problem's units, except for the path that is the result.
class PenalizedSession {
 public:
  PenalizedSession(const py::object& x, py::handle y, py::handle weights, py::handle common,
                   py::handle penalty)
      : owner_(x), options_(read_path_options(common, penalty)), pool_(watched(options_.execution)) {
    const MatrixView view = matrix_view(x);
    const VectorView response = vector_view(y);
    const detail::Dataset data =
        detail::dataset_of(view, response.data(), response.size(), vector_view(weights));
    options_.check(cols_of(view));
    options_.on_point = [this] { ++finished_; };
    without_gil([&] { problem_ = std::make_unique<detail::PenalizedProblem>(data, options_, pool_); });
  }

  py::tuple describe() const {
    return py::make_tuple(problem_->y_scale, problem_->n, problem_->mostly_tied(),
                          default_alpha_ratio(*problem_));
  }

  double choose_tau(double alpha) {
    require(alpha >= 0 && alpha < infinity, "alpha must be finite and not negative");
    return without_gil([&] { return detail::choose_tau(*problem_, options_, alpha); });
  }

  /// The columns that the pilot lasso selects, and the truncation bounds.
  py::tuple pilot_columns() {
    const auto pilot = without_gil([&] { return run_pilot(*problem_, options_.penalty, options_.tau); });
    return py::make_tuple(to_indices(pilot.columns), to_python(problem_->transform.bounds));
  }

  double top_alpha(double tau) {
    require(tau > 0, "tau must be positive");
    return without_gil([&] {
      detail::PathSolver solver(*problem_->columns, problem_->transform, problem_->y, problem_->weights,
                                settings_for(*problem_, options_), pool_);
      return detail::top_alpha(solver.start(tau), tau);
    });
  }

  void check_alphas(py::handle alphas, Index count, py::handle ratio) {
    options_.alphas = vector_view(alphas);
    options_.alpha_count = count;
    options_.alpha_min_ratio = ratio.is_none() ? std::nullopt : std::optional(ratio.cast<double>());
    detail::check_alphas(options_, problem_->columns->cols);
  }

  /// `report(steps)` hears of finished alphas whenever Ctrl-C is polled.
  py::tuple path(double tau, py::handle alphas, Index count, py::handle ratio, bool mean_step,
                 py::object report) {
    require(tau > 0, "tau must be positive");
    check_alphas(alphas, count, ratio);
    // Zeros from numpy cost nothing until they are written, and most never are.
    const py::tuple shape =
        py::make_tuple(alphas.is_none() ? count : options_.alphas.size(), problem_->columns->cols);
    auto coefs = py::module_::import("numpy").attr("zeros")(shape).cast<py::array>();
    auto* storage = static_cast<double*>(coefs.mutable_data());
    report_ = std::move(report);
    finished_ = 0;
    const PathFit fit = without_gil(
        [&] { return solve_path(*problem_, options_, tau, mean_step, [&](Index) { return storage; }); });
    std::exchange(report_, py::object())(std::exchange(finished_, 0));
    return py::make_tuple(to_array(fit.alphas), coefs, to_array(fit.intercepts),
                          to_array(fit.huber_intercepts), fit.tau, to_string(fit.termination),
                          to_indices(fit.iterations), to_array(fit.optimality), to_python(fit.bounds));
  }

  void split(const py::list& pairs) {
    std::vector<detail::Split> splits;
    for (const py::handle pair : pairs) {
      const py::object train = pair[py::int_(0)], test = pair[py::int_(1)];
      splits.push_back(
          {train.is_none() ? std::nullopt : std::optional(read_indices(train)), read_indices(test)});
    }
    without_gil(
        [&] { folds_ = std::make_unique<detail::FoldPaths>(*problem_, options_, std::move(splits)); });
  }

  /// Truncates the whole problem, and each fold, to this many robust scales.
  void truncate(double scales) {
    require(scales > 0, "truncate must be a positive number of robust scales");
    detail::FoldPaths& paths = folds();
    without_gil([&] {
      if (scales < infinity && !scales_) scales_ = problem_->scales_for(problem_->weights);
      problem_->transform =
          problem_->transform_for(problem_->weights, scales < infinity ? scales_->bounds(scales) : Bounds{});
      paths.truncate(scales);
    });
  }

  py::tuple extend(double tau, py::handle alphas, bool restart) {
    const Vector levels = vector_view(alphas);
    require(tau > 0 && levels.allFinite() && (levels.array() >= 0).all(), "tau or an alpha is out of range");
    detail::FoldPaths& paths = folds();
    const auto scores = without_gil([&] { return paths.extend(tau, levels, restart); });
    return py::make_tuple(to_array(scores.losses), to_array(scores.sizes));
  }

  py::tuple held_out(Index point) {
    detail::FoldPaths& paths = folds();
    const Vector residuals = without_gil([&] { return paths.held_out(point); });
    return py::make_tuple(to_array(residuals), to_indices(paths.selected(point)));
  }

  /// The classical and the tuning-free threshold of residuals, whose weights sum to 1.
  py::tuple thresholds(py::handle residuals, py::handle weights, double selected) const {
    const Sample sample(residuals, weights);
    const auto found =
        without_gil([&] { return detail::ResidualThresholds(*problem_, sample.law(), selected); });
    return py::make_tuple(found.classical, found.tuning_free);
  }

  /// The Huber location of residuals, or 0 in a model with no intercept.
  double location(py::handle residuals, py::handle weights, double tau) const {
    const Sample sample(residuals, weights);
    return problem_->fit_intercept ? sample.law().location(tau, 0) : 0;
  }

 private:
  struct Sample {
    Vector values, weights;

    Sample(py::handle residuals, py::handle row_weights) : values(pad(residuals)), weights(pad(row_weights)) {
      require(py::len(residuals) == py::len(row_weights) && values.allFinite() && (weights.array() > 0).any(),
              "held-out residuals must be finite, and have some weight");
    }
    detail::WeightedSample law() const { return {values, weights}; }
    static Vector pad(py::handle array) {
      const VectorView view = vector_view(array);
      Vector longer = Vector::Zero(detail::padded(view.size()));
      std::copy_n(view.data(), view.size(), longer.data());
      return longer;
    }
  };

  static PathOptions read_path_options(py::handle common, py::handle penalty) {
    PathOptions options;
    read_options(common, options);
    options.penalty = {field<PenaltyKind>(penalty, "kind"), field<double>(penalty, "l1_ratio"),
                       vector_view(penalty.attr("factors")), field<std::optional<double>>(penalty, "gamma"),
                       field<bool>(penalty, "standardize")};
    return options;
  }

  static detail::Indices read_indices(py::handle array) {
    const auto view = contiguous<std::int64_t>(array);
    return {view.begin(), view.end()};
  }
  static py::array to_indices(const detail::Indices& indices) {
    return py::array_t<Index>(static_cast<py::ssize_t>(indices.size()), indices.data());
  }

  Execution watched(const Execution& execution) {
    return {execution.threads, [this, stop = execution.should_stop] {
              if (stop()) return true;
              const py::gil_scoped_acquire gil;
              if (report_) report_(std::exchange(finished_, 0));
              return false;
            }};
  }

  detail::FoldPaths& folds() const {
    require(folds_ != nullptr, "no splits have been given");
    return *folds_;
  }

  py::object owner_, report_;
  Index finished_ = 0;
  PathOptions options_;
  detail::ThreadPool pool_;
  std::unique_ptr<detail::PenalizedProblem> problem_;
  std::optional<detail::RobustScales> scales_;
  std::unique_ptr<detail::FoldPaths> folds_;
};

}  // namespace

void bind_penalized(py::module_& module) {
  py::class_<PenalizedSession>(module, "PenalizedSession", py::module_local())
      .def(py::init<const py::object&, py::handle, py::handle, py::handle, py::handle>())
      .def("describe", &PenalizedSession::describe)
      .def("choose_tau", &PenalizedSession::choose_tau)
      .def("pilot_columns", &PenalizedSession::pilot_columns)
      .def("top_alpha", &PenalizedSession::top_alpha)
      .def("check_alphas", &PenalizedSession::check_alphas)
      .def("path", &PenalizedSession::path)
      .def("split", &PenalizedSession::split)
      .def("truncate", &PenalizedSession::truncate)
      .def("extend", &PenalizedSession::extend)
      .def("held_out", &PenalizedSession::held_out)
      .def("thresholds", &PenalizedSession::thresholds)
      .def("location", &PenalizedSession::location);
}

}  // namespace ahuber::bindings
