// Elementwise work with a transposed operand. A group takes a square of two axes. It reads such operands into local
// memory along the one, and then computes along the other, which is the last.
#pragma once

#include "schedule/map.hpp"

namespace weft::ops {

/// An axis along which some operand is dense, though the output is dense along the last.
std::optional<std::size_t> transposed_axis(const Target& target, const Fusion& fusion);

/// Launches the kernel. `may_repeat` allows it to compute an element twice.
void map_in_tiles(Launch& launch, const FusedCode& code, std::size_t across, std::size_t output, bool may_repeat,
                  PointValue value);

}  // namespace weft::ops
