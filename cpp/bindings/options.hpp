#pragma once

#include "arrays.hpp"

namespace ahuber::bindings {

/// The public attribute `name` of a Python object.
template <class Value>
Value field(const py::handle& object, const char* name) {
  return object.attr(name).cast<Value>();
}

/// Reads the `Options` of `_options.py`. The weights stay out of it, so that they need no copy.
inline void read_options(const py::handle& given, CommonOptions& options) {
  options.tau.rule = field<TauRule>(given, "tau_rule");
  options.tau.value = field<double>(given, "tau");
  options.weight_type = field<WeightType>(given, "weight_type");
  options.truncate.scales = field<double>(given, "truncate_scales");
  options.truncate.bounds = to_bounds(given.attr("bounds"));
  options.fit_intercept = field<bool>(given, "fit_intercept");
  options.solver = field<Solver>(given, "solver");
  options.tolerance = field<std::optional<double>>(given, "tol");
  options.max_iterations = field<std::optional<Index>>(given, "max_iter");
  options.execution = interruptible(field<int>(given, "threads"));
}

inline Options to_options(const py::handle& given) {
  Options options;
  read_options(given, options);
  if (const py::object absorb = given.attr("absorb"); !absorb.is_none()) {
    const py::array_t<std::int64_t, py::array::f_style> codes(absorb.attr("codes"));
    options.absorb = Eigen::Map<const Labels>(codes.data(), codes.shape(0), codes.shape(1));
  }
  return options;
}

}  // namespace ahuber::bindings
