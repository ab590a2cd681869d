// How a GPU multiplies, for `matmul` and for convolutions.
//
// A group takes a square of the result. For each stretch of k it brings its lines of both factors into local memory,
// and each item sums a small square in registers while its loads of the next stretch are on their way. See Volkov and
// Demmel, "Benchmarking GPUs to tune dense linear algebra" (2008). With matrix units, each run of 32 items sums a tile
// instead.
#pragma once

#include <functional>

#include "ops/matmul/tile.hpp"
#include "schedule/indexing.hpp"

namespace weft::ops {

struct Tiling {
  std::int64_t side;      // of the group, in items
  std::int64_t each;      // of an item's square
  std::int64_t run;       // of an item's rows, and of its columns, so many are neighbours, which one instruction loads
  std::int64_t depth;     // of a stretch of k
  std::int64_t unrolled;  // steps of k
  std::int64_t stages;    // stretches that local memory holds; with two, a stretch needs one barrier
  std::int64_t unit_type = -1;  // the DType of the factors, if matrix units multiply them

  bool has_units() const { return unit_type >= 0; }
  /// What the loaders are to give, for sums of `type`.
  DType factors(DType type) const { return has_units() ? static_cast<DType>(unit_type) : type; }
  std::int64_t items() const { return side * side; }
  std::int64_t tile() const { return side * each; }
  std::int64_t pitch() const { return tile() + run; }  // so that a column falls in different banks

  /// In the body. The mask shows a compiler that no index overflows, so that it folds constants into addresses.
  Value item() const { return local_id().astype(u32) & (items() - 1); }

  /// For `count` results of `m` by `n`, with `k` terms in each sum of `type`. The type `given` holds both factors.
  static Tiling choose(const Target& target, DType type, DType given, std::int64_t count, std::int64_t m,
                       std::int64_t n, std::int64_t k);
};

/// The type in which matrix units would take factors of the type `given`.
inline DType unit_type_for(const Target& target, DType given) {
  return target.has_tiles(given) || !target.has_tiles(f32) ? given : f32;
}

/// The distance between lines of `count` such factors in local memory, so that a column falls in different banks.
inline std::int64_t unit_pitch(std::int64_t count, DType type) { return count + 16 / itemsize(type); }

/// In a kernel: the rows of the left factor, or the columns of the right one.
struct Lines {
  /// Loads the element that lies `k` further on. It gives 0 where that is not `present`.
  using Loader = std::function<Value(const Value& k, const Value& present)>;

  /// The group's first, and how many there are in all.
  Value first, count;
  /// Whether the elements of a line are nearer each other in memory than those of neighbouring lines.
  bool dense;
  std::function<Loader(const Value& line, const Value& step)> loader_at;
};

/// Is given each of an item's sums, with whether its place lies within the result.
using FinishSum = FunctionRef<void(const Value& row, const Value& column, const Value& sum, const Value& present)>;

/// In a kernel: the group's square, summed in `type` over `depth` terms.
void compute_square(const Target& target, const Tiling& tiling, DType type, const Lines& rows, const Lines& columns,
                    const Value& depth, FinishSum finish);

}  // namespace weft::ops
