#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ahuber/detail/inference/infer.hpp"

namespace ahuber::detail {

/// One response's inference, or why it has none.
struct Attempt {
  std::optional<Inference> inference;
  std::string refusal;
};

/// Inference for the result of `fit_responses`, sharing all work on X and on the groups. It takes neither
/// absorbed effects nor the bootstrap.
inline std::vector<Attempt> infer_responses(const Dataset& data, const std::vector<Fit>& fits,
                                            const Options& fit_options, const InferenceOptions& options) {
  require(fit_options.absorb.cols() == 0 && options.covariance != CovarianceType::bootstrap,
          "responses with absorbed effects or a bootstrap are taken one at a time");
  return with_prepared_rows(data, fits.front(), fit_options, options,
                            [&](const UnpenalizedProblem& first, const Dependence& dependence) {
                              const auto count = static_cast<Index>(fits.size());
                              std::vector<Attempt> attempts(count);
                              const auto task = [&](Index k, int) {
                                try {
                                  attempts[k].inference = infer(
                                      with_response(first, data.y + k * data.rows(), fit_options.weight_type),
                                      fits[k], fit_options, options, dependence);
                                } catch (const NoInference& error) {
                                  attempts[k].refusal = error.what();
                                }
                              };
                              ThreadPool& pool = first.rows.pool();
                              // A few responses use the threads better within each than across them.
                              pool.run(count, task, count >= 4 * Index{pool.size()});
                              return attempts;
                            });
}

}  // namespace ahuber::detail
