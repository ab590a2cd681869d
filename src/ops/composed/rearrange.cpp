// The manipulation functions that are made of views, joins and gathers, and so have their derivatives already.
#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "base/text.hpp"
#include "ops/composed/parts.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/index/counted.hpp"

namespace weft {
namespace {

using array::view_of;
using ops::rolled;

constexpr std::int64_t most_views = 1 << 24;  // a broadcast axis may be far longer than the host can hold views

/// `x` with `axis` made `count` times as long, by repeating each block of its axes from `block` on.
Array repeated(std::string_view name, const Array& x, std::size_t axis, std::size_t block, std::int64_t count) {
  if (count < 0) fail<ValueError>(name, ": the count ", count, " is negative");
  Shape shape = x.shape();
  const std::int64_t outer = element_count(Shape(shape.begin(), shape.begin() + block));
  const std::int64_t inner = element_count(Shape(shape.begin() + block, shape.end()));
  if (__builtin_mul_overflow(shape[axis], count, &shape[axis]))
    fail<ShapeError>(name, ": ", count, " times axis ", axis, " of shape ", x.shape(), " is too large");
  if (check_shape(name, shape, x.dtype()) == 0) return zeros(shape, x.dtype(), x.device());
  return broadcast_to(x.reshape({outer, 1, inner}), {outer, count, inner}).copy().reshape(shape);
}

}  // namespace

Shape broadcast_shapes(const std::vector<Shape>& shapes) {
  Shape common;
  for (const Shape& shape : shapes) {
    check_shape("broadcast_shapes", shape, u8);
    common = broadcast_together("broadcast_shapes", common, shape);
  }
  return common;
}

std::vector<Array> broadcast_arrays(const std::vector<Array>& arrays) {
  constexpr std::string_view name = "broadcast_arrays";
  Shape common;
  for (const Array& each : arrays) common = broadcast_together(name, common, view_of(each, name).shape());
  std::vector<Array> views;
  views.reserve(arrays.size());
  for (const Array& each : arrays) views.push_back(broadcast_to(each, common));
  return views;
}

Array reshape(const Array& x, const Shape& shape, std::optional<bool> copy) {
  if (copy == true) return x.copy().reshape(shape);
  Array result = x.reshape(shape);
  if (copy == false && view_of(result).storage != view_of(x).storage)
    fail<ValueError>("reshape: no view of shape ", x.shape(), " and strides ", x.strides(), " has shape ", shape);
  return result;
}

Array moveaxis(const Array& x, const Axes& source, const Axes& destination) {
  constexpr std::string_view name = "moveaxis";
  const std::size_t rank = view_of(x, name).layout.rank();
  if (source.size() != destination.size())
    fail<ValueError>(name, ": ", source.size(), " axes were given ", destination.size(), " destinations");
  const AxisSet moved = check_axes(name, source, rank), filled = check_axes(name, destination, rank);
  Axes order(rank, 0);
  for (std::size_t i = 0; i < source.size(); ++i) order[check_axis(name, destination[i], rank)] = source[i];
  std::size_t next = 0;
  for (std::size_t place = 0; place < rank; ++place) {
    if (contains(filled, place)) continue;
    while (contains(moved, next)) ++next;
    order[place] = static_cast<int>(next++);
  }
  return x.permute(order);
}

Array expand_dims(const Array& x, const Axes& axes) {
  Shape shape = view_of(x, "expand_dims").shape();
  const std::size_t rank = shape.size() + axes.size();
  check_shape("expand_dims", Shape(rank, 1), x.dtype());
  const AxisSet added = check_axes("expand_dims", axes, rank);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (contains(added, axis)) shape.insert(shape.begin() + axis, 1);
  }
  return x.reshape(shape);
}

Array flip(const Array& x) { return flip(x, detail::every_axis(x)); }

Array concat(const std::vector<Array>& arrays, std::nullopt_t /*axis*/) {
  std::vector<Array> flat;
  flat.reserve(arrays.size());
  for (const Array& each : arrays) flat.push_back(each.reshape({-1}));
  return concat(flat);
}

std::vector<Array> unstack(const Array& x, int axis) {
  const std::int64_t count = x.shape()[check_axis("unstack", axis, view_of(x, "unstack").layout.rank())];
  if (count > most_views)
    fail<ValueError>("unstack: the axis has ", count, " slices, and it gives ", most_views, " at most");
  const Array layers = moveaxis(x, axis, 0);
  std::vector<Array> slices;
  slices.reserve(static_cast<std::size_t>(count));
  for (std::int64_t i = 0; i < count; ++i) slices.push_back(layers(i));
  return slices;
}

std::vector<Array> split(const Array& x, std::int64_t count, int axis) {
  const std::int64_t extent = x.shape()[check_axis("split", axis, view_of(x, "split").layout.rank())];
  if (count < 1 || count > most_views) fail<ValueError>("split: the count must be from 1 to 2^24, not ", count);
  if (extent % count != 0)
    fail<ShapeError>("split: axis ", axis, " of shape ", x.shape(), " does not divide into ", count, " equal parts");
  return split_with_sizes(x, Shape(static_cast<std::size_t>(count), extent / count), axis);
}

std::vector<Array> split_with_sizes(const Array& x, const Shape& sizes, int axis) {
  constexpr std::string_view name = "split_with_sizes";
  const std::size_t along = check_axis(name, axis, view_of(x, name).layout.rank());
  const std::int64_t extent = x.shape()[along];
  std::vector<Array> parts;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > extent - start) break;
    parts.push_back(ops::along(x, along, slice(start, start + size)));
    start += size;
  }
  if (start != extent || parts.size() != sizes.size())
    fail<ShapeError>(name, ": parts of ", sizes, " do not make up axis ", axis, " of shape ", x.shape());
  return parts;
}

Array roll(const Array& x, std::int64_t shift) { return rolled(x.reshape({-1}), shift, 0).reshape(x.shape()); }

Array roll(const Array& x, std::int64_t shift, const Axes& axes) { return roll(x, Shape(axes.size(), shift), axes); }

Array roll(const Array& x, const Shape& shifts, const Axes& axes) {
  const std::size_t rank = view_of(x, "roll").layout.rank();
  if (shifts.size() != axes.size())
    fail<ValueError>("roll: ", shifts.size(), " shifts were given for ", axes.size(), " axes");
  Array result = axes.empty() ? x.copy() : x;
  for (std::size_t i = 0; i < axes.size(); ++i) result = rolled(result, shifts[i], check_axis("roll", axes[i], rank));
  return result;
}

Array tile(const Array& x, const Shape& repetitions) {
  Shape shape = view_of(x, "tile").shape();
  while (shape.size() < repetitions.size()) shape.insert(shape.begin(), 1);
  check_shape("tile", shape, x.dtype());
  Array result = x.reshape(shape).copy();
  for (std::size_t i = repetitions.size(), axis = shape.size() - 1; i-- > 0; --axis) {
    if (repetitions[i] != 1) result = repeated("tile", result, axis, axis, repetitions[i]);
  }
  return result;
}

Array repeat(const Array& x, std::int64_t count, std::optional<int> axis) {
  if (!axis) return repeat(x.reshape({-1}), count, 0);
  const std::size_t along = check_axis("repeat", *axis, view_of(x, "repeat").layout.rank());
  return repeated("repeat", x, along, along + 1, count);
}

Array repeat(const Array& x, const Array& counts, std::optional<int> axis) {
  if (!axis) return repeat(x.reshape({-1}), counts, 0);
  const array::View &view = view_of(x, "repeat"), &given = view_of(counts, "repeat");
  const std::int64_t extent = view.shape()[check_axis("repeat", *axis, view.layout.rank())];
  array::check_device("repeat", view.device(), given);
  if (!is_integer(given.type)) fail<TypeError>("repeat: the counts must be integers, not ", given.type);
  if (!broadcasts_to(given.shape(), {extent}))
    fail<ShapeError>("repeat: counts of shape ", given.shape(), " do not fit an axis of extent ", extent);
  if (extent == 0) return x.copy();

  // A rough total first, which cannot overflow, and which a negative count turns into NaN.
  const Array each = broadcast_to(counts, {extent});
  const auto rough = sum(where(each < 0, std::nan(""), each.astype(f32))).item<double>();
  if (std::isnan(rough)) fail<ValueError>("repeat: the count ", min(each).item<std::int64_t>(), " is negative");
  if (rough > static_cast<double>(max_array_bytes)) fail<ShapeError>("repeat: ", rough, " slices are too many");
  const DType index = array::index_type(std::max(static_cast<std::int64_t>(rough * 1.01), extent));
  const Array ends = cumulative_sum(each, 0, index);
  return take(x, ops::run_numbers(ends, ends(-1).item<std::int64_t>()), *axis);
}

}  // namespace weft
