// The primitives that weft::nn is built on. Their callers have checked the shapes, types and devices.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>
#include <weft/array.hpp>
#include <weft/value.hpp>

namespace weft::detail {

/// Along one axis of space, position `i` of window `p` is element `p * stride + i * dilation - before` of the input.
struct WindowAxis {
  std::int64_t input, size, count;  // the input's extent, a window's, and the number of windows
  std::int64_t stride, dilation, before;

  /// From a window's first element to its last.
  std::int64_t span() const { return (size - 1) * dilation + 1; }
  /// How far the last window reaches past the input. It is negative if it ends early.
  std::int64_t after() const { return (count - 1) * stride + span() - before - input; }
};

struct Windows {
  std::vector<WindowAxis> axes;

  /// As a user gave them: each list is empty for the default, or has one number for all the axes, or one for each.
  /// The inputs and the counts are left to be set.
  static Windows of(std::string_view name, const Shape& size, const Shape& stride, const Shape& padding,
                    const Shape& dilation);
  /// Sets the inputs from the last axes of `shape`, and counts the windows that fit. With `rounds_up` the last may hang
  /// over the padding. Throws ShapeError if none fits.
  void fit(std::string_view name, const Shape& shape, bool rounds_up = false);

  /// `leading`, and then that number of each axis.
  Shape shape(Shape leading, std::int64_t WindowAxis::* number) const;

  /// For a primitive's attributes, in which they follow `skipped` other numbers.
  void append_to(Shape& numbers) const;
  static Windows from(const Shape& numbers, std::size_t skipped);
};

/// An option with a number for each of `rank` axes, each at least `least`. Throws ValueError.
Shape for_each_axis(std::string_view name, std::string_view what, const Shape& given, std::size_t rank,
                    std::int64_t otherwise, std::int64_t least);

/// `sum(convolve(input, weights) * output)` is linear in each of the three. The primitive is its derivative for one of
/// them, given the other two, and so its own derivatives are the primitive again.
struct Convolution {
  enum Role : std::uint8_t { input, weights, output };

  /// The one that is computed. The other two are the operands, in this order.
  Role result;
  std::int64_t images, groups, inputs, outputs;  // the last two count the channels of one group
  Windows windows;

  Shape shape_of(Role role) const;

  /// The operands have those shapes, one type and one device.
  Array operator()(const Array& first, const Array& second) const;
};

/// The largest element of each window over the last axes.
Array largest_in_windows(const Array& x, const Windows& windows);

/// `x` times the transposed `weight`, plus `bias`, and with `rectifies` the `relu` of that, as one call of a vendor's
/// library. It gives `Array()` where the device has no such library, or the operands do not suit it.
Array affine_in_one_call(const Array& x, const Array& weight, const Array& bias, bool rectifies);

/// The norm of the elements of all these arrays of floats, as two factors, each of which is in range even where their
/// product is not: a unit near the largest element, and the norm in such units.
std::vector<Array> joint_norm(const std::vector<Array>& arrays);

/// The softmax, or its logarithm, along an axis that is counted from the front. `x` is f32 or f64, and not empty.
Array softmax(const Array& x, int axis, bool logarithm);

/// A costly function of one float, which lives for ever.
struct Pointwise {
  std::string_view name;
  Value (*function)(const Value& x);
};

/// One operation, whose derivative is another. Unlike `map` it traces nothing until a kernel is compiled.
Array pointwise(const Pointwise& what, const Array& x);

/// Each row of such an array, less its mean if it `centres`, over the root of its mean square and `epsilon`.
Array standardised(const Array& x, double epsilon, bool centres);

/// Attention of floats of one type, in the type of its sums. All have the same axes before their last two, and no
/// extent is 0. The mask may be `Array()`.
Array attend(const Array& q, const Array& k, const Array& v, const Array& mask, bool causal, double scale);

}  // namespace weft::detail
