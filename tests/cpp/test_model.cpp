// The loss and the penalties against their definitions.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "ahuber/model/huber_loss.hpp"
#include "ahuber/model/penalty.hpp"

namespace model_tests {

using namespace ahuber;
using namespace ahuber::detail;
using doctest::Approx;

template <class Function>
double derivative(const Function& function, double at) {
  return (function(at + 1e-6) - function(at - 1e-6)) / 2e-6;
}

TEST_CASE("the loss's score and curvature are its derivatives, for a value or a pack") {
  const HuberLoss loss{1.5};
  CHECK(loss.value(1) == 0.5);
  CHECK(loss.value(-4) == 1.5 * 4 - 1.125);
  CHECK(HuberLoss{}.value(1e10) == 5e19);
  const auto lane = [](Doubles pack) { return pack.largest(); };
  for (const double r : {-40.0, -1.6, -0.3, 0.0, 1.4, 2.0}) {
    CHECK(loss.score(r) == Approx(derivative([&](double at) { return loss.value(at); }, r)));
    CHECK(loss.curvature(r) == Approx(derivative([&](double at) { return loss.score(at); }, r)));
    CHECK(loss.irls_weight(r) * r == Approx(loss.score(r)));
    const Doubles pack = Doubles::all(r);
    CHECK(lane(loss.value(pack)) == Approx(loss.value(r)));
    CHECK(lane(loss.score(pack)) == loss.score(r));
    CHECK(lane(loss.curvature(pack, Doubles::all(0.3))) == loss.curvature(r, 0.3));
    CHECK(lane(loss.irls_weight(pack)) == Approx(loss.irls_weight(r)));
  }
}

/// Fan and Li's SCAD at gamma = 3.7, and Zhang's MCP at gamma = 3.
double published_penalty(PenaltyKind kind, double size, double level) {
  if (kind == PenaltyKind::mcp)
    return size < 3 * level ? level * size - size * size / 6 : 1.5 * level * level;
  if (size < level) return level * size;
  return size < 3.7 * level ? (7.4 * level * size - size * size - level * level) / 5.4 : 2.35 * level * level;
}

TEST_CASE("SCAD and MCP have their published slopes and values") {
  for (const PenaltyKind kind : {PenaltyKind::scad, PenaltyKind::mcp}) {
    Penalty options;
    options.kind = kind;
    const ConcavePenalty penalty(options);
    const auto value = [kind](double size) { return published_penalty(kind, size, 2); };
    for (const double size : {0.1, 1.9, 2.1, 5.9, 6.1, 7.3, 7.5, 100.0}) {
      CHECK(penalty.slope(size, 2) == Approx(derivative(value, size)));
      CHECK(penalty.rise(3, size, 2) == Approx(value(size) - value(3)));
    }
  }
}

TEST_CASE("the soft threshold is the proximal map, and has no distance left to optimality") {
  for (const double target : {-3.0, -0.5, 0.0, 0.9, 2.5}) {
    const auto objective = [target](double b) { return 0.5 * square(b - target) + std::abs(b); };
    const double best = CoordinatePenalty{1}.prox(0, target, 1);
    CHECK(CoordinatePenalty{1, 0, true}.prox(0, target, 1) == std::max(best, 0.0));
    CHECK(objective(best) < std::min(objective(best - 1e-3), objective(best + 1e-3)));
    CHECK(CoordinatePenalty{1}.violation(best, target - best) == 0);
    const double with_ridge = -derivative([&](double b) { return objective(b) + b * b; }, -0.7);
    CHECK(CoordinatePenalty{1, 2}.descent(-0.7, target + 0.7) == Approx(with_ridge));
  }
}

}  // namespace model_tests
