// Joining arrays.
#pragma once

#include "graph/primitive.hpp"

namespace weft::ops {

/// Its number is the axis.
extern const graph::Primitive concat_primitive;

}  // namespace weft::ops
