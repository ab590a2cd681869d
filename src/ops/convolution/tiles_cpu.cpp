// A group takes a panel of channels, a few vectors wide, and a block of places. For each stretch of terms it packs its
// weights, which then stay in the first cache while strips of places meet them in the product's tile of registers. The
// input is read an element at a time from where it lies, so strides, dilations and small images cost nothing. At the
// end the sums are transposed into the result.
#include "ops/convolution/panels.hpp"
#include "schedule/choice.hpp"

namespace weft::ops {
namespace {

/// What the kernel is compiled for.
struct Blocking : PanelTile {
  std::int64_t depth, height;  // the most terms of a stretch, and the most places of a block
  std::int64_t prefetches;     // whether the weights come from beyond the second cache
};

Blocking choose_blocking(const Target& target, const Correlation& c) {
  Blocking blocking{PanelTile::choose(target, c, c.places()), 0, 0, 0};
  const std::int64_t row_bytes = blocking.columns() * itemsize(c.out.type);
  // The length of a stretch decides the roundings, so it must not follow the tile, which follows the batch's size.
  blocking.depth = target.local_bytes < 1 << 20 ? 16 : 288;
  const std::int64_t room = std::min(target.cache_bytes[1] / 8, target.local_bytes / 4);
  blocking.height =
      std::max<std::int64_t>(std::min<std::int64_t>(room / row_bytes, 1024) / blocking.rows, 1) * blocking.rows;
  blocking.prefetches = c.weights.layout.size() * itemsize(c.weights.type) > target.cache_bytes[1] ? 1 : 0;
  return blocking;
}

/// Blocks of equal height, and enough of them that the threads finish together.
std::int64_t choose_height(const Target& target, const Correlation& c, const Blocking& blocking) {
  constexpr std::int64_t least_height = 96, blocks_per_thread = 4;
  const std::int64_t panels = ceil_div(c.channels(), blocking.columns()) * c.groups() * c.parts();
  const std::int64_t wanted = std::min(ceil_div(blocks_per_thread * target.cores, panels), c.places() / least_height);
  return round_up(ceil_div(c.places(), std::max(ceil_div(c.places(), blocking.height), wanted)), blocking.rows);
}

/// A launch, and the body of its kernel.
class Panels {
 public:
  Panels(Launch& launch, const Correlation& c, const Blocking& blocking, std::int64_t height)
      : blocking_(blocking),
        code_(launch, c),
        places_(launch, merged_together({c.places_in_input()}), code_.index),
        results_(launch, merged_together({c.places_in_out()}), code_.index),
        terms_(launch, merged_together({c.terms_in_input()}), code_.index),
        weights_(launch, merged_together({c.terms_in_weights()}), code_.index),
        height_(launch.integer(height, code_.index)) {
    const std::int64_t terms = c.part > 0 ? c.part : c.terms();
    depth_ = launch.integer(round_up(ceil_div(terms, ceil_div(terms, blocking.depth)), 16), code_.index);
  }

  void compute() const {
    const DType index = code_.index;
    const std::int64_t columns = blocking_.columns(), lanes = blocking_.lanes;
    const Value left = group_id(0, index) * columns, top = group_id(1, index) * *height_;
    const Block block{Team(code_.target, lanes, code_.address),
                      code_.operands(),
                      left,
                      minimum(*code_.channels - left, columns),
                      top,
                      minimum(*code_.places - top, *height_),
                      Matrix::local(blocking_.depth, columns, code_.factor_type, code_.address),
                      Matrix::local(blocking_.height + lanes, columns, code_.type, code_.address),
                      trace::Memory::local(blocking_.height + lanes, index),
                      trace::Memory::local(blocking_.depth + lanes, index)};
    tabulate(places_, top, *height_, *code_.places, block.place_offsets);
    if_(block.width < columns, [&] {
      block.team.share(0, trace::constant(blocking_.depth * columns, index),
                       [&](const Value& i) { block.packed.memory.store(i, 0); });
      block.team.barrier();
    });
    Value k = block.in.begin;
    while_([&] { return k < block.in.end; },
           [&] {
             stretch(block, k, minimum(block.in.end - k, *depth_));
             k += *depth_;
           });
    results_.for_each_run(top, top + block.height, [&](const Value& first, const Offsets::Point& point) {
      store_transposed(code_, block.team, block.sums.from(first - top, 0),
                       along(block.in.out.from(left, point.offsets[0]), results_), block.width, point.run);
    });
  }

 private:
  struct Block {
    Team team;
    CorrelationCode::Operands in;
    Value left, width, top, height;
    Matrix packed, sums;
    trace::Memory place_offsets, term_offsets;
  };

  /// Those from `end` on repeat the last.
  void tabulate(const Offsets& offsets, const Value& first, const Value& count, const Value& end,
                const trace::Memory& table) const {
    loop(0, count, blocking_.lanes, [&](const Value& i) {
      const Value entry = i + local_id(code_.index);
      table.store(entry, offsets.at(minimum(first + entry, end - 1)).offsets[0]);
    });
  }

  void stretch(const Block& block, const Value& k, const Value& depth) const {
    tabulate(terms_, k, depth, block.in.end, block.term_offsets);
    weights_.for_each_run(k, k + depth, [&](const Value& first, const Offsets::Point& point) {
      const Matrix from = along(block.in.weights.from(block.left, point.offsets[0]), weights_).T();
      const Matrix to = block.packed.from(first - k, 0);
      block.team.read(from, point.run.astype(code_.address), block.width.astype(code_.address),
                      [&](const Value& term, const Value& column, const Value& lane, const Value& element,
                          const Value&) { to.store(term, column + lane, element); });
    });
    block.team.barrier();
    const Matrix next = block.in.weights.from(block.left, weights_.at(k + depth).offsets[0]);
    Value strip = trace::constant(0, code_.index);
    loop(0, block.height, blocking_.rows, [&](const Value& row) {
      if (blocking_.prefetches != 0) prefetch(next, strip);
      strip += 1;
      tile(block, row, depth.astype(code_.address), k == block.in.begin);
    });
    block.team.barrier();
  }

  /// Each of the first strips asks for some channels of the next stretch.
  void prefetch(const Matrix& next, const Value& strip) const {
    constexpr std::int64_t strips = 8;
    const std::int64_t each = ceil_div(blocking_.columns(), strips);
    if_(strip < strips, [&] {
      loop(0, *depth_, 64 / itemsize(next.memory.dtype()), [&](const Value& term) {
        for (std::int64_t i = 0; i < each; ++i) next.memory.prefetch(next.position(strip * each + i, term), 2);
      });
    });
  }

  void tile(const Block& block, const Value& row, const Value& depth, const Value& is_first) const {
    Values starts;
    for (std::int64_t r = 0; r < blocking_.rows; ++r)
      starts.push_back(block.in.input.offset + block.place_offsets.load(row + r).astype(code_.address));
    const auto element = [&](std::size_t r, const Value& d, std::int64_t ahead) {
      return block.in.input.load_at(starts[r] + block.term_offsets.load(d + ahead).astype(code_.address));
    };
    blocking_.add(code_, element, block.packed, depth, is_first, block.sums.from(row, 0));
  }

  /// With its columns along the last axis of `offsets`.
  Matrix along(const Matrix& matrix, const Offsets& offsets) const {
    return {matrix.memory,       matrix.offset,        matrix.row_stride, offsets.step(0).astype(code_.address),
            offsets.is_dense(0), matrix.dense_columns, matrix.meeting,    matrix.type};
  }

  Blocking blocking_;
  CorrelationCode code_;
  Offsets places_, results_, terms_, weights_;
  NumberSlot height_, depth_;
};

}  // namespace

void correlate_in_cpu_tiles(const Correlation& c) {
  Launch launch(c.device(), "convolve");
  const Blocking blocking = choose_blocking(launch.target(), c);
  const std::int64_t height = choose_height(launch.target(), c, blocking);
  launch.depends_on(Schedule::convolution_in_tiles, blocking);
  const Panels panels(launch, c, blocking, height);
  const std::array groups{ceil_div(c.channels(), blocking.columns()), ceil_div(c.places(), height),
                          c.groups() * c.parts()};
  launch.run(Extent::of_groups(groups, blocking.lanes, c.work(blocking.lanes)), [&] { panels.compute(); });
}

}  // namespace weft::ops
