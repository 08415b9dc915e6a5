// Python's rows, in memory or behind a scheduler, as the solver's.
#pragma once

#include <string>

#include "ahuber/detail/rows/pass_runner.hpp"
#include "options.hpp"

namespace ahuber::bindings {

/// `weights` and `groups` may be None.
inline detail::Dataset to_dataset(py::handle x, py::handle y, py::handle weights, py::handle groups) {
  const VectorView response = vector_view(y);
  detail::Dataset data =
      detail::dataset_of(matrix_view(x), response.data(), response.size(), vector_view(weights));
  if (!groups.is_none()) {
    const auto codes = contiguous<std::int64_t>(groups);
    detail::require_rows("groups", codes.size(), data.rows());
    data.groups = codes.data();
  }
  return data;
}

/// `send(request: bytes) -> bytes` must outlive the transport, which may be called without the GIL.
inline detail::Transport to_transport(py::handle send) {
  return [send](const std::string& request) {
    return with_gil([&] { return send(py::bytes(request)).cast<std::string>(); });
  };
}

}  // namespace ahuber::bindings
