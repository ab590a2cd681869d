// Rearranging, joining and selecting elements.
#pragma once

#include <vector>
#include <weft/array.hpp>

namespace weft {

/// A read-only view that repeats `x` to fill `shape`.
Array broadcast_to(const Array& x, const Shape& shape);

/// A view with a new axis of extent 1 at `axis`.
Array expand_dims(const Array& x, int axis);

/// A view without `axes`, whose extents must be 1.
Array squeeze(const Array& x, const Axes& axes);

/// A view with `axes` reversed.
Array flip(const Array& x, const Axes& axes);

/// The arrays joined along an axis that they have. Their other extents must agree.
Array concat(const std::vector<Array>& arrays, int axis = 0);

/// Arrays of one shape joined along a new axis.
Array stack(const std::vector<Array>& arrays, int axis = 0);

/// The elements at `indices` along `axis`, which the shape of `indices` replaces. Negative indices count from the end.
/// One out of range gives 0, and an IndexError at this thread's next read of an array or `synchronize`.
Array take(const Array& x, const Array& indices, int axis);

}  // namespace weft
