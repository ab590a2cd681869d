// What the factorisations and solves share.
#pragma once

#include <weft/tiles/operations.hpp>

#include "tiles/tiles.hpp"

namespace weft::tiles::detail {

/// The tiles of a matrix as the steps of an algorithm replace them. Each stays in its place.
class Workspace {
 public:
  Workspace(const char* operation, const TiledArray& start);

  const Future& at(std::int64_t row, std::int64_t column) const { return tiles_.at({row, column}); }
  const Tiles& tiles() const { return tiles_; }
  Place place(const Shape& index) const { return places_[position_in(tiles_.grid, index)]; }

  void set(const Shape& index, Future tile) { future(index) = std::move(tile); }

  /// Replaces a tile by what `body` makes of it and then `others`.
  void replace(const char* step, const Shape& index, std::vector<Future> others, Body body);

  /// Has `write` change a tile, which is its first input. That is a copy if the caller's array has it too.
  void update(const char* step, const Shape& index, std::vector<Future> others,
              std::function<void(const Arrays&)> write, Turn turn = Turn::in_order);

  /// Sets a tile to zeros that take no memory.
  void clear(const Shape& index);

  TiledArray result() && { return make_array(tiles_, tiles_.type, std::move(tiles_.futures)); }

 private:
  Future& future(const Shape& index) { return tiles_.futures[position_in(tiles_.grid, index)]; }

  const char* operation_;
  Tiles tiles_;
  std::vector<Place> places_;
};

template <class Matrix>
Matrix adjoint(const Matrix& x) {
  return is_complex(x.dtype()) ? conj(x).T() : x.T();
}

/// `a` in square tiles of `type`. Throws ShapeError unless it is one square matrix.
TiledArray square_matrix(const char* operation, const TiledArray& a, DType type);

inline TiledArray rounded(const TiledArray& x, DType type) { return conformed(x, x.tile_shape(), type); }

/// Throws ShapeError unless `a` is one matrix, and `b` a vector or a matrix with as many rows, or columns.
void check_right_side(const char* operation, const TiledArray& a, const TiledArray& b, bool right = false);

/// The triangular solve of matrices of one type whose tiles fit. Its tasks have the name `step`.
TiledArray substitute(const char* step, const Tiles& a, const TiledArray& b, const TriangularOptions& options);

}  // namespace weft::tiles::detail
