#include "ops/matmul/square.hpp"

#include "schedule/choice.hpp"
#include "trace/tile.hpp"

namespace weft::ops {
namespace {

/// An item's part in bringing lines of one operand into local memory.
class Staging {
 public:
  /// Lines past the last repeat it. An element goes to `start + step * step_pitch + line * line_pitch` of a stage.
  Staging(const Tiling& tiling, const Lines& from, const trace::Memory& near, std::int64_t start,
          std::int64_t step_pitch, std::int64_t line_pitch)
      : tiling_(tiling), near_(near) {
    // Neighbouring items read along whichever axis is dense.
    const std::int64_t along = from.dense ? tiling.depth : tiling.tile();
    const Value item = tiling.item();
    for (std::int64_t first = 0; first < tiling.depth * tiling.tile(); first += tiling.items()) {
      const Value fast = (item % along).astype(i32) + first % along, slow = (item / along).astype(i32) + first / along;
      const Value &step = from.dense ? fast : slow, &line = from.dense ? slow : fast;
      steps_.push_back(step);
      loaders_.push_back(from.loader_at(minimum(from.first + line, from.count - 1), step));
      places_.push_back(step * step_pitch + line * line_pitch + start);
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

/// Calls `multiply` with the start of the stage that holds each stretch, while the next one is on its way.
void for_each_stretch(const Tiling& tiling, const Staging& a, const Staging& b, const Value& depth,
                      std::int64_t stage_size, FunctionRef<void(const Value& stage)> multiply) {
  const Value zero = trace::constant(0, depth.dtype());
  Values next_a = a.fetch(zero, depth), next_b = b.fetch(zero, depth);
  loop(0, depth, tiling.depth, [&](const Value& k) {
    const Value stage = (k.astype(i32) & (tiling.stages - 1) * tiling.depth) * (stage_size / tiling.depth);
    a.put(stage, next_a);
    b.put(stage, next_b);
    trace::group_barrier();
    const Values later_a = a.fetch(k + tiling.depth, depth), later_b = b.fetch(k + tiling.depth, depth);
    multiply(stage);
    for (std::size_t i = 0; i < next_a.size(); ++i) {
      next_a[i] = later_a[i];
      next_b[i] = later_b[i];
    }
    if (tiling.stages == 1) trace::group_barrier();
  });
}

/// The elements of one factor's stretch for matrix units, stored either way. A stage holds both factors.
std::int64_t unit_operand_size(const Tiling& tiling) {
  return tiling.tile() * unit_pitch(tiling.depth, tiling.factors(f32));
}

std::int64_t unit_local_bytes(const Tiling& tiling) {
  return 2 * tiling.stages * unit_operand_size(tiling) * itemsize(tiling.factors(f32));
}

std::optional<Tiling> tiling_for_units(const Target& target, DType given, bool is_large, bool pays) {
  const DType type = unit_type_for(target, given);
  const auto with_each = [&](std::int64_t each) {
    return Tiling{16, each, 1, 64 / itemsize(type), 1, 2, static_cast<std::int64_t>(type)};
  };
  const Tiling tiling = with_each(is_large && unit_local_bytes(with_each(8)) <= target.usual_local_bytes() ? 8 : 4);
  const bool is_legal = target.max_group >= tiling.items() && unit_local_bytes(tiling) <= target.local_bytes;
  return is_chosen({Schedule::matrix_tiles, is_legal, pays && target.has_tiles(type)}) ? std::optional(tiling)
                                                                                       : std::nullopt;
}

/// The group's eight tiles lie in four rows. Each factor is kept along its dense axis, and the sums leave through the
/// same memory, a strip at a time.
void compute_on_units(const Tiling& tiling, const Lines& rows, const Lines& columns, const Value& depth,
                      FinishSum finish) {
  constexpr std::int64_t lanes = ir::Tile::lanes, strip = ir::Tile::side;
  const DType type = tiling.factors(f32);
  const std::int64_t height = tiling.tile() / 4, width = tiling.tile() / 2, size = unit_operand_size(tiling);
  const trace::Memory near = trace::Memory::local(2 * tiling.stages * size, type);
  const auto pitch = [&](const Lines& lines) { return unit_pitch(lines.dense ? tiling.depth : tiling.tile(), type); };
  const auto line_pitch = [&](const Lines& lines) { return lines.dense ? pitch(lines) : 1; };
  const auto staging = [&](const Lines& lines, std::int64_t start) {
    return Staging(tiling, lines, near, start, lines.dense ? 1 : pitch(lines), line_pitch(lines));
  };
  const Value lane = (tiling.item() % lanes).astype(i32), team = (tiling.item() / lanes).astype(i32);
  const Value top = (team >> 1) * height, left = (team & 1) * width;

  const trace::MatrixTile sums(0, height, width, type);
  sums.clear();
  for_each_stretch(tiling, staging(rows, 0), staging(columns, size), depth, 2 * size, [&](const Value& stage) {
    sums.add_product(near, {stage + top * line_pitch(rows), pitch(rows), !rows.dense},
                     {stage + size + left * line_pitch(columns), pitch(columns), columns.dense}, tiling.depth);
  });

  const trace::Memory results(near.id(), f32);
  const std::int64_t result_pitch = unit_pitch(width, f32);
  const Value start = team * (strip * result_pitch);
  for (std::int64_t first = 0; first < height; first += strip) {
    trace::group_barrier();
    sums.store(first / strip, near, start, result_pitch);
    trace::group_barrier();
    loop(0, trace::constant(strip, i32), 1, [&](const Value& i) {
      for (std::int64_t j = 0; j < width; j += lanes) {
        const Value row = rows.first + (top + i + first), column = columns.first + (left + lane + j);
        finish(row, column, results.load(start + i * result_pitch + lane + j),
               row < rows.count && column < columns.count);
      }
    });
  }
}

}  // namespace

Tiling Tiling::choose(const Target& target, DType type, DType given, std::int64_t count, std::int64_t m, std::int64_t n,
                      std::int64_t k) {
  const DType part = real_type(type);
  const std::int64_t shorter = std::min(m, n), bytes = itemsize(type);
  std::int64_t side = shorter > 16 ? 16 : 8;
  while (side * side > target.max_group) side /= 2;
  // Each emulated product is a call, and gains nothing from being unrolled.
  const bool emulated = itemsize(part) == 8 && !(is_float(part) ? target.f64 : target.i64);
  const bool fills_device = count * m * n >= 128 * 128 * std::max<std::int64_t>(target.cores, 64);
  if (type == f32 && (given == f32 || is_half(given))) {
    if (const auto tiling = tiling_for_units(target, given, shorter >= 128 && fills_device, shorter > 16 && k >= 16))
      return *tiling;
  }
  std::int64_t each = emulated || shorter <= 32 || type == c128 ? 2 : 4;
  // A larger square halves the loads from local memory for each sum, and its sums take half of an item's registers.
  const bool has_room = (bytes == 4 || type == f64) && !emulated && target.max_registers >= 32 * bytes;
  if (has_room && shorter >= 128 && fills_device) each = 8;
  // Where k is short the time goes to storing c, for which neighbouring items should have neighbouring columns.
  const bool is_long = each > 2 && k >= 64;
  const std::int64_t depth = std::min<std::int64_t>(side, each == 8 || bytes > 4 ? 8 : 16);
  const bool unrolls = is_long && !target.loops_over_items;
  Tiling tiling{side, each, is_long ? 16 / bytes : 1, depth, unrolls ? depth : 1, 1};
  if (unrolls && 4 * depth * tiling.pitch() * bytes <= target.usual_local_bytes()) tiling.stages = 2;
  return tiling;
}

void compute_square(const Target& target, const Tiling& tiling, DType type, const Lines& rows, const Lines& columns,
                    const Value& depth, FinishSum finish) {
  if (tiling.has_units()) return compute_on_units(tiling, rows, columns, depth, finish);
  const std::int64_t stage_size = tiling.depth * tiling.pitch();
  const auto staging = [&](const Lines& lines) {
    return Staging(tiling, lines, trace::Memory::local(tiling.stages * stage_size, type), 0, tiling.pitch(), 1);
  };
  const Staging a = staging(rows), b = staging(columns);
  // Pairs of neighbours share their columns, and pairs of pairs their rows, which halves the cost of a wide load.
  const Value item = tiling.item();
  const Value x = (tiling.run > 1 ? item / 2 % tiling.side : item % tiling.side).astype(i32);
  const Value y = (tiling.run > 1 ? item / (2 * tiling.side) * 2 + item % 2 : item / tiling.side).astype(i32);
  RegisterTile tile(target, tiling.each, tiling.each, type);
  for_each_stretch(tiling, a, b, depth, stage_size, [&](const Value& stage) {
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
  });
  const Values sums = tile.totals();
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    const Value row = rows.first + a.line(y, i / tiling.each), column = columns.first + b.line(x, i % tiling.each);
    finish(row, column, sums[static_cast<std::size_t>(i)], row < rows.count && column < columns.count);
  }
}

}  // namespace weft::ops
