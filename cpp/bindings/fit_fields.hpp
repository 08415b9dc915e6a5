#pragma once

#include "ahuber/results/fit.hpp"
#include "arrays.hpp"

namespace ahuber::bindings {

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
                  "n_samples"_a = fit.n, "n_passes"_a = fit.rounds,
                  "working_coefs"_a = to_array(fit.working_coefs), "fingerprint"_a = fit.fingerprint);
}

}  // namespace ahuber::bindings
