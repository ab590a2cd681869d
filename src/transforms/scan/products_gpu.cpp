// A large step's products go to a vendor's library, or to the kernels of `matmul`. Blocks that lie evenly apart, as the
// gates of a cell do, take one call.
#include <algorithm>

#include "base/types.hpp"
#include "ops/matmul/gemm.hpp"
#include "transforms/scan/stage_gpu.hpp"

namespace weft::transforms::fused {
namespace {

using ops::Matrices;

/// One product of a stage. Offsets count elements from the start of a step's matrix, and of the weights.
struct Block {
  std::size_t left_track;
  bool is_next;
  std::size_t matrix;
  std::int64_t depth, left_offset, right_offset;
  std::size_t position;  // among the stage's products, bundle by bundle

  auto kind() const { return std::tie(left_track, is_next, matrix, depth); }
  auto operator<=>(const Block&) const = default;
};

class StageProducts {
 public:
  StageProducts(const Loop& loop, const Stage& stage) : loop_(loop), stage_(stage) {
    std::vector<Block> blocks;
    for (const Stage::Bundle& bundle : stage.bundles) {
      const Place& home = *loop.schedule.homes[bundle.left];
      for (const TermId id : bundle.products) {
        const Term& product = loop.schedule.program.terms[id];
        const Binding& right = loop.bindings[product.index];
        blocks.push_back({home.track, home.is_next, product.index, loop.schedule.program.terms[bundle.left].width,
                          home.column * loop.bindings[home.track].column_stride,
                          product.row * right.row_stride + product.column * right.column_stride, blocks.size()});
      }
    }
    if (blocks.empty()) return;
    sums_ = array::allocate("scan", {std::ssize(blocks), loop.settings.rows, stage.width},
                            accumulator_type(loop.bindings[blocks[0].matrix].type), *loop.settings.device);
    places_.resize(blocks.size());
    std::ranges::sort(blocks);
    for (std::size_t first = 0; first < blocks.size();) first += add_call(blocks, first);
  }

  void run(std::size_t number, std::int64_t step) const {
    if (calls_.empty()) return launch_stage(loop_, stage_, number, step);
    for (auto [product, first] : calls_) {
      const bool is_carry = loop_.schedule.tracks[first.left_track].kind == Track::Kind::carry;
      product.a.view.layout.offset +=
          (is_carry ? (step + (first.is_next ? 1 : 0)) & 1 : step) * loop_.bindings[first.left_track].step_stride;
      ops::multiply(std::move(product));
    }
    finish(number, step);
  }

 private:
  /// Of the blocks from `first` on, and gives how many it takes.
  std::size_t add_call(const std::vector<Block>& blocks, std::size_t first) {
    const auto apart = [&](std::size_t i) {
      return std::pair(blocks[i + 1].left_offset - blocks[i].left_offset,
                       blocks[i + 1].right_offset - blocks[i].right_offset);
    };
    const Block& block = blocks[first];
    std::size_t end = first + 1;
    while (end < blocks.size() && blocks[end].kind() == block.kind() && apart(end - 1) == apart(first) &&
           apart(first).second >= 0)
      ++end;
    const auto [left_step, right_step] = end > first + 1 ? apart(first) : std::pair<std::int64_t, std::int64_t>();

    const Binding &left = loop_.bindings[block.left_track], &right = loop_.bindings[block.matrix];
    const auto count = static_cast<std::int64_t>(end - first);
    const std::int64_t rows = loop_.settings.rows, width = stage_.width,
                       start = static_cast<std::int64_t>(first) * rows * width;
    const bool is_wide = left_step == 0 && right_step == width * right.column_stride;  // so that it is one matrix
    const std::int64_t batch = is_wide ? 1 : count, n = is_wide ? count * width : width;
    const auto matrices = [](array::View view, array::Layout layout) {
      view.layout = std::move(layout);
      return Matrices{std::move(view)};
    };
    calls_.emplace_back(ops::Product{.c = matrices(array::view_of(sums_), {{batch, rows, n}, {rows * n, n, 1}, start}),
                                     .a = matrices(*left.view, {{batch, rows, block.depth},
                                                                {left_step, left.row_stride, left.column_stride},
                                                                left.offset + block.left_offset}),
                                     .b = matrices(*right.view, {{batch, block.depth, n},
                                                                 {right_step, right.row_stride, right.column_stride},
                                                                 right.offset + block.right_offset}),
                                     .meeting = right.type},
                        block);
    for (std::int64_t i = 0; i < count; ++i)
      places_[blocks[first + static_cast<std::size_t>(i)].position] = {start + i * (is_wide ? width : rows * width), n};
    return end - first;
  }

  void finish(std::size_t number, std::int64_t step) const {
    Launch launch(*loop_.settings.device, "scan_cell");
    const DType index = std::max(loop_.index, array::index_type(array::view_of(sums_)));
    launch.depends_on(number);
    const LoopCode code(launch, loop_, stage_.tracks, index);
    const runtime::BufferSlot sums = launch.buffer(array::for_reading(sums_), sums_.dtype());
    const runtime::NumberSlot step_slot = launch.integer(step, index);
    SmallVector<std::array<runtime::NumberSlot, 2>, 8> places;
    for (const auto& [start, pitch] : places_)
      places.push_back({launch.integer(start, index), launch.integer(pitch, index)});
    launch.run({{loop_.settings.rows * stage_.width, 1, 1}, {ops::group_size(launch.target(), 128), 1, 1}}, [&] {
      const Value row = trace::unguarded_quotient(ops::global_id(index), stage_.width),
                  column = ops::global_id(index) - row * stage_.width;
      Values products;
      for (const auto& [start, pitch] : places) products.push_back((*sums).load(*start + row * *pitch + column));
      code.finish(stage_, {*step_slot, row, column}, products);
    });
  }

  const Loop& loop_;
  const Stage& stage_;
  Array sums_;
  std::vector<std::pair<ops::Product, Block>> calls_;          // as for step 0, with the first block of each
  std::vector<std::pair<std::int64_t, std::int64_t>> places_;  // where each product starts in the sums, and its pitch
};

}  // namespace

ops::Candidate products_candidate(const Loop& loop) {
  // Without a library, the tiles of a product need many rows to beat a stage's own kernel.
  constexpr std::int64_t many_rows = 128;
  const Schedule& schedule = loop.schedule;
  const runtime::DeviceState& device = *loop.settings.device;
  bool is_legal = true, has_products = false;
  for (const Stage& stage : schedule.stages) {
    std::size_t count = 0;
    for (const Stage::Bundle& bundle : stage.bundles) {
      const DType type = schedule.program.terms[stage.bundles[0].left].type;
      is_legal = is_legal && is_inexact(type) && loop.bindings[schedule.homes[bundle.left]->track].type == type;
      for (const TermId id : bundle.products)
        is_legal = is_legal && loop.bindings[schedule.program.terms[id].index].type == type;
      count += bundle.products.size();
    }
    has_products = has_products || count > 0;
    is_legal = is_legal && std::ssize(stage.tracks) + 1 < device.target.max_buffers &&
               number_bytes(schedule, stage.tracks.size() + count) <= device.target.number_bytes;
  }
  return {ops::Schedule::loop_by_products, is_legal && has_products,
          loop.settings.rows >= many_rows || device.driver().has_gemm()};
}

void run_by_products(const Loop& loop) {
  std::vector<StageProducts> stages;
  stages.reserve(loop.schedule.stages.size());
  for (const Stage& stage : loop.schedule.stages) stages.emplace_back(loop, stage);
  for (std::int64_t step = 0; step < loop.settings.steps; ++step) {
    for (std::size_t i = 0; i < stages.size(); ++i) stages[i].run(i, step);
  }
}

}  // namespace weft::transforms::fused
