#include "ahuber/fit.hpp"

#include <pybind11/stl.h>

#include "ahuber/detail/distributed/protocol.hpp"
#include "fit_fields.hpp"
#include "module.hpp"
#include "partitions.hpp"

namespace ahuber::bindings {
namespace {

/// `responses` holds `count` of them end to end.
FitBatch fit_in_memory(py::handle x, py::handle responses, Index count, py::handle weights, py::handle given,
                       py::handle groups) {
  Options options = to_options(given);
  options.groups = to_labels(groups);
  const detail::Dataset data = first_response(x, responses, count, weights);
  return {without_gil([&] {
    detail::ThreadPool pool(options.execution);
    return detail::fit_responses(data, count, options, pool);
  })};
}

py::dict fit_on_partitions(const py::function& send, Index columns, py::handle given) {
  const Options options = to_options(given);
  return fit_fields(without_gil([&] {
    detail::ThreadPool pool(options.execution);
    return detail::fit_partitions(to_transport(send), columns, options, pool);
  }));
}

py::bytes answer_request(const std::string& request, py::handle x, py::handle y, py::handle weights,
                         py::handle groups) {
  const detail::Dataset partition = to_dataset(x, y, weights, groups);
  return without_gil([&] {
    // The scheduler already runs one partition on each core.
    detail::ThreadPool pool(interruptible(1));
    return detail::answer(request, partition, pool);
  });
}

py::bytes combine_answers(const std::string& request, const std::vector<std::string>& answers) {
  require(!answers.empty(), "X has no partitions");
  return detail::combine(request, answers);
}

}  // namespace

void bind_fit(py::module_& module) {
  // Python only hands it back, for inference.
  const py::class_<Fit> native_fit(module, "NativeFit", py::module_local());
  module.def("fit", fit_in_memory, "X"_a, "responses"_a, "count"_a, "weights"_a, "options"_a,
             "groups"_a = py::none());
  module.def("fit_partitions", fit_on_partitions);
  module.def("answer", answer_request);
  module.def("combine", combine_answers);
}

}  // namespace ahuber::bindings
