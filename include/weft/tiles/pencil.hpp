// Between tiled arrays and pencil arrays. No rank gathers the whole. Link to both Weft::tiles and Weft::pencil.
//
// Every rank makes these calls. They throw ValueError unless the decomposition has the ranks of MPI_COMM_WORLD.
#pragma once

#include <weft/pencil.hpp>
#include <weft/tiles.hpp>

namespace weft::tiles {
namespace detail {

inline RankBlocks blocks_of(const pencil::Decomposition& decomposition) {
  RankBlocks spread{decomposition.global_shape(), {}, decomposition.rank()};
  for (int rank = 0; rank < decomposition.ranks(); ++rank) {
    Block& block = spread.blocks.emplace_back();
    for (std::size_t axis = 0; axis < spread.shape.size(); ++axis) {
      const pencil::Range range = decomposition.range(static_cast<int>(axis), rank);
      block.start.push_back(range.start);
      block.shape.push_back(range.stop - range.start);
    }
  }
  return spread;
}

}  // namespace detail

/// Waits, and gives a copy in this decomposition of the same shape, or throws TaskFailed.
inline pencil::PencilArray to_pencil(const TiledArray& x, const pencil::Decomposition& decomposition,
                                     Device device = default_device()) {
  return {decomposition, detail::own_block(x, detail::blocks_of(decomposition), device)};
}

/// A copy in tiles. `x` has been read on return.
inline TiledArray from_pencil(const pencil::PencilArray& x, const Shape& tile = auto_tiles) {
  return detail::from_blocks(x.local(), detail::blocks_of(x.decomposition()), tile);
}

}  // namespace weft::tiles
