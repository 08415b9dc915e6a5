#include "ahuber/detail/data/fingerprint.hpp"
#include "module.hpp"
#include "partitions.hpp"

namespace ahuber::bindings {

void bind_fingerprint(py::module_& module) {
  module.def("fingerprint", [](py::handle x, py::handle y, py::handle weights, int threads) {
    const detail::Dataset data = to_dataset(x, y, weights, py::none());
    return without_gil([&] {
      detail::ThreadPool pool(interruptible(threads));
      return detail::fingerprint(data, pool);
    });
  });
}

}  // namespace ahuber::bindings
