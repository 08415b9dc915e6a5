#include "ahuber/detail/distributed/protocol.hpp"
#include "inference_fields.hpp"
#include "module.hpp"
#include "partitions.hpp"

namespace ahuber::bindings {
namespace {

py::dict infer_in_memory(py::handle x, py::handle y, py::handle weights, const py::dict& fitted,
                         py::handle given, py::handle request, py::handle on_progress) {
  const Fit& fit = to_fit(fitted);
  const Options fit_options = to_options(given);
  InferenceOptions options = to_request(request);
  options.on_progress = [on_progress](Index done) { with_gil([&] { on_progress(done); }); };
  const detail::Dataset data = to_dataset(x, y, weights, py::none());
  return inference_fields(
      without_gil([&] { return detail::infer_in_memory(data, fit, fit_options, options); }));
}

py::dict infer_on_partitions(const py::function& send, const py::dict& fitted, py::handle given,
                             py::handle request) {
  const Fit& fit = to_fit(fitted);
  const Options fit_options = to_options(given);
  const InferenceOptions options = to_request(request);
  return inference_fields(without_gil([&] {
    detail::ThreadPool pool(fit_options.execution);
    return detail::infer_partitions(to_transport(send), fit, fit_options, options, pool);
  }));
}

py::dict estimates_at(const py::dict& fields, py::handle x, int threads) {
  const Inference inference = to_inference(fields);
  const MatrixView view = matrix_view(x);
  return estimate_fields(without_gil([&] { return inference.at(view, interruptible(threads)); }));
}

py::dict wald_test(const py::dict& fields, py::handle restrictions, py::handle values) {
  const WaldTest test =
      to_inference(fields).wald_test(to_matrix(restrictions), vector_view(values), interruptible(1));
  return py::dict("statistic"_a = test.statistic, "pvalue"_a = test.pvalue, "df_num"_a = test.restrictions,
                  "df_denom"_a = test.degrees_of_freedom);
}

py::array parameter_covariance(const py::dict& fields) {
  const Inference inference = to_inference(fields);
  return to_array(without_gil([&] { return inference.covariance(interruptible(0)); }));
}

}  // namespace

void bind_inference(py::module_& module) {
  module.def("infer", infer_in_memory);
  module.def("infer_partitions", infer_on_partitions);
  module.def("parameter_estimates",
             [](const py::dict& fields) { return estimate_fields(to_inference(fields).parameters()); });
  module.def("contrast_estimates", [](const py::dict& fields, py::handle contrasts) {
    return estimate_fields(to_inference(fields).combine(to_matrix(contrasts)));
  });
  module.def("estimates_at", estimates_at);
  module.def("wald_test", wald_test);
  module.def("parameter_covariance", parameter_covariance);
  module.def("statistics",
             [](const py::dict& fields) { return to_array(to_estimates(fields).statistics()); });
  module.def("pvalues", [](const py::dict& fields) { return to_array(to_estimates(fields).pvalues()); });
  module.def("intervals", [](const py::dict& fields, double level) {
    return to_array(to_estimates(fields).intervals(level));
  });
}

}  // namespace ahuber::bindings
