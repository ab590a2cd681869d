#include <cmath>
#include <weft/creation.hpp>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/nn/pooling.hpp>
#include <weft/reduction.hpp>

#include "nn/building.hpp"
#include "nn/checks.hpp"

namespace weft::nn {
namespace {

using weft::detail::Convolution;
using weft::detail::for_each_axis;
using weft::detail::WindowAxis;
using weft::detail::Windows;

DType index_for(std::int64_t reach) { return reach < 1 << 30 ? i32 : i64; }

Shape image_shape(std::string_view name, const Array& x) {
  if (!x.has_value()) fail<ValueError>(name, ": the input holds no array");
  if (x.dtype() == boolean || x.dtype() == c64 || x.dtype() == c128)
    fail<TypeError>(name, ": the input must be real numbers, not ", x.dtype());
  Shape shape = x.shape();
  if (shape.size() < 3 || shape.size() > 5 || std::count(shape.begin() + 2, shape.end(), 0) > 0)
    fail<ShapeError>(name, ": an input of shape ", shape,
                     " is not a batch, channels and 1 to 3 axes of space with elements");
  return shape;
}

void check_extents(std::string_view name, std::string_view what, const Shape& given) {
  if (given.empty() || given.size() > 3) fail<ValueError>(name, ": the ", what, " needs 1 to 3 axes, not ", given);
  for_each_axis(name, what, given, given.size(), 1, 1);
}

/// With a number for each axis of the images.
Shape for_space(std::string_view name, std::string_view what, const Shape& given, const Shape& images) {
  check_extents(name, what, given);
  if (given.size() > 1 && given.size() != images.size() - 2)
    fail<ShapeError>(name, ": a ", what, " of ", given, " does not fit an input of shape ", images);
  return for_each_axis(name, what, given, images.size() - 2, 1, 1);
}

Windows checked_windows(std::string_view name, const Array& x, const Shape& window, const PoolOptions& options) {
  const Shape shape = image_shape(name, x);
  const Shape size = for_space(name, "window", window, shape);
  Windows windows =
      Windows::of(name, size, options.stride.empty() ? size : options.stride, options.padding, options.dilation);
  for (const WindowAxis& axis : windows.axes) {
    if (axis.before > axis.span() / 2)
      fail<ValueError>(name, ": the padding ", options.padding, " is more than half of the window ", window);
  }
  windows.fit(name, shape, options.ceil_mode);
  return windows;
}

/// A vector that broadcasts along this axis of the images.
Array along(const Array& vector, std::size_t axis, const Array& images) {
  Shape shape = vector.shape();
  shape.resize(shape.size() + images.shape().size() - axis - 1, 1);
  return vector.reshape(shape);
}

/// `(scale * i + shift) / divisor` for each i below `count`, as a quotient and a fraction. The host finds them exactly.
std::pair<std::vector<std::int64_t>, std::vector<double>> steps(std::int64_t count, std::int64_t scale,
                                                                std::int64_t shift, std::int64_t divisor) {
  std::pair<std::vector<std::int64_t>, std::vector<double>> made;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t numerator = std::max<std::int64_t>(scale * i + shift, 0);
    made.first.push_back(numerator / divisor);
    made.second.push_back(static_cast<double>(numerator % divisor) / static_cast<double>(divisor));
  }
  return made;
}

Array as_indices(const std::vector<std::int64_t>& places, const Array& like) {
  return asarray(std::vector<std::int32_t>(places.begin(), places.end()), like.device());
}

/// Window i runs from floor(i * extent / size) to ceil((i + 1) * extent / size), as in PyTorch.
Array adaptive(std::string_view name, const Array& x, const Shape& given, bool takes_largest) {
  const Shape shape = image_shape(name, x), size = for_space(name, "size", given, shape);
  for_each_axis(name, "image", {shape.begin() + 2, shape.end()}, size.size(), 1, 1);
  Shape window;
  Axes space;
  for (std::size_t i = 0; i < size.size(); ++i) {
    if (shape[i + 2] % size[i] == 0) window.push_back(shape[i + 2] / size[i]);
    space.push_back(static_cast<int>(i) + 2);
  }
  if (!takes_largest && size == Shape(size.size(), 1)) return mean(x, space, true);
  if (window.size() == size.size()) return (takes_largest ? pool_max : pool_mean)(x, window, {});
  // The last axis first, so that of equal elements the first in row-major order wins.
  Array y = takes_largest ? x : widened(x);
  for (std::size_t axis = shape.size(); axis-- > 2;) {
    const std::int64_t extent = shape[axis], count = size[axis - 2], longest = (extent + count - 2) / count + 1;
    const Array starts = expand_dims(as_indices(steps(count, extent, 0, count).first, x), 1);
    const Array ends = expand_dims(as_indices(steps(count, extent, extent + count - 1, count).first, x), 1);
    const Array places = starts + arange(longest, i32, x.device());
    const int inner = static_cast<int>(axis) + 1;
    const Array windows = take(y, minimum(places, ends - 1), inner - 1);
    if (takes_largest) {
      y = squeeze(take_along_axis(windows, argmax(windows, inner, true, i32), inner), inner);
    } else {
      y = sum(where(along(places < ends, axis, x), windows, 0), inner) /
          along((ends - starts)(all(), 0), axis, x).astype(y.dtype());
    }
  }
  return is_real_floating(x.dtype()) ? converted(y, x.dtype()) : y;
}

Array resized_along(const Array& x, std::size_t axis, std::int64_t size, const ResizeOptions& options) {
  const std::int64_t extent = x.shape()[axis];
  const auto at = static_cast<int>(axis);
  if (options.mode == Interpolation::nearest)
    return size % extent == 0 ? repeat(x, size / extent, at)
                              : take(x, as_indices(steps(size, extent, 0, size).first, x), at);
  const auto [places, fractions] = options.align_corners
                                       ? steps(size, extent - 1, 0, std::max<std::int64_t>(size - 1, 1))
                                       : steps(size, 2 * extent, extent - size, 2 * size);
  const Array lower = as_indices(places, x);
  const Array weights = x.dtype() == f64 ? asarray(fractions, x.device())
                                         : asarray(std::vector<float>(fractions.begin(), fractions.end()), x.device());
  const Array weight = along(weights, axis, x), below = take(x, lower, at);
  return where(weight == 0, below, (1 - weight) * below + weight * take(x, minimum(lower + 1, extent - 1), at));
}

Layer pooling(std::string_view kind, Array (*pool)(const Array&, const Shape&, const PoolOptions&), const Shape& window,
              const PoolOptions& options) {
  check_extents(cat("nn::", kind), "window", window);
  return without_arrays(cat(kind, "(", window, ")"), [=](const Array& x) { return pool(x, window, options); });
}

Layer adaptive_pooling(std::string_view kind, const Shape& size, bool takes_largest) {
  const std::string name = cat("nn::", kind);
  check_extents(name, "size", size);
  return without_arrays(cat(kind, "(", size, ")"),
                        [=](const Array& x) { return adaptive(name, x, size, takes_largest); });
}

}  // namespace

Array pool_max(const Array& x, const Shape& window, const PoolOptions& options) {
  return weft::detail::largest_in_windows(x, checked_windows("nn::pool_max", x, window, options));
}

// The sums are a depthwise convolution with ones.
Array pool_mean(const Array& x, const Shape& window, const PoolOptions& options) {
  constexpr std::string_view name = "nn::pool_mean";
  const Windows windows = checked_windows(name, x, window, options);
  const DType result = is_real_floating(x.dtype()) ? x.dtype() : f32, type = working_type(result);
  const Convolution summing{Convolution::output, x.shape()[0], x.shape()[1], 1, 1, windows};
  const Shape shape = summing.shape_of(Convolution::output);
  if (x.size() == 0) return zeros(shape, result, x.device());
  const Array sums = summing(converted(x, type), ones(summing.shape_of(Convolution::weights), type, x.device()));

  // How many positions of each window count.
  Array counts = ones({}, i32, x.device());
  for (const WindowAxis& axis : windows.axes) {
    const std::int64_t margin = options.count_padding ? axis.before : 0;
    counts = expand_dims(counts, -1);
    if (axis.before <= margin && axis.after() <= margin) {
      counts = counts * axis.size;
      continue;
    }
    const Array starts =
        arange(axis.count, index_for(axis.input + 4 * axis.span()), x.device()) * axis.stride - axis.before;
    const auto before = [&](std::int64_t end) {
      return clip(floor_divide(end + axis.dilation - 1 - starts, axis.dilation), 0, axis.size);
    };
    counts = counts * (before(axis.input + margin) - before(-margin));
  }
  return converted(sums / counts.astype(type).eval(), result);
}

Layer max_pool(const Shape& window, const PoolOptions& options) {
  return pooling("max_pool", pool_max, window, options);
}
Layer mean_pool(const Shape& window, const PoolOptions& options) {
  return pooling("mean_pool", pool_mean, window, options);
}

Layer adaptive_max_pool(const Shape& size) { return adaptive_pooling("adaptive_max_pool", size, true); }
Layer adaptive_mean_pool(const Shape& size) { return adaptive_pooling("adaptive_mean_pool", size, false); }

Array resize(const Array& x, const Shape& size, const ResizeOptions& options) {
  constexpr std::string_view name = "nn::resize";
  const Shape shape = image_shape(name, x), wanted = for_space(name, "size", size, shape);
  for_each_axis(name, "image", {shape.begin() + 2, shape.end()}, wanted.size(), 1, 1);
  Array y = options.mode == Interpolation::nearest ? x : widened(x);
  for (std::size_t axis = shape.size(); axis-- > 2;) y = resized_along(y, axis, wanted[axis - 2], options);
  return is_real_floating(x.dtype()) ? converted(y, x.dtype()) : y;
}

Layer upsample(const Shape& factor, const ResizeOptions& options) {
  constexpr std::string_view name = "nn::upsample";
  check_extents(name, "factor", factor);
  return without_arrays(cat("upsample(", factor, ")"), [=](const Array& x) {
    const Shape shape = image_shape(name, x);
    Shape size = for_space(name, "factor", factor, shape);
    for (std::size_t i = 0; i < size.size(); ++i)
      size[i] *= std::min<std::int64_t>(shape[i + 2], std::int64_t{1} << 31);
    return resize(x, size, options);
  });
}

Layer pixel_shuffle(std::int64_t factor) {
  constexpr std::string_view name = "nn::pixel_shuffle";
  check_size(name, "the factor", factor);
  return without_arrays(cat("pixel_shuffle(", factor, ")"), [=](const Array& x) {
    Shape shape = image_shape(name, x), parts = shape;
    const int rank = x.ndim() - 2;
    Axes order{0, 1};
    for (int i = 0; i < rank; ++i) {
      if (shape[1] % factor != 0)
        fail<ShapeError>(name, ": the channels of an input of shape ", x.shape(), " are no multiple of ", factor, "^",
                         rank);
      parts[1] = shape[1] /= factor;
      parts.insert(parts.begin() + 2, factor);
      shape[i + 2] *= factor;
      order.push_back(2 + rank + i);
      order.push_back(2 + i);
    }
    return x.reshape(parts).permute(order).reshape(shape);
  });
}

}  // namespace weft::nn
