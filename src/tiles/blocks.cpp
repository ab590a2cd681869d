// Between tiles and one block for each rank. Each piece goes straight from the rank that has it to the one that needs
// it.
#include <algorithm>
#include <mutex>
#include <weft/creation.hpp>
#include <weft/gradient.hpp>

#include "tiles/region.hpp"
#include "tiles/text.hpp"

namespace weft::tiles::detail {
namespace {

/// Where a block meets a tile.
struct Piece {
  Shape index;
  Block in_array, in_block, in_tile;
};

std::vector<Piece> pieces_of(const Tiling& tiling, const Block& block) {
  if (product(block.shape) == 0) return {};
  Shape first = block.start, counts = block.shape;
  for (std::size_t axis = 0; axis < first.size(); ++axis) {
    first[axis] /= tiling.tile[axis];
    counts[axis] = (block.start[axis] + block.shape[axis] - 1) / tiling.tile[axis] + 1 - first[axis];
  }
  std::vector<Piece> pieces;
  for (Shape index : indices_of(counts)) {
    for (std::size_t axis = 0; axis < first.size(); ++axis) index[axis] += first[axis];
    const Block tile = tiling.block(index);
    Piece& piece = pieces.emplace_back(Piece{index, tile, tile, tile});
    for (std::size_t axis = 0; axis < first.size(); ++axis) {
      const std::int64_t start = std::max(tile.start[axis], block.start[axis]);
      const std::int64_t stop = std::min(tile.start[axis] + tile.shape[axis], block.start[axis] + block.shape[axis]);
      piece.in_array.start[axis] = start;
      piece.in_block.start[axis] = start - block.start[axis];
      piece.in_tile.start[axis] = start - tile.start[axis];
      piece.in_array.shape[axis] = piece.in_block.shape[axis] = piece.in_tile.shape[axis] = stop - start;
    }
  }
  return pieces;
}

void check_ranks(const char* operation, const RankBlocks& spread) {
  const World& world = Engine::current(operation).world();
  if (std::ssize(spread.blocks) != world.ranks() || spread.rank != world.rank) {
    refuse<ValueError>(operation, "this is rank ", spread.rank, " of ", spread.blocks.size(),
                       " in the decomposition and ", world.rank, " of ", world.ranks(),
                       " in the Runtime; split the array over MPI_COMM_WORLD");
  }
}

}  // namespace

Array own_block(const TiledArray& x, const RankBlocks& spread, Device device) {
  constexpr const char* name = "to_pencil";
  const Tiles& tiles = operand_of(name, x);
  check_ranks(name, spread);
  if (tiles.shape != spread.shape)
    refuse<ShapeError>(name, "the array has shape ", tiles.shape, " and the decomposition ", spread.shape);
  Engine& engine = Engine::current(name);
  Array own = weft::empty(spread.blocks[spread.rank].shape, tiles.type, device);
  const auto writing = std::make_shared<std::mutex>();
  std::vector<Future> done;
  for (int rank = 0; rank < engine.world().ranks(); ++rank) {
    const Engine::Operation open(name);
    const Place place{rank, 1};
    std::vector<Future> written;
    for (const Piece& piece : pieces_of(tiles, spread.blocks[rank])) {
      Task task{name, piece.index, place, {}, {}, BodyKind::view};
      task.body = [=, part = piece.in_block,
                   region = Region(engine, tiles, selection_of(piece.in_array), task)](const Arrays& in) {
        const std::lock_guard lock(*writing);
        view_of(own, part).assign(region.read(in).to(device));
        return weft::empty({0}, u8);
      };
      written.push_back(engine.submit(std::move(task)));
    }
    const auto nothing = [](const Arrays&) { return weft::empty({0}, u8); };
    done.push_back(engine.submit({name, std::nullopt, place, nothing, std::move(written), BodyKind::view}));
  }
  engine.collect(name, done, cpu(), [](std::size_t, const Array&) {});
  return own;
}

TiledArray from_blocks(const Array& own, const RankBlocks& spread, const Shape& tile) {
  constexpr const char* name = "from_pencil";
  check_ranks(name, spread);
  check_no_gradient(own, "tiles::from_pencil");
  const Tiling tiling(name, spread.shape, tile);
  const DType type = own.dtype();
  std::vector<std::vector<Future>> inputs(product(tiling.grid));
  std::vector<std::vector<Block>> parts(inputs.size());
  for (int rank = 0; rank < std::ssize(spread.blocks); ++rank) {
    for (const Piece& piece : pieces_of(tiling, spread.blocks[rank])) {
      const auto take = [&](const Arrays&) { return copy_on_default_device(view_of(own, piece.in_block)); };
      const std::int64_t position = position_in(tiling.grid, piece.index);
      inputs[position].push_back(Engine::current(name).run_now({name, piece.index, {rank, 1}, take}));
      parts[position].push_back(piece.in_tile);
    }
  }
  return build(name, tiling, type, [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    const std::int64_t position = position_in(tiling.grid, index);
    Body join = [type, shape = tiling.block(index).shape, places = parts[position]](const Arrays& in) {
      Array whole = weft::empty(shape, type);
      for (std::size_t i = 0; i < in.size(); ++i)
        view_of(whole, places[i]).assign(checked_tile(in[i], places[i].shape, type));
      return whole;
    };
    return engine.submit({name, index, dealer.place(index), std::move(join), std::move(inputs[position])});
  });
}

}  // namespace weft::tiles::detail
