#include <pybind11/stl.h>

#include "ahuber/inference.hpp"
#include "module.hpp"
#include "partitions.hpp"

namespace ahuber::bindings {
namespace {

constexpr Index margin_fields = 5;

Bounds bounds_of(const py::handle& model) { return to_bounds(model.attr("bounds")); }

/// Reads what inference needs of a Python `Fit`.
Fit to_fit(const py::handle& object) {
  Fit fit;
  fit.coef = vector_view(object.attr("coef"));
  fit.intercept = object.attr("intercept").cast<double>();
  fit.tau = object.attr("tau").cast<double>();
  fit.n = object.attr("n_samples").cast<double>();
  fit.bounds = bounds_of(object);
  fit.aliased = object.attr("aliased").cast<std::vector<Index>>();
  fit.working_coefs = vector_view(object.attr("_working_coefs"));
  fit.fingerprint = object.attr("_fingerprint").cast<std::uint64_t>();
  return fit;
}

/// Reads the `Request` tuple of `_request.py`.
InferenceOptions to_request(const py::tuple& fields) {
  InferenceOptions options;
  options.covariance = static_cast<CovarianceType>(fields[0].cast<int>());
  options.target = static_cast<Target>(fields[1].cast<int>());
  options.max_lags = fields[2].cast<std::optional<Index>>();
  options.replicates = fields[3].cast<Index>();
  options.seed = fields[4].cast<std::uint64_t>();
  return options;
}

/// `rows` is `(X, y, weights, groups)`, or the function that sends a request to partitions.
py::tuple infer_fit(const py::handle& rows, const py::handle& fitted, const py::handle& fit_fields,
                    const py::tuple& request, const py::handle& on_progress) {
  const Fit fit = to_fit(fitted);
  Options fit_options;
  read_options(fit_fields, fit_options);
  InferenceOptions options = to_request(request);
  options.names =
      fitted.attr("feature_names").cast<std::optional<std::vector<std::string>>>().value_or(options.names);
  options.on_progress = [on_progress](Index done) {
    const py::gil_scoped_acquire gil;
    on_progress(done);
  };
  Inference result;
  if (py::isinstance<py::tuple>(rows)) {
    const auto arrays = rows.cast<py::tuple>();
    const detail::Dataset data = to_dataset(arrays[0], arrays[1], arrays[2], py::none());
    const auto labels = contiguous<std::int64_t>(arrays[3]);
    options.groups.assign(labels.data(), labels.data() + labels.size());
    result = without_gil([&] { return detail::infer_in_memory(data, fit, fit_options, options); });
  } else {
    result = without_gil([&] {
      detail::ThreadPool pool(fit_options.execution);
      return detail::infer({to_transport(rows), fit.coef.size(), pool}, fit, fit_options, options);
    });
  }
  return py::make_tuple(to_array(result.forms), result.skewness, result.degrees_of_freedom, result.tau,
                        result.clusters, result.lags, result.pinned_rows, to_array(result.replicates));
}

/// Reads a Python `Inference`, which stores plain arrays so that its pickles do not depend on this module.
Inference to_inference(const py::handle& object) {
  Inference inference;
  inference.forms = to_matrix(object.attr("_forms"));
  inference.skewness = object.attr("_skewness").cast<double>();
  inference.degrees_of_freedom = object.attr("df").cast<double>();
  inference.clusters = object.attr("n_clusters").cast<Index>();
  const py::object model = object.attr("_model");
  inference.intercept = model.attr("fit_intercept").cast<bool>();
  inference.bounds = bounds_of(model);
  require(inference.size() > 0 && inference.forms.cols() == Inference::roots + 2 * inference.size(),
          "a stored inference is damaged");
  return inference;
}

/// One row for each margin.
py::array margin_table(const Estimates& margins) {
  py::array_t<double> table({margins.size(), margin_fields});
  double* out = table.mutable_data();
  for (const Estimate& margin : margins.entries) {
    for (const double value :
         {margin.estimate, margin.centre, margin.standard_error, margin.below, margin.above})
      *out++ = value;
  }
  return table;
}

/// Reads a Python `Estimates`.
Estimates to_margins(const py::handle& object) {
  const DenseView<double> table = dense_view<double>(object.attr("_margins"));
  require(table.cols == margin_fields, "stored estimates are damaged");
  Estimates margins{std::vector<Estimate>(table.rows), object.attr("df").cast<double>()};
  for (Index row = 0; row < table.rows; ++row) {
    margins.entries[row] = {table(row, 0), table(row, 1), table(row, 2), table(row, 3), table(row, 4)};
  }
  return margins;
}

py::array margins_at(const py::handle& object, const py::handle& x) {
  const Inference inference = to_inference(object);
  const MatrixView view = matrix_view(x);
  return margin_table(without_gil([&] { return inference.at(view, interruptible(0)); }));
}

py::tuple wald_test(const py::handle& object, const py::handle& restrictions, const py::handle& values) {
  const WaldTest test =
      to_inference(object).wald_test(to_matrix(restrictions), vector_view(values), interruptible(1));
  return py::make_tuple(test.statistic, test.pvalue, test.restrictions);
}

py::array parameter_covariance(const py::handle& object) {
  const Inference inference = to_inference(object);
  return to_array(without_gil([&] { return inference.covariance(interruptible(0)); }));
}

}  // namespace

void bind_inference(py::module_& module) {
  module.def("infer", infer_fit);
  module.def("parameter_margins",
             [](py::handle object) { return margin_table(to_inference(object).parameters()); });
  module.def("contrast_margins", [](py::handle object, py::handle contrasts) {
    return margin_table(to_inference(object).combine(to_matrix(contrasts)));
  });
  module.def("margins_at", margins_at);
  module.def("wald_test", wald_test);
  module.def("parameter_covariance", parameter_covariance);
  module.def("margin_statistics",
             [](py::handle object) { return to_array(to_margins(object).statistics()); });
  module.def("margin_pvalues", [](py::handle object) { return to_array(to_margins(object).pvalues()); });
  module.def("margin_intervals",
             [](py::handle object, double level) { return to_array(to_margins(object).intervals(level)); });
}

}  // namespace ahuber::bindings
