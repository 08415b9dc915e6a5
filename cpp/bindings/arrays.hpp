// Python objects as C++ views and options. pybind11's Eigen casters copy silently, so X is mapped by hand.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "ahuber/detail/data/matrix_view.hpp"
#include "ahuber/options.hpp"
#include "gil.hpp"

namespace ahuber::bindings {

namespace py = pybind11;
using namespace py::literals;
using detail::require;
using detail::VectorView;

template <class Scalar>
bool holds(const py::handle& object) {
  return py::array_t<Scalar, 0>::check_(object);
}

inline py::array aligned_array(const py::handle& object, py::ssize_t dimensions) {
  require(py::isinstance<py::array>(object), "expected a numpy array");
  auto array = py::reinterpret_borrow<py::array>(object);
  require(array.ndim() == dimensions, "an array has the wrong number of dimensions");
  require((array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) != 0, "expected an aligned array");
  return array;
}

template <class Scalar>
Eigen::Map<const Eigen::Matrix<Scalar, Eigen::Dynamic, 1>> contiguous(const py::handle& object) {
  if (object.is_none()) return {nullptr, 0};
  const py::array array = aligned_array(object, 1);
  require(holds<Scalar>(array) && (array.flags() & py::array::c_style) != 0,
          "expected a contiguous vector of another dtype");
  return {static_cast<const Scalar*>(array.data()), array.size()};
}

/// A contiguous float64 vector; None gives an empty one.
inline VectorView vector_view(const py::handle& object) { return contiguous<double>(object); }

template <class Scalar>
DenseView<Scalar> dense_view(const py::handle& object) {
  const py::array array = aligned_array(object, 2);
  require(holds<Scalar>(array), "expected a float32 or float64 matrix");
  constexpr auto item = static_cast<py::ssize_t>(sizeof(Scalar));
  return {static_cast<const Scalar*>(array.data()), array.shape(0), array.shape(1), array.strides(0) / item,
          array.strides(1) / item};
}

template <class Position>
void map_indices(const py::handle& matrix, SparseView& view) {
  const auto outer = contiguous<Position>(matrix.attr("indptr")),
             inner = contiguous<Position>(matrix.attr("indices"));
  require(outer.size() == (view.row_major ? view.rows : view.cols) + 1,
          "X has an index pointer of the wrong length");
  view.outer = outer.data();
  view.inner = inner.data();
  view.capacity = std::min(view.capacity, inner.size());
}

inline SparseView sparse_view(const py::handle& matrix) {
  const auto format = matrix.attr("format").cast<std::string>();
  require(format == "csr" || format == "csc", "expected a CSR or CSC matrix");
  const auto shape = matrix.attr("shape").cast<std::pair<Index, Index>>();
  const py::object values = matrix.attr("data");
  SparseView view{shape.first, shape.second, format == "csr", holds<float>(values),
                  holds<std::int64_t>(matrix.attr("indices"))};
  view.values = view.float_values ? static_cast<const void*>(contiguous<float>(values).data())
                                  : contiguous<double>(values).data();
  view.capacity = static_cast<Index>(py::len(values));
  if (view.wide_indices) {
    map_indices<std::int64_t>(matrix, view);
  } else {
    map_indices<std::int32_t>(matrix, view);
  }
  return view;
}

/// Views a float32 or float64 array of any strides, or a scipy CSR or CSC matrix. Never copies.
inline MatrixView matrix_view(const py::handle& object) {
  if (!py::isinstance<py::array>(object)) return sparse_view(object);
  if (holds<float>(object)) return dense_view<float>(object);
  return dense_view<double>(object);
}

/// A copy of a small float64 matrix.
inline Matrix to_matrix(const py::handle& object) {
  const DenseView<double> view = dense_view<double>(object);
  return Matrix::NullaryExpr(view.rows, view.cols, [&](Index row, Index col) { return view(row, col); });
}

inline py::array_t<double> to_array(const Vector& vector) {
  return py::array_t<double>(vector.size(), vector.data());
}

inline py::array to_array(const Matrix& matrix) {
  return py::array_t<double, py::array::f_style>({matrix.rows(), matrix.cols()}, matrix.data());
}

/// With no copy.
inline py::array to_array(Matrix&& matrix) {
  auto held = std::make_unique<Matrix>(std::move(matrix));
  const py::capsule owner(held.get(), [](void* given) { delete static_cast<Matrix*>(given); });
  const Matrix& values = *held.release();
  return py::array_t<double, py::array::f_style>({values.rows(), values.cols()}, values.data(), owner);
}

/// `(lower, upper)`, or None when nothing is clipped.
inline py::object to_python(const Bounds& bounds) {
  if (bounds.empty()) return py::none();
  return py::make_tuple(to_array(bounds.lower), to_array(bounds.upper));
}

inline Bounds to_bounds(const py::handle& pair) {
  if (pair.is_none()) return {};
  const auto [lower, upper] = pair.cast<std::pair<py::object, py::object>>();
  return {vector_view(lower), vector_view(upper)};
}

/// Stops on Ctrl-C. The KeyboardInterrupt stays pending until `Interrupted` reaches Python.
inline Execution interruptible(int threads) {
  return {threads,
          [] { return with_gil([] { return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0; }); }};
}

}  // namespace ahuber::bindings
