#pragma once

#include <algorithm>

#include "ahuber/detail/data/column_transform.hpp"
#include "ahuber/detail/data/matrix_view.hpp"
#include "ahuber/detail/linalg/simd.hpp"
#include "ahuber/options.hpp"

namespace ahuber {
namespace detail {

/// Linear models on the same truncated columns: one column of `coefs` for each.
struct Predictor {
  const Matrix& coefs;
  const Vector& intercepts;
  Vector lower, upper;
  Eigen::Map<Matrix> out;

  /// Bad entries reach the output as NaN, even where clipping would hide them.
  double clip(double value, Index col) const { return clip_to(value, lower[col], upper[col]); }

  template <class Scalar>
  double row_times(const DenseView<Scalar>& x, Index row, const double* coef) const {
    Index col = 0;
    Doubles sums = Doubles::zero();
    for (; x.col_stride == 1 && col + Doubles::width <= x.cols; col += Doubles::width) {
      const Doubles clipped =
          clip_to(load_doubles(x.at(row, col)), Doubles::load(&lower[col]), Doubles::load(&upper[col]));
      sums = multiply_add(clipped, Doubles::load(coef + col), sums);
    }
    double sum = sums.sum();
    for (; col < x.cols; ++col) sum += clip(x(row, col), col) * coef[col];
    return sum;
  }

  template <class Scalar>
  void add_rows(const DenseView<Scalar>& x, Index begin, Index end, Index model) {
    double* target = out.col(model).data();
    const Index packed_end = x.row_stride == 1 ? end - (end - begin) % Doubles::width : begin;
    for (Index col = 0; col < x.cols && packed_end > begin; ++col) {
      if (model > 0 && coefs(col, model) == 0) continue;
      const Doubles low = Doubles::all(lower[col]), high = Doubles::all(upper[col]);
      const Doubles coef = Doubles::all(coefs(col, model));
      const Scalar* column = x.at(0, col);
      for (Index row = begin; row < packed_end; row += Doubles::width) {
        multiply_add(clip_to(load_doubles(column + row), low, high), coef, Doubles::load(target + row))
            .store(target + row);
      }
    }
    for (Index row = packed_end; row < end; ++row) target[row] += row_times(x, row, coefs.col(model).data());
  }

  template <class Scalar>
  void run(const DenseView<Scalar>& x, ThreadPool& pool) {
    const Index step = x.row_stride == 1 ? 2048 : std::max<Index>(8, 65536 / std::max<Index>(x.cols, 1));
    const auto task = [&](Index chunk, int) {
      const Index begin = chunk * step, end = std::min(begin + step, x.rows);
      for (Index model = 0; model < out.cols(); ++model) {
        if (model > 0) pool.poll();
        out.col(model).segment(begin, end - begin).setConstant(intercepts[model]);
        add_rows(x, begin, end, model);
      }
    };
    pool.run(divide_up(x.rows, step), task, x.rows * coefs.size() > 1000000);
  }

  void run(const SparseView& x, ThreadPool& pool) {
    const Vector clipped_zero = Vector::Zero(x.cols).cwiseMax(lower).cwiseMin(upper);
    pool.run(out.cols(), [&](Index model, int) {
      out.col(model).setConstant(intercepts[model] + clipped_zero.dot(coefs.col(model)));
      for_each_entry(x, pool, [&](Index row, Index col, double value) {
        out(row, model) += (clip(value, col) - clipped_zero[col]) * coefs(col, model);
      });
    });
  }
};

/// Writes rows x models predictions, by columns, to `out`.
inline void predict_into(const MatrixView& x, const Matrix& coefs, const Vector& intercepts,
                         const Bounds& bounds, const Execution& execution, double* out) {
  const Index cols = cols_of(x);
  if (cols != coefs.rows()) {
    throw InvalidArgument("X has " + std::to_string(cols) + " columns but the fit has " +
                          std::to_string(coefs.rows()));
  }
  require(intercepts.size() == coefs.cols(), "each model needs one intercept");
  bounds.check(cols);
  Predictor predictor{coefs,
                      intercepts,
                      bounds.empty() ? Vector::Constant(cols, -infinity) : bounds.lower,
                      bounds.empty() ? Vector::Constant(cols, infinity) : bounds.upper,
                      {out, rows_of(x), coefs.cols()}};
  ThreadPool pool(execution);
  std::visit([&](const auto& view) { predictor.run(view, pool); }, x);
  if (std::isfinite((predictor.out.array() * 0).sum())) return;
  require_finite(x);
  throw InvalidArgument("X is so large that its predictions overflow");
}

}  // namespace detail

/// intercept + clip(X) coef, for any dense or sparse Eigen matrix.
template <class Input>
Vector predict(const Input& x, const Vector& coef, double intercept, const Bounds& bounds = {},
               const Execution& execution = {}) {
  Vector predictions(x.rows());
  detail::with_view(x, [&](const MatrixView& view) {
    detail::predict_into(view, coef, Vector::Constant(1, intercept), bounds, execution, predictions.data());
  });
  return predictions;
}

}  // namespace ahuber
