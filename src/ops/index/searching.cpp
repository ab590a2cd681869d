#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/searching.hpp>
#include <weft/type_info.hpp>

#include "base/text.hpp"
#include "ops/index/counted.hpp"
#include "ops/index/places.hpp"
#include "ops/sort/sort.hpp"
#include "schedule/map.hpp"
#include "trace/primitive.hpp"

namespace weft {
namespace {

using array::View;
using array::view_of;

/// Whether an element of the sorted vector comes before the place of `value`.
Value precedes(const Value& element, const Value& value, Side side) {
  if (element.dtype() != value.dtype())
    return (side == Side::left ? element < value : element <= value) || isnan(value);
  const Values key = ops::sort_key(value), other = ops::sort_key(element);
  Value before(side == Side::right, boolean);
  for (std::size_t k = 0; k < key.size(); ++k) before = other[k] < key[k] || (other[k] == key[k] && before);
  return before;
}

Array search(const graph::Call& call) {
  const Array& sorted = call.inputs[0];
  const auto side = static_cast<Side>(call.attributes.numbers[0]);
  const DType type = call.attributes.type;
  const View &line = call.view(0), &sought = call.view(1);
  runtime::DeviceState& device = line.device();
  Array result = array::allocate("searchsorted", sought.shape(), type, device);
  if (result.size() == 0) return result;

  const runtime::Lock lock = device.lock();
  const runtime::Block elements = array::for_reading(sorted);
  ops::Fusion fusion(sought.shape());
  ops::Fusion::StepId value = 0;
  fusion.plan(device, {.reserved_buffers = 2}, [&] { value = fusion.add(sought); });
  array::Layout starts = line.layout;
  starts.shape.pop_back();
  starts.strides.pop_back();
  const std::size_t start = fusion.add_stream(array::Walk::of(starts, sought.layout.rank()), nullptr, line.type);
  const std::size_t output =
      fusion.add_stream(array::Walk::row_major(sought.shape()), view_of(result).storage.get(), type);

  ops::Launch launch(device, "searchsorted");
  launch.depends_on(value, side);
  const DType index = array::index_type(line);
  const ops::BufferSlot from = launch.buffer(elements, line.type);
  const ops::NumberSlot count = launch.integer(line.shape().back(), index),
                        stride = launch.stride(line.layout.strides.back(), index);
  const auto place = [&](ops::FusedCode::Point& point) {
    const Value wanted = point[value], first = point.offset(start);
    return ops::partition_point(trace::constant(0, index), *count, [&](const Value& i) {
      return precedes((*from).load(first + i * *stride), wanted, side);
    });
  };
  ops::run_map(launch, fusion, output, place, index, std::bit_width(static_cast<std::uint64_t>(line.shape().back())));
  return result;
}

/// Its first input is in order along its last axis, and its others broadcast to the shape of the values. Both have one
/// type, unless one of them is an integer, which is then compared exactly. Its number is the side.
const graph::Primitive search_primitive({
    .name = "searchsorted",
    .infer =
        [](const graph::Call& call) {
          return graph::Forms{{call.view(1).shape(), call.attributes.type, &call.view(1).device()}};
        },
    .run = [](graph::Call& call) { return graph::only(search(call)); },
    .batch =
        [](const graph::Batched& batch) {
          return graph::apply(*batch.call.primitive, batch.call.attributes,
                              {batch.aligned(0, batch.call.view(1).layout.rank() + 1), batch.spread(1)});
        },
    .traits = {.replays = true},
});

Array bisect(const Array& sorted, const Array& values, Side side, DType type) {
  return graph::apply_one(search_primitive, {{static_cast<std::int64_t>(side)}, type}, {sorted, values});
}

}  // namespace

std::vector<Array> nonzero(const Array& x, DType type) {
  const Shape shape = view_of(x, "nonzero").shape();
  if (shape.empty()) fail<ShapeError>("nonzero: an array of rank 0 has no indices; reshape it to [1]");
  ops::check_index_type("nonzero", type, std::ranges::max(shape) - 1);
  Array rest = ops::true_places(astype(x, boolean, false));
  std::vector<Array> indices(shape.size());
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
    const std::int64_t extent = std::min(shape[axis], x.size());  // an empty array's may be too large for its places
    indices[axis] = (rest % extent).astype(type);
    rest = floor_divide(rest, extent);
  }
  indices[0] = astype(rest, type, false);
  return indices;
}

Array searchsorted(const Array& sorted, const Array& values, Side side, const Array& sorter, DType type) {
  constexpr std::string_view name = "searchsorted";
  const View &line = view_of(sorted, name), &sought = view_of(values, name);
  array::check_device(name, line.device(), sought);
  if (line.layout.rank() != 1) fail<ShapeError>(name, ": it searches a vector, not shape ", line.shape());
  if (sorter.has_value() && sorter.shape() != line.shape())
    fail<ShapeError>(name, ": the sorter has shape ", sorter.shape(), " and the vector ", line.shape());
  ops::check_index_type(name, type, sorted.size());
  const Array ordered = sorter.has_value() ? take(sorted, sorter) : sorted;
  const DType common = result_type(line.type, sought.type);
  if (is_float(common) && (is_integer(line.type) || is_integer(sought.type)))
    return bisect(ordered, values, side, type);
  return bisect(astype(ordered, common, false), astype(values, common, false), side, type);
}

Array searchsorted(const Array& sorted, Scalar value, Side side, const Array& sorter, DType type) {
  DType common = promote_with_weak(view_of(sorted, "searchsorted").type, kind_of(value), i64);
  if (is_integer(common) && !fits(value, common)) common = fits(value, i64) ? i64 : u64;
  if (is_integer(sorted.dtype()) && common == f32 && trace::changes_side_as_f32(value.detail_parts().real))
    common = f64;
  return searchsorted(sorted, full({}, value, common, sorted.device()), side, sorter, type);
}

}  // namespace weft
