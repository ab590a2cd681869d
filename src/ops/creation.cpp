#include <cmath>
#include <weft/creation.hpp>

#include "base/text.hpp"
#include "ops/elementwise.hpp"

namespace weft {
namespace {

using array::Formula;
using array::Input;
using array::Layout;
using runtime::state_of;

Array filled(std::string_view name, const Shape& shape, const Scalar& value, DType type, const Device& device) {
  check_shape(name, shape, type);
  check_fits(name, value, type);
  return ops::elementwise(name, array::identity, {Input::of(value, type)}, shape, type, state_of(device));
}

Value progression(const void* /*context*/, const Values& in, DType /*type*/) { return in[1] + in[0] * in[2]; }

Value same_position(const void* /*context*/, const Values& in, DType /*type*/) { return in[0] == in[1]; }

/// The first point and the step each come as a rounded number and what rounding lost, so that f32 needs no f64.
Value evenly_spaced(const void* /*context*/, const Values& in, DType /*type*/) {
  const Value i = in[0].astype(in[2].dtype());
  return where(in[0] == in[1], in[2], fma(i, in[5], in[3]) + fma(i, in[6], in[4]));
}

}  // namespace

Array empty(const Shape& shape, DType type, Device device) {
  return array::allocate("empty", shape, type, state_of(device));
}
Array zeros(const Shape& shape, DType type, Device device) { return filled("zeros", shape, 0, type, device); }
Array ones(const Shape& shape, DType type, Device device) { return filled("ones", shape, 1, type, device); }
Array full(const Shape& shape, Scalar value, DType type, Device device) {
  return filled("full", shape, value, type, device);
}

Array empty_like(const Array& like) { return empty(like.shape(), like.dtype(), like.device()); }
Array zeros_like(const Array& like) { return zeros(like.shape(), like.dtype(), like.device()); }
Array ones_like(const Array& like) { return ones(like.shape(), like.dtype(), like.device()); }
Array full_like(const Array& like, Scalar value) { return full(like.shape(), value, like.dtype(), like.device()); }

Array arange(std::int64_t stop, DType type, Device device) { return arange(0, stop, 1, type, device); }

Array arange(std::int64_t start, std::int64_t stop, std::int64_t step, DType type, Device device) {
  if (step == 0) fail<ValueError>("arange: the step is 0");
  const auto bits = [](std::int64_t n) { return static_cast<std::uint64_t>(n); };
  const std::uint64_t span = step > 0 ? bits(stop) - bits(start) : bits(start) - bits(stop);
  const bool any = step > 0 ? start < stop : start > stop;
  const Shape shape{any ? (span - 1) / (step > 0 ? bits(step) : 0 - bits(step)) + 1 : 0};
  check_shape("arange", shape, type);
  const Array position = array::positions(state_of(device), Layout::row_major(shape));
  const DType counted = fits(start, i32) && fits(stop, i32) ? position.dtype() : i64;
  return ops::elementwise("arange", {progression, nullptr, Formula::Cost::none},
                          {Input::of(position, counted), Input::of(start, counted), Input::of(step, counted)}, shape,
                          type, state_of(device));
}

Array linspace(double first, double last, std::int64_t count, DType type, Device device) {
  const Shape shape{count};
  check_shape("linspace", shape, type);
  if (!is_inexact(type))
    fail<TypeError>("linspace: the type must be a floating one, not ", type, "; convert with astype");
  const DType real = real_type(accumulator_type(type));
  const auto intervals = static_cast<double>(std::max<std::int64_t>(count - 1, 1));
  const double step = std::isfinite(last - first) ? (last - first) / intervals : last / intervals - first / intervals;
  const auto lost = [&](double exact) {
    const double rounded = decode_float(encode_float(exact, real), real);
    return Input::of(std::isfinite(rounded) ? exact - rounded : 0.0, real);
  };
  const Array position = array::positions(state_of(device), Layout::row_major(shape));
  return ops::elementwise(
      "linspace", {evenly_spaced, nullptr, Formula::Cost::small},
      {Input::of(position), Input::of(count - 1, position.dtype()), Input::of(count > 1 ? last : first, real),
       Input::of(first, real), lost(first), Input::of(step, real), lost(step)},
      shape, type, state_of(device));
}

Array eye(std::int64_t n, DType type, Device device) {
  const Shape shape{n, n};
  check_shape("eye", shape, type);
  const Array row = array::positions(state_of(device), {shape, {1, 0}}),
              column = array::positions(state_of(device), {shape, {0, 1}});
  return ops::elementwise("eye", {same_position, nullptr, Formula::Cost::none}, {Input::of(row), Input::of(column)},
                          shape, type, state_of(device));
}

}  // namespace weft
