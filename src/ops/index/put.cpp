#include "ops/index/put.hpp"

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/sorting.hpp>

#include "graph/primitive.hpp"
#include "schedule/rows.hpp"

namespace weft::ops {

using array::Layout;
using array::view_of;

namespace {

/// A CPU writes rows of at least `least_row` elements as vectors, and a packet takes a `strip` of one.
constexpr std::int64_t least_row = 8, strip = 1024;

/// The elements that go to one place, in the axes from `first` on.
std::int64_t row_length(const array::View& view, std::size_t first) {
  return element_count(Shape(view.shape().begin() + first, view.shape().end()));
}

/// With `in_order` one work item makes all the writes to an element, so places may be repeated.
void write(const Array& target, std::size_t first, std::size_t count, const Array& places, const Array& values,
           bool in_order) {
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
  // A CPU's packet writes a row as vectors. In order, each packet takes its own columns of all the rows.
  const std::size_t last = fusion.rank() - 1;
  const std::int64_t width = fusion.shape()[last];
  const bool by_rows = device.target.is_cpu && row_length(view, first + count) > 1 && width >= least_row;
  const FlatAxes counted(launch, fusion.shape(), first_axes(by_rows ? last : last + 1), index);
  const std::int64_t group = !device.target.is_cpu  ? group_size(device.target, 256)
                             : in_order && !by_rows ? 1
                                                    : fusion_lanes(device.target, fusion);
  const std::int64_t items = counted.count();
  const NumberSlot end = launch.integer(items, index), columns = launch.integer(width, index);
  launch.depends_on(place, value, by_rows, in_order);
  const auto write_at = [&](FusedCode::Point point) {
    const Value at = point[place];
    Values coordinates(chosen.rank());
    chosen_axes.unravel(at.astype(index), coordinates);
    if_(at < *extent, [&] { (*out).store(point.offset(start) + chosen_walk.at(coordinates), point[value]); });
  };
  const auto write_item = [&](const Value& item) {
    FusedCode::Point point(code);
    counted.unravel(item, point.coordinates);
    if (!by_rows) return write_at(point);
    const Value left = group_id(0, index) * strip, right = minimum(left + strip, *columns);
    RowSweep(device.target, code, point, last, {group}, left, right).for_each(write_at);
  };
  const Extent grid = by_rows
                          ? Extent::of_groups({ceil_div(width, strip), in_order ? 1 : items, 1}, group, starts.size())
                          : Extent{{in_order ? 1 : items, 1, 1}, {group, 1, 1}};
  launch.run(grid, [&] {
    if (in_order) {
      loop(trace::constant(0, index), *end, 1, write_item);
    } else {
      write_item(by_rows ? group_id(1, index) : global_id(index));
    }
  });
}

/// The first axis, the number of axes and a Places, which are the primitive's numbers.
struct Where {
  explicit Where(const graph::Call& call)
      : first(static_cast<std::size_t>(call.attributes.numbers[0])),
        count(static_cast<std::size_t>(call.attributes.numbers[1])),
        may_repeat(static_cast<Places>(call.attributes.numbers[2]) == Places::may_repeat),
        chosen(call.view(0).shape().begin() + first, call.view(0).shape().begin() + first + count) {}

  /// `places` with each that comes again later moved out of the axes.
  Array distinct(const Array& places) const {
    if (!may_repeat) return places;
    const std::int64_t nowhere = element_count(chosen);
    const Array flat = places.reshape({-1}), order = argsort(flat, 0, array::index_type(flat.size()));
    const Array sorted = take(flat, order, 0);
    const Array next = concat({sorted(slice(1, none)), full({1}, nowhere, sorted.dtype(), sorted.device())});
    return placed(flat.size(), order, where(sorted == next, nowhere, sorted)).reshape(places.shape());
  }

  std::size_t first, count;
  bool may_repeat;
  Shape chosen;
};

array::Arrays run(graph::Call& call) {
  const Where at(call);
  const Array &places = call.inputs[1], &values = call.inputs[2];
  // One core writes so many elements for each place sooner than it could sort the places.
  const std::int64_t most = row_length(call.view(0), at.first + at.count) >= least_row ? 256 : 16;
  const bool in_order = at.may_repeat && call.view(0).device().target.is_cpu && values.size() <= most * places.size();
  write(call.inputs[0], at.first, at.count, in_order ? places : at.distinct(places), values, in_order);
  return {};
}

/// Each element looks up the value that is meant for it.
array::Arrays expand(const graph::Call& call) {
  const Where at(call);
  const Array &target = call.inputs[0], flat = at.distinct(call.inputs[1]).reshape({-1});
  const std::int64_t count = flat.size(), extent = element_count(at.chosen);
  if (count == 0 || target.size() == 0) return {};
  const DType index = array::index_type(count);
  const Array numbers = arange(1, count + 1, 1, index, target.device());
  const Array source =
      scatter_add(zeros({extent + 1}, index, target.device()), minimum(flat, extent), numbers, 0)(slice(0, extent));
  Shape taken = target.shape(), spread = at.chosen;
  spread.resize(taken.size() - at.first, 1);
  taken.erase(taken.begin() + at.first, taken.begin() + at.first + at.count);
  Shape merged = taken;
  merged.insert(merged.begin() + at.first, count);
  taken.insert(taken.begin() + at.first, call.view(1).shape().begin(), call.view(1).shape().end());
  const Array rows = broadcast_to(call.inputs[2], taken).reshape(merged);
  const Array found = take(rows, maximum(source - 1, 0).reshape(at.chosen), static_cast<int>(at.first));
  target.assign(where(source.reshape(spread) > 0, found, target));
  return {};
}

const graph::Primitive put_primitive({
    .name = "put",
    .infer = [](const graph::Call& /*call*/) { return graph::Forms(); },
    .run = run,
    .expand = expand,
    .writes = graph::first_input,
    .traits = {.replays = true},
});

}  // namespace

void put(const Array& target, std::size_t first, std::size_t count, const Array& places, const Array& values,
         Places kind) {
  array::check_writable("assign", view_of(target));
  graph::apply(put_primitive,
               {{static_cast<std::int64_t>(first), static_cast<std::int64_t>(count), static_cast<std::int64_t>(kind)}},
               {target, places, values});
}

Array placed(std::int64_t size, const Array& places, const Array& values) {
  Array result = empty({size}, values.dtype(), values.device());
  put(result, 0, 1, places, values, Places::distinct);
  return result;
}

}  // namespace weft::ops
