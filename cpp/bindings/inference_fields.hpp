// Inference crosses to Python as dictionaries of plain arrays, so that its pickles do not depend on this
// module.
#pragma once

#include "ahuber/inference_options.hpp"
#include "ahuber/results/inference.hpp"
#include "fit_fields.hpp"
#include "options.hpp"

namespace ahuber::bindings {

/// Reads the `Request` of `_results/request.py`.
inline InferenceOptions to_request(const py::handle& request) {
  InferenceOptions options;
  options.covariance = field<CovarianceType>(request, "covariance");
  options.target = field<Target>(request, "target");
  options.groups = to_labels(request.attr("groups"));
  options.second_groups = to_labels(request.attr("second_groups"));
  options.time = to_labels(request.attr("time"));
  options.max_lags = field<std::optional<Index>>(request, "maxlags");
  options.replicates = field<Index>(request, "n_boot");
  options.seed = field<std::uint64_t>(request, "seed");
  return options;
}

/// `InferenceFields` in `_core/inference.pyi`.
inline py::dict inference_fields(Inference inference) {
  detail::LinearForms& forms = inference.forms;
  return py::dict("forms"_a = to_array(std::move(forms.values)),
                  "widths"_a = std::vector<Index>(forms.widths.begin(), forms.widths.end()),
                  "weak_degrees"_a = to_array(forms.weak_degrees),
                  "weak_visible"_a = to_array(forms.weak_visible), "df"_a = forms.degrees_of_freedom,
                  "intercept"_a = inference.intercept, "bounds"_a = to_python(inference.bounds),
                  "held"_a = inference.held, "tau"_a = inference.tau, "n_clusters"_a = inference.clusters,
                  "maxlags"_a = inference.lags, "pinned_rows"_a = inference.pinned_rows,
                  "replicates"_a = to_array(inference.replicates).attr("T"));
}

inline Inference to_inference(const py::dict& fields) {
  Inference inference;
  detail::LinearForms& forms = inference.forms;
  const auto widths = fields["widths"].cast<std::array<Index, detail::LinearForms::blocks>>();
  std::copy(widths.begin(), widths.end(), forms.widths.begin());
  forms.values = to_matrix(fields["forms"]);
  forms.weak_degrees = vector_view(fields["weak_degrees"]);
  forms.weak_visible = vector_view(fields["weak_visible"]);
  forms.degrees_of_freedom = fields["df"].cast<double>();
  inference.intercept = fields["intercept"].cast<bool>();
  inference.bounds = to_bounds(fields["bounds"]);
  inference.held = fields["held"].cast<std::vector<Index>>();
  inference.clusters = fields["n_clusters"].cast<Index>();
  const auto is_parameter = [&](Index position) { return 0 <= position && position < inference.size(); };
  require(forms.consistent() && std::all_of(inference.held.begin(), inference.held.end(), is_parameter),
          "a stored inference is damaged");
  return inference;
}

inline constexpr std::pair<const char*, double Estimate::*> estimate_members[] = {
    {"estimate", &Estimate::estimate},     {"standard_error", &Estimate::standard_error},
    {"df", &Estimate::degrees_of_freedom}, {"centre", &Estimate::centre},
    {"below", &Estimate::below},           {"above", &Estimate::above}};

/// `EstimateFields` in `_core/inference.pyi`.
inline py::dict estimate_fields(const Estimates& estimates) {
  py::dict fields;
  for (const auto& [name, member] : estimate_members) {
    py::array_t<double> values(estimates.size());
    double* out = values.mutable_data();
    for (const Estimate& entry : estimates.entries) *out++ = entry.*member;
    fields[name] = values;
  }
  py::array_t<bool> aliased(estimates.size());
  bool* out = aliased.mutable_data();
  for (const Estimate& entry : estimates.entries) *out++ = entry.support == Support::aliased;
  fields["aliased"] = aliased;
  return fields;
}

inline Estimates to_estimates(const py::dict& fields) {
  Estimates estimates{std::vector<Estimate>(py::len(fields["estimate"]))};
  for (const auto& [name, member] : estimate_members) {
    const VectorView values = vector_view(fields[name]);
    require(values.size() == estimates.size(), "stored estimates are damaged");
    for (Index row = 0; row < values.size(); ++row) estimates.entries[row].*member = values[row];
  }
  // The reason for a missing error changes no arithmetic.
  for (Estimate& entry : estimates.entries) {
    if (std::isnan(entry.standard_error)) entry.support = Support::unseen;
  }
  return estimates;
}

}  // namespace ahuber::bindings
