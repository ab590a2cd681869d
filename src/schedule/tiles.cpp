#include "schedule/tiles.hpp"

#include "schedule/choice.hpp"
#include "schedule/subgroup.hpp"

namespace weft::ops {
namespace {

using Point = FusedCode::Point;

bool is_transposed(const Fusion& fusion, const Fusion::Step& step, std::size_t across) {
  if (step.form != Fusion::Step::Form::load) return false;
  const auto& strides = fusion.streams()[step.index].walk.strides;
  return std::abs(strides[fusion.rank() - 1]) > 1 && std::abs(strides[across]) == 1;
}

/// Whether a CPU's vectors shrink to fit a short side. Arithmetic would pay for that.
bool fits_vectors(const Target& target, const Fusion& fusion) {
  return target.is_cpu && !fusion.is_costly() && element_count(fusion.shape()) >= least_for_special_kernel;
}

/// What the kernel is compiled for.
struct Square {
  std::int64_t side, lanes;
  std::int64_t depth;  // the rows of a group's items
  bool far;            // its operands come from memory, and not from a cache
  bool overlaps;       // a last vector overlaps the one before, and needs no mask

  /// A column then falls in different banks, or sets.
  std::int64_t pitch(const Target& target) const { return side + (far ? lanes : std::int64_t{!target.is_cpu}); }

  static Square choose(const Target& target, const Fusion& fusion, std::size_t across, bool may_repeat) {
    std::int64_t lanes = group_size(target, 32), staged_bytes = 0;
    for (const Fusion::Step& step : fusion.steps()) {
      if (!is_transposed(fusion, step, across)) continue;
      staged_bytes += itemsize(step.type);
      if (target.is_cpu) lanes = std::min({lanes, register_lanes(target, step.type), std::int64_t{16}});
    }
    if (fits_vectors(target, fusion)) lanes = std::min(lanes, floor_power_of_two(fusion.shape()[across]));
    // From memory a CPU needs long runs, and so the largest square that leaves room in its second cache.
    const Shape& shape = fusion.shape();
    const bool far = target.is_cpu && element_count(shape) * staged_bytes > target.cores * target.cache_bytes[1];
    std::int64_t side = target.is_cpu ? 64 : lanes;
    while (far && 4 * side * side * staged_bytes <= target.cache_bytes[1] / 4) side *= 2;
    while (side > 1 && side * (side + (far ? lanes : 1)) * staged_bytes >
                           (target.is_cpu ? target.local_bytes : target.usual_local_bytes()) - 1024)
      side /= 2;
    lanes = std::min(lanes, side);
    return {side, lanes,
            target.is_cpu ? 1 : std::min({std::int64_t{8}, side, floor_power_of_two(target.max_group / lanes)}), far,
            target.is_cpu && may_repeat && std::min(shape[across], shape.back()) >= lanes};
  }
};

/// In the body: a group's square.
class Tile {
 public:
  Tile(const Target& target, const FusedCode& code, const Square& square, const Point& origin, std::size_t across,
       const Value& height, const Value& width)
      : target_(target),
        fusion_(code.fusion()),
        square_(square),
        pitch_(square.pitch(target)),
        origin_(origin),
        across_(across),
        top_(within(group_id(1, code.index()) * square.side, height)),
        left_(within(group_id(0, code.index()) * square.side, width)),
        rows_(minimum(height - top_, square.side).astype(i32)),
        columns_(minimum(width - left_, square.side).astype(i32)) {}

  void compute(std::size_t output, ir::StoreHint hint, PointValue value) const {
    constexpr std::int64_t rows_ahead = 6;
    std::vector<std::pair<Fusion::StepId, trace::Memory>> staged;
    for (const Fusion::Step& step : fusion_.steps()) {
      if (is_transposed(fusion_, step, across_)) staged.emplace_back(&step - fusion_.steps().data(), stage(step));
    }
    trace::group_barrier();
    loop(layer_, rows_, square_.depth, [&](const Value& row) {
      loop(0, columns_, square_.lanes, [&](const Value& wanted) {
        const Value first = within(wanted, columns_);
        if (square_.far) at(row + rows_ahead, first).prefetch(square_.lanes, 0);
        if_(square_.overlaps ? Value(true) : first + lane_ < columns_, [&] {
          Point point = at(row, first + lane_);
          for (const auto& [step, tile] : staged) point.set(step, tile.load(row * pitch_ + first + lane_));
          point.store(output, value(point), hint);
        });
      });
    });
  }

 private:
  /// Where the vector starts that is wanted at `first`.
  Value within(const Value& first, const Value& end) const {
    return square_.overlaps ? minimum(first, end - square_.lanes) : first;
  }

  Point at(const Value& row, const Value& column) const {
    return origin_.moved(across_, top_ + row).moved(fusion_.rank() - 1, left_ + column);
  }

  /// Reads an operand's square into local memory.
  trace::Memory stage(const Fusion::Step& step) const {
    const std::int64_t lanes = square_.lanes;
    const trace::Memory tile = trace::Memory::local(square_.side * pitch_, step.type);
    const auto fetch = [&](const Value& row, const Value& column) {
      return at(row, column).load(step.index, square_.overlaps ? Value(true) : row < rows_ && column < columns_);
    };
    if (!target_.is_cpu) {
      loop(0, square_.side, square_.depth,
           [&](const Value& column) { tile.store(lane_ * pitch_ + column + layer_, fetch(lane_, column + layer_)); });
      return tile;
    }
    loop(0, columns_, lanes, [&](const Value& wanted_column) {
      loop(0, rows_, lanes, [&](const Value& wanted_row) {
        const Value row = within(wanted_row, rows_), column = within(wanted_column, columns_);
        Values vectors;
        for (std::int64_t k = 0; k < lanes; ++k) {
          if (square_.far) at(row, column + k + 2 * lanes).prefetch_stream(step.index);
          vectors.push_back(fetch(row + lane_, square_.overlaps ? column + k : minimum(column + k, columns_ - 1)));
        }
        transpose_subgroup(vectors);
        for (std::size_t k = 0; k < vectors.size(); ++k)
          tile.store(row * pitch_ + column + lane_ + k * pitch_, vectors[k]);
      });
    });
    return tile;
  }

  const Target& target_;
  const Fusion& fusion_;
  Square square_;
  std::int64_t pitch_;
  Point origin_;
  std::size_t across_;
  Value top_, left_, rows_, columns_;
  Value lane_ = local_id(), layer_ = trace::position(ir::Op::local_id, 1);
};

}  // namespace

std::optional<std::size_t> transposed_axis(const Target& target, const Fusion& fusion) {
  constexpr std::int64_t least_side = 8;  // for which local memory pays
  const std::int64_t least_across = fits_vectors(target, fusion) ? Target::max_interleave + 1 : least_side;
  const Shape& shape = fusion.shape();
  for (std::size_t axis = shape.size() - 1; shape.back() >= least_side && axis-- > 0;) {
    const auto transposed = [&](const Fusion::Step& step) { return is_transposed(fusion, step, axis); };
    if (shape[axis] >= least_across && std::ranges::any_of(fusion.steps(), transposed)) return axis;
  }
  return std::nullopt;
}

void map_in_tiles(Launch& launch, const FusedCode& code, std::size_t across, std::size_t output, bool may_repeat,
                  PointValue value) {
  const Target& target = launch.target();
  const Fusion& fusion = code.fusion();
  const Shape& shape = fusion.shape();
  const DType index = code.index();
  const Square square = Square::choose(target, fusion, across, may_repeat);
  const FlatAxes outer(launch, shape, first_axes(shape.size() - 1) & ~only_axis(across), index);
  const NumberSlot height = launch.integer(shape[across], index), width = launch.integer(shape.back(), index);
  const ir::StoreHint hint = store_hint_by_lines(target, fusion, output);
  launch.depends_on(Schedule::tiles, square.side, square.lanes, square.far, square.overlaps, hint);
  const Extent extent{{ceil_div(shape.back(), square.side) * square.lanes,
                       ceil_div(shape[across], square.side) * square.depth, outer.count()},
                      {square.lanes, square.depth, 1},
                      true,
                      fusion_work(fusion)};
  launch.run(extent, [&] {
    Point origin(code);
    outer.unravel(group_id(2, index), origin.coordinates);
    Tile(target, code, square, origin, across, *height, *width).compute(output, hint, value);
  });
}

}  // namespace weft::ops
