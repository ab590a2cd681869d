// Rearranging, joining and selecting elements.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>
#include <weft/array.hpp>

namespace weft {

/// A read-only view that repeats `x` to fill `shape`.
Array broadcast_to(const Array& x, const Shape& shape);

/// The shape that all broadcast to, and a read-only view of each array in that shape. They throw ShapeError.
Shape broadcast_shapes(const std::vector<Shape>& shapes);
std::vector<Array> broadcast_arrays(const std::vector<Array>& arrays);

/// `x.reshape(shape)`. With `copy` true it always copies, and with false it throws ValueError where it would have to.
Array reshape(const Array& x, const Shape& shape, std::optional<bool> copy = none);

/// `x.permute(order)`.
inline Array permute_dims(const Array& x, const Axes& order) { return x.permute(order); }

/// A view with the axes `source` at the places `destination`, and the others in their order.
Array moveaxis(const Array& x, const Axes& source, const Axes& destination);

/// A view with a new axis of extent 1 at `axis`, or at each of `axes`, counted in the result.
Array expand_dims(const Array& x, int axis);
Array expand_dims(const Array& x, const Axes& axes);

/// A view without `axes`, whose extents must be 1.
Array squeeze(const Array& x, const Axes& axes);

/// A view with all axes reversed, or `axes`.
Array flip(const Array& x);
Array flip(const Array& x, const Axes& axes);

/// The arrays joined along an axis that they have. Their other extents must agree. With `none` they are flattened.
Array concat(const std::vector<Array>& arrays, int axis = 0);
Array concat(const std::vector<Array>& arrays, std::nullopt_t axis);

/// Arrays of one shape joined along a new axis.
Array stack(const std::vector<Array>& arrays, int axis = 0);

/// A view of each slice along an axis.
std::vector<Array> unstack(const Array& x, int axis = 0);

/// The elements moved up by `shift` along each of `axes`, with the last coming round to the front. Without axes they
/// move in row-major order.
Array roll(const Array& x, std::int64_t shift);
Array roll(const Array& x, std::int64_t shift, const Axes& axes);
Array roll(const Array& x, const Shape& shifts, const Axes& axes);

/// Copies of `x` side by side, so many along each axis. The shorter of the two shapes gets leading ones.
Array tile(const Array& x, const Shape& repetitions);

/// Each slice along `axis` repeated: all equally often, or as a vector of counts says, which waits for the device.
/// Without an axis `x` is flattened. Throws ValueError for a negative count.
Array repeat(const Array& x, std::int64_t count, std::optional<int> axis = none);
Array repeat(const Array& x, const Array& counts, std::optional<int> axis = none);

/// The elements at `indices` along `axis`, which the shape of `indices` replaces. Negative indices count from the end.
/// One out of range gives 0, and an IndexError at this thread's next read of an array or `synchronize`.
Array take(const Array& x, const Array& indices, int axis);
/// The same for the elements in row-major order.
inline Array take(const Array& x, const Array& indices) { return take(x.reshape({-1}), indices, 0); }

/// Views of `count` equal parts along an axis. Throws ShapeError unless `count` divides its extent.
std::vector<Array> split(const Array& x, std::int64_t count, int axis = 0);

/// Views of parts with these extents along an axis. Throws ShapeError unless they add up to its extent.
std::vector<Array> split_with_sizes(const Array& x, const Shape& sizes, int axis = 0);

/// How many elements `pad` adds at each end of an axis.
struct PadWidth {
  std::int64_t before = 0, after = 0;
};

/// With NumPy's names. Two elements before `a b c` are: a constant, `a a`, `c b`, `b a` and `b c`.
enum class PadMode : std::uint8_t { constant, edge, reflect, symmetric, wrap };

struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;  ///< of the constant mode
};

/// `x` with more elements at the ends of its last `widths.size()` axes, which are given in their order. Throws
/// ValueError for a negative width, and ShapeError if an axis to be continued has no elements.
Array pad(const Array& x, const std::vector<PadWidth>& widths, const PadOptions& options = {});

struct WindowOptions {
  Axes axes = {};       ///< the last ones by default
  Shape stride = {};    ///< from one window to the next: one number for all the axes, or one for each
  Shape dilation = {};  ///< from one element of a window to the next, likewise
};

/// Every window of this shape that fits in `x`. Each of the axes then counts windows, and a window's own axes come
/// last, as in NumPy's `sliding_window_view`. The result fuses into what reads it, so a moving sum makes no copy.
/// Throws ShapeError for a window that is larger than `x`.
Array sliding_windows(const Array& x, const Shape& window, const WindowOptions& options = {});

namespace detail {

/// `concat({x, more}, axis)`, for an array that keeps growing, up to `most` along that axis. Where `x` is the newest
/// result of this function, the two share their elements, so a call costs no more than copying `more`.
Array appended(const Array& x, const Array& more, int axis, std::int64_t most);

}  // namespace detail

}  // namespace weft
