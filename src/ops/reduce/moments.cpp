#include "ops/reduce/moments.hpp"

#include <algorithm>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/type_info.hpp>

#include "ops/elementwise/elementwise.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/reduce/reduce.hpp"
#include "trace/trace.hpp"

namespace weft::ops {
namespace {

using array::Input;
using array::view_of;

Value itself(const Values& in) { return in[0]; }

// A mean has a second sum, scaled down, for when the first overflows. Small terms are left out of it, since they would
// be lost beside the large ones, and subnormal numbers are slow.

constexpr double mean_scale = 0x1p64;

Value scaled_down(const Values& in) {
  const Value& x = in[0];
  if (is_complex(x.dtype())) return make_complex(scaled_down({real(x)}), scaled_down({imag(x)}));
  return where(abs(x) < 1, 0, x) * (1 / mean_scale);
}

Value mean_of_floats(const Values& in) {
  const Value &plain = in[0], &scaled = in[1], &count = in[2];
  if (is_complex(plain.dtype())) {
    return make_complex(mean_of_floats({real(plain), real(scaled), count}),
                        mean_of_floats({imag(plain), imag(scaled), count}));
  }
  return where(isfinite(plain), plain / count, scaled / count * mean_scale);
}

// Signed integers may cancel, so their halves are summed exactly.

Value upper_half(const Values& in) { return in[0].astype(i64) >> 32; }
Value lower_half(const Values& in) { return in[0].astype(i64) & 0xFFFFFFFF; }

Value mean_of_integers(const Values& in) {
  const Value lower = in[1].astype(i32), upper = in[0] + ((in[1] - lower) >> 32);
  return (upper.astype(f32) * 0x1p32 + lower.astype(f32)) / in[2];
}

// Squares are summed in three ranges, each at its own scale: Blue, "A portable Fortran program to find the Euclidean
// norm of a vector" (1978). Ordinary numbers all fall in the middle one, which is not scaled.

struct Ranges {
  explicit Ranges(DType type) : limit(type == f32 ? 0x1p45 : 0x1p450), scale(type == f32 ? 0x1p86 : 0x1p600) {}
  double limit, scale;
};

enum class Range : std::uint8_t { small, middle, large };

template <Range range>
Value square_in(const Values& in) {
  const Value& x = in[0];
  if (is_complex(x.dtype())) return square_in<range>({real(x)}) + square_in<range>({imag(x)});
  const Ranges ranges(x.dtype());
  const Value is_small = abs(x) < 1 / ranges.limit && x != 0, is_large = abs(x) > ranges.limit;
  if (range == Range::middle) return square(where(is_small || is_large, 0, x));
  return range == Range::small ? square(where(is_small, x, 0) * ranges.scale)
                               : square(where(is_large, x, 0) * (1 / ranges.scale));
}

/// The mean square is the first number times the square of the second.
std::array<Value, 2> scaled_mean_square(const Values& in) {
  const Value &small = in[0], &middle = in[1], &large = in[2];
  const double up = Ranges(middle.dtype()).scale, down = 1 / up;
  const Value is_large = large > 0, is_small = !is_large && middle == 0 && small > 0;
  const Value lesser = where(is_large, middle, where(is_small, 0, small)) * down * down;
  return {(where(is_large, large, where(is_small, small, middle)) + lesser) / in[3],
          where(is_large, up, where(is_small, down, trace::constant(1, middle.dtype())))};
}

Value mean_square(const Values& in) {
  const auto [scaled, scale] = scaled_mean_square(in);
  return scaled * scale * scale;
}

Value root_mean_square(const Values& in) {
  const auto [scaled, scale] = scaled_mean_square(in);
  return where(scaled == 0, 0, sqrt(scaled)) * scale;  // whose derivative at 0 is 0, and not NaN
}

/// Half of `x - y`, which cannot overflow. That of integers is rounded only after it is taken.
Value half_difference_of(const Values& in) {
  const Value &x = in[0], &y = in[1];
  if (is_complex(x.dtype()))
    return make_complex(half_difference_of({real(x), real(y)}), half_difference_of({imag(x), imag(y)}));
  if (is_float(x.dtype())) return 0.5 * x - 0.5 * y;
  const Value distance = where(x < y, y - x, x - y).astype(unsigned_type(itemsize(x.dtype()))).astype(f32);
  return where(x < y, -0.5 * distance, 0.5 * distance);
}

constexpr std::array float_parts{formula<itself>, formula<scaled_down>};
constexpr std::array integer_parts{formula<upper_half>, formula<lower_half>};
constexpr std::array square_parts{formula<square_in<Range::small>>, formula<square_in<Range::middle>>,
                                  formula<square_in<Range::large>>};

constexpr array::Reducer integer_mean_reducer{.name = "mean", .combine = add_totals, .parts = integer_parts};

DType inexact(DType type) { return is_inexact(type) ? type : f32; }

double reduced_count(const Array& x, AxisSet axes) {
  const Shape& shape = view_of(x).shape();
  double count = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    count *= contains(axes, axis) ? static_cast<double>(shape[axis]) : 1;
  return count;
}

/// How the mean of `count` elements is taken.
Reduction averaging(std::string_view name, DType type, const Target& target, double count) {
  const DType result = inexact(type), wide = accumulator_type(result);
  if ((type == i32 || type == i64) && (target.i64 || !target.strict))
    return {name, integer_mean_reducer, 0, type, result, count, i64, &formula<mean_of_integers>};
  if (!is_inexact(type) || type == f16) return {name, sum_reducer, 0, wide, result, count};
  return {name, mean_reducer, 0, wide, result, count, wide, &formula<mean_of_floats>};
}

Array average(std::string_view name, const Array& x, AxisSet axes, bool keepdims) {
  return reduce(averaging(name, x.dtype(), view_of(x).device().target, reduced_count(x, axes)), x, axes, keepdims);
}

Array reduce_squares(std::string_view name, bool root, const Array& x, AxisSet axes, bool keepdims, double divisor) {
  const DType type = real_type(x.dtype());
  return reduce({name, root ? root_mean_square_reducer : mean_square_reducer, 0, x.dtype(), type, divisor, type,
                 root ? &formula<root_mean_square> : &formula<mean_square>},
                x, axes, keepdims);
}

/// In two passes, since the mean of the squares less the square of the mean loses every digit far from 0. The mean
/// itself is rounded, by as much as nearly equal elements differ, so both passes take them less the first of them.
Array spread(std::string_view name, bool root, const Array& x, const Axes& axes, bool keepdims, double correction) {
  const array::View& view = view_of(x, name);
  const AxisSet set = check_axes(name, axes, view.layout.rank());
  array::Layout first = view.layout;
  for (std::size_t axis = 0; axis < first.rank(); ++axis) {
    if (contains(set, axis)) first.shape[axis] = std::min<std::int64_t>(first.shape[axis], 1);
  }
  // Each pass has nodes of its own, which are then not stored for the other.
  const auto halves = [&] { return detail::half_difference(x, stop_gradient(array::with_layout(view, first))); };
  const double divisor = std::max(reduced_count(x, set) - correction, 0.0) / 4;
  const Array wide = reduce_squares(name, root, halves() - average(name, halves(), set, true), set, keepdims, divisor);
  return astype(wide, real_type(inexact(view.type)), false);
}

}  // namespace

constinit const array::Reducer mean_reducer{.name = "mean", .combine = add_totals, .parts = float_parts};
constinit const array::Reducer mean_square_reducer{.name = "var", .combine = add_totals, .parts = square_parts};
constinit const array::Reducer root_mean_square_reducer{.name = "norm", .combine = add_totals, .parts = square_parts};

Array root_of_squares(std::string_view name, const Array& x, AxisSet axes, bool keepdims) {
  return reduce_squares(name, true, x, axes, keepdims, 1);
}

}  // namespace weft::ops

namespace weft {

using array::view_of;

Array detail::half_difference(const Array& x, const Array& y) {
  const DType type = view_of(x).type, result = accumulator_type(ops::inexact(type));
  const DType given = is_integer(type) && itemsize(type) >= 4 ? type : result;
  return ops::elementwise("subtract", ops::formula<ops::half_difference_of>,
                          {array::Input::of(x, given), array::Input::of(y, given)}, x.shape(), result,
                          view_of(x).device());
}

Array detail::sums_for_mean(const Array& x, const Axes& axes) {
  runtime::DeviceState& device = view_of(x, "mean").device();
  const ops::Reduction how = ops::averaging("mean", x.dtype(), {}, 1);
  std::vector<Array> sums;
  for (const array::Formula& part : how.reducer.parts) {
    const Array terms =
        ops::elementwise("mean", part, {array::Input::of(x, how.accumulator)}, x.shape(), how.state, device);
    sums.push_back(sum(terms, axes, true));
  }
  return sums.empty() ? expand_dims(sum(x, axes, true, how.state), 0) : stack(sums);
}

Array detail::mean_of_sums(const Array& sums, std::int64_t count, DType type) {
  const ops::Reduction how = ops::averaging("mean", type, {}, 1);
  const Array first = sums(0), last = sums(-1);
  SmallVector<array::Input, 3> inputs{array::Input::of(first)};
  if (how.finish != nullptr) inputs.push_back(array::Input::of(last));
  inputs.push_back(array::Input::of(count, real_type(accumulator_type(how.result))));
  return ops::elementwise("mean", how.finish != nullptr ? *how.finish : ops::division, {inputs.data(), inputs.size()},
                          first.shape(), how.result, view_of(sums).device());
}

Array mean(const Array& x) { return mean(x, detail::every_axis(x)); }
Array mean(const Array& x, const Axes& axes, bool keepdims) {
  return ops::average("mean", x, check_axes("mean", axes, view_of(x, "mean").layout.rank()), keepdims);
}

Array var(const Array& x) { return var(x, detail::every_axis(x)); }
Array var(const Array& x, const Axes& axes, bool keepdims, double correction) {
  return ops::spread("var", false, x, axes, keepdims, correction);
}

Array std(const Array& x) { return std(x, detail::every_axis(x)); }
Array std(const Array& x, const Axes& axes, bool keepdims, double correction) {
  return ops::spread("std", true, x, axes, keepdims, correction);
}

}  // namespace weft
