#pragma once

#include "array/node.hpp"

namespace weft::ops {

/// The formula of a function that needs nothing but its operands.
template <Value (*expression)(const Values& in), array::Formula::Cost cost = array::Formula::Cost::small,
          const char* context = nullptr>
inline constexpr array::Formula formula{[](const void*, const Values& in, DType) { return expression(in); }, context,
                                        cost};

}  // namespace weft::ops
