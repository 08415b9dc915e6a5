#pragma once

#include <cstdint>
#include <memory>

#include "ahuber/detail/data/working_coordinates.hpp"
#include "ahuber/detail/linalg/cholesky.hpp"
#include "ahuber/detail/linalg/panel_products.hpp"
#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber::detail {

/// Single precision halves the cost of products that only precondition a solver.
enum class Precision : std::uint8_t { full, single };

/// `value` in the rows that have any weight. The others may hold anything.
EIGEN_ALWAYS_INLINE Doubles where_weighted(Doubles weight, Doubles value) {
  return where_at_most(Doubles::all(std::numeric_limits<double>::denorm_min()), weight, value);
}

/// A matrix in the form and precision in which a design reads it. One of the two is empty.
struct DesignMatrix {
  Matrix full;
  Eigen::MatrixXf single;

  bool empty() const { return full.size() + single.size() == 0; }

  template <class Archive>
  void fields(Archive& archive) {
    archive(full, single);
  }
};

/// A few hundred consecutive rows of the working design, with their y and weights: all that a pass sees of
/// the data. Row vectors have `size` entries, of which those past `count` are padding of weight zero. Several
/// row vectors lie `stride` apart, as `scratch` lays them out.
class Block {
 public:
  Index first_row = 0, count = 0, size = 0, stride = 0;
  /// y less its centre, and the normalised weights. Both are zero in rows that have no weight.
  const double* y = nullptr;
  const double* weights = nullptr;
  const Dataset* data = nullptr;
  ThreadPool& pool;

  explicit Block(ThreadPool& threads) : pool(threads) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  virtual ~Block() = default;

  /// out = X coefs
  virtual void multiply(const Matrix& coefs, double* out) = 0;
  /// sums += X' values, for as many row vectors as `sums` has columns.
  virtual void add_cross(const double* values, Matrix& sums) = 0;
  /// The same two in single precision, where the design gains by that. `values` must be in its range.
  void multiply(const Matrix& coefs, double* out, Precision precision) {
    precision == Precision::single ? multiply_singles(coefs, out) : multiply(coefs, out);
  }
  void add_cross(const double* values, Matrix& sums, Precision precision) {
    precision == Precision::single ? add_cross_singles(values, sums) : add_cross(values, sums);
  }
  /// Adds values_i x_i to column `slots[i]` of `sums`, for each row whose slot is not negative.
  virtual void add_to_columns(const double* values, const Index* slots, Matrix& sums) = 0;
  /// Adds X' diag(row_weights) X to the upper triangle of `gram`; the lower one is left undefined.
  /// The weights must be zero in the padding.
  virtual void add_gram(const double* row_weights, Precision precision, Matrix& gram) = 0;
  /// out_i = x_i' A^-1 x_i, given the design's `whitener` of A.
  virtual void leverages(const DesignMatrix& whitener, double* out) = 0;
  /// Raises `largest[j]` to at least row_weights_i (x_i' l_j)^2, given the design's `loadings` l_j. Rows of
  /// no weight cost little.
  virtual void raise_to_largest(const double* row_weights, const DesignMatrix& loadings, double* largest) = 0;

  /// out = y - X coefs, with the rows of no weight set to zero.
  void residuals(const Matrix& coefs, double* out) {
    multiply(coefs, out);
    for (double* column = out; column != out + coefs.cols() * stride; column += stride) {
      for (Index row = 0; row < size; row += Doubles::width) {
        const Doubles residual = Doubles::load(y + row) - Doubles::load(column + row);
        where_weighted(Doubles::load(weights + row), residual).store(column + row);
      }
    }
  }

  /// Room for `columns` row vectors, valid until the next call.
  double* scratch(Index columns) { return reserve(scratch_, columns * stride); }

  /// Moves to `height` rows from `first`, or to as many as are left.
  void load(const Dataset& dataset, double y_centre, double weight_scale, Index first, Index height) {
    data = &dataset;
    first_row = first;
    count = std::min(height, dataset.rows() - first);
    size = round_up(count, row_multiple<double>);
    stride = stride_for(round_up(height, row_multiple<double>));
    double* centred = reserve(response_, 2 * stride);
    double* scaled = centred + stride;
    const double* raw = dataset.y + first;
    const Index rows = count;
    if (dataset.weights == nullptr) {
      for (Index row = 0; row < rows; ++row) centred[row] = raw[row] - y_centre;
      std::fill_n(scaled, rows, weight_scale);
    } else {
      const double* raw_weights = dataset.weights + first;
      for (Index row = 0; row < rows; ++row) {
        const double value = raw[row] - y_centre;
        scaled[row] = raw_weights[row] * weight_scale;
        centred[row] = raw_weights[row] > 0 ? value : 0.0;
      }
    }
    std::fill(centred + rows, centred + size, 0.0);
    std::fill(scaled + rows, scaled + size, 0.0);
    y = centred;
    weights = scaled;
    load_design();
  }

  /// One cache line more than the height, so that columns do not compete for the same cache sets.
  static Index stride_for(Index height) { return height + 8; }

 protected:
  virtual void load_design() = 0;
  virtual void multiply_singles(const Matrix& coefs, double* out) { multiply(coefs, out); }
  virtual void add_cross_singles(const double* values, Matrix& sums) { add_cross(values, sums); }

  template <class Scalar>
  static Scalar* reserve(Eigen::Matrix<Scalar, Eigen::Dynamic, 1>& buffer, Index length) {
    if (buffer.size() < length) buffer.resize(length);
    return buffer.data();
  }

 private:
  Vector scratch_, response_;
};

/// X in given coordinates: one implementation for each kind of matrix. It is aligned so that threads which
/// share it do not read the cache line that counts its owners.
class alignas(64) Design {
 public:
  explicit Design(WorkingCoordinates chosen) : coordinates(std::move(chosen)) {}
  Design(const Design&) = delete;
  Design& operator=(const Design&) = delete;
  virtual ~Design() = default;

  /// A block for one thread's use.
  virtual std::unique_ptr<Block> make_block(ThreadPool& pool) const = 0;
  virtual Index columns() const { return coordinates.size(); }
  /// Rows in each block, for a pass that does a Gram's worth of work on them or for one that does little.
  virtual Index block_height(bool heavy) const = 0;
  /// What `leverages` needs of A = R'R, from R^-1 and A^-1.
  virtual DesignMatrix whitener(const Matrix& inverse_root, const Matrix& /*inverse*/,
                                Precision precision) const {
    return loadings(inverse_root, precision);
  }
  /// What `raise_to_largest` needs of these columns.
  virtual DesignMatrix loadings(const Matrix& columns, Precision precision) const {
    return precision == Precision::single ? DesignMatrix{{}, columns.cast<float>()}
                                          : DesignMatrix{columns, {}};
  }
  /// What one product with an average row costs, in dense entries.
  virtual double row_length() const = 0;

  const WorkingCoordinates coordinates;

 protected:
  /// An indexed entry costs about as much as this many dense ones.
  static constexpr double indexed_entry_cost = 8;
};

}  // namespace ahuber::detail
