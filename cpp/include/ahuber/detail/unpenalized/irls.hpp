// Iteratively reweighted least squares. Its step solves least squares with the weights min(1, tau / |r|),
// whose quadratic lies above the loss, so it never raises the objective. Newton's step gives the rows outside
// tau no weight. The solver moves between the two by one number, the damping.
#pragma once

#include <algorithm>

#include "ahuber/detail/rows/block.hpp"
#include "ahuber/model/huber_loss.hpp"

namespace ahuber::detail {

/// The share of their IRLS weight with which rows outside tau enter the Hessian: 0 for Newton, 1 for IRLS.
class IrlsDamping {
 public:
  /// `Solver::irls` is `pinned` at 1.
  explicit IrlsDamping(bool pinned) : pinned_(pinned), share_(pinned ? 1 : 0) {}

  double share() const { return share_; }
  void set(double share) { share_ = pinned_ ? 1 : share; }
  void raise(double factor) { share_ = std::clamp(factor * share_, least_raised, 1.0); }
  void relax() {
    if (share_ > 0) set(std::max(relaxation * share_, least_relaxed));
  }

 private:
  static constexpr double least_raised = 1e-2, relaxation = 0.1, least_relaxed = 1e-9;

  bool pinned_;
  double share_;
};

/// out = w where |r| <= tau, and elsewhere w * damping * tau / |r|.
inline void weigh_rows(const Block& block, HuberLoss loss, double damping, const double* fitted,
                       double* out) {
  const bool damped = damping > 0 && loss.tau < infinity;
  for (Index row = 0; row < block.size; row += Doubles::width) {
    const Doubles residual = Doubles::load(block.y + row) - Doubles::load(fitted + row);
    const Doubles weight = Doubles::load(block.weights + row), inside = loss.curvature(residual, weight);
    (damped ? multiply_add(weight - inside, loss.irls_weight(residual, damping), inside) : inside)
        .store(out + row);
  }
}

}  // namespace ahuber::detail
