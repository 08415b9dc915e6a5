// The kernels and factorisations against Eigen's.
#include <doctest/doctest.h>

#include <Eigen/Cholesky>
#include <vector>

#include "ahuber/detail/linalg/cholesky.hpp"
#include "ahuber/detail/linalg/line_products.hpp"
#include "ahuber/detail/linalg/outer_sum.hpp"
#include "ahuber/detail/linalg/product.hpp"
#include "ahuber/detail/linalg/updatable_cholesky.hpp"

namespace linalg_tests {

using namespace ahuber;
using namespace ahuber::detail;

// Each is one function on plain matrices, which keeps Eigen's compile time down.
Matrix times(const Matrix& left, const Matrix& right) { return left * right; }
Matrix cross(const Matrix& left, const Matrix& right) { return times(left.transpose(), right); }
Matrix solved(const Matrix& matrix, const Matrix& right) { return matrix.llt().solve(right); }
bool same(const Matrix& left, const Matrix& right, double tolerance = 1e-9) {
  return left.isApprox(right, tolerance);
}
Matrix symmetric(const Matrix& upper) { return upper.selfadjointView<Eigen::Upper>(); }

TEST_CASE("a pack's comparisons select values, lane by lane") {
  const Vector values = Vector::LinSpaced(8, -3, 4);
  const Vector floats_widened = [&] {
    const Eigen::VectorXf floats = values.cast<float>();
    Vector wide(8);
    for (Index at = 0; at < 8; at += Doubles::width) load_doubles(&floats[at]).store(&wide[at]);
    return wide;
  }();
  CHECK(floats_widened == values);
  double kept = 0, clamped = 0, largest = 0;
  int packs_hit = 0;
  for (Index at = 0; at < 8; at += Doubles::width) {
    const Doubles pack = Doubles::load(&values[at]);
    kept += where_at_most(pack, Doubles::all(1), pack * Doubles::all(0.3)).sum();
    clamped += clamp(pack, Doubles::all(-1), Doubles::all(2)).sum();
    largest = std::max(largest, abs(pack).largest());
    packs_hit += any_between(pack, Doubles::all(1.5), Doubles::all(2)) ? 1 : 0;
    CHECK_FALSE(any_between(pack, Doubles::all(1.2), Doubles::all(1.8)));
  }
  CHECK(kept == doctest::Approx(-1.5));
  CHECK(clamped == 4);
  CHECK(largest == 4);
  CHECK(packs_hit == 1);
}

TEST_CASE("a square of packs is transposed") {
  const Matrix square = Matrix::Random(Doubles::width, Doubles::width);
  Matrix result = square;
  Doubles packs[Doubles::width];
  for (Index col = 0; col < Doubles::width; ++col) packs[col] = Doubles::load(&square(0, col));
  transpose(packs);
  for (Index col = 0; col < Doubles::width; ++col) packs[col].store(&result(0, col));
  CHECK(result == square.transpose());
}

TEST_CASE("panel products are right for every remainder of columns") {
  const Index rows = 2 * row_multiple<double>;
  for (const Index lefts : {1, 5, 6, 13}) {
    for (const Index rights : {1, 2, 3, 4, 5, 7}) {
      const Matrix left = Matrix::Random(rows, lefts), right = Matrix::Random(rows, rights);
      const Matrix coefs = Matrix::Random(lefts, rights);
      Matrix sums = coefs, product(rows, rights);
      add_cross_product(panel_of(left), panel_of(right), rows, sums.data(), lefts);
      CHECK(same(sums, coefs + cross(left, right)));
      multiply_panels(panel_of(left), rows, panel_of(coefs), product.data(), rows);
      CHECK(same(product, times(left, coefs)));
    }
    const Matrix x = Matrix::Random(rows, lefts),
                 upper = Matrix::Random(lefts, lefts).triangularView<Eigen::Upper>();
    Vector norms = Vector::Zero(rows);
    for (Index first = 0; first < lefts; first += wide_group)
      add_row_norms(panel_of(x), rows, panel_of(upper), first, norms.data());
    CHECK(same(norms, times(x, upper).rowwise().squaredNorm()));
  }
}

TEST_CASE("Gram matrices are right in both precisions, and the thread count changes no bit") {
  const Matrix x = Matrix::Random(320, 71), expected = cross(x, x);
  const Eigen::MatrixXf floats = x.cast<float>();
  ThreadPool one({1, {}}), three({3, {}});
  Matrix serial = Matrix::Zero(71, 71), parallel = serial, rough = serial;
  add_gram(panel_of(x), x.rows(), serial, one, true);
  add_gram(panel_of(x), x.rows(), parallel, three, true);
  add_gram(panel_of(floats), x.rows(), rough, three, true);
  CHECK(same(symmetric(serial), expected));
  CHECK(symmetric(serial) == symmetric(parallel));
  CHECK(same(symmetric(rough), expected, 1e-5));

  OuterSum sum(x.cols(), three);
  for (Index row = 0; row < 301; ++row) sum.add(Vector(x.row(row)).data(), 2);
  CHECK(same(symmetric(sum.finish()), 4 * cross(x.topRows(301), x.topRows(301))));
}

TEST_CASE("line products are right for any count of lines and vectors") {
  const Index length = position_block + 3 * line_padding;
  for (const Index lines : {1, 4, 9}) {
    for (const Index count : {1, 2, 5}) {
      const Matrix x = Matrix::Random(length, lines), vectors = Matrix::Random(length, count);
      const Matrix coefs = Matrix::Random(lines, count);
      Matrix dots = coefs, combined = vectors;
      add_dots(PlainLines{x.data(), length}, {0, lines}, {0, length}, {vectors.data(), length, count},
               {dots.data(), lines, count});
      CHECK(same(dots, coefs + cross(x, vectors)));
      add_combinations(PlainLines{x.data(), length}, {0, lines}, {0, length}, {coefs.data(), lines, count},
                       {combined.data(), length, count}, -1);
      CHECK(same(combined, vectors - times(x, coefs)));
    }
  }
}

TEST_CASE("a product in pieces, on threads, covers each output and term once") {
  ThreadPool pool({3, {}});
  for (const ProductShape shape :
       {ProductShape{40, 20'000, false}, {3000, 200, false}, {3000, 200, true}, {9, 9, true}}) {
    Vector counts = Vector::Zero(padded(shape.outputs));
    add_in_pieces(pool, shape, {counts.data()}, [](Range outputs, Range terms, OutVectors out) {
      for (Index output = outputs.begin; output < outputs.end; ++output)
        out[0][output] += static_cast<double>(terms.size());
    });
    CHECK((counts.head(shape.outputs).array() == static_cast<double>(shape.terms)).all());
  }
}

TEST_CASE("the Cholesky factor skips dependent columns in every band, on threads") {
  const Index size = 140;
  Matrix x = Matrix::Random(170, size);
  x.col(0).setZero();
  x.col(7) = x.col(2) - 3 * x.col(5);
  x.col(32) = x.col(31);
  x.col(100) = x.col(3) + x.col(64);
  x.col(139) = x.col(7) + x.col(138);
  const Matrix gram = cross(x, x);
  ThreadPool pool({3, {}});
  const Cholesky factor(gram.triangularView<Eigen::Upper>(), 1e-9 * gram.diagonal(), pool);

  std::vector<Index> kept, skipped;
  for (Index col = 0; col < size; ++col) (factor.skipped(col) ? skipped : kept).push_back(col);
  REQUIRE(skipped == std::vector<Index>{0, 7, 32, 100, 139});
  CHECK(factor.rank() == size - 5);
  CHECK(factor.pivot(1) == doctest::Approx(gram(1, 1)));

  Matrix inverse = Matrix::Zero(size, size);
  inverse(kept, kept) = solved(gram(kept, kept), Matrix::Identity(size - 5, size - 5));
  const Vector right = Vector::Random(size), solution = factor.solve(right);
  CHECK(same(solution, times(inverse, right)));
  CHECK(solution(skipped).isZero(0));
  CHECK(same(factor.inverse(pool), inverse));
  CHECK(factor.whiten(right).squaredNorm() == doctest::Approx(right.dot(solution)));
  CHECK(factor.root_times(solution.data(), 1).squaredNorm() == doctest::Approx(right.dot(solution)));
  CHECK(same(factor.root_transposed_times(factor.root_times(solution.data(), 1))(kept), right(kept)));
  const Matrix lower = detail::Cholesky(factor).lower_root(), root = lower.transpose();
  CHECK(same(detail::product(lower, root, pool), gram));
  CHECK(same(cross(root, root), gram));
}

TEST_CASE("the updatable Cholesky factor follows its matrix through every change") {
  const Index size = 37, length = padded(size);
  const Matrix x = Matrix::Random(60, size);
  Matrix hessian = cross(x, x);
  UpdatableCholesky factor;
  std::vector<Index> live;
  const auto check_solution = [&](const std::vector<Index>& slots) {
    const Vector right = Vector::Random(static_cast<Index>(slots.size()));
    Vector values = Vector::Zero(length), solution = values;
    values(slots) = right;
    factor.solve_lower({values.data(), length});
    factor.solve_upper(values.data(), solution.data());
    CHECK(same(solution(slots), solved(hessian(live, live), right)));
  };
  for (const Index count : {1, 16, 5, 15}) {
    const Index first = factor.size();
    Matrix border = Matrix::Zero(length, count);
    border.topRows(first) = hessian.block(0, first, first, count);
    factor.append({border.data(), length, count}, {&hessian(first, first), size, count});
    for (Index added = 0; added < count; ++added) live.push_back(first + added);
    check_solution(live);
  }

  Matrix terms = Matrix::Zero(length, 2);
  terms.col(0).head(size).setRandom();
  terms.col(1).head(size) = x.row(0);
  hessian += cross(terms.col(0).head(size).transpose(), terms.col(0).head(size).transpose()) -
             cross(x.row(0), x.row(0));
  REQUIRE(factor.update({terms.data(), length, 2}, 1));
  check_solution(live);

  for (const Index slot : {36, 8, 0}) {
    factor.remove(slot);
    live.erase(live.begin() + slot);
    check_solution(live);
  }
  factor.compact(live);
  std::vector<Index> slots;
  for (Index slot = 0; slot < factor.size(); ++slot) slots.push_back(slot);
  check_solution(slots);

  Vector too_much = 100 * Vector::Unit(length, 3);
  CHECK_FALSE(factor.update({too_much.data(), length}, 0));
}

}  // namespace linalg_tests
