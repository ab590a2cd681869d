#include <algorithm>
#include <cmath>
#include <weft/creation.hpp>
#include <weft/gradient.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>
#include <weft/type_info.hpp>

#include "base/text.hpp"
#include "ops/composed/parts.hpp"
#include "ops/linalg/operands.hpp"
#include "ops/reduce/moments.hpp"

namespace weft {
namespace {

using array::view_of;
using ops::as_real_result;
using ops::checked_matrices;
using ops::widened;

/// Both with `axis` last, where their extents must be equal.
std::pair<Array, Array> vectors_last(std::string_view name, const Array& a, const Array& b, int axis) {
  for (const Array* const x : {&a, &b}) check_axis(name, axis, view_of(*x, name).layout.rank());
  array::check_device(name, view_of(a).device(), view_of(b));
  std::pair both{moveaxis(a, axis, -1), moveaxis(b, axis, -1)};
  if (both.first.shape().back() != both.second.shape().back())
    fail<ShapeError>(name, ": shapes ", a.shape(), " and ", b.shape(), " differ along axis ", axis);
  broadcast_together(name, both.first.shape(), both.second.shape());
  return both;
}

/// `x` as a matrix whose rows run over `summed`. The extents of its other axes are added to `kept`.
Array rows_over(const Array& x, const Axes& summed, Shape& kept) {
  const Shape shape = x.shape();
  const AxisSet set = check_axes("tensordot", summed, shape.size());
  Axes order;
  std::int64_t rows = 1, columns = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    (contains(set, axis) ? columns : rows) *= shape[axis];
    if (contains(set, axis)) continue;
    order.push_back(static_cast<int>(axis));
    kept.push_back(shape[axis]);
  }
  for (const int axis : summed) order.push_back(axis);
  return x.permute(order).reshape({rows, columns});
}

/// The largest of no magnitudes is 0.
Array extreme(const Array& magnitudes, const Axes& axes, bool keepdims, bool largest) {
  if (!largest) return min(magnitudes, axes, keepdims);
  return magnitudes.size() == 0 ? sum(magnitudes, axes, keepdims) : max(magnitudes, axes, keepdims);
}

/// Powers beyond the first could leave the range, so they are taken of the magnitudes over the one that matters most.
Array norm_by_powers(const Array& x, const Axes& axes, bool keepdims, double ord) {
  Array unit = ones({}, real_type(x.dtype()), x.device());
  if (std::abs(ord) >= 1 && x.size() > 0) {
    const Array dominant = stop_gradient(extreme(abs(x), axes, true, ord > 0));
    unit = where(dominant > 0 && isfinite(dominant), dominant, 1);
  }
  const Array total = sum(pow(abs(x) / unit, ord), axes, true);
  // The derivative of a norm that is 0 is 0, and not NaN.
  const Array is_zero = total == (ord > 0 ? 0 : INFINITY);
  const Array norm = where(is_zero, 0, pow(where(is_zero, 1, total), 1 / ord)) * unit;
  return keepdims ? norm : squeeze(norm, axes);
}

Array wide_norm(const Array& x, const Axes& axes, bool keepdims, double ord) {
  if (std::isinf(ord)) return extreme(abs(x), axes, keepdims, ord > 0);
  if (ord == 0) return sum(x != 0, axes, keepdims, real_type(x.dtype()));
  if (ord == 1) return sum(abs(x), axes, keepdims);
  if (ord != 2) return norm_by_powers(x, axes, keepdims, ord);
  return ops::root_of_squares("vector_norm", x, check_axes("vector_norm", axes, x.shape().size()), keepdims);
}

/// As a matrix of one row. The derivative of one that is 0 is 0.
Array singular_values(const Array& x) {
  const Array s = expand_dims(svdvals(widened(x)), -2);
  return where(s == 0, 0, s);
}

}  // namespace

Array linalg::matrix_transpose(const Array& x) {
  checked_matrices("matrix_transpose", x);
  return x.T();
}

Array linalg::diagonal(const Array& x, std::int64_t offset) {
  checked_matrices("diagonal", x);
  const std::int64_t k = std::clamp(offset, -max_array_bytes, max_array_bytes);
  const Array corner = k >= 0 ? x(ellipsis, slice(k, none)) : x(ellipsis, slice(-k, none), all());
  array::Layout layout = view_of(corner).layout;
  const std::size_t rows = layout.rank() - 2;
  layout.shape[rows] = std::min(layout.shape[rows], layout.shape.back());
  layout.strides[rows] += layout.strides.back();
  layout.shape.pop_back();
  layout.strides.pop_back();
  return array::with_layout(view_of(corner), std::move(layout));
}

Array linalg::diag(const Array& x, std::int64_t offset) {
  if (view_of(x, "diag").layout.rank() == 2) return diagonal(x, offset).copy();
  if (x.ndim() != 1) fail<ShapeError>("diag: shape ", x.shape(), " is neither a vector nor a matrix");
  const std::int64_t order = x.size() + std::abs(std::clamp(offset, -max_array_bytes, max_array_bytes));
  check_shape("diag", {order, order}, x.dtype());
  Array matrix = zeros({order, order}, x.dtype(), x.device());
  const Array place = diagonal(matrix, offset);
  place.assign(x);
  return matrix;
}

Array linalg::trace(const Array& x, std::int64_t offset, std::optional<DType> type) {
  checked_matrices("trace", x);
  return type ? sum(diagonal(x, offset), -1, *type) : sum(diagonal(x, offset), -1);
}

Array linalg::tensordot(const Array& a, const Array& b, int count) {
  if (count < 0) fail<ValueError>("tensordot: the number of axes, ", count, ", is negative");
  if (count > a.ndim() || count > b.ndim())
    fail<ShapeError>("tensordot: shapes ", a.shape(), " and ", b.shape(), " do not both have ", count, " axes");
  Axes last, first;
  for (int i = 0; i < count; ++i) {
    last.push_back(i - count);
    first.push_back(i);
  }
  return tensordot(a, b, last, first);
}

Array linalg::tensordot(const Array& a, const Array& b, const Axes& a_axes, const Axes& b_axes) {
  constexpr std::string_view name = "tensordot";
  array::check_device(name, view_of(a, name).device(), view_of(b, name));
  if (a_axes.size() != b_axes.size())
    fail<ValueError>(name, ": ", a_axes.size(), " axes cannot be paired with ", b_axes.size());
  const auto extent = [&](const Array& x, int axis) { return x.shape()[check_axis(name, axis, x.shape().size())]; };
  for (std::size_t i = 0; i < a_axes.size(); ++i) {
    if (extent(a, a_axes[i]) == extent(b, b_axes[i])) continue;
    fail<ShapeError>(name, ": axis ", a_axes[i], " of shape ", a.shape(), " and axis ", b_axes[i], " of shape ",
                     b.shape(), " differ");
  }
  Shape shape;
  const Array left = rows_over(a, a_axes, shape), right = rows_over(b, b_axes, shape);
  check_shape(name, shape, result_type(a, b));
  return matmul(left, right.T()).reshape(shape);
}

Array linalg::vecdot(const Array& a, const Array& b, int axis) {
  const auto [left, right] = vectors_last("vecdot", a, b, axis);
  const DType type = result_type(a, b), wide = accumulator_type(type);
  return astype(sum(conj(astype(left, wide, false)) * astype(right, wide, false), -1, wide), type, false);
}

Array linalg::cross(const Array& a, const Array& b, int axis) {
  const std::pair<Array, Array> both = vectors_last("cross", a, b, axis);
  const DType type = result_type(a, b), wide = is_half(type) ? f32 : type;
  const Array u = astype(both.first, wide, false), v = astype(both.second, wide, false);
  if (u.shape().back() != 3) fail<ShapeError>("cross: axis ", axis, " of shape ", a.shape(), " is not of extent 3");
  const auto minor_of = [&](int i, int j) { return u(ellipsis, i) * v(ellipsis, j) - u(ellipsis, j) * v(ellipsis, i); };
  return astype(stack({minor_of(1, 2), minor_of(2, 0), minor_of(0, 1)}, axis), type, false);
}

Array linalg::outer(const Array& a, const Array& b) {
  array::check_device("outer", view_of(a, "outer").device(), view_of(b, "outer"));
  if (a.ndim() != 1 || b.ndim() != 1)
    fail<ShapeError>("outer: shapes ", a.shape(), " and ", b.shape(), " are not both vectors");
  return a(all(), newaxis) * b;
}

Array linalg::kron(const Array& a, const Array& b) {
  array::check_device("kron", view_of(a, "kron").device(), view_of(b, "kron"));
  const int rank = std::max(a.ndim(), b.ndim());
  const auto extent = [](const Array& x, int from_end) {
    return from_end <= x.ndim() ? x.shape()[x.ndim() - from_end] : 1;
  };
  Shape blocks, within, shape;
  for (int from_end = rank; from_end > 0; --from_end) {
    const std::int64_t count = extent(a, from_end), each = extent(b, from_end);
    blocks = ops::with_matrix(blocks, count, 1);
    within = ops::with_matrix(within, 1, each);
    shape.push_back(check_shape("kron", {count, each}, u8));
  }
  check_shape("kron", blocks, a.dtype());
  check_shape("kron", shape, result_type(a, b));
  return (a.reshape(blocks) * b.reshape(within)).reshape(shape);
}

// By squaring: Knuth, "The Art of Computer Programming", section 4.6.3.
Array linalg::matrix_power(const Array& x, std::int64_t n) {
  const Shape shape = ops::checked_squares("matrix_power", x).view.shape();
  if (n == 0) return broadcast_to(eye(shape.back(), x.dtype(), x.device()), shape).copy();
  Array squared = n < 0 ? inv(x) : x, result;
  for (auto bits = n < 0 ? 0 - static_cast<std::uint64_t>(n) : static_cast<std::uint64_t>(n);; bits >>= 1) {
    if ((bits & 1) != 0) result = result.has_value() ? matmul(result, squared) : squared;
    if (bits == 1) return n == 1 ? result.copy() : result;
    squared = matmul(squared, squared);
  }
}

Array linalg::vector_norm(const Array& x, std::nullopt_t /*axes*/, bool keepdims, double ord) {
  return vector_norm(x, detail::every_axis(x), keepdims, ord);
}

Array linalg::vector_norm(const Array& x, const Axes& axes, bool keepdims, double ord) {
  check_axes("vector_norm", axes, view_of(x, "vector_norm").layout.rank());
  if (std::isnan(ord)) fail<ValueError>("vector_norm: the order is NaN");
  return as_real_result(wide_norm(widened(x), axes, keepdims, ord), x.dtype());
}

Array linalg::matrix_norm(const Array& x, bool keepdims, std::optional<double> ord) {
  checked_matrices("matrix_norm", x);
  if (!ord) return vector_norm(x, {-2, -1}, keepdims);
  if (std::abs(*ord) == 2) return as_real_result(extreme(singular_values(x), {-2, -1}, keepdims, *ord > 0), x.dtype());
  if (std::abs(*ord) != 1 && !std::isinf(*ord))
    fail<ValueError>("matrix_norm: the order must be plus or minus 1, 2 or infinity, not ", *ord);
  const Array sums = sum(abs(widened(x)), std::isinf(*ord) ? -1 : -2, true);
  return as_real_result(extreme(sums, {-2, -1}, keepdims, *ord > 0), x.dtype());
}

Array linalg::matrix_norm(const Array& x, bool keepdims, MatrixNorm ord) {
  if (ord == MatrixNorm::fro) return matrix_norm(x, keepdims);
  checked_matrices("matrix_norm", x);
  return as_real_result(sum(singular_values(x), {-2, -1}, keepdims), x.dtype());
}

}  // namespace weft
