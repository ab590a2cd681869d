#include "ops/index/tally.hpp"

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "array/storage.hpp"

namespace weft::ops {
namespace {

using array::view_of;

/// Fewer keys than this do not repay a core's part, or the work on the tables.
constexpr std::int64_t least_tile = 1 << 13;

/// So many spare entries keep two tables from sharing a cache line.
constexpr std::int64_t gap = 64;

}  // namespace

Tally::Tally(const Array& keys, std::int64_t values)
    : keys_(keys),
      device_(view_of(keys).device()),
      values_(values),
      pitch_(values + gap),
      tiles_(std::clamp<std::int64_t>(keys.size() / std::max(values, least_tile), 1,
                                      std::max<std::int64_t>(device_.target.cores, 1))) {}

Candidate Tally::candidate() const {
  // A larger table leaves the caches. Where few tiles would fill one, a radix sort keeps more cores busy.
  constexpr std::int64_t most_values = 1 << 21, most_idle_cores = 4;
  const std::int64_t count = keys_.size(), busy = std::min<std::int64_t>(device_.target.cores, count / least_tile);
  return {Schedule::scatter_by_tally, device_.target.is_cpu,
          count >= least_tile && values_ <= std::min(2 * count, most_values) && most_idle_cores * tiles_ >= busy};
}

Array Tally::totals(const Array& terms, DType type) const { return sum(tables_of(terms, type), 0, false, type); }

Tally::Sorted Tally::sort(const Array& payload, DType index) const {
  const Array counts = tables_of(broadcast_to(ones({}, index, keys_.device()), keys_.shape()), index);
  const Array lengths = sum(counts, 0, false, index).eval(), ends = cumulative_sum(lengths, 0, index);
  const Array next = array::allocate("scatter_add", {tiles_, pitch_}, index, device_);
  next(all(), slice(0, values_)).assign(ends - lengths + cumulative_sum(counts, 0, index) - counts);
  const DType type = payload.has_value() ? payload.dtype() : index;
  const Array moved = array::allocate("scatter_add", keys_.shape(), type, device_);
  Launch launch(device_, "tally_move");
  const BufferSlot places = launch.buffer(array::for_reading(next), index),
                   out = launch.buffer(array::for_reading(moved), type);
  for_each_key(launch, payload, [&](const Value& entry, const Value& term) {
    const Value place = (*places).load(entry);
    (*places).store(entry, place + 1);
    (*out).store(place, term);
    (*out).prefetch(place + 64 / itemsize(type), 1);  // the processor cannot follow so many runs
  });
  return {moved, stack({ends - lengths, ends}, 1).eval()};
}

Array Tally::tables_of(const Array& terms, DType type) const {
  const Array tables = zeros({tiles_, pitch_}, type, keys_.device()).eval();
  Launch launch(device_, "tally");
  const BufferSlot sums = launch.buffer(array::for_reading(tables), type);
  for_each_key(launch, terms, [&](const Value& entry, const Value& term) {
    (*sums).store(entry, (*sums).load(entry) + term.astype(type));
  });
  return tables(all(), slice(0, values_));
}

void Tally::for_each_key(Launch& launch, const Array& terms, Visit visit) const {
  const array::View& view = view_of(terms.has_value() ? terms : keys_);
  const std::int64_t count = keys_.size();
  const DType index = std::max(
      {array::index_type(view), array::index_type(2 * count, view.type), array::index_type(tiles_ * pitch_, i64)});
  launch.depends_on(terms.has_value());
  const BufferSlot keys = launch.buffer(array::for_reading(keys_), keys_.dtype());
  const BufferSlot given = terms.has_value() ? launch.buffer(array::for_reading(terms), view.type) : BufferSlot();
  const WalkSlots walk(launch, array::Walk::of(view.layout, 1), 1, index);
  const NumberSlot size = launch.integer(count, index), tile = launch.integer(ceil_div(count, tiles_), index),
                   pitch = launch.integer(pitch_, index);
  constexpr std::int64_t cost = 4;  // of a key, in elements of vectors
  launch.run(Extent::of_groups({tiles_, 1, 1}, 1, cost * count), [&] {
    const Value own = group_id(0, index), first = own * *tile, table = own * *pitch;
    loop(first, minimum(first + *tile, *size), 1, [&](const Value& i) {
      visit(table + (*keys).load(i).astype(index), terms.has_value() ? (*given).load(walk.at({i})) : i);
    });
  });
}

}  // namespace weft::ops
