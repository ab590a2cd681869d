// Elementwise operations.
#pragma once

#include <initializer_list>

#include "graph/primitive.hpp"

namespace weft::ops {

/// The pending array that `formula` gives of `inputs`, whose arrays are on `device` and broadcast to `shape`.
Array elementwise(std::string_view name, const array::Formula& formula, std::span<const array::Input> inputs,
                  const Shape& shape, DType type, runtime::DeviceState& device);

inline Array elementwise(std::string_view name, const array::Formula& formula,
                         std::initializer_list<array::Input> inputs, const Shape& shape, DType type,
                         runtime::DeviceState& device) {
  return elementwise(name, formula, std::span(inputs.begin(), inputs.size()), shape, type, device);
}

/// `roll` along one axis, as a pending array.
Array rolled(const Array& x, std::int64_t shift, std::size_t axis);

/// Gives a pending elementwise node, or a pending stack, its elements.
void compute_elementwise(array::Storage& storage);

/// Its numbers are the result's shape, and it has a term for each input.
extern const graph::Primitive elementwise_primitive;

/// Whether the call gives the elements of a dense input as they are.
bool is_copy(const graph::Call& call);

/// A formula's operands, as the terms and the inputs of a call.
void add_operands(graph::Call& call, std::span<const array::Input> operands);
/// The reverse. They point into `inputs`.
SmallVector<array::Input, 4> operands_of(const graph::Attributes& attributes, const array::Arrays& inputs);

/// The device of the arrays among `inputs`, of which there is one at least, and the shape that they broadcast to.
runtime::DeviceState& broadcast_inputs(std::string_view name, std::span<const array::Input> inputs, Shape& shape);

}  // namespace weft::ops
