#include "ahuber/fit/fit.hpp"

#include <pybind11/stl.h>

#include "ahuber/fit/partitions.hpp"
#include "module.hpp"
#include "partitions.hpp"

namespace ahuber::bindings {
namespace {

Options fit_options(const py::tuple& fields) {
  Options options;
  read_options(fields, options);
  return options;
}

/// In the order that `Fit.__init__` reads them.
py::tuple fit_fields(const Fit& fit) {
  py::object ladder = py::none();
  if (fit.ladder.taus.size() > 0) {
    ladder = py::make_tuple(to_array(fit.ladder.taus), to_array(fit.ladder.coefs),
                            to_array(fit.ladder.intercepts), fit.ladder.chosen);
  }
  return py::make_tuple(to_array(fit.coef), fit.intercept, fit.tau, to_string(fit.termination),
                        fit.iterations, fit.optimality, fit.huber_intercept, fit.clipped_share,
                        fit.bulk_scale, ladder, to_python(fit.bounds), fit.rank, fit.aliased, fit.n,
                        fit.rounds, to_array(fit.working_coefs), fit.fingerprint);
}

/// `responses` holds `count` of them end to end.
py::list fit_in_memory(py::handle x, py::handle responses, Index count, py::handle weights,
                       const py::tuple& fields) {
  const Options options = fit_options(fields);
  const VectorView y = vector_view(responses);
  require(count > 0 && y.size() % count == 0, "y has no columns");
  const detail::Dataset data =
      detail::dataset_of(matrix_view(x), y.data(), y.size() / count, vector_view(weights));
  const std::vector<Fit> fits = without_gil([&] {
    detail::Team team(options.execution);
    return detail::fit_responses(data, count, options, team);
  });
  py::list results;
  for (const Fit& fit : fits) results.append(fit_fields(fit));
  return results;
}

py::tuple fit_on_partitions(const py::function& send, Index columns, const py::tuple& fields) {
  const Options options = fit_options(fields);
  return fit_fields(without_gil([&] {
    detail::Team team(options.execution);
    return detail::fit_partitions(to_transport(send), columns, options, team);
  }));
}

py::bytes answer_request(const std::string& request, py::handle x, py::handle y, py::handle weights,
                         py::handle groups) {
  const detail::Dataset partition = to_dataset(x, y, weights, groups);
  return without_gil([&] {
    // The scheduler already runs one partition on each core.
    detail::Team team(interruptible(1));
    return detail::answer(request, partition, team);
  });
}

py::bytes combine_answers(const std::string& request, const std::vector<std::string>& answers) {
  require(!answers.empty(), "X has no partitions");
  return detail::combine(request, answers);
}

}  // namespace

void bind_fit(py::module_& module) {
  module.def("fit", fit_in_memory);
  module.def("fit_partitions", fit_on_partitions);
  module.def("answer", answer_request);
  module.def("combine", combine_answers);
}

}  // namespace ahuber::bindings
