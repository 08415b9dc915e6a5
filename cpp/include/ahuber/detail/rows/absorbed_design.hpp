#pragma once

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <utility>

#include "ahuber/detail/data/effect_layout.hpp"
#include "ahuber/detail/rows/block.hpp"

namespace ahuber::detail {

/// Columns in the layout's order of rows, followed by the dummies of its effects, which are never stored.
class AbsorbedDesign final : public Design {
 public:
  /// A matrix of zeros with room for a padded block to start at any row.
  static Matrix allocate(const EffectLayout& layout, Index columns, ThreadPool& pool) {
    Matrix x(round_up(layout.rows(), row_multiple<double>) + row_multiple<double>, columns);
    // The first touch of fresh memory costs more than any arithmetic on it, so the threads share that.
    pool.run(columns, [&](Index col, int) { x.col(col).setZero(); }, x.rows() > parallel_rows);
    return x;
  }

  /// `x` came from `allocate`, and is already in the `chosen` coordinates. The layout must outlive this.
  AbsorbedDesign(const EffectLayout& effects, Matrix values, WorkingCoordinates chosen)
      : Design(std::move(chosen)), layout(effects), x(std::move(values)) {}

  std::unique_ptr<Block> make_block(ThreadPool& pool) const override {
    return std::make_unique<Slice>(*this, pool);
  }
  Index columns() const override { return x.cols() + layout.size(); }
  Index block_height(bool /*heavy*/) const override { return 512; }
  double row_length() const override {
    return static_cast<double>(x.cols()) + indexed_entry_cost * static_cast<double>(layout.row_slots.size());
  }

  /// `Block::multiply` for `length` coefficients, which may end after the columns or after the minors.
  void multiply(const Block& block, Panel<double> coefs, Index length, double* out) const {
    multiply_panels(rows_of(block), block.size, coefs, out, block.stride);
    for (Index k = 0; k < coefs.cols; ++k, out += block.stride) {
      if (length > x.cols())
        layout.gather(coefs.col(k) + x.cols(), length == columns(), block.first_row, block.count, out);
      std::fill(out + block.count, out + block.size, 0.0);
    }
  }

  /// `Block::add_cross`, with or without the groups, into columns `gap` apart. The values must be zero in the
  /// padding.
  void add_cross(const Block& block, Panel<double> values, bool with_groups, double* sums, Index gap) const {
    add_cross_product(rows_of(block), values, block.size, sums, gap);
    for (Index k = 0; k < values.cols; ++k)
      layout.scatter(values.col(k), with_groups, block.first_row, block.count, sums + k * gap + x.cols());
  }

  const EffectLayout& layout;
  const Matrix x;

 private:
  Panel<double> rows_of(const Block& block) const {
    return {x.data() + (x.size() > 0 ? block.first_row : 0), x.cols(), x.rows()};
  }

  class Slice final : public Block {
   public:
    Slice(const AbsorbedDesign& design, ThreadPool& threads) : Block(threads), design_(design) {}

    void multiply(const Matrix& coefs, double* out) override {
      design_.multiply(*this, panel_of(coefs), coefs.rows(), out);
    }
    void add_cross(const double* values, Matrix& sums) override {
      design_.add_cross(*this, {values, sums.cols(), stride}, true, sums.data(), sums.rows());
    }

    void add_to_columns(const double* /*values*/, const Index* /*slots*/, Matrix& /*sums*/) override {
      refuse();
    }
    void add_gram(const double* /*row_weights*/, Precision /*precision*/, Matrix& /*gram*/) override {
      refuse();
    }
    void leverages(const DesignMatrix& /*whitener*/, double* /*out*/) override { refuse(); }
    void raise_to_largest(const double* /*row_weights*/, const DesignMatrix& /*loadings*/,
                          double* /*largest*/) override {
      refuse();
    }

   private:
    /// These would take memory quadratic in the levels. An `EffectSystem` partials the effects out instead.
    [[noreturn]] static void refuse() {
      throw std::logic_error("absorbed effects have no dense Gram matrix");
    }
    void load_design() override {}

    const AbsorbedDesign& design_;
  };
};

}  // namespace ahuber::detail
