// `concat` and `reshape`: arrays whose tiles are strung together from pieces of others.
#include <algorithm>
#include <weft/manipulation.hpp>
#include <weft/tiles/operations.hpp>

#include "tiles/region.hpp"
#include "tiles/text.hpp"

namespace weft::tiles {
namespace {

using namespace detail;

/// Tiles of up to so many elements, each of which is one run of the array in row-major order.
Shape runs_of(const Shape& shape, std::int64_t elements) {
  Shape tile(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    tile[axis] = std::clamp<std::int64_t>(elements, 1, shape[axis]);
    elements = tile[axis] < shape[axis] ? 1 : elements / shape[axis];
  }
  return tile;
}

/// The elements of `source`, whose tiles are runs, in other runs.
TiledArray rerun(const Tiles& source, const Tiling& tiling) {
  std::vector<std::int64_t> starts;
  for (const Shape& index : indices_of(source.grid))
    starts.push_back(position_in(source.shape, source.block(index).start));
  starts.push_back(product(source.shape));
  return build("reshape", tiling, source.type, [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    const Block block = tiling.block(index);
    const std::int64_t first = position_in(tiling.shape, block.start), stop = first + product(block.shape);
    Task task{"reshape", index, dealer.place(index),
              [=](const Arrays& in) { return weft::concat(in).reshape(block.shape); }};
    for (auto i = std::ranges::upper_bound(starts, first) - starts.begin() - 1; starts[i] < stop; ++i) {
      const Slice part = slice(std::max<std::int64_t>(first - starts[i], 0), stop - starts[i]);
      const Future& run = source.futures[i];
      Body cut = [part](const Arrays& in) { return in[0].reshape({-1})(part); };
      task.inputs.push_back(
          engine.submit({"cut", index, Access::node(run)->place, std::move(cut), {run}, BodyKind::view}));
    }
    return engine.submit(std::move(task));
  });
}

}  // namespace

TiledArray concat(const std::vector<TiledArray>& arrays, int axis) {
  if (arrays.empty()) refuse<ValueError>("concat", "there are no arrays");
  const Tiles* largest = &operand_of("concat", arrays[0]);
  const int along = checked_axes("concat", axis, arrays[0].ndim())[0];
  Shape shape = largest->shape;
  shape[along] = 0;
  DType type = largest->type;
  for (const TiledArray& array : arrays) {
    const Tiles& part = operand_of("concat", array);
    Shape others = part.shape;
    if (others.size() == shape.size()) others[along] = shape[along];
    if (others != shape)
      refuse<ShapeError>("concat", "shapes ", arrays[0].shape(), " and ", part.shape, " differ outside axis ", axis);
    shape[along] = std::min(shape[along] + part.shape[along], std::int64_t{1} << 60);
    type = result_type(type, part.type);
    if (product(part.shape) > product(largest->shape)) largest = &part;
  }
  const Tiling tiling("concat", shape, largest->tile);
  return build("concat", tiling, type, [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    const Block block = tiling.block(index);
    Task task{"concat", index, dealer.place(index), {}};
    std::vector<Region> regions;
    std::int64_t offset = 0;
    for (const TiledArray& array : arrays) {
      Block own = block;
      own.start[along] = std::max<std::int64_t>(block.start[along] - offset, 0);
      own.shape[along] =
          std::min(block.start[along] + block.shape[along] - offset, array.shape()[along]) - own.start[along];
      if (own.shape[along] > 0) regions.emplace_back(engine, tiles_of("concat", array), selection_of(own), task);
      offset += array.shape()[along];
    }
    task.body = [regions = std::move(regions), along, type](const Arrays& in) {
      Arrays parts;
      for (const Region& region : regions) parts.push_back(converted(region.read(in), type));
      return weft::concat(parts, along);
    };
    return engine.submit(std::move(task));
  });
}

TiledArray TiledArray::reshape(const Shape& shape, const Shape& tile) const {
  const Tiles& source = operand_of("reshape", *this);
  const Shape extents = broadcast_to(stand_in(u8, 1)(0), source.shape).reshape(shape).shape();
  const Tiling tiling("reshape", extents, tile);
  if (size() == 0) return tiles::zeros(extents, source.type, tiling.tile);
  const std::int64_t elements = product(source.block(Shape(source.shape.size())).shape);
  const TiledArray runs = retile(runs_of(source.shape, elements));
  return rerun(tiles_of("reshape", runs), Tiling("reshape", extents, runs_of(extents, elements))).retile(tiling.tile);
}

}  // namespace weft::tiles
