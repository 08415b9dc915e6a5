// Releasing and taking the GIL. Use these, not pybind11's guards, which abort the process when the
// interpreter ends under a daemon thread.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <exception>
#include <memory>
#include <thread>

namespace ahuber::bindings {

[[noreturn]] inline void sleep_until_exit() {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

/// Returns `call()`. Before 3.14, Python ends a thread that asks for the GIL during shutdown by unwinding its
/// stack, which C++ frames do not survive. Such a thread sleeps here instead, as it does from 3.14 on.
template <class Call>
auto unless_shutting_down(const Call& call) {
  try {
    return call();
  } catch (...) {
    // That unwinding is no C++ exception.
    if (!std::current_exception()) sleep_until_exit();
    throw;
  }
}

/// Returns `work()`, run with the GIL released.
template <class Work>
auto without_gil(const Work& work) {
  const auto restore = [](PyThreadState* state) {
    unless_shutting_down([state] { PyEval_RestoreThread(state); });
  };
  const std::unique_ptr<PyThreadState, decltype(restore)> released(PyEval_SaveThread(), restore);
  return work();
}

/// Returns `work()`, run with the GIL held. Any thread may call this.
template <class Work>
auto with_gil(const Work& work) {
  if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) sleep_until_exit();
  PyGILState_STATE state = unless_shutting_down(PyGILState_Ensure);
  const auto release = [](const PyGILState_STATE* taken) { PyGILState_Release(*taken); };
  const std::unique_ptr<PyGILState_STATE, decltype(release)> held(&state, release);
  return unless_shutting_down(work);
}

}  // namespace ahuber::bindings
