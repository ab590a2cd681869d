// Reductions and running totals.
//
// Without `axes`, or with `none`, a reduction covers them all. With `keepdims` the reduced axes stay, with extent 1.
// Sums are as accurate as pairwise summation on every axis, and f16 and bf16 accumulate in f32. On one device the same
// call gives the same bits, whatever is fused with it and whatever the number of threads. A bad or repeated axis throws
// IndexError.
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

/// For a mean of many blocks: a block's sums, along a new first axis and with the reduced axes kept. Those of all the
/// blocks are added, and then give the mean of `count` elements of `type`.
Array sums_for_mean(const Array& x, const Axes& axes);
Array mean_of_sums(const Array& sums, std::int64_t count, DType type);

/// `(x - y) / 2` as a float of 32 bits or more, with no overflow. `y` has the type of `x`, and broadcasts to its shape.
Array half_difference(const Array& x, const Array& y);

}  // namespace detail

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

/// The square root of that. Since a namespace has the same name, call it as `weft::std`.
Array std(const Array& x);
Array std(const Array& x, const Axes& axes, bool keepdims = false, double correction = 0);

/// `log(sum(exp(x)))` of real numbers, free of overflow. Integers give f32, and no elements give minus infinity.
Array logsumexp(const Array& x);
Array logsumexp(const Array& x, const Axes& axes, bool keepdims = false);

/// How many elements are not zero.
Array count_nonzero(const Array& x);
Array count_nonzero(const Array& x, const Axes& axes, bool keepdims = false, DType type = i64);

#define WEFT_OVER_EVERY_AXIS(name)                                 \
  template <class... Options>                                      \
  Array name(const Array& x, std::nullopt_t, Options... options) { \
    return name(x, detail::every_axis(x), options...);             \
  }
WEFT_OVER_EVERY_AXIS(sum)
WEFT_OVER_EVERY_AXIS(prod)
WEFT_OVER_EVERY_AXIS(max)
WEFT_OVER_EVERY_AXIS(min)
WEFT_OVER_EVERY_AXIS(all)
WEFT_OVER_EVERY_AXIS(any)
WEFT_OVER_EVERY_AXIS(mean)
WEFT_OVER_EVERY_AXIS(var)
WEFT_OVER_EVERY_AXIS(std)
WEFT_OVER_EVERY_AXIS(logsumexp)
WEFT_OVER_EVERY_AXIS(count_nonzero)
#undef WEFT_OVER_EVERY_AXIS

// The index of the first extreme element, or of the first NaN. Without an axis it counts in row-major order.
// Throws ShapeError for no elements, and ValueError if `type` cannot hold every index. `keepdims` follows an axis.
#define WEFT_POSITION(name)                                                                 \
  Array name(const Array& x, DType type = i64);                                             \
  Array name(const Array& x, int axis, DType type = i64);                                   \
  Array name(const Array& x, int axis, bool keepdims, DType type = i64);                    \
  Array name(const Array& x, std::nullopt_t axis, bool keepdims = false, DType type = i64); \
  Array name(const Array& x, std::same_as<bool> auto keepdims, DType type = i64) = delete;
WEFT_POSITION(argmax)
WEFT_POSITION(argmin)
#undef WEFT_POSITION

/// The running total, or product, along an axis, each element included. Types are as for `sum`. It is
/// summed as a tree, so even with no negative element it may fall by a last digit from one place to the next.
Array cumulative_sum(const Array& x, int axis, std::optional<DType> type = std::nullopt);
Array cumulative_prod(const Array& x, int axis, std::optional<DType> type = std::nullopt);

/// With `include_initial`, a 0 or a 1 comes first, and the axis is one longer.
Array cumulative_sum(const Array& x, int axis, std::optional<DType> type, bool include_initial);
Array cumulative_prod(const Array& x, int axis, std::optional<DType> type, bool include_initial);

/// Of a vector. Throws ShapeError for any other rank.
Array cumulative_sum(const Array& x);
Array cumulative_prod(const Array& x);

/// The differences between neighbours along an axis, taken `n` times; for booleans, whether they differ. `prepend` and
/// `append` are first joined to the ends, and may be single numbers. Throws ValueError if `n` is negative.
Array diff(const Array& x, int axis = -1, std::int64_t n = 1, const Array& prepend = {}, const Array& append = {});

}  // namespace weft
