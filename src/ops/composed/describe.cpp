// The functions of statistics.hpp.
#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/indexing.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/searching.hpp>
#include <weft/sorting.hpp>
#include <weft/statistics.hpp>
#include <weft/type_info.hpp>

#include "base/text.hpp"
#include "ops/linalg/operands.hpp"

namespace weft {
namespace {

using array::view_of;
using ops::as_result;
using ops::widened;

void check_real(std::string_view name, const Array& x) {
  if (is_complex(view_of(x, name).type)) fail<TypeError>(name, ": it takes real numbers, not ", x.dtype());
}

/// Checks a vector of at least `least` points that never fall. Gives an index of 0 that carries the error.
Array check_rising(std::string_view name, std::string_view what, const Array& points, std::int64_t least,
                   const Array& x) {
  check_real(name, x);
  check_real(name, points);
  array::check_device(name, view_of(x).device(), view_of(points));
  if (points.ndim() != 1 || points.size() < least)
    fail<ShapeError>(name, ": ", what, " must be a vector of ", least, " or more, not of shape ", points.shape());
  const Array rises = all(points(slice(0, -1)) <= points(slice(1, none))) && !isnan(points(0));
  return checked_indices((!rises).astype(i32), 1, cat(name, ": ", what, " must rise, and hold no NaN"));
}

/// For each of `count` places, how many of `places` are it, or the sum of their weights.
Array totals(std::string_view name, const Array& places, std::int64_t count, const Array& weights) {
  const Device device = places.device();
  if (!weights.has_value()) {
    const DType type = array::index_type(places.size());
    return scatter_add(zeros({count}, type, device), places.reshape({-1}), ones({}, type, device), 0).astype(i64);
  }
  array::check_device(name, view_of(places).device(), view_of(weights));
  if (weights.shape() != places.shape())
    fail<ShapeError>(name, ": the weights have shape ", weights.shape(), " and the elements ", places.shape());
  const DType type = is_inexact(weights.dtype()) ? weights.dtype() : i64;
  return scatter_add(zeros({count}, type, device), places.reshape({-1}), weights.reshape({-1}).astype(type), 0);
}

/// `after` is how many of the edges each element has reached. Those outside go to two more bins, at the ends.
Histogram histogram_from(const Array& after, const Array& x, const Array& edges, const Array& weights) {
  const std::int64_t bins = edges.size() - 1;
  const Array counts = totals("histogram", where(x == edges(-1), bins, after), bins + 2, weights);
  return {counts(slice(1, -1)).copy(), edges.copy()};
}

/// `x` with `axes` as one last axis, and the shape of a reduction over them.
std::pair<Array, Shape> lines_over(std::string_view name, const Array& x, const Axes& axes, bool keepdims) {
  const Shape shape = view_of(x, name).shape();
  const AxisSet set = check_axes(name, axes, shape.size());
  Axes order;
  Shape lines, reduced;
  std::int64_t length = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (contains(set, axis)) {
      length *= shape[axis];
      if (keepdims) reduced.push_back(1);
      continue;
    }
    order.push_back(static_cast<int>(axis));
    lines.push_back(shape[axis]);
    reduced.push_back(shape[axis]);
  }
  if (length == 0) fail<ShapeError>(name, ": there are no elements to choose from in shape ", shape);
  for (const int axis : axes) order.push_back(axis);
  lines.push_back(length);
  return {x.permute(order).reshape(lines), reduced};
}

std::vector<Array> quantiles(std::string_view name, const Array& x, const std::vector<double>& fractions,
                             const Axes& axes, bool keepdims) {
  check_real(name, x);
  for (const double q : fractions) {
    if (!(q >= 0 && q <= 1)) fail<ValueError>(name, ": the fraction must be from 0 to 1, not ", q);
  }
  const auto [lines, shape] = lines_over(name, x, axes, keepdims);
  const Array ordered = sort(lines), largest = widened(ordered(ellipsis, -1));
  std::vector<Array> found;
  for (const double q : fractions) {
    const double place = q * static_cast<double>(lines.shape().back() - 1), share = place - std::floor(place);
    const auto below = static_cast<std::int64_t>(place);
    Array value = widened(ordered(ellipsis, below));
    if (share > 0) {
      const Array above = widened(ordered(ellipsis, below + 1));
      value = where(value == above, value, value * (1 - share) + above * share);
    }
    found.push_back(as_result(where(isnan(largest), largest, value).reshape(shape), x.dtype()));
  }
  return found;
}

}  // namespace

Histogram histogram(const Array& x, const Array& edges, const Array& weights) {
  const Array zero = check_rising("histogram", "the edges", edges, 2, x);
  const Array after = searchsorted(edges, x, Side::right, {}, array::index_type(edges.size() + 1));  // NaN sorts last
  return histogram_from(after + zero, x, edges, weights);
}

Histogram histogram(const Array& x, std::int64_t bins, std::optional<std::pair<double, double>> range,
                    const Array& weights) {
  check_real("histogram", x);
  if (bins < 1 || bins >= max_array_bytes)
    fail<ValueError>("histogram: the number of bins must be positive, not ", bins);
  auto [low, high] = range           ? *range
                     : x.size() == 0 ? std::pair(0.0, 1.0)
                                     : std::pair(min(x).item<double>(), max(x).item<double>());
  if (!std::isfinite(low) || !std::isfinite(high) || low > high) {
    fail<ValueError>("histogram: the range from ", low, " to ", high, " must be finite and rise",
                     range ? "" : "; give one, which leaves out the elements that are not finite");
  }
  if (low == high) std::tie(low, high) = std::pair(low - 0.5, high + 0.5);
  // Rounded to f32, the outer edges could leave out the largest of some integers.
  const DType type = is_inexact(x.dtype()) || itemsize(x.dtype()) < 4 ? ops::computed_type(x.dtype()) : f64;
  const Array points = astype(x, type, false), edges = linspace(low, high, bins + 1, type, x.device()).eval();
  // Where rounding moves an edge by far less than a bin, a division finds the right bin or its neighbour.
  const double width = (high - low) / static_cast<double>(bins), reach = std::max(std::abs(low), std::abs(high));
  const FloatInfo limits = finfo(type);
  if (width < 64 * std::max(reach * limits.eps, limits.smallest_normal) || reach > limits.max * limits.eps)
    return histogram(points, edges, weights);
  const DType index = array::index_type(bins + 2);
  const Array guess = clip(((stop_gradient(points) - low) * (1 / width)).astype(index), 0, bins - 1).eval();
  const auto reaches = [&](const Array& edge) { return (points >= take(edge, guess)).astype(index); };
  return histogram_from(guess + reaches(edges) + reaches(edges(slice(1, none))), points, edges, weights);
}

Array bincount(const Array& x, std::int64_t minlength, const Array& weights) {
  if (is_inexact(view_of(x, "bincount").type)) fail<TypeError>("bincount: it takes integers, not ", x.dtype());
  if (minlength < 0) fail<ValueError>("bincount: minlength is ", minlength, ", and must not be negative");
  std::int64_t length = minlength;
  if (x.size() > 0) {
    const auto least = min(x).item<double>(), most = max(x).item<double>();
    if (least < 0) fail<ValueError>("bincount: it takes no negative numbers, and one is ", min(x).item<std::int64_t>());
    if (most >= 0x1p53) fail<ValueError>("bincount: the largest number, ", most, ", would make too many bins");
    length = std::max(length, static_cast<std::int64_t>(most) + 1);
  }
  return totals("bincount", x.astype(array::index_type(length)), length, weights);
}

Array quantile(const Array& x, double q, std::nullopt_t /*axes*/, bool keepdims) {
  return quantile(x, q, detail::every_axis(x), keepdims);
}

Array quantile(const Array& x, double q, const Axes& axes, bool keepdims) {
  return quantiles("quantile", x, {q}, axes, keepdims)[0];
}

Array quantile(const Array& x, const std::vector<double>& q, std::nullopt_t /*axes*/, bool keepdims) {
  return quantile(x, q, detail::every_axis(x), keepdims);
}

Array quantile(const Array& x, const std::vector<double>& q, const Axes& axes, bool keepdims) {
  if (q.empty()) fail<ValueError>("quantile: no fraction was given");
  return stack(quantiles("quantile", x, q, axes, keepdims));
}

Array median(const Array& x, std::nullopt_t /*axes*/, bool keepdims) {
  return median(x, detail::every_axis(x), keepdims);
}

Array median(const Array& x, const Axes& axes, bool keepdims) {
  return quantiles("median", x, {0.5}, axes, keepdims)[0];
}

Array nansum(const Array& x, std::nullopt_t /*axes*/, bool keepdims) {
  return nansum(x, detail::every_axis(x), keepdims);
}

Array nansum(const Array& x, const Axes& axes, bool keepdims) {
  check_axes("nansum", axes, view_of(x, "nansum").layout.rank());
  return sum(is_inexact(x.dtype()) ? where(isnan(x), 0, x) : x, axes, keepdims);
}

Array nanmean(const Array& x, std::nullopt_t /*axes*/, bool keepdims) {
  return nanmean(x, detail::every_axis(x), keepdims);
}

// By way of `mean`, which does not overflow.
Array nanmean(const Array& x, const Axes& axes, bool keepdims) {
  check_axes("nanmean", axes, view_of(x, "nanmean").layout.rank());
  if (!is_inexact(x.dtype())) return mean(x, axes, keepdims);
  const Array wide = widened(x), share = mean((!isnan(x)).astype(real_type(wide.dtype())), axes, keepdims);
  return as_result(mean(where(isnan(x), 0, wide), axes, keepdims) / share, x.dtype());
}

Array cov(const Array& x, double correction) {
  if (view_of(x, "cov").layout.rank() == 0) fail<ShapeError>("cov: a single number has no observations");
  if (x.ndim() == 1) return var(x, 0, false, correction);
  // The mean of the distances from the first mean is what rounding left in that.
  const Array wide = widened(x), rough = wide - mean(wide, -1, true), centred = (rough - mean(rough, -1, true)).eval();
  const double count = std::max(static_cast<double>(x.shape().back()) - correction, 0.0);
  return as_result(matmul(centred, ops::adjoint(centred)) / count, x.dtype());
}

Array interp(const Array& x, const Array& xp, const Array& fp) {
  const Array zero = check_rising("interp", "xp", xp, 1, x);
  array::check_device("interp", view_of(x).device(), view_of(fp, "interp"));
  if (fp.shape() != xp.shape()) fail<ShapeError>("interp: xp has shape ", xp.shape(), " and fp ", fp.shape());
  const DType type = result_type(result_type(x, xp), fp.dtype()), wide = ops::computed_type(type);
  // Whole numbers, such as times, may lie closer together than f32 can tell.
  const DType axis = is_inexact(result_type(x, xp)) ? real_type(wide) : f64;
  const Array at = x.astype(axis), points = xp.astype(axis), values = fp.astype(wide);
  const Array after = searchsorted(points, at, Side::right, {}, array::index_type(xp.size() + 1)) + zero;
  const Array left = maximum(after - 1, 0), right = minimum(after, xp.size() - 1), is_between = left < right;
  const Array start = take(points, left), low = take(values, left), high = take(values, right);
  const Array share =
      (where(is_between, at - start, 0) / where(is_between, take(points, right) - start, 1)).astype(real_type(wide));
  const Array line =
      where(isfinite(high - low), low + share * (high - low), where(share == 0, low, low * (1 - share) + high * share));
  return as_result(where(isnan(at), NAN, line), type);
}

}  // namespace weft
