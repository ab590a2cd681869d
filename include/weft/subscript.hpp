// Subscripts whose length is known only when the program runs.
#pragma once

#include <vector>
#include <weft/array.hpp>

namespace weft {

/// One position of a subscript: an integer, a Slice, `newaxis`, `ellipsis`, or an Array, which must outlive it.
using AxisIndex = detail::Subscript;

/// `x(index[0], index[1], ...)`. It can be assigned to in the same way.
Array subscript(const Array& x, const std::vector<AxisIndex>& index);

}  // namespace weft
