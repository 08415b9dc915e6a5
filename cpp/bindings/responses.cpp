// Fits and inferences of many responses, which stay in C++ until Python asks for one.
#include "ahuber/detail/inference/responses.hpp"

#include <pybind11/stl.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "inference_fields.hpp"
#include "module.hpp"

namespace ahuber::bindings {
namespace {

template <class Value>
py::array_t<Value> column(const FitBatch& batch, Value Fit::* member) {
  py::array_t<Value> values(static_cast<py::ssize_t>(batch.fits.size()));
  Value* out = values.mutable_data();
  for (const Fit& fit : batch.fits) *out++ = fit.*member;
  return values;
}

py::array rows(const FitBatch& batch, Vector Fit::* member) {
  const Index width = (batch.fits.front().*member).size();
  py::array_t<double> values({static_cast<Index>(batch.fits.size()), width});
  double* out = values.mutable_data();
  for (const Fit& fit : batch.fits) out = std::copy_n((fit.*member).data(), width, out);
  return values;
}

/// `FitColumns` in `_core/responses.pyi`.
py::dict fit_columns(const FitBatch& batch) {
  py::array_t<bool> converged(static_cast<py::ssize_t>(batch.fits.size()));
  std::transform(batch.fits.begin(), batch.fits.end(), converged.mutable_data(),
                 [](const Fit& fit) { return fit.converged(); });
  return py::dict(
      "coef"_a = rows(batch, &Fit::coef), "intercept"_a = column(batch, &Fit::intercept),
      "huber_coef"_a = rows(batch, &Fit::huber_coef),
      "huber_intercept"_a = column(batch, &Fit::huber_intercept), "tau"_a = column(batch, &Fit::tau),
      "converged"_a = converged, "n_iter"_a = column(batch, &Fit::iterations),
      "optimality"_a = column(batch, &Fit::optimality), "bulk_shift"_a = column(batch, &Fit::bulk_shift),
      "bulk_scale"_a = column(batch, &Fit::bulk_scale), "rows_apart"_a = column(batch, &Fit::rows_apart));
}

struct InferenceBatch {
  std::vector<InferenceAttempt> attempts;

  std::map<Index, std::string> refusals() const {
    std::map<Index, std::string> found;
    for (std::size_t k = 0; k < attempts.size(); ++k) {
      if (!attempts[k].inference) found.emplace(static_cast<Index>(k), attempts[k].refusal);
    }
    return found;
  }

  /// Of the responses that have inference, end to end. With no contrasts, the parameters.
  py::dict estimates(py::handle given, int threads) const {
    std::optional<Matrix> contrasts;
    if (!given.is_none()) contrasts = to_matrix(given);
    return estimate_fields(without_gil([&] {
      std::vector<Estimates> each(attempts.size());
      detail::ThreadPool pool(interruptible(threads));
      pool.run(static_cast<Index>(attempts.size()), [&](Index k, int) {
        if (const std::optional<Inference>& inference = attempts[k].inference)
          each[k] = contrasts ? inference->combine(*contrasts) : inference->parameters();
      });
      Estimates all;
      for (const Estimates& one : each)
        all.entries.insert(all.entries.end(), one.entries.begin(), one.entries.end());
      return all;
    }));
  }
};

InferenceBatch infer_batch(const FitBatch& batch, py::handle x, py::handle responses, py::handle weights,
                           py::handle given, py::handle request) {
  const Options fit_options = to_options(given);
  const InferenceOptions options = to_request(request);
  const detail::Dataset data = first_response(x, responses, static_cast<Index>(batch.fits.size()), weights);
  return {without_gil([&] { return detail::infer_responses(data, batch.fits, fit_options, options); })};
}

}  // namespace

void bind_responses(py::module_& module) {
  py::class_<FitBatch>(module, "FitBatch", py::module_local())
      .def("__getitem__", [](const FitBatch& batch, std::size_t k) { return fit_fields(batch.fits.at(k)); })
      .def("columns", fit_columns)
      .def("infer", infer_batch);
  py::class_<InferenceBatch>(module, "InferenceBatch", py::module_local())
      .def("fields",
           [](const InferenceBatch& batch, std::size_t k) -> py::object {
             const std::optional<Inference>& inference = batch.attempts.at(k).inference;
             if (!inference) return py::none();
             return inference_fields(*inference);
           })
      .def("refusals", &InferenceBatch::refusals)
      .def("estimates", &InferenceBatch::estimates);
}

}  // namespace ahuber::bindings
