// Each group scans a tile, publishes its total, and waits for the totals of the tiles before it: Merrill and Garland,
// "Single-pass parallel prefix scan with decoupled look-back" (2016). There a group adds up whatever happens to be
// ready, so floats round differently from run to run. Here the totals form a tree, which fixes the order of the sums.
//
// Groups take their tiles by tickets, so a group waits only for those that have started.
#include "ops/reduce/single_pass.hpp"

#include "ops/reduce/board.hpp"
#include "schedule/subgroup.hpp"

namespace weft::ops {
namespace {

constexpr std::int64_t items = 256;

/// The consecutive elements that an item adds up: an odd number, so that the items' runs start in different banks.
std::int64_t run_of(DType type) { return itemsize(type) == 4 ? 15 : 9; }

/// In a kernel: a group's sums.
struct Sums {
  Value add(const Value& a, const Value& b) const { return combine({a}, {b})[0]; }

  struct Prefix {
    Value before, all;
  };
  /// The total of the items before this one, and of all.
  Prefix over_items(const Value& own) const {
    const std::int64_t lanes = std::min(target.max_subgroup, items);
    const Value lane = local_id() & (lanes - 1), subgroup = trace::unguarded_quotient(local_id(), lanes);
    const Value within = scan_subgroup(lanes, own, combine), previous = trace::shuffle(within, maximum(lane - 1, 0));
    const trace::Memory totals = trace::Memory::local(items / lanes, own.dtype());
    totals.store(subgroup, within, lane == lanes - 1);
    trace::group_barrier();
    Prefix prefix{neutral, neutral};
    for (std::int64_t k = 0; k < items / lanes; ++k) {
      prefix.before = where(subgroup == k, prefix.all, prefix.before);
      prefix.all = add(prefix.all, totals.load(k));
    }
    prefix.before = add(prefix.before, where(lane > 0, previous, neutral));
    return prefix;
  }

  /// In the first item, the total of the line's tiles before `tile`. The last child of a node publishes that before it
  /// waits for the level above, so no chain of waits is longer than the tree is high.
  Value over_tiles(const Board& board, const Values& level_starts, const Value& tile, const Value& own) const {
    const std::int64_t children = fan_out(target);
    Value node = tile, total = own, is_last = local_id() == 0, before = neutral;
    for (const Value& start : level_starts) {
      if_(is_last, [&] { board.publish(start + node, total); });
      const Value place = (node & (children - 1)).astype(i32);
      Value sibling = neutral;
      if_(local_id() < place, [&] { sibling = board.await(start + node - place + local_id()); });
      const Value earlier = fold_segments(target, children, items, {sibling}, combine)[0];
      before = add(earlier, before);
      total = add(earlier, total);
      is_last = is_last && place == children - 1;
      node = trace::unguarded_quotient(node, children);
    }
    return before;
  }

  static std::int64_t fan_out(const Target& target) { return std::min<std::int64_t>(target.max_subgroup, 32); }

  const Target& target;
  Combine combine;
  Value neutral;
};

}  // namespace

Candidate single_pass_candidate(const Target& target, const Fusion& fusion, std::size_t axis, DType type,
                                bool is_long) {
  const bool has_words = !is_complex(type) && itemsize(type) >= 4 && target.atomics_64;
  return {Schedule::single_pass_scan,
          (target.is_cpu || target.max_group >= items) && has_words && axis + 1 == fusion.rank(),
          is_long && (target.is_cpu || target.groups_progress)};
}

void scan_once_on_gpu(DeviceState& device, const array::Reducer& reducer, const Scalar& neutral, const Fusion& fusion,
                      Fusion::Use element, std::size_t output) {
  const DType type = element.type;
  const std::size_t axis = fusion.rank() - 1;
  const std::int64_t run = run_of(type), tile_size = items * run, children = Sums::fan_out(device.target);
  Shape tiles = fusion.shape();
  tiles[axis] = ceil_div(tiles[axis], tile_size);
  const std::int64_t lines = element_count(tiles) / tiles[axis];
  Shape starts;
  std::int64_t nodes = 0;  // of a line
  for (std::int64_t level = tiles[axis]; level > 1; level = ceil_div(level, children))
    starts.push_back(std::exchange(nodes, nodes + level));
  const Array words = Board::blank(device, lines * nodes, type);

  Launch launch(device, "scan_once");
  launch.depends_on(&reducer, element.step, type, output, starts.size());
  const FusedCode code(launch, fusion);
  const DType index = code.index();
  const FlatAxes axes(launch, tiles, first_axes(fusion.rank()), index);
  const Divisor by_tiles(launch, tiles[axis], index);
  const BufferSlot board_slot = launch.buffer(array::for_reading(words), u64);
  const NumberSlot length = launch.integer(fusion.shape()[axis], index), line_nodes = launch.integer(nodes, index);
  SmallVector<NumberSlot, 8> start_slots;
  for (const std::int64_t start : starts) start_slots.push_back(launch.integer(start, index));

  launch.run(Extent::of_groups({axes.count(), 1, 1}, items, fusion_work(fusion)), [&] {
    const auto combine = [&](const Values& a, const Values& b) { return reducer.combine(reducer, a, b); };
    const Sums sums{device.target, combine, trace::constant(neutral, type)};
    const Board board(*board_slot, type);
    const trace::Memory ticket = trace::Memory::local(1, index), carried = trace::Memory::local(1, type),
                        near = trace::Memory::local(tile_size, type);
    if_(local_id() == 0, [&] { ticket.store(0, board.take_ticket()); });
    trace::group_barrier();
    Value line = ticket.load(0);
    FusedCode::Point start(code);
    axes.unravel(line, start.coordinates);
    const Value tile = by_tiles.take_from(line), first = tile * tile_size;
    const Value count = minimum(*length - first, tile_size).astype(i32);

    // A cheap element is asked for before the others have come.
    const std::int64_t batch = fusion.is_costly() ? 1 : run;
    loop(local_id(), trace::constant(tile_size, i32), batch * items, [&](const Value& place) {
      Values loaded(static_cast<std::size_t>(batch), sums.neutral);
      const auto at = [&](std::size_t k) { return place + static_cast<std::int64_t>(k) * items; };
      for (std::size_t k = 0; k < loaded.size(); ++k)
        if_(at(k) < count, [&] { loaded[k] = start.moved(axis, first + at(k))[element]; });
      for (std::size_t k = 0; k < loaded.size(); ++k) near.store(at(k), loaded[k]);
    });
    trace::group_barrier();

    Values own{near.load(local_id() * run)};
    for (std::int64_t k = 1; k < run; ++k) own.push_back(sums.add(own.back(), near.load(local_id() * run + k)));
    const Sums::Prefix prefix = sums.over_items(own.back());
    Values level_starts;
    for (const NumberSlot& slot : start_slots) level_starts.push_back(line * *line_nodes + *slot);
    carried.store(0, sums.over_tiles(board, level_starts, tile, prefix.all), local_id() == 0);
    for (std::size_t k = 0; k < own.size(); ++k) near.store(local_id() * run + k, sums.add(prefix.before, own[k]));
    trace::group_barrier();

    const Value before = carried.load(0);
    loop(local_id(), count, items, [&](const Value& place) {
      start.moved(axis, first + place).store(output, sums.add(before, near.load(place)));
    });
  });
}

}  // namespace weft::ops
