#pragma once

#include <cmath>
#include <memory>

#include "ahuber/detail/linalg/gram.hpp"
#include "ahuber/detail/rows/block.hpp"
#include "ahuber/detail/rows/dense_stream.hpp"
#include "ahuber/detail/rows/dense_tile.hpp"
#include "ahuber/detail/rows/weighted_rows.hpp"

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
    const Index height = std::clamp<Index>(fitting, heavy || kept_.size() > 0 ? 256 : 128, 512);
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

  template <class Target>
  void fill(Index first_row, Index count, Target* tile, Index stride) const {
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
        return add_cross_product(tile(), panel, size, sums.data(), sums.rows(), &ahead_);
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
      const auto add = [&](auto& rows, auto x) {
        if (rows.take(x, size, row_weights, x.cols / 2).height > 0)
          add_weighted_gram(rows.panel, rows.weights(), rows.height, rows.spare(), gram, ahead_, pool);
      };
      precision == Precision::single ? add(weighted_singles_, singles()) : add(weighted_doubles_, tile());
    }

    void leverages(const DesignMatrix& whitener, double* out) override {
      if (whitener.single.size() == 0) {
        row_norms(tile(), size, whitener.full, out);
      } else {
        float* norms = reserve(single_spare_, single_height());
        row_norms(singles(), single_height(), whitener.single, norms);
        std::copy_n(norms, size, out);
      }
      for (Index row = 0; row < count && data->partialled_forms != nullptr; ++row)
        out[row] += data->partialled_forms[first_row + row];
    }

    void raise_to_largest(const double* row_weights, const DesignMatrix& loadings, double* largest) override {
      loadings.single.size() > 0
          ? raise(weighted_singles_.take(singles(), size, row_weights, loadings.single.cols()),
                  loadings.single, largest)
          : raise(weighted_doubles_.take(tile(), size, row_weights, loadings.full.cols()), loadings.full,
                  largest);
    }

   private:
    void load_design() override {
      const bool kept = design_.kept_.size() > 0;
      x_ = {kept ? design_.kept_.col(first_row / design_.block_height(true)).data() : nullptr,
            design_.coordinates.size(), stride};
      singles_.data = nullptr;
      if (kept) return;
      // A sample's blocks are evenly spaced.
      const Index next = first_row + std::max(first_row - std::exchange(previous_row_, first_row), count);
      ahead_ = design_.with_matrix([&](const auto& x) { return lookahead(x, next, count); });
    }

    void multiply_singles(const Matrix& coefs, double* out) override {
      if (x_.data != nullptr) return multiply(coefs, out);
      // In y's units the coefficients may be out of range.
      const Vector scales =
          coefs.cwiseAbs().colwise().maxCoeff().cwiseMax(std::numeric_limits<double>::min());
      const Eigen::MatrixXf scaled = (coefs * scales.cwiseInverse().asDiagonal()).cast<float>();
      const Panel<float> x = singles();
      const Index rows = single_height();
      float* products = reserve(single_spare_, rows * coefs.cols());
      for_each_product(x, rows, panel_of(scaled), [=](Index row, Index col, Pack<float> value) {
        value.store(products + col * rows + row);
      });
      for (Index col = 0; col < coefs.cols(); ++col, out += stride, products += rows) {
        const Doubles scale = Doubles::all(scales[col]);
        for (Index row = 0, end = size; row < end; row += Doubles::width)
          (load_doubles(products + row) * scale).store(out + row);
      }
    }

    void add_cross_singles(const double* values, Matrix& sums) override {
      if (singles_.data == nullptr) return add_cross(values, sums);
      float* rounded = reserve(single_spare_, singles_.stride * sums.cols());
      for (Index col = 0; col < sums.cols(); ++col)
        convert_rows(values + col * stride, size, rounded + col * singles_.stride);
      add_cross_product<float>(singles_, {rounded, sums.cols(), singles_.stride}, size, sums.data(),
                               sums.rows(), &ahead_);
    }

    /// The rows with their padding in single precision.
    Index single_height() const { return round_up(size, row_multiple<float>); }

    /// The tile in single precision, filled on first use.
    Panel<float> singles() {
      if (singles_.data != nullptr) return singles_;
      const Index gap = single_height() + 16;
      float* storage = reserve(single_tile_, gap * x_.cols);
      if (x_.data == nullptr && design_.coordinates.derived.empty()) {
        design_.fill(first_row, count, storage, gap);
      } else {
        for (Index col = 0; col < x_.cols; ++col) convert_rows(tile().col(col), size, storage + col * gap);
      }
      if (data->weights != nullptr && VectorView(weights, count).minCoeff() == 0) {
        // A row of no weight may overflow, and zero times that is not zero.
        constexpr float most = 1e15F;
        Eigen::Map<Eigen::ArrayXXf, 0, Eigen::OuterStride<>> values(storage, size, x_.cols,
                                                                    Eigen::OuterStride<>(gap));
        values = values.min(most).max(-most);
      }
      return singles_ = {storage, x_.cols, gap};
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
    void raise(const WeightedRows<Scalar>& rows, const Stored& loadings, double* largest) {
      using Packed = Pack<Scalar>;
      Poller poll(pool);
      for (Index first = 0; first < loadings.cols() && rows.height > 0; first += wide_group) {
        const Panel<Scalar> group = panel_of(loadings).middle(first, wide_group);
        Packed peaks[wide_group];
        std::fill_n(peaks, wide_group, Packed::zero());
        for_each_product(rows.panel, round_up(rows.height, row_multiple<Scalar>), group,
                         [&peaks, factors = rows.weights()](Index row, Index k, Packed value) {
                           peaks[k] = max(peaks[k], Packed::load(factors + row) * value * value);
                         });
        for (Index k = 0; k < group.cols; ++k)
          largest[first + k] = std::max<double>(largest[first + k], peaks[k].largest());
        poll(rows.panel.cols * rows.height);
      }
    }

    const DenseDesign& design_;
    Panel<double> x_{};
    Panel<float> singles_{};
    Lookahead ahead_;
    Index previous_row_ = 0;
    Vector tile_, spare_;
    Eigen::VectorXf single_tile_, single_spare_;
    WeightedRows<double> weighted_doubles_;
    WeightedRows<float> weighted_singles_;
  };

  MatrixView x_;
  /// One tile in each column.
  Matrix kept_;
};

}  // namespace ahuber::detail
