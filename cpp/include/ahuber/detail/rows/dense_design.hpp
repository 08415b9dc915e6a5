#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "ahuber/detail/linalg/gram.hpp"
#include "ahuber/detail/rows/block.hpp"
#include "ahuber/detail/rows/dense_stream.hpp"
#include "ahuber/detail/rows/dense_tile.hpp"

namespace ahuber::detail {

/// A dense X, read a tile at a time. The tiles of a small X are kept, since they fit in the cache.
class DenseDesign final : public Design {
 public:
  DenseDesign(const MatrixView& x, WorkingCoordinates chosen, bool keep_tiles)
      : Design(std::move(chosen)), x_(x) {
    if (!keep_tiles || rows_of(x) * coordinates.size() > most_kept_entries) return;
    const Index height = block_height(true), length = Block::stride_for(height) * coordinates.size();
    kept_.resize(length, divide_up(rows_of(x), height));
    for (Index tile = 0; tile < kept_.cols(); ++tile) {
      fill(tile * height, std::min(height, rows_of(x) - tile * height), kept_.col(tile).data(),
           Block::stride_for(height));
    }
  }

  std::unique_ptr<Block> make_block(ThreadPool& pool) const override {
    return std::make_unique<Tile>(*this, pool);
  }

  Index block_height(bool heavy) const override {
    const Index fitting = cache_entries / std::max<Index>(coordinates.size(), 1) / 64 * 64;
    const Index height = std::clamp<Index>(fitting, heavy || kept_.size() > 0 ? 256 : 64, 512);
    return std::min(height, round_up(std::max<Index>(rows_of(x_), 1), 64));
  }

  double row_length() const override { return static_cast<double>(coordinates.size()); }

 private:
  static constexpr Index most_kept_entries = Index{1} << 18;
  /// More sweeps of the caller's rows than this cost more than one tile.
  static constexpr Index most_sweeps = 2;
  static constexpr Index cache_entries = Index{1} << 15;

  template <class Use>
  auto with_matrix(const Use& use) const {
    if (const auto* doubles = std::get_if<DenseView<double>>(&x_)) return use(*doubles);
    return use(std::get<DenseView<float>>(x_));
  }

  void fill(Index first_row, Index count, double* tile, Index stride) const {
    with_matrix([&](const auto& x) { load_tile(x, coordinates, first_row, count, tile, stride); });
  }

  class Tile final : public Block {
   public:
    Tile(const DenseDesign& design, ThreadPool& threads) : Block(threads), design_(design) {}

    void multiply(const Matrix& coefs, double* out) override {
      if (!streams(coefs.cols())) return multiply_panels(tile(), size, panel_of(coefs), out, stride);
      with_stream([&](auto stream) {
        for (Index k = 0; k < coefs.cols(); ++k) stream.multiply(coefs.col(k).data(), out + k * stride);
      });
    }

    void add_cross(const double* values, Matrix& sums) override {
      const Panel<double> panel{values, sums.cols(), stride};
      if (!streams(divide_up(panel.cols, 2)))
        return add_cross_product(tile(), panel, size, sums.data(), sums.rows());
      with_stream([&](auto stream) {
        for (Index k = 0; k < panel.cols; k += 2) {
          with_constant<2>(panel.cols - k, [&](auto columns) {
            stream.template add_cross<decltype(columns)::value>(panel.middle(k, 2), sums.col(k).data());
          });
        }
      });
    }

    void add_to_columns(const double* values, const Index* slots, Matrix& sums) override {
      const Panel<double> x = tile();
      for (Index row = 0; row < count; ++row) {
        if (slots[row] < 0) continue;
        double* target = sums.col(slots[row]).data();
        const double factor = values[row];
        for (Index col = 0; col < x.cols; ++col) target[col] += factor * x.col(col)[row];
      }
    }

    void add_gram(const double* row_weights, Precision precision, Matrix& gram) override {
      tile();
      if (precision == Precision::single) {
        add_gram_in(singles_, row_weights, gram);
      } else {
        add_gram_in(doubles_, row_weights, gram);
      }
    }

    void leverages(const Matrix& whitener, double* out) override {
      const Panel<double> x = tile();
      std::fill_n(out, size, 0.0);
      if (data->partialled_forms != nullptr) std::copy_n(data->partialled_forms + first_row, count, out);
      Poller poll(pool);
      for (Index first = 0; first < x.cols; first += wide_group) {
        add_row_norms(x, size, panel_of(whitener), first, out);
        poll(first * size);
      }
    }

   private:
    void load_design() override {
      const bool kept = design_.kept_.size() > 0;
      x_ = {kept ? design_.kept_.col(first_row / design_.block_height(true)).data() : nullptr,
            design_.coordinates.size(), stride};
    }

    /// Fills the tile on first use.
    Panel<double> tile() {
      if (x_.data != nullptr) return x_;
      double* storage = reserve(tile_, stride * x_.cols);
      design_.fill(first_row, count, storage, stride);
      x_.data = storage;
      return x_;
    }

    bool streams(Index sweeps) const {
      const auto suits = [this](const auto& x) { return can_stream(x, design_.coordinates); };
      return sweeps <= most_sweeps && x_.data == nullptr && count == size && design_.with_matrix(suits);
    }

    template <class Use>
    void with_stream(const Use& use) {
      design_.with_matrix(
          [&](const auto& x) { use(Stream(x, design_.coordinates, first_row, count, spare_)); });
    }

    /// The rows times the roots of their weights. Rows of no weight are left out when that saves work.
    template <class Scalar>
    Index scale_rows(const double* row_weights, Scalar* scaled, Index gap) {
      const Index rows = size;
      Eigen::Map<Eigen::ArrayXd> roots(reserve(roots_, stride), rows);
      roots = Eigen::Map<const Eigen::ArrayXd>(row_weights, rows).sqrt();
      const double* root = roots.data();
      if (x_.cols < 32 || 3 * (roots > 0).count() > rows) {
        for (Index col = 0; col < x_.cols; ++col) {
          const double* source = x_.col(col);
          Scalar* target = scaled + col * gap;
          for (Index row = 0; row < rows; ++row) target[row] = static_cast<Scalar>(source[row] * root[row]);
        }
        return rows;
      }
      weighted_rows_.clear();
      for (Index row = 0; row < rows; ++row) {
        if (root[row] > 0) weighted_rows_.push_back(row);
      }
      const Index kept = round_up(static_cast<Index>(weighted_rows_.size()), Pack<Scalar>::width);
      for (Index col = 0; col < x_.cols; ++col) {
        Scalar* target = scaled + col * gap;
        for (const Index row : weighted_rows_) *target++ = static_cast<Scalar>(x_.col(col)[row] * root[row]);
        std::fill(target, scaled + col * gap + kept, Scalar{0});
      }
      return kept;
    }

    template <class Scalar>
    void add_gram_in(Eigen::Matrix<Scalar, Eigen::Dynamic, 1>& buffer, const double* row_weights,
                     Matrix& gram) {
      const Index gap = size + 64 / static_cast<Index>(sizeof(Scalar));
      Scalar* storage = reserve(buffer, gap * x_.cols);
      const Index rows = scale_rows(row_weights, storage, gap);
      if (rows > 0) detail::add_gram(Panel<Scalar>{storage, x_.cols, gap}, rows, gram, pool, false);
    }

    const DenseDesign& design_;
    Panel<double> x_{};
    Vector tile_, spare_, roots_, doubles_;
    Eigen::VectorXf singles_;
    std::vector<Index> weighted_rows_;
  };

  MatrixView x_;
  /// One tile in each column.
  Matrix kept_;
};

}  // namespace ahuber::detail
