// Scatter-add without atomics. A stable sort brings the updates of each place together as a run, and each element of
// the result then sums its own run. So that no run is long, aligned chunks that lie within one run are summed first,
// and chunks of those chunks, and so on: a run is then a few entries at each end of each level.
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/searching.hpp>
#include <weft/sorting.hpp>

#include "base/text.hpp"
#include "graph/primitive.hpp"
#include "ops/index/places.hpp"
#include "ops/index/put.hpp"
#include "ops/index/take.hpp"
#include "ops/index/tally.hpp"
#include "schedule/map.hpp"

namespace weft {
namespace {

using array::View;
using array::view_of;
using array::Walk;
using ops::BufferSlot;
using ops::Fusion;
using ops::Launch;
using ops::NumberSlot;
using Point = ops::FusedCode::Point;

/// A chunk has 2^5 entries. This fixes the order of the additions, so it is the same on every device.
constexpr int chunk_bits = 5;
constexpr std::int64_t chunk = std::int64_t{1} << chunk_bits;

/// What the last kernel takes. A device with fewer has the updates sorted before it, and `x` added after it.
constexpr int most_buffers = 6;

/// The narrowest type that holds `value`, since a sort's time goes by the width of its keys.
DType narrowest_for(std::int64_t value) {
  for (const DType type : {u8, u16, u32}) {
    if (fits(value, type)) return type;
  }
  return u64;
}

/// Every array in it is seen as [before the axis, along it, after it].
class Scatter {
 public:
  /// `keys` are the places, with `extent` for a bad one, which then belongs to no element's run.
  Scatter(const Array& updates, const Array& keys, const Shape& shape, DType type)
      : device_(view_of(updates).device()),
        shape_(shape),
        type_(type),
        count_(keys.size()),
        index_(std::max({array::index_type(view_of(updates)), array::index_type(element_count(shape), type),
                         array::index_type(2 * shape[1] + 2),
                         array::index_type(view_of(updates).layout.size(), accumulator_type(type))})),
        updates_(updates),
        keys_(keys),
        sums_(array::allocate("scatter_add", {shape[0], count_ / (chunk - 1), shape[2]}, accumulator_type(type),
                              device_)) {
    if (const ops::Tally tally(keys, shape[1] + 1); ops::is_chosen(tally.candidate())) {
      sort_by(tally);
    } else {
      order_ = argsort(keys, 0, index_);
    }
    if (!has_few_buffers() || !order_.has_value()) return;
    updates_ = take(updates_, order_, 1);
    keys_ = take(keys_, order_, 0);
    order_ = Array();
  }

  Array onto(const Array& x) const {
    const Array bounds = bounds_.has_value() ? bounds_ : find_runs();
    std::int64_t below = 0, first = 0;
    for (int bits = chunk_bits; count_ >> bits > 0; bits += chunk_bits) {
      sum_chunks(bits, below, first);
      below = std::exchange(first, first + (count_ >> bits));
    }
    if (!has_few_buffers()) return sum_runs(x, bounds, type_);
    return (x + sum_runs({}, bounds, sums_.dtype())).astype(type_);
  }

 private:
  /// How a kernel finds where a sorted update came from.
  class Order {
   public:
    Order(const Scatter& scatter, Launch& launch) {
      launch.depends_on(scatter.order_.has_value());
      if (scatter.order_.has_value()) slot_ = slot(launch, scatter.order_);
    }
    Value operator()(const Value& sorted) const { return slot_ ? (**slot_).load(sorted) : sorted; }

   private:
    std::optional<BufferSlot> slot_;
  };

  /// How a kernel over [before, any extent, after] reads the sorted updates and the chunks' sums in its own column.
  class Column {
   public:
    Column(const Scatter& scatter, Launch& launch, Fusion& fusion)
        : order_(scatter, launch),
          updates_(scatter.slot(launch, scatter.updates_)),
          sums_(scatter.slot(launch, scatter.sums_)),
          update_step_(launch.stride(view_of(scatter.updates_).layout.strides[1], scatter.index_)),
          sum_step_(launch.stride(scatter.shape_[2], scatter.index_)),
          update_start_(start_of(fusion, scatter.updates_)),
          sum_start_(start_of(fusion, scatter.sums_)),
          row_(fusion.add_stream({0, {0, 1, 0}}, nullptr, u8)) {}

    Value row(const Point& point) const { return point.offset(row_); }
    Value origin(const Value& sorted) const { return order_(sorted); }
    Value update(const Point& point, const Value& sorted) const {
      return (*updates_).load(point.offset(update_start_) + origin(sorted) * *update_step_).astype(sums_.type);
    }
    Value sum(const Point& point, const Value& entry) const {
      return (*sums_).load(point.offset(sum_start_) + entry * *sum_step_);
    }

   private:
    static std::size_t start_of(Fusion& fusion, const Array& array) {
      Walk walk = Walk::of(view_of(array).layout, 3);
      walk.strides[1] = 0;
      return fusion.add_stream(walk, nullptr, u8);
    }

    Order order_;
    BufferSlot updates_, sums_;
    NumberSlot update_step_, sum_step_;
    std::size_t update_start_, sum_start_, row_;
  };

  bool has_few_buffers() const { return device_.target.max_buffers < most_buffers; }

  /// Short updates are sorted here, since their sums would wait for each one that they gathered.
  void sort_by(const ops::Tally& tally) {
    constexpr std::int64_t least_row = 8;
    const bool are_numbers = updates_.size() == count_;
    const ops::Tally::Sorted sorted = tally.sort(are_numbers ? updates_.reshape({count_}) : Array(), index_);
    bounds_ = sorted.bounds;
    if (shape_[2] >= least_row) {
      order_ = sorted.payload;
      return;
    }
    updates_ = are_numbers ? sorted.payload.reshape(updates_.shape()) : take(updates_, sorted.payload, 1);
    keys_ = Array();
  }

  static BufferSlot slot(Launch& launch, const Array& array) {
    return launch.buffer(array::for_reading(array), array.dtype());
  }

  static std::size_t add_output(Fusion& fusion, const Array& array) {
    const View& view = view_of(array);
    return fusion.add_stream(Walk::of(view.layout, view.layout.rank()), view.storage.get(), view.type);
  }

  /// Where each place's run begins and ends among the sorted updates. The last run is that of the bad ones.
  Array find_runs() const {
    Array bounds = zeros({shape_[1] + 1, 2}, index_, keys_.device()).eval();
    Launch launch(device_, "scatter_runs");
    const BufferSlot keys = slot(launch, keys_), out = slot(launch, bounds);
    const Order order(*this, launch);
    const NumberSlot count = launch.integer(count_, index_);
    const Target& target = launch.target();
    const std::int64_t group = target.is_cpu ? ops::register_lanes(target, index_) : ops::group_size(target, 256);
    launch.run({{count_, 1, 1}, {group, 1, 1}, false, 4 * count_}, [&] {
      const auto key = [&](const Value& i) { return (*keys).load(order(i)).astype(index_); };
      const Value i = global_id(0, index_), own = key(i), last = *count - 1;
      (*out).store(2 * own, i, i == 0 || key(maximum(i - 1, 0)) != own);
      (*out).store(2 * own + 1, i + 1, i == last || key(minimum(i + 1, last)) != own);
    });
    return bounds;
  }

  /// The level whose entries each cover 2^bits updates. It starts at `first` among the sums, and the last at `below`.
  void sum_chunks(int bits, std::int64_t below, std::int64_t first) const {
    const Array level = sums_(all(), slice(first, first + (count_ >> bits)));
    Fusion fusion(level.shape());
    const std::size_t output = add_output(fusion, level);
    Launch launch(device_, "scatter_chunks");
    const bool lowest = bits == chunk_bits;
    launch.depends_on(lowest, keys_.has_value());
    const Column column(*this, launch, fusion);
    const BufferSlot keys = keys_.has_value() ? slot(launch, keys_) : BufferSlot();
    const NumberSlot span = launch.integer(std::int64_t{1} << bits, index_), lower = launch.integer(below, index_);
    const auto add_up = [&](Point& point) {
      const Value row = column.row(point);
      const auto key = [&](const Value& sorted) { return (*keys).load(column.origin(sorted)); };
      Value total = trace::constant(std::complex(-0.0, -0.0), sums_.dtype());
      // No run will ask for a chunk that it does not fill.
      if_(keys_.has_value() ? key(row * *span) == key(row * *span + *span - 1) : Value(true), [&] {
        ops::loop(row * chunk, row * chunk + chunk, 1,
                  [&](const Value& i) { total += lowest ? column.update(point, i) : column.sum(point, *lower + i); });
      });
      return total;
    };
    ops::run_map(launch, fusion, output, add_up, index_, chunk);
  }

  /// Added to `x`, if there is one.
  Array sum_runs(const Array& x, const Array& bounds, DType type) const {
    Array result = array::allocate("scatter_add", shape_, type, device_);
    Fusion fusion(shape_);
    Fusion::Use old{0, sums_.dtype()};
    if (x.has_value())
      fusion.plan(device_, {.reserved_buffers = most_buffers - 1}, [&] { old.step = fusion.add(view_of(x)); });
    const std::size_t output = add_output(fusion, result);
    Launch launch(device_, "scatter_add");
    launch.depends_on(old.step, x.has_value());
    const Column column(*this, launch, fusion);
    const BufferSlot runs = slot(launch, bounds);
    const NumberSlot count = launch.integer(count_, index_);
    const auto add_up = [&](Point& point) {
      Value total = trace::constant(std::complex(-0.0, -0.0), old.type);
      Value begin = (*runs).load(2 * column.row(point)), end = (*runs).load(2 * column.row(point) + 1);
      // Adds the entries that fill no whole chunk, and leaves the whole chunks as the range on the next level.
      const auto add_ends = [&](FunctionRef<Value(const Value&)> entry) {
        const Value head = minimum((begin + (chunk - 1)) & -chunk, end), tail = maximum(end & -chunk, head);
        ops::loop(begin, head, 1, [&](const Value& i) { total += entry(i); });
        ops::loop(tail, end, 1, [&](const Value& i) { total += entry(i); });
        begin = head >> chunk_bits;
        end = tail >> chunk_bits;
      };
      add_ends([&](const Value& i) { return column.update(point, i); });
      Value first = trace::constant(0, index_), entries = *count >> chunk_bits;
      while_([&] { return begin < end; },
             [&] {
               add_ends([&](const Value& i) { return column.sum(point, first + i); });
               first += entries;
               entries >>= chunk_bits;
             });
      return x.has_value() ? point[old] + total : total;
    };
    ops::run_map(launch, fusion, output, add_up, index_, ceil_div(count_, shape_[1]));
    return result;
  }

  runtime::DeviceState& device_;
  Shape shape_;
  DType type_;
  std::int64_t count_;
  DType index_;
  /// The updates and the keys are either sorted or reached through `order_`. Sorted updates may lack their keys.
  Array updates_, keys_, order_, bounds_, sums_;
};

/// The shape that `take` would give.
Shape taken_shape(const graph::Call& call) {
  return ops::taken_shape(call.view(0).shape(), call.view(1).shape(), static_cast<std::size_t>(call.attributes.axis()));
}

graph::Forms infer(const graph::Call& call) {
  const View &target = call.view(0), &picks = call.view(1), &added = call.view(2);
  const DType type = result_type(target.type, added.type);
  const Shape taken = taken_shape(call);
  check_shape(call.name(), taken, type);
  if (!broadcasts_to(added.shape(), taken)) {
    fail<ShapeError>(call.name(), ": updates of shape ", added.shape(), " do not broadcast to ", taken,
                     ", which indices of shape ", picks.shape(), " take from axis ", call.attributes.axis(), " of ",
                     target.shape());
  }
  return {{target.shape(), type, &target.device()}};
}

/// Looking at every place's run would cost far more than these few updates do. So they are added to a copy of the
/// places that they name, which is then written back. Their sorted order is the same, and so are the sums' bits.
Array scatter_few(const Array& x, const Array& updates, const Array& keys, DType type) {
  const Shape shape = x.shape();
  const std::int64_t extent = shape[1], count = keys.size();
  const DType index = array::index_type(extent);
  const Array sorted = sort(keys), named = sorted.astype(index);
  const auto first_among_sorted = [&](const Array& each) { return searchsorted(sorted, each, Side::left, {}, index); };
  const Array sums = Scatter(updates, first_among_sorted(keys), {shape[0], count, shape[2]}, type)
                         .onto(take(x, minimum(named, extent - 1), 1));
  const Array is_first = first_among_sorted(sorted) == arange(count, index, x.device()), result = x.astype(type);
  ops::put(result, 1, 1, where(is_first, named, extent), sums, ops::Places::distinct);
  return result;
}

Array add_at(const graph::Call& call) {
  const Array &x = call.inputs[0], &indices = call.inputs[1], &updates = call.inputs[2];
  const auto& [whole, type, device] = call.results[0];
  const int along = call.attributes.axis();
  const Shape taken = taken_shape(call);
  if (element_count(taken) == 0) return x.astype(type);
  const std::int64_t extent = whole[along], before = element_count(Shape(whole.begin(), whole.begin() + along)),
                     after = element_count(Shape(whole.begin() + along + 1, whole.end()));

  const runtime::Lock lock = device->lock();
  const Array keys = ops::checked_places("scatter_add: along axis " + std::to_string(along), indices, extent,
                                         narrowest_for(extent), extent);
  if (extent == 0) return x.astype(type);
  const Shape shape{before, extent, after};
  const Array rows = broadcast_to(updates, taken).reshape({before, keys.size(), after}).eval();
  if (const ops::Tally tally(keys.reshape({-1}), extent + 1);
      is_integer(type) && before * after == 1 && ops::is_chosen(tally.candidate())) {
    return (x.astype(type) + tally.totals(rows.reshape({-1}), type)(slice(0, extent)).reshape(whole)).eval();
  }
  constexpr std::int64_t least_places_per_update = 8, least_extent = 1 << 12, most_per_place = 16;
  if (extent >= std::max(least_places_per_update * keys.size(), least_extent) && before * after <= most_per_place)
    return scatter_few(x.reshape(shape), rows, keys.reshape({-1}), type).reshape(whole);
  return Scatter(rows, keys.reshape({-1}), shape, type).onto(x.reshape(shape)).reshape(whole);
}

array::Arrays batch(const graph::Batched& batch) {
  const int axis = batch.call.attributes.axis();
  const Shape taken = taken_shape(batch.call);
  const Array updates = broadcast_to(batch.aligned(2, taken.size()), batch.with_batch(taken));
  if (!batch.is_batched[1]) return {scatter_add(batch.spread(0), batch.inputs[1], updates, axis + 1)};
  const ops::MergedBatch merged("scatter_add", batch, static_cast<std::size_t>(axis));
  Shape apart = batch.call.view(0).shape();
  apart.insert(apart.begin() + axis, batch.size);
  return {moveaxis(scatter_add(merged.table, merged.places, moveaxis(updates, 0, axis), axis).reshape(apart), axis, 0)};
}

/// Its number is the axis.
const graph::Primitive scatter_add_primitive({
    .name = "scatter_add",
    .infer = infer,
    .run = [](graph::Call& call) { return graph::only(add_at(call)); },
    .jvp =
        [](const graph::Forward& forward) {
          const array::Arrays& tangents = forward.tangents;
          if (!tangents[2].has_value()) return array::Arrays{tangents[0]};
          const Array start = tangents[0].has_value() ? tangents[0] : zeros_like(forward.outputs[0]);
          return array::Arrays{scatter_add(start, forward.call.inputs[1], tangents[2], forward.call.attributes.axis())};
        },
    .vjp =
        [](const graph::Backward& back) {
          const Array& g = back.cotangents[0];
          return array::Arrays{g, Array(), back.wanted[2] ? take(g, back.inputs[1], back.attributes.axis()) : Array()};
        },
    .batch = batch,
    .needs = [](const graph::Call& /*call*/,
                const std::vector<bool>& wanted) { return graph::Needs{wanted, {false, true, false}, false}; },
    .traits = {.replays = true, .checks = true},
});

}  // namespace

Array scatter_add(const Array& x, const Array& indices, const Array& updates, int axis) {
  constexpr std::string_view name = "scatter_add";
  const View& target = view_of(x, name);
  ops::check_indices(name, target.device(), view_of(indices, name));
  array::check_device(name, target.device(), view_of(updates, name));
  const std::size_t along = check_axis(name, axis, target.layout.rank());
  return graph::apply_one(scatter_add_primitive, {{static_cast<std::int64_t>(along)}}, {x, indices, updates});
}

}  // namespace weft
