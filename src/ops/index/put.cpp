#include "ops/index/put.hpp"

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/searching.hpp>

#include "array/record.hpp"
#include "schedule/fused_code.hpp"

namespace weft::ops {

using array::Layout;
using array::view_of;

namespace {

/// Each chunk of the vector is counted, and then one item walks it until it has found them all. To need no branch, it
/// notes every place, and moves on from those that are true.
Array true_places_in_chunks(const Array& mask, DType index) {
  constexpr std::int64_t chunk = 4096;
  const array::View& view = view_of(mask);
  const std::int64_t chunks = ceil_div(mask.size(), chunk), whole = (chunks - 1) * chunk;
  const Array counts = concat({sum(mask(slice(0, whole)).reshape({chunks - 1, chunk}), 1, false, index),
                               sum(mask(slice(whole, none)), 0, true, index)});
  const Array ends = cumulative_sum(counts, 0, index);
  Array result = array::allocate("index", {ends(-1).item<std::int64_t>()}, index, view.device());

  const runtime::Lock lock = view.device().lock();
  Launch launch(view.device(), "true_places");
  const DType wide = std::max(index, array::index_type(view));
  const BufferSlot flags = launch.buffer(array::for_reading(mask), boolean),
                   totals = launch.buffer(array::for_reading(ends), index),
                   out = launch.buffer(array::for_reading(result), index);
  const WalkSlots walk(launch, array::Walk::of(view.layout, 1), 1, wide);
  launch.run(Extent::of_groups({chunks, 1, 1}, 1, mask.size()), [&] {
    const Value own = group_id(0, wide), end = (*totals).load(own);
    Value next = (*totals).load(own - 1, own > 0), place = own * chunk;
    while_([&] { return next < end; },
           [&] {
             (*out).store(next, place);
             next += (*flags).load(walk.at({place})).astype(index);
             place += 1;
           });
  });
  return result;
}

}  // namespace

void put(const Array& target, std::size_t first, std::size_t count, const Array& places, const Array& values,
         Writes writes) {
  const array::View& view = view_of(target);
  runtime::DeviceState& device = view.device();
  const runtime::Lock lock = device.lock();
  const runtime::Block elements = array::for_writing("assign", target);

  // `chosen` is the axes that the places count, and `starts` where they begin for each point of the values' shape.
  const auto part = [&](const Shape& whole) { return Shape(whole.begin() + first, whole.begin() + first + count); };
  const Layout chosen = Layout{part(view.shape()), part(view.layout.strides)}.merged();
  const Shape picks = places.shape();
  Layout starts = view.layout;
  starts.shape.erase(starts.shape.begin() + first, starts.shape.begin() + first + count);
  starts.strides.erase(starts.strides.begin() + first, starts.strides.begin() + first + count);
  starts.shape.insert(starts.shape.begin() + first, picks.begin(), picks.end());
  for (std::size_t i = 0; i < picks.size(); ++i) starts.strides.insert(starts.strides.begin() + first, 0);
  if (starts.size() == 0 || view.layout.size() == 0) return;
  Shape spread = picks;
  spread.resize(starts.rank() - first, 1);
  const Array where_to = places.reshape(spread);
  const Array source = array::may_overlap(view_of(values), view) ? values.copy().eval() : values;

  Fusion fusion(starts.shape);
  Fusion::StepId place = 0, value = 0;
  fusion.plan(device, {}, [&] {
    place = fusion.add(view_of(where_to));
    value = fusion.add(view_of(source));
  });
  const std::size_t start = fusion.add_stream(array::Walk::of(starts, starts.rank()), nullptr, view.type);
  fusion.simplify_axes(fusion.add_stream(array::Walk::row_major(starts.shape), nullptr, u8));

  Launch launch(device, "put");
  const FusedCode code(launch, fusion, array::index_type(view));
  const DType index = code.index();
  const BufferSlot out = launch.buffer(elements, view.type);
  const NumberSlot extent = launch.integer(chosen.size(), index);
  const FlatAxes chosen_axes(launch, chosen.shape, first_axes(chosen.rank()), index);
  const WalkSlots chosen_walk(launch, array::Walk::of(chosen, chosen.rank()), chosen.rank(), index);
  // With its lanes along one line, a CPU writes a row as vectors.
  const std::size_t last = fusion.rank() - 1;
  const bool in_order = writes == Writes::in_order,
             by_lines = !in_order && device.target.is_cpu && fusion.shape()[last] >= 8;
  const FlatAxes counted(launch, fusion.shape(), first_axes(by_lines ? last : last + 1), index);
  const std::int64_t group =
      device.target.is_cpu ? fusion_lanes(device.target, fusion) : group_size(device.target, 256);
  const NumberSlot items = launch.integer(counted.count(), index);
  launch.depends_on(place, value, by_lines, in_order);
  Extent grid{{in_order ? 1 : counted.count(), 1, 1}, {in_order ? 1 : group, 1, 1}};
  if (by_lines) grid.items = {fusion.shape()[last], counted.count(), 1};
  const auto write = [&](const Value& item) {
    FusedCode::Point point(code);
    counted.unravel(item, point.coordinates);
    if (by_lines) point.coordinates[last] = global_id(index);
    const Value at = point[place];
    Values coordinates(chosen.rank());
    chosen_axes.unravel(at.astype(index), coordinates);
    (*out).store(point.offset(start) + chosen_walk.at(coordinates), point[value], at < *extent);
  };
  launch.run(grid, [&] {
    if (in_order) {
      loop(trace::constant(0, index), *items, 1, write);
    } else {
      write(by_lines ? group_id(1, index) : global_id(index));
    }
  });
}

Array placed(std::int64_t size, const Array& places, const Array& values) {
  if (array::is_recorded(places, values))
    return array::record({"index", {places, values}}, [&] { return placed(size, places, values); });
  const array::Pause pause;  // filling a new array is no effect
  Array result = empty({size}, values.dtype(), values.device());
  put(result, 0, 1, places, values);
  return result;
}

Array true_places(const Array& mask) {
  const DType index = array::index_type(mask.size());
  if (mask.size() == 0) return zeros({0}, index, mask.device());

  const Array flat = mask.reshape({-1}).eval();
  if (view_of(flat).device().target.is_cpu && !array::is_recorded(flat)) return true_places_in_chunks(flat, index);
  const Array through = cumulative_sum(flat, 0, index);
  const auto count = through(-1).item<std::int64_t>();
  return placed(count, where(flat, through - 1, count), arange(flat.size(), index, mask.device()));
}

Array run_numbers(const Array& ends, std::int64_t total) {
  runtime::DeviceState& device = view_of(ends).device();
  const DType index = ends.dtype();
  if (!device.target.is_cpu || array::is_recorded(ends))
    return searchsorted(ends, arange(total, index, ends.device()), Side::right, {}, index);
  // A CPU has few items to keep busy, so each can fill a run however long.
  Array result = array::allocate("repeat", {total}, index, device);
  const runtime::Lock lock = device.lock();
  Launch launch(device, "run_numbers");
  const BufferSlot totals = launch.buffer(array::for_reading(ends), index),
                   out = launch.buffer(array::for_reading(result), index);
  launch.run(Extent::of_groups({ends.size(), 1, 1}, 1, ends.size() + total), [&] {
    const Value own = group_id(0, index);
    loop((*totals).load(own - 1, own > 0), (*totals).load(own), 1,
         [&](const Value& place) { (*out).store(place, own); });
  });
  return result;
}

}  // namespace weft::ops
