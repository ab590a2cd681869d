#include "trace/tile.hpp"

#include "trace/tracer.hpp"

namespace weft::trace {
namespace {

using ir::Tile;

std::uint8_t in_units(std::int64_t value, std::int64_t unit) {
  if (value % unit != 0 || value / unit > 255)
    internal_error(cat("a tile cannot have the extent or the pitch ", value));
  return static_cast<std::uint8_t>(value / unit);
}

void add(ir::Op op, const Tile& tile, const Memory& memory, std::initializer_list<Value> starts) {
  Tracer& tracer = Tracer::current();
  ir::Inst inst{op, memory.dtype(), {}, tile.encode(), memory.id()};
  for (const Value& start : starts) inst.args.push_back(tracer.as(start, i32));
  tracer.add(std::move(inst));
}

}  // namespace

MatrixTile::MatrixTile(int number, std::int64_t rows, std::int64_t columns, DType factors)
    : tile_{in_units(number, 1), in_units(rows, 1), in_units(columns, 1), factors} {}

void MatrixTile::clear() const { emit(ir::Op::tile_clear, boolean, {}, tile_.encode()); }

void MatrixTile::add_product(const Memory& memory, const TileOperand& left, const TileOperand& right,
                             std::int64_t depth) const {
  Tile tile = tile_;
  tile.detail = (left.is_by_columns ? 1 : 0) | (right.is_by_columns ? 2 : 0);
  tile.pitches = {in_units(left.pitch, Tile::pitch_unit), in_units(right.pitch, Tile::pitch_unit)};
  for (std::int64_t k = 0; k < depth; k += Tile::side) {
    add(ir::Op::tile_multiply, tile, memory,
        {left.start + k * (left.is_by_columns ? left.pitch : 1),
         right.start + k * (right.is_by_columns ? 1 : right.pitch)});
  }
}

void MatrixTile::store(std::int64_t strip, const Memory& memory, const Value& start, std::int64_t pitch) const {
  Tile tile = tile_;
  tile.detail = in_units(strip, 1);
  tile.pitches[0] = in_units(pitch, Tile::pitch_unit);
  add(ir::Op::tile_store, tile, {memory.id(), f32}, {start});
}

}  // namespace weft::trace
