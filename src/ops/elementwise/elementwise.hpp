// Making elementwise nodes.
#pragma once

#include <initializer_list>

#include "array/node.hpp"

namespace weft::ops {

/// The pending array that `formula` gives of `inputs`, whose arrays are on `device` and broadcast to `shape`.
Array elementwise(std::string_view name, const array::Formula& formula, std::span<const array::Input> inputs,
                  const Shape& shape, DType type, runtime::DeviceState& device);

inline Array elementwise(std::string_view name, const array::Formula& formula,
                         std::initializer_list<array::Input> inputs, const Shape& shape, DType type,
                         runtime::DeviceState& device) {
  return elementwise(name, formula, std::span(inputs.begin(), inputs.size()), shape, type, device);
}

/// A pending copy of `x` that takes no memory unless `x` is written.
Array snapshot(const Array& x);

/// The device of the arrays among `inputs`, of which there is one at least, and the shape that they broadcast to.
runtime::DeviceState& meet_inputs(std::string_view name, std::span<const array::Input> inputs, Shape& shape);

}  // namespace weft::ops
