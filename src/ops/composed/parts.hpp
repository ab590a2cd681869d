// What the composed operations share.
#pragma once

#include <weft/elementwise.hpp>

#include "array/subscript.hpp"

namespace weft::ops {

using array::along;

}  // namespace weft::ops
