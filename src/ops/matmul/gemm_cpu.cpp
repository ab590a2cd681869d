// Goto and van de Geijn, "Anatomy of high-performance matrix multiplication" (2008), with each thread packing for
// itself, so that a product is one launch and needs no memory but its result. A group takes a block of c. For each
// stretch of k it packs its columns of b, which then stay in the level 2 cache while strips of a's rows meet them in a
// tile of registers. An operand is read where it lies whenever packing would not pay.
#include <limits>

#include "ops/linalg/team.hpp"
#include "ops/matmul/gemm_code.hpp"

namespace weft::ops {
namespace {

constexpr std::int64_t line_bytes = 64;

/// What the kernel is compiled for.
struct Blocking {
  std::int32_t lanes;
  std::int32_t rows, vectors;  // of the tile of registers
  std::int32_t depth;          // of the longest stretch of k
  std::int32_t most_width;     // of a block
  bool packs_a, packs_b;
  bool prefetches;  // the operands come from beyond the level 2 cache
  bool streams_b;   // b is large and meets few rows, so it is read in short stretches of long runs
  // These two are 0 or 1, and as wide as leaves the key no padding.
  std::int16_t overhang;  // the vectors of a full tile that may hang over the last column
  std::int16_t slides;    // a's columns are dense, so a last strip starts early, and its rows stay neighbours

  std::int64_t columns() const { return std::int64_t{vectors} * lanes; }
};

/// Whether b comes from beyond the level 2 cache.
bool is_far(const Target& target, const Product& product) {
  return product.planned_k() * product.n() * itemsize(product.b.view.type) > 2 * target.cache_bytes[1];
}

/// Whether a row ends within a vector, and is so short that it matters how that one is summed.
bool is_ragged(const Product& product, std::int64_t lanes) {
  return product.n() > lanes && product.n() < 16 * lanes && product.n() % lanes != 0;
}

/// Three quarters of the registers hold sums, and the rest the operands of the moment.
std::array<std::int64_t, 2> choose_tile(const Target& target, const Product& product, std::int64_t lanes) {
  const std::int64_t registers = std::min(target.vector_registers, target.max_registers);
  const std::int64_t sums = registers * 3 / 4 / (is_complex(product.c.view.type) ? 2 : 1);
  const std::int64_t tallest = sums >= 24 ? 8 : 6, m = product.planned_m();
  // Few rows go in strips of equal height, unless they wait for memory anyway, as a short prompt does for its weights.
  const bool is_tall = m > 4 * tallest || (m > 4 && is_far(target, product));
  // Four vectors divide the widths that are commonest, and leave none to a slow tile of its own. Else three may.
  const std::int64_t across = product.n() / lanes + (is_ragged(product, lanes) ? 1 : 0);
  const bool prefers_four = sums >= 24 && m > 4 * tallest && (across > 16 || (across >= 4 && across % 4 <= across % 3));
  if (prefers_four) return {sums / 4, 4};
  const std::int64_t rows = m == 1 ? 1 : is_tall ? tallest : round_up(ceil_div(m, ceil_div(m, tallest)), 2);
  const std::int64_t widest = rows == 1 ? sums / 3 : std::min(sums / rows, sums / 6 + 1);
  return {rows, std::clamp<std::int64_t>(across, 1, std::max<std::int64_t>(widest, 1))};
}

Blocking choose_blocking(const Target& target, const Product& product) {
  const Matrices &a = product.a, &b = product.b;
  const DType type = product.factor_type();
  const std::int64_t m = product.planned_m(), n = product.n(), k = product.planned_k(), bytes = itemsize(type);
  const std::int64_t lanes = lanes_for(target, type, n), level_1 = target.cache_bytes[0] / bytes,
                     level_2 = target.cache_bytes[1] / bytes;
  const auto [rows, vectors] = choose_tile(target, product, lanes);
  // A block of b is deeper than wide, since c is written for each stretch and a only read for each block. A strip of a
  // must stay in the level 1 cache, though.
  const std::int64_t room = level_2 * 9 / 16;
  std::int64_t depth = 128;
  while (depth * bytes < 2048 && depth * depth <= room) depth *= 2;
  // With so few terms the time goes on writing a large c, which is quickest in long runs.
  constexpr std::int64_t shallow = 32;
  if (k <= shallow && n > room / depth && m > 2 * rows) depth = shallow;

  const std::int64_t stretch = std::min(k, depth);
  const bool reuses_a = n > 2 * vectors * lanes, reuses_b = m > 2 * rows;
  const bool packs_a = (a.view.type != type && n > lanes) ||
                       (!a.has_dense_rows() && reuses_a && stretch * std::abs(a.column_stride()) > level_1);
  const bool packs_b = !b.has_dense_rows() || (b.view.type != type && reuses_b) ||
                       (reuses_b && stretch * std::abs(b.row_stride()) > level_1 && b.row_stride() > 4 * lanes);
  const bool streams_b = !packs_b && n > 8 * lanes && k * n > level_1;
  const std::int64_t most_width = streams_b ? std::max(level_1 / 2 / std::min(m, rows), level_1 / 8) : room / depth;
  const auto narrow = [](std::int64_t x) { return static_cast<std::int32_t>(x); };
  return {narrow(lanes),
          narrow(rows),
          narrow(vectors),
          narrow(!streams_b  ? depth
                 : rows == 1 ? 8
                             : 16),
          narrow(std::max(most_width / lanes, vectors) * lanes),
          packs_a,
          packs_b,
          !streams_b && (m * (k + n) > level_2 / 2 || is_far(target, product)),
          streams_b,
          is_ragged(product, lanes) && vectors > 1,
          !packs_a && !a.has_dense_rows() && a.has_dense_columns() && product.open != Product::Open::m && m >= rows};
}

/// The rows and columns of each group's block: those that leave the busiest thread the least to do, counting its
/// packing. They do not change the order of any sum.
std::array<std::int64_t, 2> choose_block(std::int64_t threads, const Product& product, const Blocking& blocking) {
  // What it costs to fetch one element of a, and of b, in multiplications.
  const double row_cost = blocking.packs_a ? 24 : 8, column_cost = blocking.packs_b ? 32 : 8;
  // Where threads share a row of c, each one's prefetcher takes lines from the other, however few the terms are.
  const double seam_cost = 4096 / static_cast<double>(product.k());
  const std::int64_t strips = ceil_div(product.m(), blocking.rows), vectors = ceil_div(product.n(), blocking.lanes);
  const std::int64_t fewest_across = ceil_div(product.n(), blocking.most_width), count = product.c.count();
  std::array<std::int64_t, 2> best{};
  double least = std::numeric_limits<double>::infinity();
  for (std::int64_t across = fewest_across; across <= std::min(vectors, fewest_across + threads - 1); ++across) {
    // The blocks of a triangle are unequal, so there must be more of them to even out.
    const std::int64_t finer = product.lower && threads > 1 ? 2 : 1;
    for (std::int64_t down = 1; down <= std::min(strips, threads); down += (down + 7) / 8) {
      const std::int64_t height = ceil_div(strips, down * finer) * blocking.rows, each = ceil_div(vectors, across);
      const std::int64_t width = each * blocking.lanes;
      const std::int64_t blocks = count * ceil_div(product.m(), height) * ceil_div(product.n(), width);
      const double lone_vectors = static_cast<double>(each % blocking.vectors * blocking.lanes) / 4;
      const double seam = across > 1 && threads > 1 ? seam_cost : 0;
      const double time = static_cast<double>(height) * (static_cast<double>(width) + lone_vectors + row_cost + seam) +
                          static_cast<double>(width) * column_cost;
      const double cost = static_cast<double>(ceil_div(blocks, threads)) * time;
      if (cost < least) best = {height, width};
      least = std::min(least, cost);
    }
  }
  return best;
}

/// The body of the kernel.
class Block {
 public:
  struct Cut {
    Value height, width, depth;
    /// Row i needs no column past i + `reach`.
    Value reach;
  };

  Block(const Target& target, const ProductCode& code, const Blocking& blocking, const Cut& cut,
        const Epilogue* epilogue)
      : code_(code),
        epilogue_(epilogue),
        blocking_(blocking),
        team_(target, blocking.lanes, code.index),
        in_(code.operands(group_id(2, code.index))),
        cut_(cut),
        left_(group_id(0, code.index) * cut.width),
        width_(minimum(cut.width, *code.n - left_)),
        top_(maximum(group_id(1, code.index) * cut.height, left_ - cut.reach)),
        bottom_(minimum((group_id(1, code.index) + 1) * cut.height, *code.m)) {}

  void compute() const {
    const std::int64_t lanes = blocking_.lanes;
    // Packed, b is a column of vectors after another. No pitch is a power of two.
    const std::int64_t b_pitch = blocking_.depth + 1;
    const Matrix b = blocking_.packs_b
                         ? Matrix::local(blocking_.most_width / lanes * b_pitch, lanes, code_.factor_type, code_.index)
                         : in_.b;
    const Matrix a =
        blocking_.packs_a ? Matrix::local(packed_rows, blocking_.depth + lanes, code_.factor_type, code_.index) : in_.a;
    Value k = trace::constant(0, code_.index);
    while_([&] { return k < in_.k && top_ < bottom_; },
           [&] {
             const Value depth = minimum(in_.k - k, cut_.depth);
             if (blocking_.packs_b) {
               team_.read(in_.b.from(k, left_), depth, width_,
                          [&](const Value& d, const Value& column, const Value& lane, const Value& element,
                              const Value&) { b.memory.store(column * b_pitch + d * lanes + lane, element); });
             }
             const Stretch stretch{blocking_.packs_b ? b : b.from(k, left_), blocking_.packs_b ? b_pitch : 1, depth, k};
             if (blocking_.packs_a) {
               loop(top_, bottom_, packed_rows, [&](const Value& top) {
                 const Value rows = minimum(bottom_ - top, packed_rows);
                 team_.copy(in_.a.from(top, k), a, rows, depth);
                 strips(stretch, a, top, rows);
               });
             } else {
               strips(stretch, a.from(top_, k), top_, bottom_ - top_);
             }
             k += cut_.depth;
           });
  }

 private:
  static constexpr std::int64_t packed_rows = 48;  // whole strips, and whole vectors to transpose

  struct Stretch {
    Matrix b;
    std::int64_t b_pitch;  // from one column to the next, among those that start a vector
    Value depth, k;
  };

  /// Some rows of a block.
  struct Strip {
    Matrix a, c;
    Value rows_left, all_rows_left;  // to the end of the block, and of the matrix
    Matrix next_a;                   // the rows that are to be read from memory next
  };

  /// `a` starts at row `top` of c.
  void strips(const Stretch& stretch, const Matrix& a, const Value& top, const Value& rows) const {
    team_.barrier();
    loop(0, rows, blocking_.rows, [&](const Value& row) {
      const Value end = minimum(width_, top + row + blocking_.rows + cut_.reach - left_);
      const Strip strip{a.from(row, 0), in_.c.from(top + row, left_), rows - row, *code_.m - top - row,
                        in_.a.from(top + row + blocking_.rows, stretch.k)};
      Value column = trace::constant(0, code_.index);
      if (blocking_.vectors > 1) {
        const std::int64_t needed = blocking_.columns() - blocking_.overhang * (blocking_.lanes - 1);
        while_([&] { return column + needed <= width_ && column + blocking_.lanes < end; },
               [&] {
                 tile(stretch, strip, column, blocking_.vectors);
                 column += blocking_.columns();
               });
      }
      loop(column, end, blocking_.lanes, [&](const Value& lone) { tile(stretch, strip, lone, 1); });
      if (epilogue_ != nullptr) if_(stretch.k + stretch.depth == in_.k, [&] { finish(strip, top + row); });
    });
    team_.barrier();
  }

  /// Runs the epilogue on a strip that is still in the first cache. So its code is there twice, and not for each sum.
  void finish(const Strip& strip, const Value& top) const {
    const Value first_row = group_id(2, code_.index) * *code_.m + top, whole = width_ & -blocking_.lanes;
    loop(0, minimum(strip.rows_left, blocking_.rows), 1, [&](const Value& row) {
      const auto at = [&](const Value& column) {
        epilogue_->finish(first_row + row, left_ + column, strip.c.load(row, column));
      };
      loop(0, whole, blocking_.lanes, [&](const Value& column) {
        epilogue_->prefetch(first_row + row + blocking_.rows, left_ + column);
        at(column + team_.lane());
      });
      if_(whole + team_.lane() < width_, [&] { at(whole + team_.lane()); });
    });
  }

  /// Asks for one row of a tile of c, and for that tile's share of a row of the next strip.
  void prefetch_row(const Strip& strip, const Value& row, const Value& column) const {
    const std::int64_t line = line_bytes / itemsize(code_.type), columns = blocking_.columns();
    for (std::int64_t j = 0; j < columns; j += line) strip.c.memory.prefetch(strip.c.position(row, column + j), 2);
    if (blocking_.packs_a || !strip.a.dense_rows) return;
    const std::int64_t share = round_up(ceil_div(blocking_.depth * columns, blocking_.most_width), line);
    const Value first = trace::unguarded_quotient(column, columns) * share;
    for (std::int64_t j = 0; j < share; j += line)
      strip.next_a.memory.prefetch(strip.next_a.position(row, first + j), 2);
  }

  /// `place` is that of vector `v` of the row of b that a step reads.
  void prefetch_b(const Matrix& b, const Value& place, std::int64_t v) const {
    constexpr std::int64_t steps_ahead = 8;
    const std::int64_t lanes = blocking_.lanes;
    // The processor's own prefetcher keeps up with a packed b, unless each vector is a line of its own. On AMD's, whose
    // streams are apart, it does even then.
    if (blocking_.packs_b && lanes * itemsize(real_type(code_.type)) >= line_bytes && !code_.target.streams_apart)
      b.memory.prefetch(place + steps_ahead * lanes, 1);
    if (blocking_.streams_b && v * lanes * itemsize(code_.type) % line_bytes == 0)
      b.memory.prefetch(place + blocking_.depth * b.row_stride, 2);
  }

  /// Its last vector may hang over the last column. A strip that lacks rows slides up, or repeats its last.
  void tile(const Stretch& stretch, const Strip& strip, const Value& column, std::int64_t vectors) const {
    const std::int64_t rows = blocking_.rows, lanes = blocking_.lanes;
    // A lone vector has as many ways as a full tile, since the threads decide which of the two an element falls in.
    const std::int64_t full = rows * blocking_.vectors, ways = full <= 2 ? 4 : full <= 4 ? 2 : 1;
    Values present(static_cast<std::size_t>(vectors), true);
    if (vectors == 1 || blocking_.overhang > 0)
      present.back() = team_.is_among(width_ - column - (vectors - 1) * lanes);
    const Matrix &a = strip.a, &b = stretch.b;
    // If a's terms lie apart, unrolled steps need so many addresses that the sums are spilled.
    const std::int64_t unroll = a.dense_rows || ways > 1 ? 4 : 1;
    const Value first_row = blocking_.slides ? minimum(strip.all_rows_left - rows, 0) : Value(0);
    const Value b_top = b.offset + column * stretch.b_pitch;
    Values a_rows;
    for (std::int64_t r = 0; r < rows; ++r)
      a_rows.push_back(blocking_.slides ? a.position(first_row, 0) + r * a.row_stride
                                        : a.position(r == 0 ? 0 : minimum(r, strip.rows_left - 1), 0));

    RegisterTile sums(code_.target, rows, vectors, code_.type, ways);
    const auto step = [&](const Value& d, std::int64_t ahead) {
      Values b_row;
      for (std::int64_t v = 0; v < vectors; ++v) {
        const Value place =
            b_top + d * b.row_stride + team_.lane() + ahead * b.row_stride + v * lanes * stretch.b_pitch;
        b_row.push_back(b.load_at(place, blocking_.packs_b ? Value(true) : present[static_cast<std::size_t>(v)]));
        prefetch_b(b, place, v);
      }
      const auto element = [&](std::int64_t row) {
        return a.load_at(a_rows[static_cast<std::size_t>(row)] + d * a.column_stride + ahead * a.column_stride);
      };
      sums.add(element, b_row, ahead);
    };
    const auto steps = [&](const Value& d) {
      for (std::int64_t ahead = 0; ahead < unroll; ++ahead) step(d, ahead);
    };
    const Value whole = stretch.depth & -unroll;
    Value begin = trace::constant(0, code_.index);
    if (blocking_.prefetches && vectors == blocking_.vectors) {
      // In small doses, since a burst would hold up the loads of b. The wider a row of c, the more steps follow each.
      const std::int64_t dose = blocking_.columns() * itemsize(code_.type) > line_bytes ? 16 : 4;
      begin = minimum(whole, rows * dose) & -dose;
      Value row = trace::constant(0, code_.index);
      loop(0, begin, dose, [&](const Value& d) {
        prefetch_row(strip, row, column);
        row += 1;
        if (dose == unroll) return steps(d);
        loop(d, d + dose, unroll, steps);
      });
    }
    loop(begin, whole, unroll, steps);
    if (unroll > 1) loop(whole, stretch.depth, 1, [&](const Value& d) { step(d, 0); });
    store(strip.c.from(first_row, column), sums.totals(), -first_row, strip.rows_left - first_row, present,
          stretch.k == 0);
  }

  void store(const Matrix& c, const Values& sums, const Value& top, const Value& bottom, const Values& present,
             const Value& is_first) const {
    const std::size_t vectors = sums.size() / static_cast<std::size_t>(blocking_.rows);
    const Value beta = where(is_first, code_.beta(), 1), reads = code_.reads_c ? Value(true) : !is_first;
    for (std::size_t r = 0; r * vectors < sums.size(); ++r) {
      const auto place = [&](std::size_t v) {
        return c.position(r, team_.lane()) + v * blocking_.lanes * c.column_stride;
      };
      if_(r >= top && r < bottom, [&] {
        Values row;
        for (std::size_t v = 0; v < vectors; ++v) row.push_back(code_.times_alpha(sums[r * vectors + v]));
        if_(reads, [&] {
          for (std::size_t v = 0; v < vectors; ++v) {
            const Value old = c.load_at(place(v), present[v]);
            row[v] = code_.reads_c ? code_.multiply_add(beta, old, row[v]) : old + row[v];
          }
        });
        for (std::size_t v = 0; v < vectors; ++v) c.memory.store(place(v), row[v], present[v]);
      });
    }
  }

  const ProductCode& code_;
  const Epilogue* epilogue_;
  Blocking blocking_;
  Team team_;
  ProductCode::Operands in_;
  Cut cut_;
  Value left_, width_, top_, bottom_;
};

}  // namespace

void gemm_in_tiles(const Product& product) {
  Launch launch(product.c.device(), "matmul");
  const Target& target = launch.target();
  const Blocking blocking = choose_blocking(target, product);
  const std::int64_t work = work_of(product, std::min<std::int64_t>(blocking.lanes, product.n()));
  constexpr std::int64_t work_per_thread = 1 << 14;
  const auto [height, width] =
      choose_block(std::clamp<std::int64_t>(work / work_per_thread, 1, target.cores), product, blocking);
  // Stretches of equal length, in whole lines.
  const std::int64_t depth = std::min<std::int64_t>(
      round_up(ceil_div(product.k(), ceil_div(product.k(), blocking.depth)), 16), blocking.depth);
  launch.depends_on(blocking);
  const ProductCode code(launch, product);
  const std::array cut{launch.integer(height, code.index), launch.integer(width, code.index),
                       launch.integer(depth, code.index), launch.integer(product.lower ? 0 : product.n(), code.index)};
  const Epilogue* const epilogue = join_epilogue(launch, product);
  const std::array groups{ceil_div(product.n(), width), ceil_div(product.m(), height), product.c.count()};
  launch.run(Extent::of_groups(groups, blocking.lanes, work),
             [&] { Block(target, code, blocking, {*cut[0], *cut[1], *cut[2], *cut[3]}, epilogue).compute(); });
}

}  // namespace weft::ops
