// Convolutions. Images are [batch, channels, 1 to 3 axes of space]. An option that is a Shape is empty for its default,
// or has one number for all the axes of space, or one for each.
#pragma once

#include <cstdint>
#include <weft/manipulation.hpp>
#include <weft/nn/layer.hpp>

namespace weft::nn {

struct ConvOptions {
  Shape stride = {};
  Shape padding = {};  ///< at each end of an axis
  Shape dilation = {};
  std::int64_t groups = 1;
  bool bias = true;  ///< of a layer
  /// Of a transposed convolution: so many more elements at the end of each axis of its output.
  Shape output_padding = {};
  /// In place of `padding`: as much as gives `ceil(extent / stride)` outputs, with any odd element at the end.
  bool same = false;
  PadMode padding_mode = PadMode::constant;
  /// Of a layer. One that is not given is PyTorch's: uniform within `1 / sqrt(weight(0).size())`.
  Initializer init_weight = {};
  Initializer init_bias = {};
};

/// PyTorch's `conv1d` to `conv3d`, by the rank of `weight`, which is [out, in / groups, window...]. The window is not
/// reversed. Types meet and sum as in `matmul`. Throws ShapeError for channels or groups that do not fit, and for a
/// window that is larger than the padded input.
Array convolve(const Array& x, const Array& weight, const ConvOptions& options = {});

/// PyTorch's `conv_transpose1d` to `conv_transpose3d`. `weight` is [in, out / groups, window...].
Array convolve_transposed(const Array& x, const Array& weight, const ConvOptions& options = {});

// Their parameters are "weight", as above, and "bias", of shape [out]. The window has a number for each axis of space.
Layer conv(std::int64_t in, std::int64_t out, const Shape& window, const ConvOptions& options = {});
Layer conv_transpose(std::int64_t in, std::int64_t out, const Shape& window, const ConvOptions& options = {});

}  // namespace weft::nn
