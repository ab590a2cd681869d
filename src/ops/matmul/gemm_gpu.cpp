// A group takes a square of c. For each stretch of k it brings its rows of a and its columns of b into local memory,
// and each item sums a small square in registers while its loads of the next stretch are on their way. See Volkov and
// Demmel, "Benchmarking GPUs to tune dense linear algebra" (2008).
#include "ops/matmul/gemm_code.hpp"

namespace weft::ops {
namespace {

struct Tiling {
  std::int64_t side;      // of the group, in items
  std::int64_t each;      // of an item's square
  std::int64_t run;       // of an item's rows, and of its columns, so many are neighbours, which one instruction loads
  std::int64_t depth;     // of a stretch of k
  std::int64_t unrolled;  // steps of k
  std::int64_t stages;    // stretches that local memory holds; with two, a stretch needs one barrier

  std::int64_t items() const { return side * side; }
  std::int64_t tile() const { return side * each; }
  std::int64_t pitch() const { return tile() + run; }  // so that a column falls in different banks

  /// In the body. The mask shows a compiler that no index overflows, so that it folds constants into addresses.
  Value item() const { return local_id().astype(u32) & (items() - 1); }

  static Tiling choose(const Target& target, const Product& product) {
    const DType type = product.c.view.type, part = real_type(type);
    const std::int64_t shorter = std::min(product.planned_m(), product.n()), bytes = itemsize(type);
    std::int64_t side = shorter > 16 ? 16 : 8;
    while (side * side > target.max_group) side /= 2;
    // Each emulated product is a call, and gains nothing from being unrolled.
    const bool emulated = itemsize(part) == 8 && !(is_float(part) ? target.f64 : target.i64);
    const bool fills_device =
        product.c.count() * product.planned_m() * product.n() >= 128 * 128 * std::max<std::int64_t>(target.cores, 64);
    std::int64_t each = emulated || shorter <= 32 || type == c128 ? 2 : 4;
    // A larger square halves the loads from local memory for each sum, and its sums take half of an item's registers.
    const bool has_room = (bytes == 4 || type == f64) && !emulated && target.max_registers >= 32 * bytes;
    if (has_room && shorter >= 128 && fills_device) each = 8;
    // Where k is short the time goes to storing c, for which neighbouring items should have neighbouring columns.
    const bool is_long = each > 2 && product.planned_k() >= 64;
    const std::int64_t depth = std::min<std::int64_t>(side, each == 8 || bytes > 4 ? 8 : 16);
    const bool unrolls = is_long && !target.loops_over_items;
    Tiling tiling{side, each, is_long ? 16 / bytes : 1, depth, unrolls ? depth : 1, 1};
    if (unrolls && 4 * depth * tiling.pitch() * bytes <= target.local_bytes) tiling.stages = 2;
    return tiling;
  }
};

/// An item's part in bringing lines of one operand, which are rows of `from`, into local memory.
class Staging {
 public:
  /// Lines past the last repeat it.
  Staging(const Tiling& tiling, const Matrix& from, const Value& first_line, const Value& lines)
      : tiling_(tiling),
        from_(from),
        near_(trace::Memory::local(tiling.stages * tiling.depth * tiling.pitch(), from.type)) {
    // Neighbouring items read along whichever axis is dense.
    const std::int64_t along = from.dense_rows ? tiling.depth : tiling.tile();
    const Value item = tiling.item();
    for (std::int64_t first = 0; first < tiling.depth * tiling.tile(); first += tiling.items()) {
      const Value fast = (item % along).astype(i32) + first % along, slow = (item / along).astype(i32) + first / along;
      const Value &step = from.dense_rows ? fast : slow, &line = from.dense_rows ? slow : fast;
      steps_.push_back(step);
      sources_.push_back(from.position(minimum(first_line + line, lines - 1), step));
      places_.push_back(step * tiling.pitch() + line);
    }
  }

  /// Of the stretch from `k` on, with zeros from `end` on.
  Values fetch(const Value& k, const Value& end) const {
    Values elements;
    for (std::size_t i = 0; i < steps_.size(); ++i)
      elements.push_back(from_.load_at(sources_[i] + k * from_.column_stride, steps_[i] < end - k));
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
  Matrix from_;
  trace::Memory near_;
  Values steps_, sources_, places_;
};

/// `top` and `left` are the corner of the group's square.
void compute_square(const ProductCode& code, const Tiling& tiling, const Value& top, const Value& left,
                    const Value& is_wanted, const Epilogue* epilogue) {
  const ProductCode::Operands in = code.operands(group_id(2, code.index));
  const Staging a(tiling, in.a, top, *code.m), b(tiling, in.b.T(), left, *code.n);
  // Pairs of neighbours share their columns, and pairs of pairs their rows, which halves the cost of a wide load.
  const Value item = tiling.item();
  const Value x = (tiling.run > 1 ? item / 2 % tiling.side : item % tiling.side).astype(i32);
  const Value y = (tiling.run > 1 ? item / (2 * tiling.side) * 2 + item % 2 : item / tiling.side).astype(i32);
  RegisterTile tile(code.target, tiling.each, tiling.each, code.type);
  const Value end = where(is_wanted, in.k, 0), zero = trace::constant(0, code.index);
  Values next_a = a.fetch(zero, end), next_b = b.fetch(zero, end);
  loop(0, end, tiling.depth, [&](const Value& k) {
    const Value stage = (k.astype(i32) & (tiling.stages - 1) * tiling.depth) * tiling.pitch();
    a.put(stage, next_a);
    b.put(stage, next_b);
    trace::group_barrier();
    const Values later_a = a.fetch(k + tiling.depth, end), later_b = b.fetch(k + tiling.depth, end);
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
    const Value row = top + a.line(y, i / tiling.each), column = left + b.line(x, i % tiling.each);
    const Value &sum = sums[static_cast<std::size_t>(i)], present = row < *code.m && column < *code.n;
    code.finish(in.c, in.c.position(row, column), sum, present);
    if (epilogue != nullptr)
      if_(present, [&] { epilogue->finish(group_id(2, code.index) * *code.m + row, column, sum); });
  }
}

}  // namespace

void gemm_on_gpu(const Product& product) {
  Launch launch(product.c.device(), "matmul");
  const Tiling tiling = Tiling::choose(launch.target(), product);
  launch.depends_on(tiling);
  const ProductCode code(launch, product);
  const NumberSlot reach = launch.integer(product.lower ? 0 : product.n(), code.index);
  const Epilogue* const epilogue = join_epilogue(launch, product);
  const std::int64_t tile = tiling.tile();
  const std::array groups{ceil_div(product.n(), tile), ceil_div(product.m(), tile), product.c.count()};
  launch.run(Extent::of_groups(groups, tiling.items(), work_of(product, 4)), [&] {
    const Value top = group_id(1, code.index) * tile, left = group_id(0, code.index) * tile;
    compute_square(code, tiling, top, left, left - top <= *reach, epilogue);
  });
}

}  // namespace weft::ops
