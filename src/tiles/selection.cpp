// Slices, new tilings and stencils: arrays each of whose tiles comes from a region of another.
#include <algorithm>
#include <weft/creation.hpp>
#include <weft/tiles/operations.hpp>

#include "tiles/region.hpp"
#include "tiles/text.hpp"

namespace weft::tiles {
namespace {

using namespace detail;

Run run_of(const Slice& range, std::int64_t extent) {
  const std::int64_t step = range.step;
  if (step == 0) refuse<ValueError>("slice", "the step is 0");
  const std::int64_t low = step > 0 ? 0 : -1, high = extent + low;
  const auto end = [&](const std::optional<std::int64_t>& given, std::int64_t open) {
    return !given ? open : std::clamp(*given < 0 ? *given + extent : *given, low, high);
  };
  const std::int64_t start = end(range.start, step > 0 ? low : high), stop = end(range.stop, step > 0 ? high : low);
  if (step > 0 ? stop <= start : stop >= start) return {0, 0};
  const std::int64_t count = (stop - start + (step > 0 ? -1 : 1)) / step + 1;
  return {start, count, count > 1 ? step : 1};
}

/// The elements at one run along each axis.
TiledArray select(const char* name, const Tiles& source, const std::vector<Run>& runs, const Tiling& tiling) {
  return build(name, tiling, source.type, [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    Selection selection = selection_of(tiling.block(index));
    for (std::size_t axis = 0; axis < runs.size(); ++axis) {
      Run& part = selection[axis][0];
      part = {runs[axis].start + part.start * runs[axis].step, part.count, runs[axis].step};
    }
    Task task{name, index, dealer.place(index), {}};
    task.body = [region = Region(engine, source, selection, task)](const Arrays& in) { return region.copy(in); };
    return engine.submit(std::move(task));
  });
}

/// The element that stands at a position beyond the ends of an axis.
std::int64_t image_of(std::int64_t position, std::int64_t extent, Boundary boundary) {
  const auto modulo = [&](std::int64_t period) { return (position % period + period) % period; };
  if (boundary == Boundary::constant) return Run::outside;
  if (boundary == Boundary::wrap) return modulo(extent);
  if (boundary == Boundary::edge || extent == 1) return std::clamp<std::int64_t>(position, 0, extent - 1);
  const std::int64_t period = 2 * (extent - 1);
  return std::min(modulo(period), period - modulo(period));
}

/// Those of the positions from `first` up to `stop`.
std::vector<Run> padded_runs(std::int64_t first, std::int64_t stop, std::int64_t extent, Boundary boundary) {
  std::vector<Run> runs;
  const auto add_images = [&](std::int64_t from, std::int64_t to) {
    for (std::int64_t position = from; position < to; ++position) {
      const std::int64_t image = image_of(position, extent, boundary);
      if (position > from && runs.back().count == 1) runs.back().step = image - runs.back().start;
      if (position == from || image != runs.back().start + runs.back().count * runs.back().step)
        runs.push_back({image, 0});
      ++runs.back().count;
    }
  };
  add_images(first, 0);
  const std::int64_t inside = std::max<std::int64_t>(first, 0);
  runs.push_back({inside, std::min(stop, extent) - inside});
  add_images(extent, stop);
  return runs;
}

}  // namespace

TiledArray TiledArray::subscript(const std::vector<Subscript>& index) const {
  const Tiles& source = operand_of("slice", *this);
  if (index.size() > source.shape.size())
    refuse<IndexError>("slice", index.size(), " indices were given for the shape ", source.shape);
  std::vector<Run> runs;
  Shape extents;
  Axes kept;
  for (std::size_t axis = 0; axis < source.shape.size(); ++axis) {
    const std::int64_t extent = source.shape[axis];
    const Subscript given = axis < index.size() ? index[axis] : Subscript(Slice());
    if (given.index && (*given.index < -extent || *given.index >= extent))
      refuse<IndexError>("slice", "index ", *given.index, " is out of range for axis ", axis, " of ", source.shape);
    runs.push_back(given.index ? Run{(*given.index + extent) % extent, 1} : run_of(given.slice, extent));
    extents.push_back(runs.back().count);
    if (!given.index) kept.push_back(static_cast<int>(axis));
  }
  return rearranged(select("slice", source, runs, Tiling("slice", extents, source.tile)), kept);
}

TiledArray TiledArray::retile(const Shape& tile) const {
  const Tiles& source = operand_of("retile", *this);
  const Tiling tiling("retile", source.shape, tile);
  return tiling.cuts_like(source) ? make_array(tiling, source.type, source.futures)
                                  : select("retile", source, {}, tiling);
}

TiledArray stencil(std::function<Array(const Array&)> f, const TiledArray& x, const Shape& halo,
                   const StencilOptions& options) {
  constexpr std::int64_t most_halo = 1 << 20;
  const Tiles& source = operand_of("stencil", x);
  if (!f) refuse<ValueError>("stencil", "the function is empty");
  const auto is_bad = [](std::int64_t width) { return width < 0 || width > most_halo; };
  if (halo.size() != source.shape.size() || std::ranges::any_of(halo, is_bad)) {
    refuse<ShapeError>("stencil", "the halo ", halo, " must have a width from 0 to ", most_halo, " for each axis of ",
                       source.shape);
  }
  full_like(stand_in(source.type, 0), options.fill);  // throws for one that the type cannot hold
  const DType type = options.type.value_or(source.type);
  const auto shared = std::make_shared<const std::function<Array(const Array&)>>(std::move(f));

  return build("stencil", source, type, [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    const Block block = source.block(index);
    Selection selection;
    for (std::size_t axis = 0; axis < halo.size(); ++axis) {
      const std::int64_t first = block.start[axis] - halo[axis], stop = first + block.shape[axis] + 2 * halo[axis];
      selection.push_back(padded_runs(first, stop, source.shape[axis], options.boundary));
    }
    Task task{"stencil", index, dealer.place_beside(source.at(index), index), {}, {}, BodyKind::user};
    task.body = [=, region = Region(engine, source, selection, task, options.fill)](const Arrays& in) {
      return checked_tile((*shared)(region.read(in).read_only()), block.shape, type);
    };
    return engine.submit(std::move(task));
  });
}

}  // namespace weft::tiles
