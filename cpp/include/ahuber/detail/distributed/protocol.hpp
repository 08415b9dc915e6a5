// The workers' side of a fit on partitioned rows. The solver runs in one place and sends each pass, as bytes,
// through a `Transport`. `answer` runs it on one partition, and `combine` merges the answers.
#pragma once

#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "ahuber/detail/inference/passes.hpp"
#include "ahuber/detail/unpenalized/fit_problem.hpp"

namespace ahuber::detail {

template <class... Passes>
struct PassList {
  /// Returns `use(pass, reader)` for the pass in `request`; the reader then stands at the coordinates and
  /// scaling.
  template <class Use>
  static std::string with_pass(std::string_view request, const Use& use) {
    Reader reader(request);
    std::string name, result;
    reader(name);
    const auto attempt = [&](auto pass) {
      if (name != typeid(pass).name()) return false;
      reader(pass);
      result = use(pass, reader);
      return true;
    };
    require((attempt(Passes{}) || ...), "a worker runs another version of the library");
    return result;
  }
};

using TravellingPasses =
    PassList<InitialScan, ColumnHistograms, ColumnReach, GramPass, ResponsePass, Both<GramPass, ResponsePass>,
             Evaluation, EvidencePass, BreadPass, MeatPass, ClusterPass>;

inline std::string answer(std::string_view request, const Dataset& partition, ThreadPool& pool) {
  return TravellingPasses::with_pass(request, [&](const auto& pass, Reader& reader) {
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
  return TravellingPasses::with_pass(request, [&](const auto& pass, Reader& /*reader*/) {
    using Summary = typename std::decay_t<decltype(pass)>::Summary;
    auto total = from_bytes<Summary>(answers.front());
    for (std::size_t k = 1; k < answers.size(); ++k) total.merge(from_bytes<Summary>(answers[k]));
    return to_bytes(std::move(total));
  });
}

inline Fit fit_partitions(Transport transport, Index columns, const Options& options, ThreadPool& pool) {
  options.check(columns);
  UnpenalizedProblem problem = prepare_problem(PassRunner(std::move(transport), columns, pool), options);
  return fit_problem(problem, options);
}

}  // namespace ahuber::detail
