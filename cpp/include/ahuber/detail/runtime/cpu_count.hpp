// How many threads this process can keep busy.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include "ahuber/types.hpp"

namespace ahuber {
namespace detail {

/// quota / period for one control group, from the files of version 2 or 1; infinity if it sets no quota.
inline double quota_of_group(const std::string& folder) {
  double quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : infinity;
}

/// The CPUs' worth of time that a process may use: the least quota of its control group and that group's
/// ancestors. Each line of the file `membership` reads id:controllers:path, with no controllers in version 2.
inline double cpu_quota(const std::string& membership, const std::string& mount) {
  double least = infinity;
  std::ifstream lines(membership);
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string root = controllers.empty() ? mount : mount + "/cpu";
    for (std::size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      least = std::min(least, quota_of_group(root + path));
    }
  }
  return least;
}

}  // namespace detail

/// The CPUs that the process may run on, capped by its control group's quota and by OMP_NUM_THREADS.
inline int available_threads() {
#ifdef __linux__
  static const double quota = std::ceil(detail::cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
  cpu_set_t allowed;
  int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                  ? CPU_COUNT(&allowed)
                  : static_cast<int>(std::thread::hardware_concurrency());
  if (quota < count) count = static_cast<int>(quota);
#else
  int count = static_cast<int>(std::thread::hardware_concurrency());
#endif
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never writes the environment
  if (const char* text = std::getenv("OMP_NUM_THREADS")) {
    const long cap = std::strtol(text, nullptr, 10);
    if (cap > 0 && cap < count) count = static_cast<int>(cap);
  }
  return std::max(count, 1);
}

}  // namespace ahuber
