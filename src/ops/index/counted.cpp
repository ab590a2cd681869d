#include "ops/index/counted.hpp"

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/searching.hpp>

#include "array/listener.hpp"
#include "ops/index/put.hpp"
#include "schedule/indexing.hpp"

namespace weft::ops {
namespace {

using array::view_of;

/// Each chunk of the vector is counted, and then one item walks it until it has found them all. To need no branch, it
/// notes every place, and moves on from those that are true.
Array true_places_in_chunks(const Array& mask, DType index) {
  constexpr std::int64_t chunk = 128;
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

Array true_places(const Array& mask) {
  const DType index = array::index_type(mask.size());
  if (mask.size() == 0) return zeros({0}, index, mask.device());

  array::note_host_read(mask);
  const array::Pause pause;
  const Array flat = mask.reshape({-1}).eval();
  if (view_of(flat).device().target.is_cpu) return true_places_in_chunks(flat, index);
  const Array through = cumulative_sum(flat, 0, index);
  const auto count = through(-1).item<std::int64_t>();
  return placed(count, where(flat, through - 1, count), arange(flat.size(), index, mask.device()));
}

Array run_numbers(const Array& ends, std::int64_t total) {
  runtime::DeviceState& device = view_of(ends).device();
  const DType index = ends.dtype();
  if (!device.target.is_cpu) return searchsorted(ends, arange(total, index, ends.device()), Side::right, {}, index);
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
