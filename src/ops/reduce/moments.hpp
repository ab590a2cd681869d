// Means, and means of squares, whose sums stay in range wherever the result does. Each takes one pass.
#pragma once

#include "array/node.hpp"

namespace weft::ops {

/// Of floats, as are the two below.
extern const array::Reducer mean_reducer;

/// The sum of the squared magnitudes over the divisor, and the root of that.
extern const array::Reducer mean_square_reducer, root_mean_square_reducer;

/// That root for `x`, which is of f32, f64 or their complex types.
Array root_of_squares(std::string_view name, const Array& x, AxisSet axes, bool keepdims);

}  // namespace weft::ops
