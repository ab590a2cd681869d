// A tile's element `i`, counted row by row, goes to lane `i % lanes`, which keeps its share in private memory.
#include <map>

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {
namespace {

using ir::Op;
using ir::Tile;

std::int64_t share_of(const Tile& tile, std::int64_t rows) { return rows * tile.columns / Tile::lanes; }

/// Calls `body` with the place in the lane's share, the row and the column of each of its elements in these rows.
void for_each_element(const Tile& tile, const Value& lane, std::int64_t top, std::int64_t bottom,
                      FunctionRef<void(const Value&, const Value&, const Value&)> body) {
  for_(trace::constant(share_of(tile, top), i32), share_of(tile, bottom), [&](const Value& place) {
    const Value element = place * Tile::lanes + lane;
    body(place, trace::unguarded_quotient(element, tile.columns), trace::unguarded_remainder(element, tile.columns));
  });
}

void multiply(const Tile& tile, const trace::Memory& sums, const trace::Memory& factors,
              const std::array<Value, 2>& starts, const Value& lane) {
  const auto element = [&](std::size_t operand, const Value& row, const Value& column) {
    const bool turned = tile.is_by_columns(operand);
    return factors.load(starts[operand] + (turned ? column : row) * tile.pitch(operand) + (turned ? row : column))
        .astype(f32);
  };
  for_each_element(tile, lane, 0, tile.rows, [&](const Value& place, const Value& row, const Value& column) {
    Value sum = sums.load(place);
    for_(0, Tile::side, [&](const Value& k) { sum += element(0, row, k) * element(1, k, column); });
    sums.store(place, sum);
  });
}

}  // namespace

ir::Kernel lower_tiles(ir::Kernel kernel, const Target& target) {
  const auto goes = [&](const ir::Inst& inst) {
    return ir::is_on_tile(inst.op) && (target.is_simulated || !target.has_tiles(Tile::decode(inst.imm).factors));
  };
  if (!ir::any_inst(kernel, goes)) return kernel;
  std::map<int, trace::Memory> shares;
  return rewrite(kernel, [&](Rewriter& rewriter, ir::Id id) {
    const ir::Inst& inst = rewriter.source()[id];
    if (!goes(inst)) return false;
    rewriter.tracer().site = ir::hidden_site;
    const Tile tile = Tile::decode(inst.imm);
    if (!shares.contains(tile.number))
      shares.emplace(tile.number, trace::Memory::private_(share_of(tile, tile.rows), f32));
    const trace::Memory &sums = shares.at(tile.number), near(inst.memory, inst.type);
    const Value lane = item_in_group(kernel) & (Tile::lanes - 1);
    if (inst.op == Op::tile_clear) {
      for_(0, share_of(tile, tile.rows), [&](const Value& place) { sums.store(place, 0); });
    } else if (inst.op == Op::tile_multiply) {
      multiply(tile, sums, near, {rewriter[inst.args[0]], rewriter[inst.args[1]]}, lane);
    } else {
      const std::int64_t top = tile.detail * Tile::side;
      for_each_element(tile, lane, top, top + Tile::side,
                       [&](const Value& place, const Value& row, const Value& column) {
                         near.store(rewriter[inst.args[0]] + (row - top) * tile.pitch(0) + column, sums.load(place));
                       });
    }
    return true;
  });
}

}  // namespace weft::passes
