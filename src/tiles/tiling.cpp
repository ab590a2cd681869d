#include "tiles/tiling.hpp"

#include <algorithm>

#include "tiles/text.hpp"

namespace weft::tiles::detail {
namespace {

constexpr std::int64_t most_tiles = 1 << 22;

std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return a == 0 ? 0 : (a - 1) / b + 1; }

Shape ceil_div(Shape a, const Shape& b) {
  for (std::size_t axis = 0; axis < a.size(); ++axis) a[axis] = ceil_div(a[axis], b[axis]);
  return a;
}

void check_shape(const char* operation, const Shape& shape) {
  if (shape.size() > max_rank)
    refuse<ShapeError>(operation, shape.size(), " axes are more than the limit of ", max_rank);
  std::int64_t room = std::int64_t{1} << 56;
  for (const std::int64_t extent : shape) {
    if (extent < 0) refuse<ShapeError>(operation, "the shape ", shape, " has a negative extent");
    room /= std::max<std::int64_t>(extent, 1);
    if (room == 0) refuse<ShapeError>(operation, "the shape ", shape, " has more than 2^56 elements");
  }
}

/// The largest tiles that are not too large and give each of several places a few, unless they would be tiny.
Shape chosen_tile(const Shape& shape, std::int64_t places) {
  constexpr std::int64_t most_elements = 1 << 24, few_elements = 256, tiles_per_place = 4;
  Shape tile(shape.size(), 1);
  const std::int64_t longest = shape.empty() ? 0 : std::ranges::max(shape);
  if (product(shape) == 0) {
    std::ranges::transform(shape, tile.begin(), [](std::int64_t extent) { return std::max<std::int64_t>(extent, 1); });
    return tile;
  }
  for (std::int64_t parts = 1; parts <= longest; parts += (parts + 15) / 16) {
    const std::int64_t edge = ceil_div(longest, parts);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t even = ceil_div(shape[axis], ceil_div(shape[axis], edge));
      tile[axis] = even < 256 ? even : std::min(ceil_div(even, 16) * 16, shape[axis]);  // whole vectors
    }
    const bool enough = places == 1 || product(ceil_div(shape, tile)) >= tiles_per_place * places;
    if (product(tile) <= (enough ? most_elements : few_elements)) break;
  }
  return tile;
}

std::vector<std::int64_t> prime_factors(std::int64_t number) {
  std::vector<std::int64_t> factors;
  for (std::int64_t factor = 2; number > 1; ++factor) {
    for (; number % factor == 0; number /= factor) factors.insert(factors.begin(), factor);
  }
  return factors;
}

}  // namespace

std::int64_t product(const Shape& extents) {
  std::int64_t all = 1;
  for (const std::int64_t extent : extents) all *= extent;
  return all;
}

std::vector<Shape> indices_of(const Shape& grid) {
  std::vector<Shape> indices(product(grid), Shape(grid.size()));
  for (std::size_t position = 1; position < indices.size(); ++position) {
    Shape& index = indices[position] = indices[position - 1];
    for (std::size_t axis = grid.size() - 1; ++index[axis] == grid[axis]; --axis) index[axis] = 0;
  }
  return indices;
}

std::int64_t position_in(const Shape& grid, const Shape& index) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < grid.size(); ++axis) position = position * grid[axis] + index[axis];
  return position;
}

Tiling::Tiling(const char* operation, const Shape& whole, const Shape& tile_extents)
    : shape(whole), tile(tile_extents) {
  check_shape(operation, shape);
  if (tile.empty() && !shape.empty())
    tile = chosen_tile(shape, places_in_scope(operation, Engine::current(operation))->count);
  if (tile.size() != shape.size())
    refuse<ShapeError>(operation, "the tile ", tile, " and the shape ", shape, " differ in their number of axes");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (tile[axis] == 0 && shape[axis] == 0) tile[axis] = 1;
    if (tile[axis] < 1) refuse<ShapeError>(operation, "the tile ", tile, " has an extent below 1");
  }
  grid = ceil_div(shape, tile);
  if (product(grid) > most_tiles) {
    refuse<ShapeError>(operation, "the shape ", shape, " makes ", product(grid), " tiles of ", tile,
                       ", and the limit is ", most_tiles, "; use larger tiles");
  }
}

Block Tiling::block(const Shape& index) const {
  Block block{index, index};
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    block.start[axis] = index[axis] * tile[axis];
    block.shape[axis] = std::min(tile[axis], shape[axis] - block.start[axis]);
  }
  return block;
}

bool Tiling::cuts_like(const Tiling& other) const {
  const Shape first(shape.size());
  return shape == other.shape && block(first).shape == other.block(first).shape;
}

Deal::Deal(const Shape& grid, std::int64_t players) : grid_(grid), players_(players) {
  if (grid.empty()) return;
  Shape table(grid.size(), 1);
  for (const std::int64_t factor : prime_factors(players)) {
    const Shape share = ceil_div(grid, table);
    table[std::ranges::max_element(share) - share.begin()] *= factor;
  }
  // A table keeps each row and column of tiles among few players, so less moves. That is worth a quarter more tiles.
  if (4 * product(ceil_div(grid, table)) <= 5 * ceil_div(product(grid), players)) table_ = table;
}

std::int64_t Deal::player(const Shape& index) const {
  if (!table_) return position_in(grid_, index) % players_;
  Shape seat = index;
  for (std::size_t axis = 0; axis < seat.size(); ++axis) seat[axis] %= (*table_)[axis];
  return position_in(*table_, seat);
}

Shape Deal::hand() const { return table_ ? ceil_div(grid_, *table_) : Shape{ceil_div(product(grid_), players_)}; }

Shape Deal::index_in_hand(const Shape& index) const {
  if (!table_) return {position_in(grid_, index) / players_};
  Shape own = index;
  for (std::size_t axis = 0; axis < own.size(); ++axis) own[axis] /= (*table_)[axis];
  return own;
}

Dealer::Dealer(const char* operation, const Shape& grid)
    : places_(places_in_scope(operation, Engine::current(operation))), ranks_(grid, std::ssize(places_->ranks)) {
  for (const int rank : places_->ranks) devices_.emplace_back(ranks_.hand(), std::ssize(places_->rota[rank]));
}

Place Dealer::place(const Shape& index) const {
  const std::int64_t player = ranks_.player(index);
  const int rank = places_->ranks[player];
  return {rank, places_->rota[rank][devices_[player].player(ranks_.index_in_hand(index))]};
}

Place Dealer::place_beside(const Future& leader, const Shape& index) const {
  const Place there = Access::node(leader)->place;
  const DeviceSet devices = there.devices & places_->devices[there.rank];
  return devices != 0 ? Place{there.rank, devices} : place(index);
}

}  // namespace weft::tiles::detail
