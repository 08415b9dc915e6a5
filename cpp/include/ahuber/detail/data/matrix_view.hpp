#pragma once

#include <Eigen/SparseCore>
#include <cstdint>
#include <type_traits>
#include <variant>

#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber {

/// A dense matrix that someone else owns. Strides count elements and may be negative or zero.
template <class Scalar>
struct DenseView {
  const Scalar* data = nullptr;
  Index rows = 0, cols = 0;
  Index row_stride = 0, col_stride = 0;

  const Scalar* at(Index row, Index col) const { return data + row * row_stride + col * col_stride; }
  double operator()(Index row, Index col) const { return *at(row, col); }

  /// Calls `visit(row, col, value)` for every entry, by rows.
  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < cols; ++col) visit(row, col, (*this)(row, col));
    }
  }
};

/// A CSR or CSC matrix that someone else owns, with no duplicate entries. Solvers read it once, into the
/// layout that they need, so its types are tags and not template parameters.
struct SparseView {
  Index rows = 0, cols = 0;
  bool row_major = false, float_values = false, wide_indices = false;
  /// The length of `inner` and `values`.
  Index capacity = 0;
  const void* outer = nullptr;
  const void* inner = nullptr;
  const void* values = nullptr;
  /// Entries in each outer slice, for Eigen's uncompressed storage; otherwise null.
  const void* counts = nullptr;

  /// Calls `visit(row, col, value)` for every stored entry, in storage order. Bad indices throw.
  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    const Index slices = row_major ? rows : cols, length = row_major ? cols : rows;
    for (Index slice = 0; slice < slices; ++slice) {
      const Index begin = index(outer, slice);
      const Index end = counts != nullptr ? begin + index(counts, slice) : index(outer, slice + 1);
      detail::require(0 <= begin && begin <= end && end <= capacity, "X has an index pointer out of range");
      for (Index entry = begin; entry < end; ++entry) {
        const Index position = index(inner, entry);
        detail::require(0 <= position && position < length, "X has a sparse index out of range");
        visit(row_major ? slice : position, row_major ? position : slice,
              float_values ? static_cast<const float*>(values)[entry]
                           : static_cast<const double*>(values)[entry]);
      }
    }
  }

 private:
  Index index(const void* array, Index at) const {
    return wide_indices ? static_cast<const std::int64_t*>(array)[at]
                        : static_cast<const std::int32_t*>(array)[at];
  }
};

/// Any X that the solvers accept.
using MatrixView = std::variant<DenseView<double>, DenseView<float>, SparseView>;

inline Index rows_of(const MatrixView& x) {
  return std::visit([](const auto& view) { return view.rows; }, x);
}
inline Index cols_of(const MatrixView& x) {
  return std::visit([](const auto& view) { return view.cols; }, x);
}

namespace detail {

/// Calls `visit(row, col, value)` for every stored entry, and stops when the pool is interrupted.
template <class View, class Visit>
void for_each_entry(const View& x, ThreadPool& pool, const Visit& visit) {
  Poller poll(pool);
  x.for_each_entry([&](Index row, Index col, double value) {
    poll();
    visit(row, col, value);
  });
}

template <class Visit>
void for_each_entry(const MatrixView& x, ThreadPool& pool, const Visit& visit) {
  std::visit([&](const auto& view) { for_each_entry(view, pool, visit); }, x);
}

/// Throws for the first NaN or inf in X. Kernels call it once a sum shows that there may be one.
inline void require_finite(const MatrixView& x) {
  const auto check = [](Index row, Index col, double value) {
    if (!std::isfinite(value)) throw_not_finite("X", value, row, col);
  };
  std::visit([&](const auto& view) { view.for_each_entry(check); }, x);
}

template <class Scalar>
inline constexpr bool is_viewable = std::is_same_v<Scalar, double> || std::is_same_v<Scalar, float>;

/// Returns `use(MatrixView)` for any Eigen matrix. Only an expression with no storage of its own, or of
/// another scalar type, is evaluated first.
template <class Derived, class Use>
auto with_view(const Eigen::DenseBase<Derived>& x, const Use& use) {
  using Scalar = typename Derived::Scalar;
  if constexpr (is_viewable<Scalar> && (Derived::Flags & Eigen::DirectAccessBit) != 0) {
    const Derived& stored = x.derived();
    return use(MatrixView(
        DenseView<Scalar>{stored.data(), x.rows(), x.cols(), stored.rowStride(), stored.colStride()}));
  } else {
    return with_view(Matrix(x.derived().template cast<double>()), use);
  }
}

template <class Derived, class Use>
auto with_view(const Eigen::SparseMatrixBase<Derived>& x, const Use& use) {
  using Scalar = typename Derived::Scalar;
  constexpr std::size_t index_size = sizeof(typename Derived::StorageIndex);
  if constexpr (is_viewable<Scalar> && (Derived::Flags & Eigen::CompressedAccessBit) != 0 &&
                index_size >= 4 && !Derived::IsVectorAtCompileTime) {
    const Derived& stored = x.derived();
    return use(MatrixView(SparseView{x.rows(), x.cols(), Derived::IsRowMajor != 0,
                                     std::is_same_v<Scalar, float>, index_size == 8,
                                     stored.outerIndexPtr()[stored.outerSize()], stored.outerIndexPtr(),
                                     stored.innerIndexPtr(), stored.valuePtr(), stored.innerNonZeroPtr()}));
  } else {
    return with_view(Eigen::SparseMatrix<double, Eigen::ColMajor, Index>(x.derived().template cast<double>()),
                     use);
  }
}

inline VectorView view_of(const Vector& vector) { return {vector.data(), vector.size()}; }

}  // namespace detail
}  // namespace ahuber
