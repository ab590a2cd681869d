// `roll`. It fuses into its readers, so a periodic stencil is one kernel.
#include "ops/elementwise/elementwise.hpp"

namespace weft::ops {
namespace {

using array::Input;

graph::Arrays run(graph::Call& call) {
  const array::View& view = call.view(0);
  const auto axis = static_cast<std::size_t>(call.attributes.axis());
  const std::int64_t cut = call.attributes.numbers[1], extent = view.shape()[axis], stride = view.layout.strides[axis];
  array::Layout along{view.shape(), Shape(view.layout.rank(), 0)};
  along.strides[axis] = 1;
  const Array coordinate = array::positions(view.device(), along);
  const DType index = array::index_type(view);

  auto node = std::make_unique<array::Node>();
  node->name = "roll";
  node->compute = compute_elementwise;
  node->shape = view.shape();
  node->type = view.type;
  node->formula.cost = array::Formula::Cost::small;
  node->wraps = true;
  const std::array inputs{Input::of(call.inputs[0]), Input::of(coordinate), Input::of(cut, coordinate.dtype()),
                          Input::of((extent - cut) * stride, index), Input::of(-cut * stride, index)};
  return graph::only(array::defer(view.device(), std::move(node), inputs));
}

graph::Arrays pull(const graph::Backward& back) {
  return {rolled(back.cotangents[0], -back.attributes.numbers[1], static_cast<std::size_t>(back.attributes.axis()))};
}

/// Its numbers are the axis, and a shift above 0 and below the extent.
const graph::Primitive roll_primitive({.name = "roll",
                                       .infer = graph::like_input,
                                       .run = run,
                                       .jvp = graph::linear,
                                       .vjp = pull,
                                       .keep = graph::Keep::nothing,
                                       .batch = graph::along_next_axis,
                                       .traits = {.replays = true}});

}  // namespace

Array rolled(const Array& x, std::int64_t shift, std::size_t axis) {
  const std::int64_t extent = x.shape()[axis];
  if (x.size() == 0 || shift % extent == 0) return x.copy();
  const std::int64_t cut = shift % extent + (shift < 0 ? extent : 0);
  return graph::apply_one(roll_primitive, {.numbers = {static_cast<std::int64_t>(axis), cut}}, {x});
}

}  // namespace weft::ops
