#include "ops/matmul/square.hpp"

namespace weft::ops {
namespace {

/// An item's part in bringing lines of one operand into local memory.
class Staging {
 public:
  /// Lines past the last repeat it.
  Staging(const Tiling& tiling, const Lines& from, DType type)
      : tiling_(tiling), near_(trace::Memory::local(tiling.stages * tiling.depth * tiling.pitch(), type)) {
    // Neighbouring items read along whichever axis is dense.
    const std::int64_t along = from.dense ? tiling.depth : tiling.tile();
    const Value item = tiling.item();
    for (std::int64_t first = 0; first < tiling.depth * tiling.tile(); first += tiling.items()) {
      const Value fast = (item % along).astype(i32) + first % along, slow = (item / along).astype(i32) + first / along;
      const Value &step = from.dense ? fast : slow, &line = from.dense ? slow : fast;
      steps_.push_back(step);
      loaders_.push_back(from.loader_at(minimum(from.first + line, from.count - 1), step));
      places_.push_back(step * tiling.pitch() + line);
    }
  }

  /// Of the stretch from `k` on, with zeros from `end` on.
  Values fetch(const Value& k, const Value& end) const {
    Values elements;
    for (std::size_t i = 0; i < steps_.size(); ++i) elements.push_back(loaders_[i](k, steps_[i] < end - k));
    return elements;
  }

  void put(const Value& stage, const Values& elements) const {
    for (std::size_t i = 0; i < places_.size(); ++i) near_.store(stage + places_[i], elements[i]);
  }

  /// The line of the group's square that is the `i`-th of the item at `place` along that side.
  Value line(const Value& place, std::int64_t i) const {
    return place * tiling_.run + (i / tiling_.run * tiling_.side * tiling_.run + i % tiling_.run);
  }

  /// The item's elements of one step.
  Values read(const Value& start, const Value& place, std::int64_t step) const {
    Values elements;
    const Value first = start + place * tiling_.run;
    for (std::int64_t i = 0; i < tiling_.each; ++i)
      elements.push_back(near_.load(first + (line(0, i) + step * tiling_.pitch())));
    return elements;
  }

 private:
  const Tiling& tiling_;
  trace::Memory near_;
  Values steps_, places_;
  std::vector<Lines::Loader> loaders_;
};

}  // namespace

Tiling Tiling::choose(const Target& target, DType type, std::int64_t count, std::int64_t m, std::int64_t n,
                      std::int64_t k) {
  const DType part = real_type(type);
  const std::int64_t shorter = std::min(m, n), bytes = itemsize(type);
  std::int64_t side = shorter > 16 ? 16 : 8;
  while (side * side > target.max_group) side /= 2;
  // Each emulated product is a call, and gains nothing from being unrolled.
  const bool emulated = itemsize(part) == 8 && !(is_float(part) ? target.f64 : target.i64);
  const bool fills_device = count * m * n >= 128 * 128 * std::max<std::int64_t>(target.cores, 64);
  std::int64_t each = emulated || shorter <= 32 || type == c128 ? 2 : 4;
  // A larger square halves the loads from local memory for each sum, and its sums take half of an item's registers.
  const bool has_room = (bytes == 4 || type == f64) && !emulated && target.max_registers >= 32 * bytes;
  if (has_room && shorter >= 128 && fills_device) each = 8;
  // Where k is short the time goes to storing c, for which neighbouring items should have neighbouring columns.
  const bool is_long = each > 2 && k >= 64;
  const std::int64_t depth = std::min<std::int64_t>(side, each == 8 || bytes > 4 ? 8 : 16);
  const bool unrolls = is_long && !target.loops_over_items;
  Tiling tiling{side, each, is_long ? 16 / bytes : 1, depth, unrolls ? depth : 1, 1};
  if (unrolls && 4 * depth * tiling.pitch() * bytes <= target.local_bytes) tiling.stages = 2;
  return tiling;
}

void compute_square(const Target& target, const Tiling& tiling, DType type, const Lines& rows, const Lines& columns,
                    const Value& depth, FinishSum finish) {
  const Staging a(tiling, rows, type), b(tiling, columns, type);
  // Pairs of neighbours share their columns, and pairs of pairs their rows, which halves the cost of a wide load.
  const Value item = tiling.item();
  const Value x = (tiling.run > 1 ? item / 2 % tiling.side : item % tiling.side).astype(i32);
  const Value y = (tiling.run > 1 ? item / (2 * tiling.side) * 2 + item % 2 : item / tiling.side).astype(i32);
  RegisterTile tile(target, tiling.each, tiling.each, type);
  const Value zero = trace::constant(0, depth.dtype());
  Values next_a = a.fetch(zero, depth), next_b = b.fetch(zero, depth);
  loop(0, depth, tiling.depth, [&](const Value& k) {
    const Value stage = (k.astype(i32) & (tiling.stages - 1) * tiling.depth) * tiling.pitch();
    a.put(stage, next_a);
    b.put(stage, next_b);
    trace::group_barrier();
    const Values later_a = a.fetch(k + tiling.depth, depth), later_b = b.fetch(k + tiling.depth, depth);
    const auto steps = [&](const Value& start) {
      for (std::int64_t step = 0; step < tiling.unrolled; ++step) {
        const Values column = a.read(start, y, step), row = b.read(start, x, step);
        tile.add([&](std::int64_t i) { return column[static_cast<std::size_t>(i)]; }, row);
      }
    };
    if (tiling.unrolled == tiling.depth) {
      steps(stage);
    } else {
      loop(0, trace::constant(tiling.depth, i32), tiling.unrolled,
           [&](const Value& step) { steps(stage + step * tiling.pitch()); });
    }
    for (std::size_t i = 0; i < next_a.size(); ++i) {
      next_a[i] = later_a[i];
      next_b[i] = later_b[i];
    }
    if (tiling.stages == 1) trace::group_barrier();
  });
  const Values sums = tile.totals();
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    const Value row = rows.first + a.line(y, i / tiling.each), column = columns.first + b.line(x, i % tiling.each);
    finish(row, column, sums[static_cast<std::size_t>(i)], row < rows.count && column < columns.count);
  }
}

}  // namespace weft::ops
