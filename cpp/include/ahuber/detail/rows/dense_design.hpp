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
      const auto add = [&](auto rows) {
        if (rows.height > 0) detail::add_gram(rows.panel, rows.height, gram, pool, false);
      };
      precision == Precision::single ? add(scaled_rows(singles_, row_weights))
                                     : add(scaled_rows(doubles_, row_weights));
    }

    void leverages(const DesignMatrix& whitener, double* out) override {
      if (whitener.single.size() == 0) {
        row_norms(tile(), size, whitener.full, out);
      } else {
        const auto rows = scaled_rows(singles_, nullptr);
        row_norms(rows.panel, rows.height, whitener.single, reserve(norms_, rows.height));
        std::copy_n(norms_.data(), size, out);
      }
      for (Index row = 0; row < count && data->partialled_forms != nullptr; ++row)
        out[row] += data->partialled_forms[first_row + row];
    }

    void raise_to_largest(const double* row_weights, const DesignMatrix& loadings, double* largest) override {
      loadings.single.size() > 0 ? raise(scaled_rows(singles_, row_weights), loadings.single, largest)
                                 : raise(scaled_rows(doubles_, row_weights), loadings.full, largest);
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

    template <class Scalar>
    struct ScaledRows {
      Panel<Scalar> panel;
      /// With the padding, which is zero.
      Index height;
    };

    /// The rows times the roots of their weights, or as they are if those are null. Rows of no weight are
    /// left out when that saves work.
    template <class Scalar>
    ScaledRows<Scalar> scaled_rows(Eigen::Matrix<Scalar, Eigen::Dynamic, 1>& buffer,
                                   const double* row_weights) {
      const Panel<double> x = tile();
      const Index rows = size,
                  gap = round_up(size, row_multiple<Scalar>) + 64 / static_cast<Index>(sizeof(Scalar));
      Scalar* scaled = reserve(buffer, gap * x.cols);
      Eigen::Map<Eigen::ArrayXd> roots(reserve(roots_, stride), rows);
      if (row_weights == nullptr) {
        roots.setOnes();
      } else {
        roots = Eigen::Map<const Eigen::ArrayXd>(row_weights, rows).sqrt();
      }
      const double* root = roots.data();
      weighted_rows_.clear();
      const Index weighted = (roots > 0).count();
      // Picking a row out costs about as much as its products with this many columns.
      constexpr Index picking_cost = 60;
      const bool picks = (rows - weighted) * x.cols > picking_cost * weighted && row_weights != nullptr;
      for (Index row = 0; row < rows && picks; ++row) {
        if (root[row] > 0) weighted_rows_.push_back(row);
      }
      const Index height = round_up(picks ? weighted : rows, row_multiple<Scalar>);
      for (Index col = 0; col < x.cols; ++col) {
        const double* source = x.col(col);
        Scalar* target = scaled + col * gap;
        if (picks) {
          for (const Index row : weighted_rows_) *target++ = static_cast<Scalar>(source[row] * root[row]);
        } else {
          for (Index row = 0; row < rows; ++row) target[row] = static_cast<Scalar>(source[row] * root[row]);
          target += rows;
        }
        std::fill(target, scaled + col * gap + height, Scalar{0});
      }
      return {{scaled, x.cols, gap}, height};
    }

    template <class Scalar, class Stored>
    void row_norms(Panel<Scalar> x, Index rows, const Stored& upper, Scalar* out) {
      std::fill_n(out, rows, Scalar{0});
      Poller poll(pool);
      for (Index first = 0; first < x.cols; first += wide_group) {
        add_row_norms(x, rows, panel_of(upper), first, out);
        poll(first * rows);
      }
    }

    template <class Scalar, class Stored>
    void raise(ScaledRows<Scalar> rows, const Stored& loadings, double* largest) {
      using Packed = Pack<Scalar>;
      Poller poll(pool);
      for (Index first = 0; first < loadings.cols() && rows.height > 0; first += wide_group) {
        const Panel<Scalar> group = panel_of(loadings).middle(first, wide_group);
        Packed peaks[wide_group];
        std::fill_n(peaks, wide_group, Packed::zero());
        for_each_product(rows.panel, rows.height, group,
                         [&peaks](Index, Index k, Packed value) { peaks[k] = max(peaks[k], value * value); });
        for (Index k = 0; k < group.cols; ++k)
          largest[first + k] = std::max<double>(largest[first + k], peaks[k].largest());
        poll(rows.panel.cols * rows.height);
      }
    }

    const DenseDesign& design_;
    Panel<double> x_{};
    Vector tile_, spare_, roots_, doubles_;
    Eigen::VectorXf singles_, norms_;
    std::vector<Index> weighted_rows_;
  };

  MatrixView x_;
  /// One tile in each column.
  Matrix kept_;
};

}  // namespace ahuber::detail
