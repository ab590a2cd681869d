#include "ops/index/take.hpp"

#include <weft/manipulation.hpp>

#include "array/claim.hpp"
#include "array/when_to_store.hpp"
#include "base/own_stack.hpp"
#include "graph/primitive.hpp"
#include "ops/index/places.hpp"
#include "runtime/faults.hpp"
#include "schedule/map.hpp"
#include "schedule/narrow_lines.hpp"

namespace weft {
namespace {

using Point = ops::FusedCode::Point;

/// Whether the indices, which are all that the fusion computes, are the same along each line.
bool has_whole_rows(const ops::Fusion& fusion) {
  return std::ranges::none_of(fusion.steps(), [&](const ops::Fusion::Step& step) {
    return step.has_stream() && fusion.streams()[step.index].walk.strides[fusion.rank() - 1] != 0;
  });
}

/// `site` is a `runtime::fault_site`, or `IndexCheck::silent`.
Array gather(const Array& x, const Array& indices, std::size_t along, std::uint32_t site) {
  using array::Layout;
  const array::View &source = array::view_of(x), &picks = array::view_of(indices);
  runtime::DeviceState& device = source.device();

  // Over the result's shape: where each line along the axis starts, and which index belongs there.
  Layout starts = source.layout;
  starts.shape.erase(starts.shape.begin() + along);
  starts.strides.erase(starts.strides.begin() + along);
  starts.shape.insert(starts.shape.begin() + along, picks.shape().begin(), picks.shape().end());
  for (std::size_t i = 0; i < picks.layout.rank(); ++i) starts.strides.insert(starts.strides.begin() + along, 0);
  Array result = array::allocate("take", starts.shape, source.type, device);
  if (result.size() == 0) return result;
  Shape spread = picks.shape();
  spread.resize(starts.rank() - along, 1);
  const Array chosen = indices.reshape(spread);

  const array::Claim claim{&x, &indices, &chosen};
  const runtime::Block elements = array::for_reading(x);
  ops::Fusion fusion(starts.shape);
  ops::Fusion::StepId pick = 0;
  fusion.plan(device, {.reserved_buffers = 3}, [&] { pick = fusion.add(array::view_of(chosen)); });
  const std::size_t start = fusion.add_stream(array::Walk::of(starts, starts.rank()), nullptr, source.type);
  const std::size_t output =
      fusion.add_stream(array::Walk::row_major(starts.shape), array::view_of(result).storage.get(), source.type);

  ops::Launch launch(device, "take");
  launch.depends_on(pick);
  const DType index = std::max(array::index_type(source), array::index_type(source.shape()[along]));
  const ops::BufferSlot from = launch.buffer(elements, source.type);
  const ops::IndexCheck check(launch, site, source.shape()[along], index);
  const ops::NumberSlot stride = launch.stride(source.layout.strides[along], index);
  fusion.simplify_axes(output);
  const auto element = [&](Point& point, const ops::IndexCheck::Place& place) {
    return (*from).load(point.offset(start) + place.position * *stride, place.valid);
  };
  const std::int64_t lanes = ops::group_size(device.target, device.target.vector_bytes / itemsize(source.type));
  if (!has_whole_rows(fusion) || !ops::is_chosen(ops::NarrowLines::candidate(device.target, fusion, 64 * lanes))) {
    ops::run_map(launch, fusion, output, [&](Point& point) { return element(point, check(point[pick])); }, index);
    return result;
  }

  const ops::FusedCode code(launch, fusion, index);
  ops::NarrowLines rows(launch, code, lanes);
  const bool prefetches = source.layout.size() * itemsize(source.type) > device.target.cache_bytes[1];
  launch.depends_on(prefetches);
  rows.for_each([&](Point& row) {
    if (prefetches) {
      // The processor cannot foresee which row comes next. A wild index does no harm to a prefetch.
      Point later = rows.ahead(row, 8);
      const Value first = later.offset(start) + later[pick].astype(index) * *stride;
      ops::loop(0, rows.width(), 64 / itemsize(source.type), [&](const Value& i) { (*from).prefetch(first + i, 1); });
      (*from).prefetch(first + rows.width() - 1, 1);
    }
    const ops::IndexCheck::Place place = check(row[pick]);
    rows.along(row, [&](Point& point) { point.store(output, element(point, place)); });
  });
  return result;
}

/// The node's operands are the array, the places and the axis.
void compute_taken(array::Storage& storage) {
  const array::Pause pause;
  const array::Unwatched unwatched;
  const std::span<const array::Operand> operands = storage.pending->operands();
  recurse([&] { operands[0].view().storage->compute(); });
  const Array found = gather(operands[0].array, operands[1].array, operands[2].number[0], ops::IndexCheck::silent);
  storage.buffer = std::move(array::view_of(found).storage->buffer);
}

graph::Forms infer(const graph::Call& call) {
  const array::View& source = call.view(0);
  const Shape shape =
      ops::taken_shape(source.shape(), call.view(1).shape(), static_cast<std::size_t>(call.attributes.axis()));
  check_shape("take", shape, source.type);
  return {{shape, source.type, &source.device()}};
}

array::Arrays run(graph::Call& call) {
  const auto along = static_cast<std::size_t>(call.attributes.axis());
  const std::uint32_t site = runtime::fault_site("take: along axis " + std::to_string(along));
  return graph::only(gather(call.inputs[0], call.inputs[1], along, site));
}

array::Arrays batch(const graph::Batched& batch) {
  const int axis = batch.call.attributes.axis();
  if (!batch.is_batched[1]) return {take(batch.inputs[0], batch.inputs[1], axis + 1)};
  if (!batch.is_batched[0]) return {moveaxis(take(batch.inputs[0], batch.inputs[1], axis), axis, 0)};
  const ops::MergedBatch merged("take", batch, static_cast<std::size_t>(axis));
  return {moveaxis(take(merged.table, merged.places, axis), axis, 0)};
}

/// Its number is the axis.
const graph::Primitive take_primitive({
    .name = "take",
    .infer = infer,
    .run = run,
    .jvp = graph::linear,
    .vjp =
        [](const graph::Backward& back) {
          back.scatter({back.inputs[1], back.cotangents[0], static_cast<std::size_t>(back.attributes.axis())});
          return array::Arrays(2);
        },
    .batch = batch,
    .needs = [](const graph::Call& /*call*/,
                const std::vector<bool>& wanted) { return graph::Needs{wanted, {false, true}, false}; },
    .traits = {.replays = true, .checks = true},
});

}  // namespace

Shape ops::taken_shape(const Shape& source, const Shape& indices, std::size_t axis) {
  Shape shape = source;
  shape.erase(shape.begin() + axis);
  shape.insert(shape.begin() + axis, indices.begin(), indices.end());
  return shape;
}

Array ops::take_later(const Array& x, const Array& places, std::size_t axis) {
  using array::Input;
  if (array::listener() != nullptr || array::is_watched(x, places)) return take(x, places, static_cast<int>(axis));
  const array::View& source = array::view_of(x);
  auto node = std::make_unique_for_overwrite<array::Node>();
  node->name = "take";
  node->compute = compute_taken;
  node->shape = taken_shape(source.shape(), places.shape(), axis);
  node->type = source.type;
  node->is_opaque = true;
  const std::array inputs{Input::of(x), Input::of(places), Input::of(axis, u64)};
  return array::defer(source.device(), std::move(node), inputs);
}

Array take(const Array& x, const Array& indices, int axis) {
  const array::View& source = array::view_of(x, "take");
  ops::check_indices("take", source.device(), array::view_of(indices, "take"));
  const std::size_t along = check_axis("take", axis, source.layout.rank());
  return graph::apply_one(take_primitive, {{static_cast<std::int64_t>(along)}}, {x, indices});
}

}  // namespace weft
