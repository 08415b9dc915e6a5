#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "ahuber/detail/runtime/archive.hpp"
#include "ahuber/detail/runtime/thread_pool.hpp"

namespace runtime_tests {

using namespace ahuber;
using namespace ahuber::detail;

TEST_CASE("a threaded pool runs each task once, and rethrows the first task's exception") {
  ThreadPool pool({4, {}});
  std::vector<int> runs(500);
  pool.run(100, [&](Index outer, int worker) {
    pool.run(5, [&](Index inner, int same) {
      runs[static_cast<std::size_t>(5 * outer + inner)] += same == worker ? 1 : 2;
    });
  });
  CHECK(runs == std::vector<int>(500, 1));
  const auto fail = [](Index index, int) {
    if (index >= 40) throw InvalidArgument(std::to_string(index));
  };
  CHECK_THROWS_WITH(pool.run(100, fail), "40");
  CHECK_NOTHROW(pool.run(40, fail));
}

TEST_CASE("a poller ends endless tasks on every thread once the caller asks") {
  ThreadPool pool({3, [] { return true; }});
  const auto endless = [&](Index, int) {
    for (Poller poll(pool);;) poll(1000);
  };
  CHECK_THROWS_AS(pool.run(3, endless), Interrupted);
}

TEST_CASE("the CPU quota is the least among a control group and its ancestors") {
  namespace fs = std::filesystem;
  const fs::path root = fs::temp_directory_path() / ("ahuber-" + std::to_string(std::random_device()()));
  const auto write = [&](const std::string& name, const char* text) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto quota_for = [&](const char* membership) {
    write("membership", membership);
    return cpu_quota((root / "membership").string(), root.string());
  };
  write("pod/cpu.max", "250000 100000\n");
  write("pod/free/cpu.max", "max 100000\n");
  write("pod/held/cpu.max", "50000 100000\n");
  write("cpu/cpu.cfs_quota_us", "-1\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  write("cpu/job/cpu.cfs_quota_us", "300000\n");
  write("cpu/job/cpu.cfs_period_us", "100000\n");
  CHECK(quota_for("0::/pod/free\n") == 2.5);
  CHECK(quota_for("0::/pod/held\n") == 0.5);
  CHECK(quota_for("0::/\n") == infinity);
  CHECK(quota_for("5:cpuset:/\n4:cpu,cpuacct:/job\n") == 3);
  CHECK(quota_for("5:cpuset:/job\n4:cpu,cpuacct:/\n") == infinity);
  // A container has its own group at the root of the mount, whatever path the host knows it by.
  write("cpu.max", "200000 100000\n");
  CHECK(quota_for("0::/\n") == 2);
  CHECK(quota_for("0::/host/path\n") == 2);
  fs::remove_all(root);
  CHECK(cpu_quota((root / "membership").string(), root.string()) == infinity);
}

struct Message {
  Matrix matrix;
  std::vector<std::string> names;

  template <class Archive>
  void fields(Archive& archive) {
    archive(matrix, names);
  }
};

TEST_CASE("an archive restores its values, and refuses bytes that are cut short") {
  const Message sent{Matrix::Random(3, 2), {"", "two"}};
  const std::string bytes = to_bytes(sent);
  CHECK(from_bytes<Message>(bytes).matrix == sent.matrix);
  CHECK(from_bytes<Message>(bytes).names == sent.names);
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    CHECK_THROWS_AS(from_bytes<Message>(bytes.substr(0, length)), InvalidArgument);
  }
}

}  // namespace runtime_tests
