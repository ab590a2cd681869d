#include <algorithm>
#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>

#include "base/text.hpp"
#include "ops/elementwise/elementwise.hpp"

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

template <Value (*compare)(const Value&, const Value&)>
Value compare_diagonal(const void* /*context*/, const Values& in, DType /*type*/) {
  return compare(in[0] - in[1], in[2]);
}

/// Whether the diagonal of each element of a matrix compares so with diagonal `k`.
template <Value (*compare)(const Value&, const Value&)>
Array diagonals(std::string_view name, const Shape& shape, std::int64_t k, DType type, const Device& device) {
  check_shape(name, shape, type);
  const Array row = array::positions(state_of(device), {shape, {1, 0}}),
              column = array::positions(state_of(device), {shape, {0, 1}});
  const DType index = array::index_type(std::max(shape[0], shape[1]));
  return ops::elementwise(
      name, {compare_diagonal<compare>, nullptr, Formula::Cost::none},
      {Input::of(column, index), Input::of(row, index), Input::of(std::clamp(k, -shape[0], shape[1]), index)}, shape,
      type, state_of(device));
}

template <Value (*keeps)(const Value&, const Value&)>
Array triangle(std::string_view name, const Array& x, std::int64_t k) {
  const Shape& shape = array::view_of(x, name).shape();
  if (shape.size() < 2) fail<ShapeError>(name, ": shape ", shape, " holds no matrix");
  return where(diagonals<keeps>(name, Shape(shape.end() - 2, shape.end()), k, boolean, x.device()), x, false);
}

/// The first point and the step each come as a rounded number and what rounding lost, so that f32 needs no f64.
Value evenly_spaced(const void* /*context*/, const Values& in, DType /*type*/) {
  const Value i = in[0].astype(in[2].dtype());
  return where(in[0] == in[1], in[2], fma(i, in[5], in[3]) + fma(i, in[6], in[4]));
}

/// Its numbers are the shape.
const graph::Primitive empty_primitive({
    .name = "empty",
    .infer =
        [](const graph::Call& call) {
          const Shape& shape = call.attributes.numbers;
          check_shape("empty", shape, call.attributes.type);
          return graph::Forms{{shape, call.attributes.type, call.attributes.device}};
        },
    .run =
        [](graph::Call& call) {
          const graph::Form& form = call.results[0];
          return graph::only(array::allocate("empty", form.shape, form.type, *form.device));
        },
    .traits = {.replays = true},
});

}  // namespace

Array empty(const Shape& shape, DType type, Device device) {
  if (!array::is_capturing()) return array::allocate("empty", shape, type, state_of(device));
  return graph::apply_one(empty_primitive, {.numbers = shape, .type = type, .device = &state_of(device)}, {});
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

Array empty_like(const Array& like, DType type, std::optional<Device> device) {
  return empty(like.shape(), type, device.value_or(like.device()));
}
Array zeros_like(const Array& like, DType type, std::optional<Device> device) {
  return full_like(like, 0, type, device);
}
Array ones_like(const Array& like, DType type, std::optional<Device> device) {
  return full_like(like, 1, type, device);
}
Array full_like(const Array& like, Scalar value, DType type, std::optional<Device> device) {
  return full(like.shape(), value, type, device.value_or(like.device()));
}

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
  // Two points need no step, and theirs might overflow.
  const auto intervals = static_cast<double>(count - 1);
  double step = 0;
  if (count > 2) step = std::isfinite(last - first) ? (last - first) / intervals : last / intervals - first / intervals;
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

Array linspace(double first, double last, std::int64_t count, bool endpoint, DType type, Device device) {
  check_shape("linspace", {count}, type);
  if (endpoint) return linspace(first, last, count, type, device);
  return linspace(first, last, count + 1, type, device)(slice(0, count)).copy();
}

Array linspace(std::complex<double> first, std::complex<double> last, std::int64_t count, bool endpoint, DType type,
               Device device) {
  if (!is_complex(type)) fail<TypeError>("linspace: complex ends need a complex type, not ", type);
  return linspace(first.real(), last.real(), count, endpoint, real_type(type), device) +
         linspace(first.imag(), last.imag(), count, endpoint, real_type(type), device) * std::complex(0.0, 1.0);
}

Array detail::fractional_range(double start, double stop, double step, DType type, Device device) {
  const double count = std::max(std::ceil((stop - start) / step), 0.0);
  if (step == 0) fail<ValueError>("arange: the step is 0");
  const bool finite = std::isfinite(start) && std::isfinite(stop) && std::isfinite(step);
  if (!finite || count > static_cast<double>(max_array_bytes))
    fail<ValueError>("arange: no array holds the numbers from ", start, " to ", stop, " in steps of ", step);
  const Array points = linspace(start, start + (count - 1) * step, static_cast<std::int64_t>(count),
                                is_inexact(type) ? type : f64, device);
  return is_inexact(type) ? points : points.astype(type);
}

Array eye(std::int64_t n, DType type, Device device) { return eye(n, n, 0, type, device); }

Array eye(std::int64_t rows, std::int64_t columns, std::int64_t k, DType type, Device device) {
  return diagonals<equal>("eye", {rows, columns}, k, type, device);
}

Array tril(const Array& x, std::int64_t k) { return triangle<less_equal>("tril", x, k); }
Array triu(const Array& x, std::int64_t k) { return triangle<greater_equal>("triu", x, k); }

std::vector<Array> meshgrid(const std::vector<Array>& vectors, Indexing indexing) {
  const std::size_t rank = vectors.size();
  const auto axis_of = [&](std::size_t i) { return indexing == Indexing::xy && rank > 1 && i < 2 ? 1 - i : i; };
  Shape grid(rank);
  for (std::size_t i = 0; i < rank; ++i) {
    const array::View& view = array::view_of(vectors[i], "meshgrid");
    array::check_device("meshgrid", array::view_of(vectors[0]).device(), view);
    if (view.layout.rank() != 1) fail<ShapeError>("meshgrid: array ", i, " of shape ", view.shape(), " is no vector");
    grid[axis_of(i)] = view.shape()[0];
  }
  std::vector<Array> coordinates;
  for (std::size_t i = 0; i < rank; ++i) {
    check_shape("meshgrid", grid, vectors[i].dtype());
    Shape line(rank, 1);
    line[axis_of(i)] = vectors[i].size();
    coordinates.push_back(broadcast_to(vectors[i].reshape(line), grid).copy());
  }
  return coordinates;
}

}  // namespace weft
