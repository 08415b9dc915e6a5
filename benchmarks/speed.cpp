// Times one job of the C++ interface, in milliseconds. cpp_timer.py builds and runs it.
//
//   speed fit|intervals|cv|responses|covariance ROWS COLUMNS RESPONSES C|F FILE
//
// FILE holds the doubles of X in that order, and then those of each response.
#include <ahuber/ahuber.hpp>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <map>
#include <string>

namespace {

double fastest_milliseconds(const std::function<void()>& call) {
  double least = ahuber::infinity, total = 0;
  for (int repeat = 0; repeat < 3 || total < 300; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    call();
    const double elapsed =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    least = std::min(least, elapsed);
    total += elapsed;
  }
  return least;
}

template <class Stored>
double time_job(const std::string& job, Stored x, ahuber::Matrix y, const char* path) {
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(x.data()), x.size() * sizeof(double));
  file.read(reinterpret_cast<char*>(y.data()), y.size() * sizeof(double));
  const std::map<std::string, std::function<void()>> jobs{
      {"fit", [&] { ahuber::fit(x, y); }},
      {"intervals", [&] { ahuber::infer(x, y, ahuber::fit(x, y)).intervals(); }},
      {"cv", [&] { ahuber::fit_penalized(x, y); }},
      {"covariance", [&] { ahuber::huber_covariance(x, {1, {}}); }},
      {"responses", [&] {
         for (const auto& attempt : ahuber::infer_many(x, y, ahuber::fit_many(x, y)))
           attempt.inference->pvalues();
       }}};
  return fastest_milliseconds(jobs.at(job));
}

}  // namespace

int main(int /*count*/, char** arguments) {
  using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const long n = std::stol(arguments[2]), d = std::stol(arguments[3]);
  const ahuber::Matrix y(n, std::stol(arguments[4]));
  std::printf("%g\n", *arguments[5] == 'C' ? time_job(arguments[1], RowMajor(n, d), y, arguments[6])
                                           : time_job(arguments[1], ahuber::Matrix(n, d), y, arguments[6]));
}
