// Arrays on another device.
#include "array/transfer.hpp"
#include "graph/primitive.hpp"

namespace weft {
namespace {

const graph::Primitive to_primitive({
    .name = "to",
    .infer =
        [](const graph::Call& call) {
          return graph::Forms{{call.view(0).shape(), call.view(0).type, call.attributes.device}};
        },
    .run = [](graph::Call& call) { return graph::only(array::copy_to(call.inputs[0], *call.attributes.device)); },
    .jvp = graph::linear,
    .vjp =
        [](const graph::Backward& back) { return to(back.cotangents, detail::Access::device(*back.forms[0].device)); },
    .keep = graph::Keep::nothing,
    .batch = graph::over_leading_axes,
});

}  // namespace

Array Array::to(Device target) const {
  runtime::DeviceState& destination = runtime::state_of(target);
  if (&array::view_of(*this, "to").device() == &destination) return *this;
  return graph::apply_one(to_primitive, {.device = &destination}, {*this});
}

std::vector<Array> to(const std::vector<Array>& arrays, Device target) {
  std::vector<Array> moved;
  moved.reserve(arrays.size());
  for (const Array& each : arrays) moved.push_back(each.to(target));
  return moved;
}

}  // namespace weft
