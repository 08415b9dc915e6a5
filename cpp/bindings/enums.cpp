#include "ahuber/inference_options.hpp"
#include "module.hpp"
#include "options.hpp"

namespace ahuber::bindings {
namespace {

/// Local to the module, since each SIMD level has its own.
template <class Enum>
void bind_enum(py::module_& module, const char* name,
               std::initializer_list<std::pair<const char*, Enum>> values) {
  py::enum_<Enum> bound(module, name, py::module_local());
  for (const auto& [label, value] : values) bound.value(label, value);
}

}  // namespace

void bind_enums(py::module_& module) {
  bind_enum<TauRule>(module, "TauRule",
                     {{"fixed", TauRule::fixed},
                      {"automatic", TauRule::automatic},
                      {"tuning_free", TauRule::tuning_free},
                      {"classical", TauRule::classical}});
  bind_enum<WeightType>(module, "WeightType",
                        {{"sampling", WeightType::sampling}, {"frequency", WeightType::frequency}});
  bind_enum<Solver>(module, "Solver",
                    {{"automatic", Solver::automatic}, {"irls", Solver::irls}, {"lamm", Solver::lamm}});
  bind_enum<CovarianceType>(module, "CovarianceType",
                            {{"hc1", CovarianceType::hc1},
                             {"hc3", CovarianceType::hc3},
                             {"cluster", CovarianceType::cluster},
                             {"hac", CovarianceType::hac},
                             {"bootstrap", CovarianceType::bootstrap}});
  bind_enum<Target>(module, "Target", {{"mean", Target::mean}, {"huber", Target::huber}});
}

}  // namespace ahuber::bindings
