#include <doctest/doctest.h>

#include "ahuber/moments.hpp"

using ahuber::Matrix;
using ahuber::Vector;

TEST_CASE("the Huber mean of a symmetric sample is its centre, whatever the layout") {
  Vector x = Vector::LinSpaced(101, 2, 4);
  x[0] = -1e200;
  x[100] = 1e12;
  CHECK(ahuber::huber_mean(x) == doctest::Approx(3));
  CHECK(ahuber::huber_mean(x.transpose()) == doctest::Approx(3));
  CHECK(ahuber::huber_mean(x.segment(1, 99).cast<float>()) == doctest::Approx(3));
  CHECK_THROWS_AS(ahuber::huber_mean(Matrix::Zero(3, 2)), ahuber::InvalidArgument);
}

TEST_CASE("the thread count changes no bit of a mean or a covariance") {
  const Matrix x = Matrix::Random(9001, 12).array().inverse();
  CHECK(ahuber::huber_column_means(x, {1, {}}) == ahuber::huber_column_means(x, {3, {}}));
  const Matrix few = x.topLeftCorner(301, 5);
  CHECK(ahuber::huber_covariance(few, {1, {}}) == ahuber::huber_covariance(few, {3, {}}));
}
