// The statistical and sorting functions, and the options of others, that are made of the basic ones.
#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/sorting.hpp>

#include "base/text.hpp"
#include "base/types.hpp"
#include "ops/composed/parts.hpp"
#include "ops/index/places.hpp"
#include "ops/linalg/operands.hpp"

namespace weft {
namespace {

using array::view_of;

/// One slice of `x` along `axis`, in shape alone.
Shape slice_shape(const Array& x, std::size_t axis) {
  Shape shape = x.shape();
  shape[axis] = 1;
  return shape;
}

Array after_initial(const Array& totals, int axis, int initial) {
  const Shape shape = slice_shape(totals, check_axis("cumulative_sum", axis, totals.shape().size()));
  return concat({full(shape, initial, totals.dtype(), totals.device()), totals}, axis);
}

void check_vector(std::string_view name, const Array& x) {
  if (view_of(x, name).layout.rank() != 1) fail<ShapeError>(name, ": shape ", x.shape(), " needs an axis to be given");
}

Array in_every_axis(const Array& x, const Array& position, bool keepdims) {
  return keepdims ? position.reshape(Shape(x.shape().size(), 1)) : position;
}

}  // namespace

Array logsumexp(const Array& x) { return logsumexp(x, detail::every_axis(x)); }

Array logsumexp(const Array& x, const Axes& axes, bool keepdims) {
  check_axes("logsumexp", axes, view_of(x, "logsumexp").layout.rank());
  if (is_complex(x.dtype())) fail<TypeError>("logsumexp: it takes real numbers, not ", x.dtype());
  const Array wide = ops::widened(x);
  if (x.size() == 0) return ops::as_result(log(sum(wide, axes, keepdims)), x.dtype());
  // The largest elements' terms of 1 are counted apart, since the others' could be lost beside them.
  const Array largest = stop_gradient(max(wide, axes, true)), shift = where(isfinite(largest), largest, 0);
  const Array scores = wide - shift, ones = (scores == 0).astype(wide.dtype());
  const Array total = log1p(sum(exp(scores) - ones, axes, true) + (sum(ones, axes, true) - 1)) + shift;
  return ops::as_result(keepdims ? total : squeeze(total, axes), x.dtype());
}

Array one_hot(const Array& indices, std::int64_t classes, DType type) {
  if (classes < 1) fail<ValueError>("one_hot: the number of classes must be positive, not ", classes);
  const Array places = checked_indices(indices, classes, "one_hot");
  return (expand_dims(places, -1) == arange(classes, places.dtype(), places.device())).astype(type);
}

Array count_nonzero(const Array& x) { return count_nonzero(x, detail::every_axis(x)); }

Array count_nonzero(const Array& x, const Axes& axes, bool keepdims, DType type) {
  check_axes("count_nonzero", axes, view_of(x, "count_nonzero").layout.rank());
  ops::check_index_type("count_nonzero", type, 0);
  Array counts = sum(x.astype(boolean), axes, keepdims, type);
  if (counts.size() > 0) ops::check_index_type("count_nonzero", type, x.size() / counts.size());
  return counts;
}

Array argmax(const Array& x, std::nullopt_t /*axis*/, bool keepdims, DType type) {
  return in_every_axis(x, argmax(x, type), keepdims);
}

Array argmin(const Array& x, std::nullopt_t /*axis*/, bool keepdims, DType type) {
  return in_every_axis(x, argmin(x, type), keepdims);
}

Array cumulative_sum(const Array& x, int axis, std::optional<DType> type, bool include_initial) {
  const Array totals = cumulative_sum(x, axis, type);
  return include_initial ? after_initial(totals, axis, 0) : totals;
}

Array cumulative_prod(const Array& x, int axis, std::optional<DType> type, bool include_initial) {
  const Array totals = cumulative_prod(x, axis, type);
  return include_initial ? after_initial(totals, axis, 1) : totals;
}

Array cumulative_sum(const Array& x) {
  check_vector("cumulative_sum", x);
  return cumulative_sum(x, 0);
}

Array cumulative_prod(const Array& x) {
  check_vector("cumulative_prod", x);
  return cumulative_prod(x, 0);
}

Array diff(const Array& x, int axis, std::int64_t n, const Array& prepend, const Array& append) {
  const std::size_t along = check_axis("diff", axis, view_of(x, "diff").layout.rank());
  if (n < 0) fail<ValueError>("diff: the order ", n, " is negative");
  if (n == 0) return x.copy();
  std::vector<Array> parts;
  for (const Array* const part : {&prepend, &x, &append}) {
    if (part->has_value()) parts.push_back(part->ndim() == 0 ? broadcast_to(*part, slice_shape(x, along)) : *part);
  }
  Array result = parts.size() > 1 ? concat(parts, axis) : x;
  if (n >= result.shape()[along]) return ops::along(result, along, slice(0, 0)).copy();
  for (std::int64_t round = 0; round < n; ++round) {
    const Array later = ops::along(result, along, slice(1, none)), earlier = ops::along(result, along, slice(none, -1));
    result = result.dtype() == boolean ? later != earlier : later - earlier;
  }
  return result;
}

// Sorting the reversed array and reversing the result leaves equal elements in their first order.
Array sort(const Array& x, int axis, bool descending) {
  check_axis("sort", axis, view_of(x, "sort").layout.rank());
  return descending ? flip(sort(flip(x, axis), axis), axis).copy() : sort(x, axis);
}

Array argsort(const Array& x, int axis, bool descending, DType type) {
  const std::size_t along = check_axis("argsort", axis, view_of(x, "argsort").layout.rank());
  if (!descending || x.size() == 0) return argsort(x, axis, type);
  return (x.shape()[along] - 1) - flip(argsort(flip(x, axis), axis, type), axis);
}

}  // namespace weft
