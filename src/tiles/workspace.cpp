#include "tiles/workspace.hpp"

#include <algorithm>
#include <weft/creation.hpp>
#include <weft/manipulation.hpp>

#include "tiles/text.hpp"

namespace weft::tiles::detail {

Workspace::Workspace(const char* operation, const TiledArray& start)
    : operation_(operation), tiles_(tiles_of(operation, start)) {
  const Dealer dealer(operation, tiles_.grid);
  for (const Shape& index : indices_of(tiles_.grid)) places_.push_back(dealer.place_beside(tiles_.at(index), index));
}

void Workspace::replace(const char* step, const Shape& index, std::vector<Future> others, Body body) {
  others.insert(others.begin(), std::move(future(index)));
  set(index,
      Engine::current(operation_)
          .submit({step, index, place(index), std::move(body), std::move(others), BodyKind::plain, Turn::urgent}));
}

void Workspace::update(const char* step, const Shape& index, std::vector<Future> others,
                       std::function<void(const Arrays&)> write, Turn turn) {
  others.insert(others.begin(), std::move(future(index)));
  Body body = [write = std::move(write)](const Arrays& in) {
    write(in);
    return in[0];
  };
  set(index, Engine::current(operation_)
                 .submit({step, index, place(index), std::move(body), std::move(others), BodyKind::plain, turn, true}));
}

void Workspace::clear(const Shape& index) {
  const auto body = [type = tiles_.type, shape = tiles_.block(index).shape](const Arrays&) {
    return broadcast_to(weft::zeros({}, type), shape);
  };
  set(index, Engine::current(operation_).submit({operation_, index, place(index), body}));
}

TiledArray square_matrix(const char* operation, const TiledArray& a, DType type) {
  const Tiles& tiles = operand_of(operation, a);
  if (a.ndim() != 2 || tiles.shape[0] != tiles.shape[1])
    refuse<ShapeError>(operation, "it needs one square matrix, and the shape is ", tiles.shape);
  const std::int64_t edge = std::ranges::min(tiles.tile);
  return conformed(a, {edge, edge}, type);
}

void check_right_side(const char* operation, const TiledArray& a, const TiledArray& b, bool right) {
  const Shape &a_shape = operand_of(operation, a).shape, &b_shape = operand_of(operation, b).shape;
  if (a.ndim() != 2 || b.ndim() < 1 || b.ndim() > 2 || a_shape[0] != (right ? b_shape.back() : b_shape[0])) {
    refuse<ShapeError>(operation, "shapes ", a_shape, " and ", b_shape, " do not fit: it needs one matrix, and a ",
                       "vector or a matrix with as many ", right ? "columns" : "rows");
  }
}

}  // namespace weft::tiles::detail
