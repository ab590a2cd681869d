#include "tiles/region.hpp"

#include <algorithm>
#include <weft/creation.hpp>
#include <weft/subscript.hpp>

namespace weft::tiles::detail {
namespace {

/// The part of a run that lies in one tile.
struct Segment {
  std::int64_t tile;
  Run within;
  std::int64_t target;
};

std::vector<Segment> segments_of(const std::vector<Run>& runs, std::int64_t tile_extent) {
  std::vector<Segment> segments;
  std::int64_t target = 0;
  for (const auto& [start, count, step] : runs) {
    for (std::int64_t done = 0; start != Run::outside && done < count;) {
      const std::int64_t first = start + done * step, within = first % tile_extent;
      const std::int64_t more = step > 0 ? (tile_extent - 1 - within) / step : step < 0 ? within / -step : count;
      const std::int64_t taken = std::min(more, count - done - 1) + 1;
      segments.push_back({first / tile_extent, {within, taken, step}, target + done});
      done += taken;
    }
    target += count;
  }
  return segments;
}

/// A repeated position is taken once, and broadcast.
Slice slice_of(const Run& run) {
  if (run.step == 0) return slice(run.start, run.start + 1);
  const std::int64_t stop = run.start + (run.count - 1) * run.step + (run.step > 0 ? 1 : -1);
  return slice(run.start, stop < 0 ? std::nullopt : std::optional(stop), run.step);
}

Array sliced(const Array& x, const std::vector<Slice>& slices) { return subscript(x, {slices.begin(), slices.end()}); }

}  // namespace

Selection selection_of(const Block& block) {
  Selection selection;
  for (std::size_t axis = 0; axis < block.shape.size(); ++axis)
    selection.push_back({Run{block.start[axis], block.shape[axis]}});
  return selection;
}

Array view_of(const Array& x, const Block& block) {
  std::vector<Slice> slices(block.shape.size());
  for (std::size_t axis = 0; axis < slices.size(); ++axis)
    slices[axis] = slice(block.start[axis], block.start[axis] + block.shape[axis]);
  return sliced(x, slices);
}

Region::Region(Engine& engine, const Tiles& source, const Selection& selection, Task& reader, Scalar fill)
    : shape_(selection.size()), type_(source.type) {
  const std::size_t rank = selection.size();
  std::vector<std::vector<Segment>> segments;
  Shape counts;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    for (const Run& run : selection[axis]) {
      shape_[axis] += run.count;
      if (run.start == Run::outside) fill_ = fill;
    }
    segments.push_back(segments_of(selection[axis], source.tile[axis]));
    counts.push_back(std::ssize(segments.back()));
  }

  for (const Shape& choice : indices_of(counts)) {
    Piece piece{reader.inputs.size(), {}, {Shape(rank), Shape(rank)}};
    Shape index(rank);
    bool forwards = true;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const Segment& segment = segments[axis][choice[axis]];
      index[axis] = segment.tile;
      piece.source.push_back(slice_of(segment.within));
      piece.target.start[axis] = segment.target;
      piece.target.shape[axis] = segment.within.count;
      forwards = forwards && segment.within.step == 1;
    }
    Future tile = source.at(index);
    const Place there = Access::node(tile)->place;
    if (forwards && piece.target.shape == source.block(index).shape) {
      piece.source.clear();
    } else if (there != reader.place) {
      Body cut = [slices = std::exchange(piece.source, {})](const Arrays& in) { return sliced(in[0], slices); };
      tile = engine.submit({"cut", index, there, std::move(cut), {tile}, BodyKind::view, Turn::urgent});
    }
    reader.inputs.push_back(std::move(tile));
    pieces_.push_back(std::move(piece));
  }
}

bool Region::is_view() const { return !fill_ && pieces_.size() == 1; }

Array Region::read(const Arrays& inputs) const {
  if (is_view()) return sliced(inputs[pieces_[0].input], pieces_[0].source);
  Array whole = fill_ ? weft::full(shape_, *fill_, type_) : weft::empty(shape_, type_);
  for (const Piece& piece : pieces_) view_of(whole, piece.target).assign(sliced(inputs[piece.input], piece.source));
  return whole;
}

Array Region::copy(const Arrays& inputs) const { return is_view() ? read(inputs).copy() : read(inputs); }

}  // namespace weft::tiles::detail
