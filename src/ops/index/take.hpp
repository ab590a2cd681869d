#pragma once

#include <weft/array.hpp>

namespace weft::ops {

/// The shape that `take` gives.
Shape taken_shape(const Shape& source, const Shape& indices, std::size_t axis);

/// `take` of places that have been checked, and so reports none. Unless a transformation looks on, the result is
/// pending, and costs little if it is never read.
Array take_later(const Array& x, const Array& places, std::size_t axis);

}  // namespace weft::ops
