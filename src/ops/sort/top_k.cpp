// The first few elements of each line's sorted order, without sorting all of a long line.
#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/sorting.hpp>

#include "array/storage.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace weft {
namespace {

Array first_in_order(const Array& x, std::int64_t k, bool descending) {
  return argsort(x, -1, descending)(ellipsis, slice(0, k));
}

/// What comes first in each line's sorted order.
Array leaders(const Array& x, bool largest) {
  if (largest || !is_float(x.dtype())) return largest ? max(x, -1) : min(x, -1);
  return where(all(isnan(x), -1), x(ellipsis, 0), min(where(isnan(x), HUGE_VAL, x), -1));
}

/// Along the last axis. A long line is cut into blocks, and only the `k` with the best leaders can hold a winner.
Array top_places(const Array& x, std::int64_t k, bool largest) {
  constexpr std::int64_t least_width = 8, least_size = 1 << 16;
  const Shape shape = x.shape();
  const std::int64_t length = shape.back();
  const auto width = static_cast<std::int64_t>(std::sqrt(length / std::max<std::int64_t>(k, 1)));
  if (k == 0 || width < least_width || x.size() < least_size || is_complex(x.dtype()) || x.ndim() == max_rank)
    return first_in_order(x, k, largest);
  const std::int64_t whole = length / width * width;
  const auto with_last = [&](std::initializer_list<std::int64_t> extents) {
    Shape changed(shape.begin(), shape.end() - 1);
    changed.insert(changed.end(), extents.begin(), extents.end());
    return changed;
  };
  // The candidates stay in their first order, so that equal ones do.
  const Array blocks = x(ellipsis, slice(0, whole)).reshape(with_last({whole / width, width}));
  const Array best = sort(first_in_order(leaders(blocks, largest), k, largest));
  const Array in_blocks = best(ellipsis, newaxis) * width + arange(width, i64, x.device());
  const Array rest = broadcast_to(arange(whole, length, 1, i64, x.device()), with_last({length - whole}));
  const Array candidates = concat({in_blocks.reshape(with_last({k * width})), rest}, -1);
  return take_along_axis(candidates, first_in_order(take_along_axis(x, candidates, -1), k, largest), -1);
}

}  // namespace

TopK top_k(const Array& x, std::int64_t k, int axis, bool largest) {
  const std::size_t along = check_axis("top_k", axis, array::view_of(x, "top_k").layout.rank());
  if (k < 0 || k > x.shape()[along])
    fail<ValueError>("top_k: axis ", axis, " of shape ", x.shape(), " has no ", k, " elements to give");
  const Array indices = moveaxis(top_places(moveaxis(stop_gradient(x), axis, -1), k, largest), -1, axis).copy().eval();
  return {take_along_axis(x, indices, axis), indices};
}

}  // namespace weft
