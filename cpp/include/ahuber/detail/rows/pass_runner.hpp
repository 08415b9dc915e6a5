// The unpenalised solver asks the data only for summaries that add up over rows. A pass says what to add:
//
//   struct Pass {
//     struct Summary { void merge(const Summary&); template <class Archive> void fields(Archive&); };
//     Summary start(Index columns) const;        // the summary of no rows
//     void add(Block&, Summary&) const;
//     PassCost cost(Index columns) const;
//     template <class Archive> void fields(Archive&);
//   };
//
// A pass that derives from `RawPass` reads the caller's arrays instead, with `Summary over(Dataset,
// ThreadPool&)`. To run on partitions, a pass must also be listed in distributed/protocol.hpp.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "ahuber/detail/rows/dense_design.hpp"
#include "ahuber/detail/rows/sparse_design.hpp"
#include "ahuber/detail/runtime/archive.hpp"

namespace ahuber::detail {

struct RawPass {};

struct PassCost {
  /// Products of each row with a vector; a Gram matrix counts as half the columns.
  Index products = 1;
  /// Doubles in a summary.
  Index summary_size = 0;
  /// Of the products.
  Precision precision = Precision::full;
};

/// Sends a request to every partition and returns the merged summary.
using Transport = std::function<std::string(const std::string&)>;

/// How partitions turn their raw rows into blocks.
struct ResponseScaling {
  double y_centre = 0, weight_scale = 1;
  /// When set, the rows are the residuals of `subtracted` on an intercept alone.
  bool of_residuals = false;
  Vector subtracted;

  template <class Archive>
  void fields(Archive& archive) {
    archive(y_centre, weight_scale, of_residuals, subtracted);
  }
};

/// The data as the solver sees it: rows in memory that threads share, or partitions behind a transport.
/// One object serves one solver at a time; `with_response` gives another on the same design.
class PassRunner {
 public:
  PassRunner(const Dataset& data, ThreadPool& pool) : data_(data), pool_(&pool) {}
  PassRunner(Transport transport, Index columns, ThreadPool& pool)
      : data_{DenseView<double>{nullptr, 0, columns}}, pool_(&pool), transport_(std::move(transport)) {}

  /// Rows of a design that holds its own columns.
  PassRunner(std::shared_ptr<const Design> design, Vector y, const double* weights, ThreadPool& pool)
      : data_{DenseView<double>{nullptr, y.size(), design->coordinates.centre.size()}, y.data(), weights},
        pool_(&pool),
        owned_y_(std::move(y)),
        design_(std::move(design)) {}

  ThreadPool& pool() const { return *pool_; }
  bool partitioned() const { return static_cast<bool>(transport_); }
  /// The rows in memory: none when they are partitioned.
  const Dataset& data() const { return data_; }
  const Design& design() const { return *design_; }
  const WorkingCoordinates& coordinates() const { return design_->coordinates; }
  const ResponseScaling& scaling() const { return scaling_; }
  /// Columns of the working design.
  Index columns() const { return scaling_.of_residuals ? 1 : design_->columns(); }
  /// Passes so far, those over `residuals` included.
  Index rounds() const { return *rounds_; }

  void set_scaling(ResponseScaling scaling) { scaling_ = std::move(scaling); }

  /// Keeping tiles pays only when more than one pass follows.
  void set_coordinates(WorkingCoordinates coordinates, bool keep_tiles = true) {
    blocks_.clear();
    if (const auto* sparse = std::get_if<SparseView>(&data_.x)) {
      design_ = std::make_shared<SparseDesign>(*sparse, std::move(coordinates), *pool_);
    } else {
      design_ = std::make_shared<DenseDesign>(data_.x, std::move(coordinates), keep_tiles);
    }
  }

  /// The same design in memory with another y and weights.
  PassRunner with_response(const double* y, const double* weights) const {
    PassRunner other({data_.x, y, weights, data_.groups}, *pool_);
    other.design_ = design_;
    other.scaling_ = scaling_;
    return other;
  }

  /// One block in every `step` of the rows in memory, with weights that make up for the others.
  PassRunner thinned(Index step) const {
    PassRunner sample = with_response(data_.y, data_.weights);
    sample.scaling_.weight_scale *= static_cast<double>(step);
    sample.step_ = step;
    return sample;
  }

  /// The residuals of `coefs` as the response of an intercept-only model. In memory they are computed once.
  PassRunner residuals(const Vector& coefs) {
    if (partitioned()) {
      PassRunner remote(transport_, cols_of(data_.x), *pool_);
      remote.design_ = design_;
      remote.scaling_ = {scaling_.y_centre, scaling_.weight_scale, true, coefs};
      remote.rounds_ = rounds_;
      return remote;
    }
    Vector values = residual_vector(coefs);
    PassRunner local({DenseView<double>{nullptr, data_.rows(), 0}, values.data(), data_.weights}, *pool_);
    local.owned_y_ = std::move(values);
    local.scaling_.weight_scale = scaling_.weight_scale;
    local.rounds_ = rounds_;
    local.set_coordinates({}, false);
    return local;
  }

  /// y - X coefs for the rows in memory, and zero where a row has no weight.
  Vector residual_vector(const Vector& coefs) {
    Vector values(data_.rows());
    run_blocks(WriteResiduals{coefs, values.data()});
    return values;
  }

  template <class Pass>
  typename Pass::Summary run(const Pass& pass) {
    if (!partitioned()) return run_in_memory(pass);
    ++*rounds_;
    const WorkingCoordinates sent = design_ ? coordinates() : WorkingCoordinates{};
    return from_bytes<typename Pass::Summary>(
        transport_(to_bytes(std::string(typeid(Pass).name()), pass, sent, scaling_)));
  }

  /// For passes that hold pointers, and so cannot travel.
  template <class Pass>
  typename Pass::Summary run_in_memory(const Pass& pass) {
    ++*rounds_;
    if constexpr (std::is_base_of_v<RawPass, Pass>) {
      return pass.over(data_, *pool_);
    } else {
      return run_blocks(pass);
    }
  }

  /// The same, on the blocks that begin at `starts`, whose last entry ends them.
  template <class Pass>
  typename Pass::Summary run_in_batches(const Pass& pass, const std::vector<Index>& starts) {
    ++*rounds_;
    return run_blocks(pass, starts);
  }

  /// The same, on the whole blocks that hold the rows from `begin` to `end`.
  template <class Pass>
  typename Pass::Summary run_around(const Pass& pass, Index begin, Index end) {
    const Index height = design_->block_height(true);
    std::vector<Index> starts{begin / height * height};
    while (starts.back() < end) starts.push_back(starts.back() + height);
    return run_in_batches(pass, starts);
  }

 private:
  struct WriteResiduals {
    Matrix coefs;
    double* out;

    struct Summary {
      void merge(const Summary& /*other*/) {}
    };
    static Summary start(Index /*columns*/) { return {}; }
    static PassCost cost(Index /*columns*/) { return {}; }
    void add(Block& block, Summary& /*summary*/) const {
      double* residuals = block.scratch(1);
      block.residuals(coefs, residuals);
      std::copy_n(residuals, block.count, out + block.first_row);
    }
  };

  /// Chunks follow from the shape alone and merge in order, so the thread count changes no bit.
  Index count_chunks(PassCost cost, Index rows, Index blocks) const {
    constexpr double least_chunk_work = 1.5e5, row_overhead = 12;
    constexpr Index most_chunks = 64, summary_budget = Index{1} << 20;
    const double work = static_cast<double>(rows) * static_cast<double>(cost.products + 1) *
                        (design_->row_length() + row_overhead);
    // A chunk must be worth the clearing and merging of its summary.
    const double affordable = work / (least_chunk_work + 300.0 * static_cast<double>(cost.summary_size));
    const Index fitting = std::max<Index>(summary_budget / (cost.summary_size + 1), 2);
    const Index chunks =
        std::min({blocks, most_chunks, fitting, static_cast<Index>(std::min(affordable, 1e6))});
    return std::max<Index>(chunks / 2 * 2, 1);
  }

  template <class Pass>
  typename Pass::Summary run_blocks(const Pass& pass, const std::vector<Index>& starts = {}) {
    const PassCost cost = pass.cost(columns());
    // A sample's blocks must be the same in every pass.
    const Index height =
        design_->block_height(cost.products > 24 || cost.precision == Precision::single || step_ > 1);
    const Index blocks =
        starts.empty() ? divide_up(data_.rows(), height * step_) : static_cast<Index>(starts.size()) - 1;
    const auto start = [&](Index index) { return starts.empty() ? index * height * step_ : starts[index]; };
    const Index rows = starts.empty() ? divide_up(data_.rows(), step_) : starts.back() - starts.front();
    const Index chunks = count_chunks(cost, rows, blocks);
    const auto seats = static_cast<std::size_t>(chunks > 1 ? pool_->size() : 1);
    if (blocks_.size() < seats) blocks_.resize(seats);

    const auto sum_chunk = [&](Index chunk, int worker) {
      std::unique_ptr<Block>& block = blocks_[worker];
      if (!block) block = design_->make_block(*pool_);
      typename Pass::Summary summary = pass.start(columns());
      Poller poll(*pool_);
      for (Index index = blocks * chunk / chunks; index < blocks * (chunk + 1) / chunks; ++index) {
        block->load(data_, scaling_.y_centre, scaling_.weight_scale, start(index),
                    starts.empty() ? height : start(index + 1) - start(index));
        poll(block->count * (coordinates().size() + cost.products));
        pass.add(*block, summary);
      }
      return summary;
    };
    poll_(rows * columns() * cost.products + pass_overhead);
    if (chunks == 1) return sum_chunk(0, 0);
    std::vector<typename Pass::Summary> summaries(chunks);
    pool_->run(chunks, [&](Index chunk, int worker) { summaries[chunk] = sum_chunk(chunk, worker); });
    for (Index chunk = 1; chunk < chunks; ++chunk) summaries[0].merge(summaries[chunk]);
    return std::move(summaries[0]);
  }

  Dataset data_;
  ThreadPool* pool_;
  Transport transport_;
  /// Tiny passes would spend much of their time on reading the clock.
  static constexpr Index pass_overhead = 2000;
  Poller poll_{*pool_};
  ResponseScaling scaling_;
  Index step_ = 1;
  Vector owned_y_;
  std::shared_ptr<const Design> design_;
  std::shared_ptr<Index> rounds_ = std::make_shared<Index>(0);
  std::vector<std::unique_ptr<Block>> blocks_;
};

}  // namespace ahuber::detail
