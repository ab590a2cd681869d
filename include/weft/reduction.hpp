// Reductions and running totals.
//
// Without `axes` a reduction covers them all. With `keepdims` the reduced axes stay, with extent 1. Sums are as
// accurate as pairwise summation on every axis, f16 and bf16 accumulate in f32, and on one device the same call gives
// the same bits whatever the number of threads. A bad or repeated axis throws IndexError.
#pragma once

#include <concepts>
#include <optional>
#include <weft/array.hpp>

namespace weft {

// Integers and booleans accumulate in 64 bits. With `type`, the elements are converted to it and so is the result.
#define WEFT_TOTAL(name)                                                                                 \
  Array name(const Array& x);                                                                            \
  Array name(const Array& x, const Axes& axes, bool keepdims = false);                                   \
  Array name(const Array& x, const Axes& axes, bool keepdims, DType type);                               \
  inline Array name(const Array& x, const Axes& axes, DType type) { return name(x, axes, false, type); } \
  template <std::same_as<DType> Type> /* a template, so that `{}` means no axis and not a type */        \
  Array name(const Array& x, Type type) {                                                                \
    return name(x, detail::every_axis(x), false, type);                                                  \
  }

namespace detail {
Axes every_axis(const Array& x);
}

WEFT_TOTAL(sum)
WEFT_TOTAL(prod)
#undef WEFT_TOTAL

/// NaN if any element is. Reducing no elements throws ShapeError.
Array max(const Array& x);
Array max(const Array& x, const Axes& axes, bool keepdims = false);
Array min(const Array& x);
Array min(const Array& x, const Axes& axes, bool keepdims = false);

/// Whether every element, or any, is not zero.
Array all(const Array& x);
Array all(const Array& x, const Axes& axes, bool keepdims = false);
Array any(const Array& x);
Array any(const Array& x, const Axes& axes, bool keepdims = false);

/// Integers give f32, and no elements give NaN.
Array mean(const Array& x);
Array mean(const Array& x, const Axes& axes, bool keepdims = false);

/// The squared distances from the mean, summed and divided by their count less `correction`.
Array var(const Array& x);
Array var(const Array& x, const Axes& axes, bool keepdims = false, double correction = 0);

// The index of the first extreme element, or of the first NaN. Without an axis it counts in row-major order.
// Throws ShapeError for no elements, and ValueError if `type` cannot hold every index.
#define WEFT_POSITION(name)                               \
  Array name(const Array& x, DType type = i64);           \
  Array name(const Array& x, int axis, DType type = i64); \
  Array name(const Array& x, int axis, bool keepdims, DType type = i64);
WEFT_POSITION(argmax)
WEFT_POSITION(argmin)
#undef WEFT_POSITION

/// The running total, or product, along an axis, each element included. Types are as for `sum`.
Array cumulative_sum(const Array& x, int axis, std::optional<DType> type = std::nullopt);
Array cumulative_prod(const Array& x, int axis, std::optional<DType> type = std::nullopt);

}  // namespace weft
