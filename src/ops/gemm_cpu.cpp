// Goto and van de Geijn, "Anatomy of high-performance matrix multiplication" (2008), with each thread packing for
// itself, so that a product is one launch and needs no memory but its result. A group takes a block of c. For each
// stretch of k it packs its columns of b into panels that stay in the level 2 cache, and then a few rows of a at a
// time, which stay in level 1 while they meet each panel in a tile of registers.
#include <limits>

#include "ops/gemm.hpp"
#include "ops/subgroup.hpp"

namespace weft::ops {
namespace {

using Matrix = ProductCode::Matrix;

/// What the target and the type decide.
struct Blocking {
  std::int64_t lanes;
  std::int64_t rows, vectors;  // of the tile of registers
  std::int64_t depth;          // of a stretch of k
  std::int64_t most_panels;

  std::int64_t columns() const { return vectors * lanes; }

  static Blocking choose(const Target& target, const Product& product) {
    const DType type = product.c.type;
    const std::int64_t lanes = register_lanes(target, type), bytes = itemsize(type);
    // Three quarters of the registers hold sums, and the rest the operands of the moment.
    const std::int64_t tall =
        std::min(target.vector_registers, target.max_registers) * 3 / 8 / (is_complex(type) ? 2 : 1);
    // With 32 registers a tile half as tall and twice as wide needs fewer loads for its products.
    const bool wide = tall >= 12 && product.n() >= 8 * lanes;
    const std::int64_t vectors = wide ? 4 : product.n() <= lanes ? 1 : 2;
    const std::int64_t rows = product.m() <= tall / 3 ? std::max<std::int64_t>(tall / 3, 1) : tall / (wide ? 2 : 1);
    const std::int64_t depth =
        std::clamp<std::int64_t>(target.cache_bytes[0] * 3 / 8 / (tall * bytes) / 64 * 64, 128, 512);
    const std::int64_t panel_bytes = depth * vectors * lanes * bytes;
    return {lanes, rows, vectors, depth, std::clamp<std::int64_t>(target.cache_bytes[1] * 5 / 8 / panel_bytes, 2, 64)};
  }
};

/// The rows and columns of each group's block: those that leave the busiest thread the least to do, counting its
/// packing. They do not change the order of any sum.
std::array<std::int64_t, 2> choose_block(const Target& target, const Product& product, const Blocking& blocking) {
  constexpr double packing = 24;  // one element's, in multiplications
  const std::int64_t tiles_down = ceil_div(product.m(), blocking.rows),
                     panels = ceil_div(product.n(), blocking.columns());
  const std::int64_t fewest_across = ceil_div(panels, blocking.most_panels);
  std::array<std::int64_t, 2> best{};
  double least = std::numeric_limits<double>::infinity();
  for (std::int64_t across = fewest_across; across <= std::min(panels, fewest_across + target.cores); ++across) {
    for (std::int64_t down = 1; down <= std::min(tiles_down, target.cores); down += (down + 7) / 8) {
      const std::int64_t height = ceil_div(tiles_down, down) * blocking.rows,
                         width = ceil_div(panels, across) * blocking.columns();
      const std::int64_t blocks = product.batches() * ceil_div(product.m(), height) * ceil_div(product.n(), width);
      const double each = static_cast<double>(height * width) + packing * static_cast<double>(height + width);
      const double cost = static_cast<double>(ceil_div(blocks, target.cores)) * each;
      if (cost < least) best = {height, width};
      least = std::min(least, cost);
    }
  }
  return best;
}

/// The body of the kernel.
class Block {
 public:
  Block(const ProductCode& code, const Blocking& blocking, const Value& height, const Value& width)
      : code_(code),
        blocking_(blocking),
        matrices_(code.matrices()),
        type_(matrices_[2].sum),
        by_rows_(code.dense_along_k(0) || !code.dense_across_k(0)),
        // A row's pitch is no power of two, and a step of k has room for whole vectors.
        pitch_(by_rows_ ? blocking.depth + blocking.lanes : round_up(blocking.rows, blocking.lanes)),
        packed_a_(trace::Memory::local(pitch_ * (by_rows_ ? blocking.rows : blocking.depth), type_)),
        packed_b_(trace::Memory::local(blocking.most_panels * blocking.depth * blocking.columns(), type_)),
        lane_(local_id()),
        top_(group_id(1, code.index) * height),
        left_(group_id(0, code.index) * width),
        bottom_(minimum(top_ + height, *code.m)),
        width_(minimum(width, *code.n - left_).astype(i32)) {}

  void compute() const {
    loop(0, *code_.k, blocking_.depth, [&](const Value& k) {
      const Value depth = minimum(*code_.k - k, blocking_.depth).astype(i32);
      pack_b(k, depth);
      loop(top_, bottom_, blocking_.rows, [&](const Value& row) {
        pack_a(row, k, depth);
        trace::group_barrier();
        loop(0, width_, blocking_.columns(), [&](const Value& column) {
          prefetch_a(row + blocking_.rows, k, column);
          multiply(row, column, depth, k > 0);
        });
        trace::group_barrier();
      });
    });
  }

 private:
  /// Rows and columns past the edge repeat the last, or are 0. What they give is never stored.
  Value clamped_row(const Value& row) const { return minimum(row, bottom_ - 1); }

  void pack_a(const Value& row, const Value& k, const Value& depth) const {
    const Matrix& a = matrices_[0];
    if (by_rows_) {
      loop(0, trace::constant(blocking_.rows, i32), 1, [&](const Value& r) {
        loop(0, depth, blocking_.lanes, [&](const Value& d) {
          packed_a_.store(r * pitch_ + d + lane_, a.load(clamped_row(row + r), k + d + lane_, d + lane_ < depth));
        });
      });
      return;
    }
    loop(0, depth, 1, [&](const Value& d) {
      for (std::int64_t r = 0; r < blocking_.rows; r += blocking_.lanes) {
        const Value here = row + r + lane_;
        packed_a_.store(d * pitch_ + r + lane_, a.load(here, k + d, here < minimum(bottom_, row + blocking_.rows)));
      }
    });
  }

  /// The next rows of a, spread over this one's panels.
  void prefetch_a(const Value& row, const Value& k, const Value& column) const {
    if (!code_.dense_along_k(0)) return;
    const Matrix& a = matrices_[0];
    const Value panels = trace::unguarded_quotient(width_ + blocking_.columns() - 1, blocking_.columns());
    Value r = trace::unguarded_quotient(column, blocking_.columns());
    while_([&] { return r < blocking_.rows && row + r < bottom_; },
           [&] {
             loop(0, trace::constant(blocking_.depth, i32), 64 / itemsize(a.memory.dtype()),
                  [&](const Value& d) { a.memory.prefetch(a.position(row + r, k + d), 2); });
             r += panels;
           });
  }

  /// Where step `d` of the vector that starts at `column` lies among the panels.
  Value b_place(const Value& column, const Value& d) const {
    const Value within = column & (blocking_.columns() - 1);
    return (column - within) * blocking_.depth + d * blocking_.columns() + within + lane_;
  }

  void pack_b(const Value& k, const Value& depth) const {
    const Matrix& b = matrices_[1];
    const std::int64_t lanes = blocking_.lanes;
    const Value padded = (width_ + blocking_.columns() - 1) & -blocking_.columns();
    if (!code_.dense_along_k(1)) {
      loop(0, depth, 1, [&](const Value& d) {
        loop(0, padded, lanes, [&](const Value& column) {
          packed_b_.store(b_place(column, d), b.load(k + d, left_ + column + lane_, column + lane_ < width_));
        });
      });
      return;
    }
    loop(0, padded, lanes, [&](const Value& column) {
      loop(0, depth, lanes, [&](const Value& d) {
        Values square;
        for (std::int64_t j = 0; j < lanes; ++j) {
          square.push_back(b.load(k + d + lane_, left_ + minimum(column + j, width_ - 1), d + lane_ < depth));
        }
        transpose_subgroup(square);
        for (std::size_t j = 0; j < square.size(); ++j)
          packed_b_.store(b_place(column, d) + j * blocking_.columns(), square[j]);
      });
    });
  }

  void multiply(const Value& row, const Value& column, const Value& depth, const Value& accumulates) const {
    const Matrix& c = matrices_[2];
    const std::int64_t rows = blocking_.rows, vectors = blocking_.vectors, lanes = blocking_.lanes,
                       columns = blocking_.columns();
    const auto each_sum = [&](FunctionRef<void(std::int64_t r, std::int64_t v, std::size_t sum)> body) {
      for (std::int64_t i = 0; i < rows * vectors; ++i) body(i / vectors, i % vectors, static_cast<std::size_t>(i));
    };
    const Value corner = c.position(row, left_ + column);
    loop(0, trace::constant(rows, i32), 1, [&](const Value& r) {
      for (std::int64_t j = 0; j < columns; j += 64 / itemsize(type_))
        c.memory.prefetch(corner + r * c.row_stride + j, 2);
    });

    Values sums(static_cast<std::size_t>(rows * vectors), trace::constant(0, type_));
    const Value panel = column * blocking_.depth + lane_;
    loop(0, depth, 1, [&](const Value& d) {
      constexpr std::int64_t ahead = 12;  // steps of k that the level 2 cache takes to answer
      const Value place = panel + d * columns, a_place = by_rows_ ? d : d * pitch_;
      Values b;
      for (std::int64_t v = 0; v < vectors; ++v) b.push_back(packed_b_.load(place + v * lanes));
      for (std::int64_t j = 0; j < columns; j += 64 / itemsize(real_type(type_)))
        packed_b_.prefetch(place + (ahead * columns + j), 1);
      for (std::int64_t r = 0; r < rows; ++r) {
        const Value a = packed_a_.load(a_place + (by_rows_ ? r * pitch_ : r));
        for (std::int64_t v = 0; v < vectors; ++v) {
          Value& sum = sums[static_cast<std::size_t>(r * vectors + v)];
          sum = code_.multiply_add(a, b[static_cast<std::size_t>(v)], sum);
        }
      }
    });

    const auto present = [&](std::int64_t r, std::int64_t v) {
      return lane_ + v * lanes < where(row + r < bottom_, width_ - column, 0);
    };
    const auto place = [&](std::int64_t r, std::int64_t v) { return corner + r * c.row_stride + lane_ + v * lanes; };
    if_(accumulates, [&] {
      each_sum(
          [&](std::int64_t r, std::int64_t v, std::size_t i) { sums[i] += c.memory.load(place(r, v), present(r, v)); });
    });
    each_sum(
        [&](std::int64_t r, std::int64_t v, std::size_t i) { c.memory.store(place(r, v), sums[i], present(r, v)); });
  }

  const ProductCode& code_;
  Blocking blocking_;
  std::array<Matrix, 3> matrices_;
  DType type_;
  bool by_rows_;  // how the rows of a are packed: each in one run, or side by side
  std::int64_t pitch_;
  trace::Memory packed_a_, packed_b_;
  Value lane_, top_, left_, bottom_, width_;
};

}  // namespace

void gemm_on_cpu(const Product& product) {
  Launch launch(product.c.device(), "matmul");
  const Blocking blocking = Blocking::choose(launch.target(), product);
  const std::array<std::int64_t, 2> block = choose_block(launch.target(), product, blocking);
  launch.depends_on(blocking);
  const ProductCode code(launch, product);
  const NumberSlot height = launch.integer(block[0], code.index), width = launch.integer(block[1], code.index);
  const std::array groups{ceil_div(product.n(), block[1]), ceil_div(product.m(), block[0]), product.batches()};
  launch.run(Extent::of_groups(groups, blocking.lanes, code.work),
             [&] { Block(code, blocking, *height, *width).compute(); });
}

}  // namespace weft::ops
