#pragma once

#include <vector>

#include "ahuber/detail/inference/infer.hpp"
#include "ahuber/detail/unpenalized/responses.hpp"

namespace ahuber::detail {

/// Inference for the result of `fit_responses`, sharing all work on X and on the groups. It takes neither
/// absorbed effects nor the bootstrap.
inline std::vector<InferenceAttempt> infer_responses(const Dataset& data, const std::vector<Fit>& fits,
                                                     const Options& fit_options,
                                                     const InferenceOptions& options) {
  require(fit_options.absorb.cols() == 0 && options.covariance != CovarianceType::bootstrap,
          "responses with absorbed effects or a bootstrap are taken one at a time");
  const auto infer_each = [&](const UnpenalizedProblem& first, const Dependence& dependence) {
    const auto count = static_cast<Index>(fits.size());
    std::vector<InferenceAttempt> attempts(count);
    const auto task = [&](Index k, int) {
      PassRunner rows = first.rows.with_response(data.y + k * data.rows(), data.weights);
      const Preparation* kept = fits[k].working.preparation.get();
      require_unchanged(kept != nullptr && kept->gram == first.gram &&
                            fingerprint_response(rows.data(), 0, data.rows()) == kept->response.fingerprint,
                        false);
      try {
        attempts[k].inference = infer(kept->with(std::move(rows)), fits[k], fit_options, options, dependence);
      } catch (const NoInference& error) {
        attempts[k].refusal = error.what();
      }
    };
    run_responses(count, task, first.rows.pool());
    return attempts;
  };
  return with_prepared_rows(data, fits.front(), fit_options, options, infer_each);
}

}  // namespace ahuber::detail
