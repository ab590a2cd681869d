#pragma once

#include <weft/array.hpp>

namespace weft::ops {

/// `take` of places that have been checked, and so reports none. Unless a transformation looks on, the result is
/// pending, and costs little if it is never read.
Array take_later(const Array& x, const Array& places, std::size_t axis);

}  // namespace weft::ops
