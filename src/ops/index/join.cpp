#include "ops/index/join.hpp"

#include <weft/creation.hpp>
#include <weft/detail/operation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>

#include "array/subscript.hpp"
#include "base/text.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/index/join_kernels.hpp"
#include "runtime/recording.hpp"

namespace weft {
namespace {

using array::View;
using array::view_of;

const View& first_of(std::string_view name, const std::vector<Array>& arrays) {
  if (arrays.empty()) fail<ValueError>(name, ": no arrays were given");
  return view_of(arrays[0], name);
}

/// A few columns, such as the coordinates of points, are joined in one pass, since each would write with gaps.
bool are_few_columns(const std::vector<Array>& arrays, const Shape& shape, std::size_t axis) {
  const auto is_column = [](const Array& each) { return view_of(each).shape().back() == 1; };
  return axis + 1 == shape.size() && arrays.size() > 1 && arrays.size() < 8 && element_count(shape) >= 1 << 13 &&
         std::ranges::all_of(arrays, is_column);
}

Array join_columns(const std::vector<Array>& arrays, DType type) {
  const Array column = arange(std::ssize(arrays), i32, arrays[0].device());
  Array result = arrays[0].astype(type);
  for (std::size_t i = 1; i < arrays.size(); ++i) result = where(column == i, arrays[i].astype(type), result);
  return std::move(result).eval();
}

graph::Forms infer(const graph::Call& call) {
  const std::string_view name = call.name();
  const std::vector<Array>& arrays = call.inputs;
  const auto axis = static_cast<std::size_t>(call.attributes.axis());
  const View& first = view_of(arrays[0]);
  Shape shape = first.shape();
  shape[axis] = 0;
  DType type = first.type;
  for (const Array& each : arrays) {
    const View& view = view_of(each, name);
    array::check_device(name, first.device(), view);
    Shape others = view.shape();
    if (others.size() == shape.size()) others[axis] = shape[axis];
    if (others != shape)
      fail<ShapeError>(name, ": shapes ", first.shape(), " and ", view.shape(), " may differ on axis ", axis, " alone");
    shape[axis] = std::min(shape[axis] + view.shape()[axis], max_array_bytes + 1);
    type = result_type(type, view.type);
  }
  check_shape(name, shape, type);
  return {{shape, type, &first.device()}};
}

/// A few arrays of one form, such as the fields of a system of PDEs, share a kernel with the elementwise work on their
/// stack. Only a plan knows whether to store the stack as well.
bool are_few_layers(const graph::Call& call) {
  const graph::Form& form = call.results[0];
  const auto suits = [&](const Array& each) {
    const View& view = view_of(each);
    return view.shape() == call.view(0).shape() && view.type == form.type &&
           !(view.storage->pending && view.storage->pending->reduces);
  };
  return runtime::Recording::on(*form.device) != nullptr && form.device->target.is_cpu && call.attributes.axis() == 0 &&
         call.inputs.size() > 1 && std::ssize(call.inputs) <= array::most_layers && element_count(form.shape) > 0 &&
         std::ranges::all_of(call.inputs, suits);
}

Array defer_stack(const graph::Call& call) {
  auto node = std::make_unique<array::Node>();
  node->name = call.name();
  node->compute = ops::compute_elementwise;
  node->shape = call.results[0].shape;
  node->type = call.results[0].type;
  node->is_opaque = node->is_stack = true;
  node->layers = static_cast<std::uint8_t>(call.inputs.size());
  SmallVector<array::Input, 4> inputs;
  for (const Array& each : call.inputs) inputs.push_back(array::Input::of(each));
  return array::defer(*call.results[0].device, std::move(node), {inputs.data(), inputs.size()});
}

Array fill(const graph::Call& call) {
  if (are_few_layers(call)) return defer_stack(call);
  const std::vector<Array>& arrays = call.inputs;
  const auto axis = static_cast<std::size_t>(call.attributes.axis());
  const auto& [shape, type, device] = call.results[0];
  if (are_few_columns(arrays, shape, axis)) return join_columns(arrays, type);
  Array result = array::allocate(call.name(), shape, type, *device);
  if (ops::join_short_rows(arrays, result, axis)) return result;
  array::Layout part = view_of(result).layout;
  for (std::span<const Array> rest = arrays; !rest.empty();) {
    part.shape[axis] = view_of(rest[0]).shape()[axis];
    const bool is_batch =
        rest.size() >= ops::join_batch && ops::copy_batch(rest.first(ops::join_batch), result, axis, part.offset);
    if (!is_batch) array::with_layout(view_of(result), part).assign(rest[0]);
    const std::size_t count = is_batch ? ops::join_batch : 1;
    part.offset += static_cast<std::int64_t>(count) * part.shape[axis] * part.strides[axis];
    rest = rest.subspan(count);
  }
  return result;
}

array::Arrays push(const graph::Forward& forward) {
  array::Arrays parts = forward.tangents;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].has_value()) parts[i] = zeros_like(forward.call.inputs[i]);
  }
  return {concat(parts, forward.call.attributes.axis())};
}

array::Arrays pull(const graph::Backward& back) {
  const auto axis = static_cast<std::size_t>(back.attributes.axis());
  array::Arrays gradients;
  std::int64_t start = 0;
  for (const graph::Form& part : back.forms) {
    gradients.push_back(array::along(back.cotangents[0], axis, slice(start, start + part.shape[axis])));
    start += part.shape[axis];
  }
  return gradients;
}

Array join(std::string_view name, const std::vector<Array>& arrays, std::size_t axis) {
  return graph::apply_one(ops::concat_primitive, {.numbers = {static_cast<std::int64_t>(axis)}, .name = name}, arrays);
}

}  // namespace

const graph::Primitive ops::concat_primitive({
    .name = "concat",
    .infer = infer,
    .run = [](graph::Call& call) { return graph::only(fill(call)); },
    .jvp = push,
    .vjp = pull,
    .keep = graph::Keep::nothing,
    .batch = graph::along_next_axis,
    .traits = {.replays = true},
});

Array concat(const std::vector<Array>& arrays, int axis) {
  return join("concat", arrays, check_axis("concat", axis, first_of("concat", arrays).layout.rank()));
}

Array detail::appended(const Array& x, const Array& more, int axis, std::int64_t most) {
  const std::size_t along = check_axis("concat", axis, view_of(x, "concat").layout.rank());
  const graph::Form form = infer({&ops::concat_primitive, {{static_cast<std::int64_t>(along)}}, {x, more}})[0];
  if (is_transformed({x, more}) || form.type != x.dtype() || element_count(form.shape) == 0)
    return concat({x, more}, axis);
  const std::int64_t had = x.shape()[along], length = form.shape[along];
  const runtime::Lock lock = form.device->lock();
  View grown = view_of(x);
  const array::Layout* const filled = grown.storage->filled.get();
  Shape room = form.shape;
  room[along] = grown.storage->bytes() / itemsize(form.type) / (element_count(form.shape) / length);
  const bool fits = filled != nullptr && grown.writable && filled->shape == grown.shape() &&
                    filled->strides == grown.layout.strides && length <= room[along] &&
                    filled->strides == array::Layout::row_major(room).strides;
  if (!fits) {
    constexpr std::int64_t least = 64;
    room[along] = std::max(std::min(std::max(2 * length, least), most), length);
    const Array whole = array::allocate("concat", room, form.type, *form.device);
    ops::copy_first_part(had > 0 ? x : more, whole, along);
    grown = view_of(whole);
  }
  grown.layout.shape = form.shape;
  grown.storage->filled = std::make_unique<array::Layout>(grown.layout);
  Array result = array::make_array(std::move(grown));
  if (fits || had > 0) array::along(result, along, slice(had, length)).assign(more);
  return result;
}

Array stack(const std::vector<Array>& arrays, int axis) {
  const Shape& shape = first_of("stack", arrays).shape();
  const std::size_t at = check_axis("stack", axis, shape.size() + 1);
  std::vector<Array> layers;
  layers.reserve(arrays.size());
  for (const Array& each : arrays) {
    if (view_of(each, "stack").shape() != shape)
      fail<ShapeError>("stack: shapes ", shape, " and ", each.shape(), " differ");
    layers.push_back(expand_dims(each, axis));
  }
  return join("stack", layers, at);
}

}  // namespace weft
