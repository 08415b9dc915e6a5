#include "module.hpp"

#include "ahuber/detail/runtime/thread_pool.hpp"
#include "ahuber/errors.hpp"

namespace ahuber::bindings {
namespace {

void translate(std::exception_ptr failure) {
  try {
    std::rethrow_exception(std::move(failure));
  } catch (const Interrupted&) {
    if (PyErr_Occurred() == nullptr) PyErr_SetNone(PyExc_KeyboardInterrupt);
  } catch (const NoInference& error) {
    pybind11::set_error(pybind11::module_::import("ahuber_cpp").attr("InferenceError"), error.what());
  } catch (const TooLarge& error) {
    pybind11::set_error(pybind11::module_::import("ahuber_cpp").attr("TooLargeError"), error.what());
  }
}

}  // namespace
}  // namespace ahuber::bindings

PYBIND11_MODULE(AHUBER_MODULE_NAME, module) {
  using namespace ahuber::bindings;
  pybind11::register_local_exception_translator(translate);
  module.def("available_threads", ahuber::available_threads);
  bind_enums(module);
  bind_moments(module);
  bind_fingerprint(module);
  bind_fit(module);
  bind_inference(module);
  bind_penalized(module);
  bind_predict(module);
  bind_responses(module);
}
