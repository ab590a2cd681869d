// `pad`. A constant has a kernel, and the other modes then look their margins up.
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>

#include "array/subscript.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "graph/primitive.hpp"
#include "schedule/map.hpp"

namespace weft {
namespace {

using array::Layout;
using array::view_of;
using array::Walk;

/// Calls `visit` with each padded axis of an array of this rank, and its widths.
void for_each_width(const Shape& numbers, std::size_t rank, FunctionRef<void(std::size_t, PadWidth)> visit) {
  for (std::size_t i = 0; i < numbers.size(); i += 2) {
    if (numbers[i] + numbers[i + 1] > 0) visit(rank - (numbers.size() - i) / 2, {numbers[i], numbers[i + 1]});
  }
}

graph::Forms infer(const graph::Call& call) {
  graph::Form form = graph::Form::of(call.view(0));
  for_each_width(call.attributes.numbers, form.shape.size(),
                 [&](std::size_t axis, PadWidth width) { form.shape[axis] += width.before + width.after; });
  check_shape("pad", form.shape, form.type);
  return graph::only(std::move(form));
}

graph::Arrays run(graph::Call& call) {
  const graph::Form& form = call.results[0];
  const array::View& source = call.view(0);
  const Array result = array::allocate("pad", form.shape, form.type, *form.device);
  if (result.size() == 0) return {result};
  const runtime::Lock lock = form.device->lock();
  const bool is_empty = source.layout.size() == 0;
  const runtime::Block elements = array::for_reading(is_empty ? result : call.inputs[0]);

  const std::size_t rank = form.shape.size();
  ops::Fusion fusion(form.shape);
  const std::size_t output = fusion.add_stream(Walk::row_major(form.shape), view_of(result).storage.get(), form.type);
  Layout reading{form.shape, source.layout.strides, source.layout.offset};
  std::vector<std::pair<std::size_t, std::int64_t>> bounds;  // a stream that counts along an axis of x, and its extent
  double reach = static_cast<double>(source.layout.offset);
  for (std::size_t axis = 0; axis < rank; ++axis)
    reach += static_cast<double>(form.shape[axis]) * static_cast<double>(std::abs(reading.strides[axis]) + 1);
  for_each_width(call.attributes.numbers, rank, [&](std::size_t axis, PadWidth width) {
    reading.offset -= width.before * reading.strides[axis];
    Layout counting{form.shape, Shape(rank), -width.before};
    counting.strides[axis] = 1;
    bounds.emplace_back(fusion.add_stream(Walk::of(counting, rank), nullptr, u8), source.shape()[axis]);
  });
  const std::size_t place = fusion.steps()[fusion.add_load(Walk::of(reading, rank), nullptr, form.type)].index;

  ops::Launch launch(*form.device, "pad");
  launch.depends_on(place, bounds.size());
  const DType index = std::max(array::index_type(static_cast<std::int64_t>(std::min(reach, 1e18)), form.type),
                               array::index_type(view_of(result)));
  const DType distance = unsigned_type(itemsize(index));
  const ops::BufferSlot from = launch.buffer(elements, form.type);
  const ops::NumberSlot value = launch.number(call.attributes.terms[0].number, form.type);
  std::vector<ops::NumberSlot> extents;
  extents.reserve(bounds.size());
  for (const auto& [stream, extent] : bounds) extents.push_back(launch.integer(is_empty ? 0 : extent, distance));
  const auto element = [&](ops::FusedCode::Point& point) {
    Value present = true;
    for (std::size_t i = 0; i < bounds.size(); ++i)
      present = present && point.offset(bounds[i].first).astype(distance) < *extents[i];
    return where(present, (*from).load(point.offset(place), present), *value);
  };
  ops::run_map(launch, fusion, output, element, index);
  return {result};
}

graph::Arrays push(const graph::Forward& forward) {
  graph::Attributes attributes = forward.call.attributes;
  attributes.terms[0].number = {};
  return graph::apply(*forward.call.primitive, std::move(attributes), forward.tangents);
}

graph::Arrays pull(const graph::Backward& back) {
  Array inside = back.cotangents[0];
  const Shape& shape = back.forms[0].shape;
  for_each_width(back.attributes.numbers, shape.size(), [&](std::size_t axis, PadWidth width) {
    inside = array::along(inside, axis, slice(width.before, width.before + shape[axis]));
  });
  return {inside};
}

/// Its numbers are both widths of each of the last axes, and its term is the value.
const graph::Primitive pad_primitive({.name = "pad",
                                      .infer = infer,
                                      .run = run,
                                      .jvp = push,
                                      .vjp = pull,
                                      .keep = graph::Keep::nothing,
                                      .batch = graph::over_leading_axes,
                                      .traits = {.replays = true}});

/// Where the elements from `begin` to `end` of a continued axis come from.
Array sources(std::int64_t extent, std::int64_t begin, std::int64_t end, PadMode mode, Device device) {
  const Array places = arange(begin, end, 1, array::index_type(2 * extent + std::max(-begin, end)), device);
  if (mode == PadMode::edge || extent == 1) return clip(places, 0, extent - 1);
  if (mode == PadMode::wrap) return remainder(places, extent);
  const std::int64_t period = 2 * extent - (mode == PadMode::reflect ? 2 : 0);
  const Array folded = remainder(places, period);
  return where(folded < extent, folded, period - (mode == PadMode::reflect ? 0 : 1) - folded);
}

}  // namespace

Array pad(const Array& x, const std::vector<PadWidth>& widths, const PadOptions& options) {
  const array::View& view = view_of(x, "pad");
  if (widths.size() > view.layout.rank())
    fail<ShapeError>("pad: ", widths.size(), " widths were given for an array of shape ", view.shape());
  graph::Attributes attributes;
  for (const auto& [before, after] : widths) {
    if (std::min(before, after) < 0 || std::max(before, after) > max_array_bytes)
      fail<ValueError>("pad: a width must be from 0 to 2^60, but one axis has ", before, " and ", after);
    attributes.numbers.push_back(before);
    attributes.numbers.push_back(after);
  }
  const bool is_constant = options.mode == PadMode::constant;
  if (is_constant) check_fits("pad", options.value, view.type);
  attributes.terms.push_back({view.type, encode(is_constant ? options.value : 0, view.type)});
  Array result = graph::apply_one(pad_primitive, attributes, {x});
  if (is_constant) return result;
  // Each axis continues the margins of those before it too, which fills the corners.
  for_each_width(attributes.numbers, view.layout.rank(), [&](std::size_t axis, PadWidth width) {
    const std::int64_t extent = view.shape()[axis];
    if (extent == 0) fail<ShapeError>("pad: axis ", axis, " of shape ", view.shape(), " has nothing to repeat");
    const auto part = [&](std::int64_t begin, std::int64_t end) {
      return array::along(result, axis, slice(width.before + begin, width.before + end));
    };
    for (const auto& [begin, end] : {std::pair(-width.before, std::int64_t{0}), {extent, extent + width.after}}) {
      if (begin == end) continue;
      const Array places = sources(extent, begin, end, options.mode, x.device());
      part(begin, end).assign(take(part(0, extent), places, static_cast<int>(axis)));
    }
  });
  return result;
}

}  // namespace weft
