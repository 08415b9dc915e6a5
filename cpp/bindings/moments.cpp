#include "ahuber/detail/moments/covariance.hpp"
#include "ahuber/detail/moments/mean.hpp"
#include "arrays.hpp"
#include "module.hpp"

namespace ahuber::bindings {

void bind_moments(py::module_& module) {
  module.def("huber_means", [](py::handle x, bool transposed, int threads) {
    const MatrixView view = matrix_view(x);
    return to_array(
        without_gil([&] { return detail::huber_means(view, transposed, interruptible(threads)); }));
  });
  module.def("huber_covariance", [](py::handle x, bool shrink, int threads) {
    const MatrixView view = matrix_view(x);
    auto held = std::make_unique<Matrix>(
        without_gil([&] { return detail::covariance_of(view, shrink, interruptible(threads)); }));
    // It may take gigabytes, so the array adopts it.
    const py::capsule owner(held.get(), [](void* matrix) { delete static_cast<Matrix*>(matrix); });
    const Matrix* covariance = held.release();
    return py::array_t<double>({covariance->rows(), covariance->cols()}, covariance->data(), owner);
  });
}

}  // namespace ahuber::bindings
