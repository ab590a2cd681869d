// Writing into arrays.
#pragma once

#include "graph/primitive.hpp"

namespace weft::ops {

/// Writes its second input, broadcast and converted, into its first.
extern const graph::Primitive assign_primitive;

}  // namespace weft::ops
