// The rules that several primitives share.
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/manipulation.hpp>

#include "base/types.hpp"
#include "graph/primitive.hpp"

namespace weft::graph {

Shape Batched::with_batch(Shape shape) const {
  shape.insert(shape.begin(), size);
  return shape;
}

Array Batched::spread(std::size_t input) const {
  return is_batched[input] ? inputs[input] : broadcast_to(inputs[input], with_batch(inputs[input].shape()));
}

Array Batched::aligned(std::size_t input, std::size_t rank) const {
  if (!is_batched[input]) return inputs[input];
  array::Layout layout = view_of(inputs[input]).layout;
  while (layout.rank() <= rank) {
    layout.shape.insert(layout.shape.begin() + 1, 1);
    layout.strides.insert(layout.strides.begin() + 1, 0);
  }
  return array::with_layout(view_of(inputs[input]), std::move(layout));
}

Forms like_input(const Call& call) { return {Form::of(call.view(0))}; }

Arrays linear(const Forward& forward) {
  Arrays inputs = forward.call.inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (is_inexact(inputs[i].dtype()))
      inputs[i] = forward.tangents[i].has_value() ? forward.tangents[i] : zeros_like(inputs[i]);
  }
  return apply(*forward.call.primitive, forward.call.attributes, std::move(inputs));
}

Arrays transposed(const Forward& forward) {
  const Call& call = forward.call;
  Forms forms;
  std::vector<bool> wanted, reached;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    forms.push_back(call.inputs[i].has_value() ? Form::of(call.view(i)) : Form{});
    wanted.push_back(forward.tangents[i].has_value());
  }
  // Any cotangents would do but zeros, for which the rules hide infinite slopes.
  Arrays seeds;
  for (const Array& output : forward.outputs) {
    seeds.push_back(ones_like(output));
    reached.push_back(is_inexact(output.dtype()));
  }
  Arrays directions;
  const auto pull = [&](const Arrays& cotangents) {
    const Arrays gradients =
        call.primitive->vjp({call.attributes, forms, call.inputs, forward.outputs, cotangents, reached, wanted});
    Arrays found;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i] || !gradients[i].has_value()) continue;
      const Array& tangent = forward.tangents[i];
      const bool drops_part = is_complex(tangent.dtype()) && !is_complex(gradients[i].dtype());
      found.push_back(gradients[i]);
      directions.push_back(broadcast_to(drops_part ? real(tangent) : tangent, gradients[i].shape()));
    }
    return found;
  };
  const ArrayFunction push = vjp(pull, seeds).second;
  return push(directions);
}

Arrays over_leading_axes(const Batched& batch) {
  Arrays inputs;
  for (std::size_t i = 0; i < batch.inputs.size(); ++i) inputs.push_back(batch.spread(i));
  return apply(*batch.call.primitive, batch.call.attributes, std::move(inputs));
}

Arrays along_next_axis(const Batched& batch) {
  Attributes attributes = batch.call.attributes;
  ++attributes.numbers[0];
  Arrays inputs;
  for (std::size_t i = 0; i < batch.inputs.size(); ++i) inputs.push_back(batch.spread(i));
  return apply(*batch.call.primitive, std::move(attributes), std::move(inputs));
}

}  // namespace weft::graph
