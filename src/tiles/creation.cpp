// Making tiled arrays.
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/manipulation.hpp>

#include "tiles/region.hpp"
#include "tiles/text.hpp"

namespace weft::tiles {
namespace {

using namespace detail;

using Maker = std::function<Array(const Block&)>;

TiledArray make_in_place(const char* name, const Tiling& tiling, DType type, Maker make,
                         BodyKind kind = BodyKind::plain) {
  stand_in(type, 0);  // throws for what is no element type
  const auto shared = std::make_shared<const Maker>(std::move(make));
  return build(name, tiling, type, [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    Body body = [shared, type, block = tiling.block(index)](const Arrays&) {
      return checked_tile((*shared)(block), block.shape, type);
    };
    return engine.submit({name, index, dealer.place(index), std::move(body), {}, kind});
  });
}

using BlockOfDraw = Array (Rng::*)(const Shape&, const Shape&, const Shape&, DType, Device);

TiledArray draw(const char* name, BlockOfDraw block_of, Rng& rng, const Tiling& tiling, DType type) {
  Rng after = rng;
  (after.*block_of)({0}, {0}, {0}, type, stand_in(type, 0).device());  // moves on, or throws for the type
  TiledArray drawn = make_in_place(name, tiling, type, [=, before = rng, shape = tiling.shape](const Block& block) {
    return (Rng(before).*block_of)(shape, block.start, block.shape, type, default_device());
  });
  rng = after;
  return drawn;
}

}  // namespace

TiledArray distribute(const Array& array, const Shape& tile) {
  check_no_gradient(array, "tiles::distribute");
  const Tiling tiling("distribute", array.shape(), tile);
  return build("distribute", tiling, array.dtype(), [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    const auto take = [&](const Arrays&) { return copy_on_default_device(view_of(array, tiling.block(index))); };
    return engine.run_now({"distribute", index, dealer.place(index), take});
  });
}

TiledArray from_tiles(const Shape& shape, const Shape& tile, DType type, std::vector<Future> row_major) {
  const Tiling tiling("from_tiles", shape, tile);
  stand_in(type, 0);
  if (std::ssize(row_major) != product(tiling.grid)) {
    refuse<ShapeError>("from_tiles", "the shape ", shape, " makes ", product(tiling.grid), " tiles of ", tiling.tile,
                       ", but ", row_major.size(), " were given");
  }
  return build("from_tiles", tiling, type, [&](Engine& engine, const Dealer&, const Shape& index) {
    const Future& given = row_major[position_in(tiling.grid, index)];
    Body check = [type, extents = tiling.block(index).shape](const Arrays& in) {
      return checked_tile(in[0], extents, type);
    };
    const Place place = engine.node_of("from_tiles", given).place;
    return engine.submit({"from_tiles", index, place, std::move(check), {given}, BodyKind::view});
  });
}

TiledArray generate(const Shape& shape, DType type, Maker make, const Shape& tile) {
  if (!make) refuse<ValueError>("generate", "the function is empty");
  return make_in_place("generate", Tiling("generate", shape, tile), type, std::move(make), BodyKind::user);
}

TiledArray zeros(const Shape& shape, DType type, const Shape& tile) { return tiles::full(shape, false, type, tile); }

TiledArray ones(const Shape& shape, DType type, const Shape& tile) { return tiles::full(shape, true, type, tile); }

TiledArray full(const Shape& shape, Scalar value, DType type, const Shape& tile) {
  full_like(stand_in(type, 0), value);  // throws for one that the type cannot hold
  return make_in_place("full", Tiling("full", shape, tile), type,
                       [=](const Block& block) { return weft::full(block.shape, value, type); });
}

TiledArray arange(std::int64_t stop, DType type, const Shape& tile) {
  const std::int64_t count = std::max<std::int64_t>(stop, 0);
  return make_in_place("arange", Tiling("arange", {count}, tile), type, [=](const Block& block) {
    return weft::arange(block.start[0], block.start[0] + block.shape[0], 1, type);
  });
}

TiledArray eye(std::int64_t n, DType type, const Shape& tile) {
  const DType index = n <= std::numeric_limits<std::int32_t>::max() ? i32 : i64;
  return make_in_place("eye", Tiling("eye", {n, n}, tile), type, [=](const Block& block) {
    const auto along = [&](int axis) {
      return weft::arange(block.start[axis], block.start[axis] + block.shape[axis], 1, index);
    };
    return (expand_dims(along(0), 1) == along(1)).astype(type);
  });
}

TiledArray uniform(Rng& rng, const Shape& shape, DType type, const Shape& tile) {
  return draw("uniform", &Rng::uniform_block, rng, Tiling("uniform", shape, tile), type);
}

TiledArray normal(Rng& rng, const Shape& shape, DType type, const Shape& tile) {
  return draw("normal", &Rng::normal_block, rng, Tiling("normal", shape, tile), type);
}

}  // namespace weft::tiles
