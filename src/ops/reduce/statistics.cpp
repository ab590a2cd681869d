// The public reductions: each one's operator, neutral element and types.
#include <limits>
#include <numeric>
#include <weft/elementwise.hpp>
#include <weft/reduction.hpp>

#include "base/text.hpp"
#include "base/types.hpp"
#include "ops/index/places.hpp"
#include "ops/reduce/reduce.hpp"

namespace weft {
namespace {

using array::Reducer;
using array::view_of;

/// As `maximum` or `minimum`, but the running total `a` waits for a CPU's own instruction for that, and not for a mask.
/// With `b` in place of the NaN, LLVM would merge the two choices into one.
template <Value (*beats)(const Value&, const Value&)>
Value more_extreme(const Value& a, const Value& b) {
  return where(isnan(b), std::numeric_limits<double>::quiet_NaN(), where(beats(b, a), b, a));
}

template <Value (*beats)(const Value&, const Value&), Value (*of_any_type)(const Value&, const Value&)>
Values by(const Reducer& /*self*/, const Values& a, const Values& b) {
  return {is_float(a[0].dtype()) ? more_extreme<beats>(a[0], b[0]) : of_any_type(a[0], b[0])};
}

/// Of two candidates, the more extreme, where NaN is the most, and of equal ones the earlier.
template <Value (*beats)(const Value&, const Value&)>
Values first_extreme(const Reducer& /*self*/, const Values& a, const Values& b) {
  const auto better = [](const Value& x, const Value& y) { return beats(x, y) || (isnan(x) && !isnan(y)); };
  const Value second = better(b[0], a[0]) || (b[1] < a[1] && !better(a[0], b[0]));
  return {where(second, b[0], a[0]), where(second, b[1], a[1])};
}

template <Value (*yields)(const Value&, const Value&)>
Values later_extreme(const Values& a, const Values& b) {
  const Value second = !yields(b[0], a[0]) && !isnan(a[0]);
  return {where(second, b[0], a[0]), where(second, b[1], a[1])};
}

using ops::max_reducer;

constexpr Reducer min_reducer{.name = "min", .combine = by<less, minimum>, .selects = true};
constexpr Reducer argmax_reducer{"argmax", first_extreme<greater>, true, later_extreme<less_equal>},
    argmin_reducer{"argmin", first_extreme<less>, true, later_extreme<greater_equal>};

Scalar extreme(DType type, bool highest) {
  const double infinity = highest ? std::numeric_limits<double>::infinity() : -std::numeric_limits<double>::infinity();
  if (is_complex(type)) return std::complex(infinity, infinity);
  if (is_float(type)) return infinity;
  return highest ? Scalar(highest_integer(type)) : Scalar(lowest_integer(type));
}

AxisSet axes_of(std::string_view name, const Array& x, const Axes& axes) {
  return check_axes(name, axes, view_of(x, name).layout.rank());
}

std::int64_t reduced_count(const Array& x, AxisSet axes) {
  const Shape& shape = view_of(x).shape();
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) count *= contains(axes, axis) ? shape[axis] : 1;
  return count;
}

Array total(const Reducer& reducer, int neutral, const Array& x, const Axes& axes, bool keepdims, DType type) {
  const AxisSet set = axes_of(reducer.name, x, axes);
  check_shape(reducer.name, {}, type);
  const bool rounds_first = is_half(type) && type != x.dtype();
  return ops::reduce({reducer.name, reducer, neutral, accumulator_type(type), type}, rounds_first ? x.astype(type) : x,
                     set, keepdims);
}

Array extremum(const Reducer& reducer, bool is_max, const Array& x, const Axes& axes, bool keepdims,
               std::optional<DType> index = {}) {
  const AxisSet set = axes_of(reducer.name, x, axes);
  const std::int64_t count = reduced_count(x, set);
  if (count == 0) fail<ShapeError>(reducer.name, ": there are no elements to choose from in shape ", x.shape());
  if (index) ops::check_index_type(reducer.name, *index, count - 1);
  const DType type = accumulator_type(x.dtype());
  return ops::reduce({reducer.name, reducer, extreme(type, !is_max), type, index.value_or(x.dtype())}, x, set,
                     keepdims);
}

}  // namespace

constinit const Reducer ops::max_reducer{.name = "max", .combine = by<greater, maximum>, .selects = true};

Axes detail::every_axis(const Array& x) {
  Axes axes(static_cast<std::size_t>(x.ndim()), 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

#define WEFT_OVER_ALL(name) \
  Array name(const Array& x) { return name(x, detail::every_axis(x)); }
WEFT_OVER_ALL(sum)
WEFT_OVER_ALL(prod)
WEFT_OVER_ALL(max)
WEFT_OVER_ALL(min)
WEFT_OVER_ALL(all)
WEFT_OVER_ALL(any)
#undef WEFT_OVER_ALL

Array sum(const Array& x, const Axes& axes, bool keepdims) {
  return sum(x, axes, keepdims, ops::total_type(x.dtype()));
}
Array sum(const Array& x, const Axes& axes, bool keepdims, DType type) {
  return total(ops::sum_reducer, 0, x, axes, keepdims, type);
}
Array prod(const Array& x, const Axes& axes, bool keepdims) {
  return prod(x, axes, keepdims, ops::total_type(x.dtype()));
}
Array prod(const Array& x, const Axes& axes, bool keepdims, DType type) {
  return total(ops::product_reducer, 1, x, axes, keepdims, type);
}

Array max(const Array& x, const Axes& axes, bool keepdims) { return extremum(max_reducer, true, x, axes, keepdims); }
Array min(const Array& x, const Axes& axes, bool keepdims) { return extremum(min_reducer, false, x, axes, keepdims); }

Array all(const Array& x, const Axes& axes, bool keepdims) {
  return ops::reduce({"all", ops::product_reducer, true, boolean, boolean}, x, axes_of("all", x, axes), keepdims);
}

Array any(const Array& x, const Axes& axes, bool keepdims) {
  return ops::reduce({"any", ops::sum_reducer, false, boolean, boolean}, x, axes_of("any", x, axes), keepdims);
}

#define WEFT_POSITION(name, is_max)                                                       \
  Array name(const Array& x, DType type) {                                                \
    return extremum(name##_reducer, is_max, x, detail::every_axis(x), false, type);       \
  }                                                                                       \
  Array name(const Array& x, int axis, DType type) { return name(x, axis, false, type); } \
  Array name(const Array& x, int axis, bool keepdims, DType type) {                       \
    return extremum(name##_reducer, is_max, x, axis, keepdims, type);                     \
  }
WEFT_POSITION(argmax, true)
WEFT_POSITION(argmin, false)
#undef WEFT_POSITION

}  // namespace weft
