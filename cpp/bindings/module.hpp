#pragma once

#include <pybind11/pybind11.h>

namespace ahuber::bindings {

void bind_enums(pybind11::module_& module);
void bind_fingerprint(pybind11::module_& module);
void bind_fit(pybind11::module_& module);
void bind_inference(pybind11::module_& module);
void bind_moments(pybind11::module_& module);
void bind_penalized(pybind11::module_& module);
void bind_predict(pybind11::module_& module);
void bind_responses(pybind11::module_& module);

}  // namespace ahuber::bindings
