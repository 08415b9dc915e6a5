// Times the C++ interface on the shapes of the Python benchmarks. speed.py builds and runs it.
#include <ahuber/ahuber.hpp>
#include <chrono>
#include <cstdio>
#include <random>

namespace {

template <class Call>
double fastest_milliseconds(const Call& call) {
  double least = ahuber::infinity, total = 0;
  for (int repeat = 0; repeat < 3 || total < 500; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    call();
    const double elapsed =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    least = std::min(least, elapsed);
    total += elapsed;
  }
  return least;
}

struct Problem {
  ahuber::Matrix x;
  ahuber::Vector y;

  Problem(ahuber::Index n, ahuber::Index d) {
    std::mt19937_64 engine(0);
    std::normal_distribution<double> normal;
    std::student_t_distribution<double> noise(2);
    x = ahuber::Matrix::NullaryExpr(n, d, [&] { return normal(engine); });
    for (ahuber::Index col = 1; col < d; ++col)
      x.col(col) = 0.5 * x.col(col - 1) + std::sqrt(0.75) * x.col(col);
    y = 5 * x.col(0) - 2 * x.col(1) + 3 * x.col(4) +
        ahuber::Vector::NullaryExpr(n, [&] { return 1 + noise(engine); });
  }
};

}  // namespace

int main() {
  std::puts(
      "| C++, ms | tuning-free | default | default with `infer` | path at tau = 3 |\n| --- | --- | --- | --- "
      "| --- |");
  for (const auto& [n, d] : {std::pair{100, 5}, {10000, 20}, {100000, 100}, {1000000, 50}, {5000, 500}}) {
    const Problem problem(n, d);
    ahuber::Options tuning_free;
    tuning_free.tau = ahuber::TauRule::tuning_free;
    ahuber::PathOptions path;
    path.tau = 3.0;
    std::printf("| %d × %d | %.4g | %.4g | %.4g | %.4g |\n", n, d,
                fastest_milliseconds([&] { ahuber::fit(problem.x, problem.y, tuning_free); }),
                fastest_milliseconds([&] { ahuber::fit(problem.x, problem.y); }), fastest_milliseconds([&] {
                  ahuber::infer(problem.x, problem.y, ahuber::fit(problem.x, problem.y));
                }),
                fastest_milliseconds([&] { ahuber::fit_path(problem.x, problem.y, path); }));
  }
}
