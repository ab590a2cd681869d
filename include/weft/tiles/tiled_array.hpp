// Arrays in tiles, and ways to make them.
//
// A `tile` argument gives the extents of a tile, one for each axis; the last tiles along an axis may be smaller. One of
// another rank, or with an extent below 1, throws ShapeError. New tiles are dealt over the current scope.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include <weft/random.hpp>
#include <weft/tiles/tasks.hpp>

namespace weft::tiles {
namespace detail {

struct Tiles;

/// One position of a subscript: an integer, which drops its axis, or a slice.
struct Subscript {
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Subscript(T position) : index(weft::detail::AnyInteger<std::int64_t>(position)) {}
  Subscript(const Slice& range) : slice(range) {}

  std::optional<std::int64_t> index;
  Slice slice;
};

}  // namespace detail

/// Lets Weft choose: tiles about as long as wide, and a few for each device of the scope.
inline const Shape auto_tiles{};

/// An array cut into a grid of tiles, each of which is a future on one device of one rank. It is a cheap handle, and
/// its elements never change. Operations submit tasks and return; a failure comes as TaskFailed from `gather`.
class TiledArray {
 public:
  /// No array. Using it throws ValueError.
  TiledArray() = default;

  bool has_value() const { return tiles_ != nullptr; }
  const Shape& shape() const;
  const Shape& tile_shape() const;
  /// The number of tiles along each axis.
  const Shape& grid_shape() const;
  DType dtype() const;
  int ndim() const;
  std::int64_t size() const;

  /// The last two axes swapped. No element moves.
  TiledArray T() const;
  /// Axis `i` is this array's axis `order[i]`. No element moves.
  TiledArray permute(const Axes& order) const;

  /// The elements chosen by an integer or a Slice for each leading axis, in tiles like these. Throws IndexError.
  template <class... Index>
  TiledArray operator()(Index... index) const {
    return subscript({detail::Subscript(index)...});
  }

  /// The same, for code that learns the number of subscripts as it runs.
  TiledArray subscript(const std::vector<detail::Subscript>& index) const;

  /// The same elements in other tiles.
  TiledArray retile(const Shape& tile) const;

  /// The same elements in another shape, of which one extent may be -1. As a rule all of them move.
  TiledArray reshape(const Shape& shape, const Shape& tile = auto_tiles) const;

  TiledArray astype(DType type) const;

  /// The tile at this position in the grid. Throws IndexError.
  Future tile(const Shape& index) const;

  /// Waits, and gives the whole array, or throws TaskFailed: the same on every rank.
  Array gather(Device device = cpu()) const;

 private:
  friend struct detail::Access;

  std::shared_ptr<const detail::Tiles> tiles_;
};

/// A copy of an array that every rank has. Each takes its own tiles, so nothing is sent.
TiledArray distribute(const Array& array, const Shape& tile = auto_tiles);

/// An array of the futures' values. Throws ShapeError unless there is one for each tile. A value of another shape or
/// type is a failure of its tile.
TiledArray from_tiles(const Shape& shape, const Shape& tile, DType type, std::vector<Future> row_major);

/// Where a tile lies in its array.
struct Block {
  Shape start;
  Shape shape;
};

/// An array whose tiles `make` gives, each in a task on the device that is to hold it.
TiledArray generate(const Shape& shape, DType type, std::function<Array(const Block&)> make,
                    const Shape& tile = auto_tiles);

// As for arrays, with each tile made in its place.
TiledArray zeros(const Shape& shape, DType type = f32, const Shape& tile = auto_tiles);
TiledArray ones(const Shape& shape, DType type = f32, const Shape& tile = auto_tiles);
TiledArray full(const Shape& shape, Scalar value, DType type = f32, const Shape& tile = auto_tiles);
TiledArray arange(std::int64_t stop, DType type = i64, const Shape& tile = auto_tiles);
TiledArray eye(std::int64_t n, DType type = f32, const Shape& tile = auto_tiles);

/// The numbers of `rng.uniform(shape, type)`, whatever the tiles and ranks. The stream moves on as it does there.
TiledArray uniform(Rng& rng, const Shape& shape, DType type = f32, const Shape& tile = auto_tiles);
/// Likewise those of `rng.normal(shape, type)`.
TiledArray normal(Rng& rng, const Shape& shape, DType type = f32, const Shape& tile = auto_tiles);

/// The array in an npy file that every rank can reach. Each has read its own tiles on return, unless they would fill
/// half of a device: those are read at each use, which fails if the file has changed. Throws FileError.
TiledArray load(const std::filesystem::path& path, const Shape& tile = auto_tiles);
/// The same for a dataset of an HDF5 file.
TiledArray load_hdf5(const std::filesystem::path& path, const std::string& dataset, const Shape& tile = auto_tiles);

/// Waits, and has each rank write its own tiles into one npy file. On FileError or TaskFailed, which every rank
/// throws, the old file stays whole.
void save(const std::filesystem::path& path, const TiledArray& array);
/// The same for a dataset of an HDF5 file, whose other datasets stay.
void save_hdf5(const std::filesystem::path& path, const std::string& dataset, const TiledArray& array);

namespace detail {

/// An array of `shape` as a block for each rank, and which of those this one is.
struct RankBlocks {
  Shape shape;
  std::vector<Block> blocks;
  int rank;
};

// For tiles/pencil.hpp.
Array own_block(const TiledArray& x, const RankBlocks& spread, Device device);
TiledArray from_blocks(const Array& own, const RankBlocks& spread, const Shape& tile);

}  // namespace detail

}  // namespace weft::tiles
