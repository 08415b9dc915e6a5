#include "ahuber/detail/data/predict.hpp"

#include "arrays.hpp"
#include "module.hpp"

namespace ahuber::bindings {

void bind_predict(py::module_& module) {
  module.def("predict", [](py::handle x, py::handle coefs, py::handle intercepts, py::handle limits,
                           int threads) {
    const MatrixView view = matrix_view(x);
    const Matrix models = to_matrix(coefs).transpose();
    const Vector offsets = vector_view(intercepts);
    const Bounds bounds = to_bounds(limits);
    py::array_t<double, py::array::f_style> out({rows_of(view), models.cols()});
    double* target = out.mutable_data();
    without_gil([&] { detail::predict_into(view, models, offsets, bounds, interruptible(threads), target); });
    return out;
  });
}

}  // namespace ahuber::bindings
