// Calls each entry point as an outside program would, on data whose answer is known.

// As <windows.h> defines them.
#define far
#define near
#define small char

#include <Eigen/SparseCore>
#include <ahuber/ahuber.hpp>
#include <cmath>
#include <iostream>

int main() {
  const Eigen::Vector3d truth(5, 0, -2);
  const Eigen::MatrixXd x = Eigen::MatrixXd::Random(400, 3);
  Eigen::VectorXd y = x * truth + 0.01 * Eigen::VectorXd::Random(400);
  y.head(4) += Eigen::Vector4d(1000, -1000, 500, -500);

  int failures = 0;
  const auto expect = [&](bool holds, const char* what) {
    if (!holds) std::cout << "wrong: " << what << '\n';
    failures += holds ? 0 : 1;
  };
  const auto is_near = [&](const Eigen::VectorXd& coef) { return (coef - truth).norm() < 0.05; };

  const ahuber::Fit fit = ahuber::fit(x, y);
  expect(fit.converged() && is_near(fit.coef), "dense fit");
  expect(fit.predict(x).isApprox(((x * fit.coef).array() + fit.intercept).matrix()), "predict");

  const Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> narrow = x.cast<float>();
  expect(is_near(ahuber::fit(narrow, y.cast<float>()).coef), "float fit");

  const Eigen::SparseMatrix<double> sparse = x.sparseView();
  expect(is_near(ahuber::fit(sparse, y).coef), "sparse fit");
  expect(is_near(ahuber::fit_penalized(sparse, y).coef), "penalised fit");

  ahuber::PathOptions options;
  options.tau = 0.1;
  const ahuber::PathFit path = ahuber::fit_path(x, y, options);
  expect(path.coefs.col(0).isZero() && is_near(path.coefs.rightCols(1)), "path");

  const Eigen::MatrixXd intervals = ahuber::infer(x, y, fit).intervals();
  expect(intervals(1, 0) < truth[0] && truth[0] < intervals(1, 1), "intervals");
  expect(std::abs(ahuber::huber_mean(x.col(0)) - x.col(0).mean()) < 0.01, "mean");
  expect(ahuber::huber_covariance(x).isApprox(Eigen::Matrix3d::Identity() / 3, 0.3), "covariance");
  expect(ahuber::huber_shrunk_covariance(x).isApprox(Eigen::Matrix3d::Identity() / 3, 0.3),
         "shrunk covariance");

  if (failures == 0) std::cout << "all fits are right\n";
  return failures;
}
