// A thread folds a tile, learns the total of the tiles before it, and scans it while it is still in the cache.
// Meanwhile it asks for its next tile, so that reading and writing overlap.
//
// Threads take their tiles by tickets, so each waits only for those that are running. The published totals form a
// binary indexed tree (Fenwick, 1994), which fixes the order of the sums and makes no long chain of waits.
#include "ops/reduce/board.hpp"
#include "ops/reduce/single_pass.hpp"
#include "schedule/subgroup.hpp"

namespace weft::ops {
namespace {

using Point = FusedCode::Point;

/// Two tiles of f64 take 256 KiB of a core's cache. The size decides the roundings, so it must not follow the threads.
constexpr std::int64_t tile_size = 16384;

/// In a kernel: the work on tiles.
struct Tiles {
  struct Tile {
    Point start;  // of its line
    Value number, begin, end;
  };

  Value add(const Value& a, const Value& b) const { return combine({a}, {b})[0]; }
  Point at(const Tile& tile, const Value& place) const { return tile.start.moved(code.fusion().rank() - 1, place); }
  Value lane() const { return local_id(code.index()); }

  /// Of a whole tile.
  Value total(const Tile& tile) const {
    Values totals(4, neutral);  // so that none waits for another
    loop(tile.begin, tile.end, 4 * lanes, [&](const Value& first) {
      for (std::size_t k = 0; k < totals.size(); ++k)
        totals[k] = add(totals[k], at(tile, first + lane() + static_cast<std::int64_t>(k) * lanes)[element]);
    });
    return fold_group(target, lanes, {add(add(totals[0], totals[1]), add(totals[2], totals[3]))}, combine)[0];
  }

  /// In one lane: publishes the tile's node, and gives the total of the line's tiles before it. Node k of a line covers
  /// its tiles from `k & (k + 1)` to k.
  Value exchange(const Board& board, const Value& first_node, const Value& tile, const Value& own) const {
    Value before = neutral, left = tile;
    const auto gather_down_to = [&](const Value& first) {
      while_([&] { return left > first; },
             [&] {
               before = add(board.await(first_node + left - 1), before);
               left &= left - 1;
             });
    };
    gather_down_to(tile & (tile + 1));
    board.publish(first_node + tile, add(before, own));
    gather_down_to(0);
    return before;
  }

  void scan(const Tile& tile, const Value& carried, const Tile& next, std::size_t output, ir::StoreHint hint) const {
    scan_line(target, lanes, 1,
              {[&](const Value& place) { return at(tile, place)[element]; },
               [&](const Value& place, const Value& total) { at(tile, place).store(output, total, hint); },
               [&](const Value& first) { at(next, first - tile.begin + next.begin).prefetch(lanes, 0); }, tile.begin,
               tile.end, neutral},
              carried, combine);
  }

  const Target& target;
  const FusedCode& code;
  Fusion::Use element;
  Combine combine;
  Value neutral;
  std::int64_t lanes;
};

}  // namespace

void scan_once_on_cpu(DeviceState& device, const array::Reducer& reducer, const Scalar& neutral, const Fusion& fusion,
                      Fusion::Use element, std::size_t output) {
  const Target& target = device.target;
  const DType type = element.type;
  const std::size_t axis = fusion.rank() - 1;
  Shape tiles = fusion.shape();
  tiles[axis] = ceil_div(tiles[axis], tile_size);
  const Array words = Board::blank(device, element_count(tiles), type);

  Launch launch(device, "scan_once");
  const ir::StoreHint hint = store_hint_by_lines(target, fusion, output);
  launch.depends_on(&reducer, element.step, type, output, hint);
  const FusedCode code(launch, fusion);
  const DType index = code.index();
  const FlatAxes axes(launch, tiles, first_axes(fusion.rank()), index);
  const BufferSlot board_slot = launch.buffer(array::for_reading(words), u64);
  const NumberSlot length = launch.integer(fusion.shape()[axis], index), count = launch.integer(axes.count(), index);
  const std::int64_t lanes = std::min<std::int64_t>(register_lanes(target, type), 16);

  launch.run(Extent::of_groups({std::min(axes.count(), target.cores), 1, 1}, lanes, fusion_work(fusion)), [&] {
    const auto combine = [&](const Values& a, const Values& b) { return reducer.combine(reducer, a, b); };
    const Tiles work{target, code, element, combine, trace::constant(neutral, type), lanes};
    const Board board(*board_slot, type);
    const auto take_ticket = [&] { return once(index, [&] { return board.take_ticket(); }); };
    const auto tile_of = [&](const Value& ticket) {
      Point start(code);
      axes.unravel(ticket, start.coordinates);
      const Value number = start.coordinates[axis], begin = number * tile_size;
      return Tiles::Tile{start, number, begin, begin + minimum(*length - begin, tile_size)};
    };
    Value ticket = take_ticket();
    while_([&] { return ticket < *count; },
           [&] {
             const Tiles::Tile tile = tile_of(ticket);
             Value own = work.neutral;
             if_(tile.end < *length, [&] { own = work.total(tile); });  // nobody needs that of a line's last
             const Value before =
                 once(type, [&] { return work.exchange(board, ticket - tile.number, tile.number, own); });
             ticket = take_ticket();
             work.scan(tile, before, tile_of(minimum(ticket, *count - 1)), output, hint);
           });
  });
}

}  // namespace weft::ops
