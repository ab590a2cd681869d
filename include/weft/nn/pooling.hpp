// Pooling and resizing. Images are [batch, channels, 1 to 3 axes of space]. A Shape has one number for all the axes of
// space, or one for each, and an option that is empty has its default.
#pragma once

#include <cstdint>
#include <weft/nn/layer.hpp>

namespace weft::nn {

struct PoolOptions {
  Shape stride = {};   ///< the window's by default
  Shape padding = {};  ///< at each end of an axis, and at most half of the window
  Shape dilation = {};
  /// Whether a last window may hang over the end, so that no element is left out.
  bool ceil_mode = false;
  /// Whether a mean counts the padding's zeros.
  bool count_padding = true;
};

/// The largest element of each window, or NaN if it has one. Of equal elements, the first gets the gradient.
Array pool_max(const Array& x, const Shape& window, const PoolOptions& options = {});
Array pool_mean(const Array& x, const Shape& window, const PoolOptions& options = {});

Layer max_pool(const Shape& window, const PoolOptions& options = {});
Layer mean_pool(const Shape& window, const PoolOptions& options = {});

// These choose their windows so that the output has this size. A size of 1 pools the whole image.
Layer adaptive_max_pool(const Shape& size);
Layer adaptive_mean_pool(const Shape& size);

enum class Interpolation : std::uint8_t { nearest, linear };

struct ResizeOptions {
  Interpolation mode = Interpolation::nearest;
  /// For `linear`: whether the centres of the corner pixels stay in place, and not the image's edges.
  bool align_corners = false;
};

/// The images at another size: PyTorch's `interpolate`.
Array resize(const Array& x, const Shape& size, const ResizeOptions& options = {});

/// Makes each axis of space so many times as long.
Layer upsample(const Shape& factor, const ResizeOptions& options = {});

/// Turns [batch, channels * factor^axes, space...] into [batch, channels, factor * space...]: Shi and others (2016).
Layer pixel_shuffle(std::int64_t factor);

}  // namespace weft::nn
