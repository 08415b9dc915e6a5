#include <memory>

#include "ahuber/detail/penalized/fitter.hpp"
#include "module.hpp"
#include "options.hpp"

namespace ahuber::bindings {
namespace {

using detail::Curve;

py::array to_indices(const detail::Indices& indices) {
  return py::array_t<Index>(static_cast<py::ssize_t>(indices.size()), indices.data());
}

detail::Indices read_indices(const py::handle& array) {
  const auto view = contiguous<std::int64_t>(array);
  return {view.begin(), view.end()};
}

/// Reads the `Options` of `_options.py`, and the `Penalty` and `Alphas` of `penalized_problem.py`.
PathOptions read_path_options(const py::handle& common, const py::handle& penalty, const py::handle& alphas) {
  PathOptions options;
  read_options(common, options);
  options.penalty.kind = field<PenaltyKind>(penalty, "kind");
  options.penalty.l1_ratio = field<double>(penalty, "l1_ratio");
  options.penalty.factors = vector_view(penalty.attr("factors"));
  options.penalty.gamma = field<std::optional<double>>(penalty, "gamma");
  options.penalty.standardize = field<bool>(penalty, "standardize");
  const auto positive = contiguous<bool>(penalty.attr("positive"));
  options.penalty.positive.assign(positive.begin(), positive.end());
  options.alphas = vector_view(alphas.attr("values"));
  options.alpha_count = field<Index>(alphas, "size");
  options.alpha_min_ratio = field<std::optional<double>>(alphas, "ratio");
  return options;
}

py::dict path_fields(const PathFit& path, const py::object& coefs) {
  const Vector& factors = path.penalty.factors;
  return py::dict("alphas"_a = to_array(path.alphas), "coef"_a = coefs,
                  "intercept"_a = to_array(path.intercepts),
                  "huber_intercepts"_a = to_array(path.huber_intercepts), "tau"_a = path.tau,
                  "rows_apart"_a = path.rows_apart, "l1_ratio"_a = path.penalty.l1_ratio,
                  "penalty_factor"_a = factors.size() > 0 ? py::object(to_array(factors)) : py::none(),
                  "termination"_a = to_string(path.termination), "n_iter"_a = to_indices(path.iterations),
                  "optimality"_a = to_array(path.optimality), "bounds"_a = to_python(path.bounds));
}

/// One penalised problem, kept between the calls by which Python chooses among its fits. Taus and losses pass
/// in multiples of `unit`, except in results.
class PenalizedSession {
 public:
  PenalizedSession(const py::object& x, py::handle y, py::handle weights, py::handle common,
                   py::handle penalty, py::handle alphas, py::object report)
      : owner_(x), report_(std::move(report)), pool_(watched(field<int>(common, "threads"))) {
    const VectorView response = vector_view(y);
    const detail::Dataset data =
        detail::dataset_of(matrix_view(x), response.data(), response.size(), vector_view(weights));
    PathOptions options = read_path_options(common, penalty, alphas);
    options.on_point = [this] { ++finished_; };
    without_gil(
        [&] { fitter_ = std::make_unique<detail::PenalizedFitter>(data, std::move(options), pool_); });
  }

  double unit() const { return fitter_->problem.y.scale; }
  double n() const { return fitter_->problem.n; }

  double tau_without_folds() {
    return without_gil([&] { return fitter_->tau_without_folds(); });
  }

  py::dict pilot() {
    const PathOptions& options = fitter_->options;
    const auto found =
        without_gil([&] { return run_pilot(fitter_->problem, options.penalty, options.tau.rule); });
    return py::dict("tau"_a = found.tau, "columns"_a = to_indices(found.columns),
                    "bounds"_a = to_python(fitter_->problem.bounds));
  }

  void set_alphas(py::handle alphas) {
    fitter_->options.alphas = vector_view(alphas);
    fitter_->options.check(fitter_->problem.columns->cols);
  }

  void set_splits(const py::list& splits, std::optional<AlphaRule> rule, bool report_curves) {
    CrossValidationOptions& cv = fitter_->options.cv;
    cv.rule = rule;
    for (const py::handle split : splits) {
      const py::object train = split.attr("train");
      cv.splits.push_back({train.is_none() ? std::nullopt : std::optional(read_indices(train)),
                           read_indices(split.attr("test"))});
    }
    without_gil([&] { fitter_->search(); });
    if (report_curves) fitter_->search().on_curve = std::exchange(fitter_->options.on_point, nullptr);
  }

  void truncate(double scales) {
    require(scales > 0, "truncate must be a positive number of robust scales");
    without_gil([&] { fitter_->truncate(scales); });
  }

  Curve trial(double tau) {
    require(tau > 0, "tau must be positive");
    return without_gil(
        [&] { return fitter_->search().curve(tau, fitter_->candidates(), detail::CurveKind::lasso_trial); });
  }

  py::dict compare(const std::vector<const Curve*>& curves) {
    const auto found = without_gil([&] { return fitter_->search().compare(curves); });
    return py::dict("scores"_a = to_array(found.scores), "best"_a = found.best,
                    "advantage"_a = found.advantage);
  }

  py::array absolute_errors(double tau) {
    require(tau > 0, "tau must be positive");
    return to_array(without_gil([&] { return fitter_->absolute_errors(tau); }));
  }

  py::dict path(std::optional<double> tau) {
    require(tau.value_or(1) > 0, "tau must be positive");
    py::object coefs;
    const PathFit fit = without_gil([&] { return fitter_->path(storage_in(coefs), tau); });
    report_(std::exchange(finished_, 0));
    return path_fields(fit, coefs);
  }

  py::dict cross_validate(std::optional<double> tau, std::optional<Index> point) {
    require(tau.value_or(1) > 0, "tau must be positive");
    py::object coefs;
    const CrossValidation cv =
        without_gil([&] { return fitter_->cross_validate(storage_in(coefs), tau, point); });
    return py::dict("path"_a = path_fields(cv.path, coefs), "scores"_a = to_array(cv.scores),
                    "standard_errors"_a = to_array(cv.standard_errors),
                    "fold_scores"_a = to_array(cv.fold_scores), "best"_a = cv.best, "rule"_a = cv.rule,
                    "selection_frequency"_a = to_array(cv.selection_frequency), "taus"_a = to_array(cv.taus),
                    "tau_scores"_a = to_array(cv.tau_scores), "bulk_scale"_a = cv.bulk_scale);
  }

 private:
  /// Zeros from numpy cost nothing until they are written, and most never are.
  detail::Storage storage_in(py::object& coefs) const {
    return [&coefs, cols = fitter_->problem.columns->cols](Index count) {
      return with_gil([&] {
        coefs = py::module_::import("numpy").attr("zeros")(py::make_tuple(count, cols));
        return static_cast<double*>(coefs.cast<py::array>().mutable_data());
      });
    };
  }

  /// `report_(steps)` hears of finished steps whenever Ctrl-C is polled.
  Execution watched(int threads) {
    return {threads, [this, stop = interruptible(threads).should_stop] {
              if (stop()) return true;
              with_gil([&] { report_(std::exchange(finished_, 0)); });
              return false;
            }};
  }

  py::object owner_, report_;
  Index finished_ = 0;
  detail::ThreadPool pool_;
  std::unique_ptr<detail::PenalizedFitter> fitter_;
};

}  // namespace

void bind_penalized(py::module_& module) {
  py::enum_<PenaltyKind>(module, "PenaltyKind", py::module_local())
      .value("l1", PenaltyKind::l1)
      .value("scad", PenaltyKind::scad)
      .value("mcp", PenaltyKind::mcp)
      .value("adaptive", PenaltyKind::adaptive);
  py::enum_<AlphaRule>(module, "AlphaRule", py::module_local())
      .value("least_loss", AlphaRule::least_loss)
      .value("one_standard_error", AlphaRule::one_standard_error);
  module.def("check_repeats", &detail::check_repeats);
  const py::class_<Curve> curve(module, "Curve", py::module_local());
  py::class_<PenalizedSession>(module, "PenalizedSession", py::module_local())
      .def(py::init<const py::object&, py::handle, py::handle, py::handle, py::handle, py::handle,
                    py::object>())
      .def_property_readonly("unit", &PenalizedSession::unit)
      .def_property_readonly("n", &PenalizedSession::n)
      .def("tau_without_folds", &PenalizedSession::tau_without_folds)
      .def("pilot", &PenalizedSession::pilot)
      .def("set_alphas", &PenalizedSession::set_alphas)
      .def("set_splits", &PenalizedSession::set_splits)
      .def("truncate", &PenalizedSession::truncate)
      .def("trial", &PenalizedSession::trial)
      .def("compare", &PenalizedSession::compare)
      .def("absolute_errors", &PenalizedSession::absolute_errors)
      .def("path", &PenalizedSession::path)
      .def("cross_validate", &PenalizedSession::cross_validate);
}

}  // namespace ahuber::bindings
