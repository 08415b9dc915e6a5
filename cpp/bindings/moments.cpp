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
  module.def("huber_covariance", [](py::handle x, int threads) {
    const MatrixView view = matrix_view(x);
    detail::check_covariance_size(view);
    py::array_t<double> out({cols_of(view), cols_of(view)});
    double* target = out.mutable_data();
    without_gil([&] { detail::covariance_into(view, interruptible(threads), target); });
    return out;
  });
}

}  // namespace ahuber::bindings
