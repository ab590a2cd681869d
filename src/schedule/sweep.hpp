// How reductions and running totals go along one axis of a fusion.
//
// The order of the additions is fixed by the team, the chunks and the runs. Those depend on the operand's shape and
// layout alone, and never on what is fused with it or on the number of threads, so an array always has the same bits.
#pragma once

#include "schedule/rows.hpp"

namespace weft::ops {

struct Sweep {
  enum class Style : std::uint8_t {
    along,   // a team takes one line, with its items side by side along it
    strips,  // a CPU's group takes many neighbouring lines at once, and keeps their totals in local memory
    flat,    // each item takes a line of its own
    bands    // a CPU's team takes a chunk of whole rows, and so folds the last axis as well as the one before it
  };

  Style style;
  std::size_t axis;
  RowTeam team;  // of one item in the flat style
  std::int64_t chunk;

  /// Where each item has a line of its own: so many elements are added to each other before they join the running
  /// total, which shortens its chain of roundings and of latencies.
  std::int64_t run = 4;

  /// The operand is densest along the fusion's last axis, and would have `width` elements there if nothing were fused
  /// with it. `state` is the type of the running totals, and `rounds` whether their order matters.
  static Sweep choose(const Target& target, const Fusion& fusion, std::size_t axis, std::int64_t width, DType state,
                      bool rounds);

  /// In the bands style.
  static Sweep of_last_two_axes(const Target& target, const Fusion& fusion, bool rounds);
};

/// The arguments and the grid of a sweep's kernel.
class SweepCode {
 public:
  using Point = FusedCode::Point;

  /// The lines that a group takes in the strips style.
  static constexpr std::int64_t strip_width = 2048;

  SweepCode(Launch& launch, const Fusion& fusion, const Sweep& sweep);

  const FusedCode& code() const { return code_; }

  /// What one team has to do.
  struct Share {
    Point start;       // on its line, or on the first of its strip
    Value chunk;       // the number of its chunk
    Value begin, end;  // along the axis
    Value lines_left;  // from the start to the end of the last axis
    Value is_own;      // false where the team repeats another's share, and must store nothing
  };

  /// Launches the kernel in which `body` does each share.
  void run(FunctionRef<void(const Share&)> body);

  /// In the strips style: calls `body` with each line's place in the strip, and a point on that line. To need no mask,
  /// the last packet repeats some lines before it, in places of its own.
  void for_each_line(const Share& share, FunctionRef<void(const Value& line, const Point&)> body) const;

 private:
  Launch& launch_;
  FusedCode code_;
  Sweep sweep_;
};

/// What a reduction's kernel folds, and what it does with each chunk's total.
struct Fold {
  const array::Reducer& reducer;
  SmallVector<Fusion::Use, 3> state;
  SmallVector<Fusion::Use, 3> neutral;
  /// The point's coordinate on the swept axis is the chunk's number.
  FunctionRef<void(FusedCode::Point&, const Values& total)> store;
};

/// Launches the kernel that folds each chunk. Whatever `fold.store` depends on is already in the launch's key.
void fold_chunks(Launch& launch, const Fusion& fusion, const Sweep& sweep, const Fold& fold);

/// The fusion's shape with the sweep's chunks in place of its axis.
inline Shape chunked_shape(const Fusion& fusion, const Sweep& sweep) {
  Shape shape = fusion.shape();
  shape[sweep.axis] = ceil_div(shape[sweep.axis], sweep.chunk);
  if (sweep.style == Sweep::Style::bands) shape.back() = 1;
  return shape;
}

}  // namespace weft::ops
