// The workers' side of a fit on partitioned rows. The solver runs in one place and sends each pass, as bytes,
// through a `Transport`. `answer` runs it on one partition, and `combine` merges the answers.
#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <typeinfo>
#include <vector>

#include "ahuber/detail/inference/infer.hpp"
#include "ahuber/detail/unpenalized/fit_problem.hpp"

namespace ahuber::detail {

/// The passes that may travel. A pass's position here is its id, so add new ones at the end.
using TravellingPasses =
    std::tuple<InitialScan, ColumnHistograms, ColumnReach, GramPass, ResponsePass,
               Both<GramPass, ResponsePass>, Evaluation, ConstantPass, EvidencePass, TailPass, PoolingPass,
               GroupGapPass, BreadPass, MeatPass, ClusterPass, RowSupportPass, ClusterSupportPass,
               FingerprintPass, SpreadPass, SpreadSupportPass, PinnedPass, ClusterLeveragePass>;

/// Raise this when a pass or a summary changes its fields.
inline constexpr std::uint32_t protocol_version = 2;

/// Returns `use(pass, id)` for the first travelling pass, default-constructed, that `wanted(id, pass)`
/// accepts.
template <class Wanted, class Use>
std::string with_travelling(const Wanted& wanted, const Use& use) {
  std::string result;
  std::uint32_t id = 0;
  const auto attempt = [&](auto& pass) {
    if (!wanted(id++, pass)) return false;
    result = use(pass, id - 1);
    return true;
  };
  require(std::apply([&](auto&&... passes) { return (attempt(passes) || ...); }, TravellingPasses{}),
          "a worker runs another version of the library");
  return result;
}

/// `PassRunner` names a pass by its type, which only its own compiler can read. On the wire, a request starts
/// with the protocol's version and the pass's id instead.
inline Transport with_ids(Transport send) {
  return [send = std::move(send)](const std::string& request) {
    const auto name = from_bytes<std::string>(request);
    return with_travelling(
        [&](std::uint32_t, const auto& pass) { return name == typeid(pass).name(); },
        [&](const auto&, std::uint32_t id) {
          return send(to_bytes(protocol_version, id) + request.substr(to_bytes(name).size()));
        });
  };
}

/// Returns `use(pass, reader)` for the pass in `request`; the reader then stands at the coordinates and
/// scaling.
template <class Use>
std::string with_pass(std::string_view request, const Use& use) {
  Reader reader(request);
  std::uint32_t version = 0, sent = 0;
  reader(version, sent);
  return with_travelling(
      [&](std::uint32_t id, const auto&) { return version == protocol_version && id == sent; },
      [&](auto& pass, std::uint32_t) {
        reader(pass);
        return use(pass, reader);
      });
}

inline std::string answer(std::string_view request, const Dataset& partition, ThreadPool& pool) {
  return with_pass(request, [&](const auto& pass, Reader& reader) {
    PassRunner rows(partition, pool);
    if constexpr (!std::is_base_of_v<RawPass, std::decay_t<decltype(pass)>>) {
      WorkingCoordinates coordinates;
      ResponseScaling scaling;
      reader(coordinates, scaling);
      require(coordinates.centre.size() == cols_of(partition.x), "X has another number of columns");
      rows.set_coordinates(std::move(coordinates), false);
      rows.set_scaling({scaling.y_centre, scaling.weight_scale, false, {}});
      if (scaling.of_residuals) rows = rows.residuals(scaling.subtracted);
    }
    return to_bytes(rows.run_in_memory(pass));
  });
}

/// `answers` must not be empty.
inline std::string combine(std::string_view request, const std::vector<std::string>& answers) {
  return with_pass(request, [&](const auto& pass, Reader& /*reader*/) {
    using Summary = typename std::decay_t<decltype(pass)>::Summary;
    auto total = from_bytes<Summary>(answers.front());
    for (std::size_t k = 1; k < answers.size(); ++k) total.merge(from_bytes<Summary>(answers[k]));
    return to_bytes(std::move(total));
  });
}

inline Fit fit_partitions(Transport transport, Index columns, const Options& options, ThreadPool& pool) {
  options.check(columns);
  return fit_problem(prepare_problem(PassRunner(with_ids(std::move(transport)), columns, pool), options),
                     options);
}

inline Inference infer_partitions(Transport transport, const Fit& fit, const Options& fit_options,
                                  const InferenceOptions& options, ThreadPool& pool) {
  options.check();
  require(
      options.covariance < CovarianceType::hac,
      "HAC errors and the bootstrap need the rows in memory; on partitions use HC1, HC3 or cluster errors");
  Dependence dependence;
  // The partitions hold the codes.
  if (options.covariance == CovarianceType::cluster) dependence.clusters.emplace_back();
  PassRunner rows(with_ids(std::move(transport)), fit.coef.size(), pool);
  return infer(resume_problem(std::move(rows), fit, fit_options), fit, fit_options, options,
               std::move(dependence));
}

}  // namespace ahuber::detail
