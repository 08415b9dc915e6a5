#pragma once

#include "ahuber/results/fit.hpp"
#include "arrays.hpp"

namespace ahuber::bindings {

/// `EffectsFields` in `_core/fit.pyi`, or None. The levels are codes, and so in order.
inline py::object effects_fields(const Effects& effects) {
  if (effects.empty()) return py::none();
  py::list values, huber_values, components;
  for (const FactorEffects& factor : effects.factors) {
    values.append(to_array(factor.values));
    huber_values.append(to_array(factor.huber_values));
    components.append(py::array_t<Index>(factor.values.size(), factor.components.data()));
  }
  return py::dict("values"_a = values, "huber_values"_a = huber_values, "components"_a = components,
                  "singletons"_a = effects.singletons);
}

/// The fits of one or more responses, which become Python objects only when they are read.
struct FitBatch {
  std::vector<Fit> fits;
};

/// The first of `count` responses that lie end to end.
inline detail::Dataset first_response(py::handle x, py::handle responses, Index count, py::handle weights) {
  const VectorView y = vector_view(responses);
  require(count > 0 && y.size() % count == 0, "y has no columns");
  return detail::dataset_of(matrix_view(x), y.data(), y.size() / count, vector_view(weights));
}

/// `FitFields` in `_core/fit.pyi`.
inline py::dict fit_fields(const Fit& fit) {
  py::object ladder = py::none();
  if (fit.ladder.taus.size() > 0) {
    ladder = py::dict("taus"_a = to_array(fit.ladder.taus), "coefs"_a = to_array(fit.ladder.coefs).attr("T"),
                      "intercepts"_a = to_array(fit.ladder.intercepts), "chosen"_a = fit.ladder.chosen);
  }
  return py::dict("coef"_a = to_array(fit.coef), "intercept"_a = fit.intercept, "tau"_a = fit.tau,
                  "termination"_a = to_string(fit.termination), "n_iter"_a = fit.iterations,
                  "optimality"_a = fit.optimality, "huber_intercept"_a = fit.huber_intercept,
                  "clipped_share"_a = fit.clipped_share, "bulk_scale"_a = fit.bulk_scale, "ladder"_a = ladder,
                  "bounds"_a = to_python(fit.bounds), "rank"_a = fit.rank, "aliased"_a = fit.aliased,
                  "n_samples"_a = fit.n, "n_passes"_a = fit.rounds, "huber_coef"_a = to_array(fit.huber_coef),
                  "mean_step"_a = fit.mean_step, "route"_a = to_string(fit.route),
                  "route_reason"_a = fit.route_reason, "bulk_shift"_a = fit.bulk_shift,
                  "rows_apart"_a = fit.rows_apart, "native"_a = py::cast(fit, py::return_value_policy::copy),
                  "fingerprint"_a = fit.fingerprint, "effects"_a = effects_fields(fit.effects));
}

inline const Fit& to_fit(const py::dict& fields) { return fields["native"].cast<const Fit&>(); }

/// int64 labels; None gives none.
inline std::vector<std::int64_t> to_labels(const py::handle& object) {
  const auto labels = contiguous<std::int64_t>(object);
  return {labels.data(), labels.data() + labels.size()};
}

}  // namespace ahuber::bindings
