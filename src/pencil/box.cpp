#include "pencil/box.hpp"

#include <algorithm>
#include <numeric>
#include <weft/subscript.hpp>

namespace weft::pencil {

std::int64_t product(const Shape& extents) {
  return std::accumulate(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies());
}

Axes row_major(std::size_t rank) {
  Axes order(rank, 0);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

void Box::keep_run(std::size_t axis, std::int64_t index, std::int64_t count) {
  const std::int64_t least = shape[axis] / count, longer = shape[axis] % count;
  start[axis] += index * least + std::min(index, longer);
  shape[axis] = least + (index < longer ? 1 : 0);
}

Box Box::part(const Shape& cuts, std::int64_t index) const {
  Box result = *this;
  for (std::size_t axis = cuts.size(); axis-- > 0; index /= cuts[axis])
    result.keep_run(axis, index % cuts[axis], cuts[axis]);
  return result;
}

Box intersection(const Box& a, const Box& b) {
  Box both = a;
  for (std::size_t axis = 0; axis < a.shape.size(); ++axis) {
    const std::int64_t stop = std::min(a.start[axis] + a.shape[axis], b.start[axis] + b.shape[axis]);
    both.start[axis] = std::max(a.start[axis], b.start[axis]);
    both.shape[axis] = std::max<std::int64_t>(stop - both.start[axis], 0);
  }
  return both;
}

Array Placed::operator[](const Box& inner) const {
  std::vector<AxisIndex> slices;
  slices.reserve(inner.shape.size());
  for (std::size_t axis = 0; axis < inner.shape.size(); ++axis) {
    const std::int64_t first = inner.start[axis] - box.start[axis];
    slices.emplace_back(slice(first, first + inner.shape[axis]));
  }
  return subscript(array, slices);
}

std::optional<std::int64_t> Placed::run_of(const Box& inner, const Axes& order) const {
  const Shape strides = array.strides();
  std::int64_t start = 0, size = 1;
  for (std::size_t place = order.size(); place-- > 0;) {
    const int axis = order[place];
    if (inner.shape[axis] > 1 && strides[axis] != size) return std::nullopt;
    start += (inner.start[axis] - box.start[axis]) * strides[axis];
    size *= inner.shape[axis];
  }
  return start;
}

// Rows of complex numbers move fastest as real ones, whose parts need not be taken apart.
void copy_block(const Array& to, const Array& from) {
  const auto has_rows = [](const Array& x) { return !x.shape().empty() && x.strides().back() == 1; };
  if ((to.dtype() != c64 && to.dtype() != c128) || !has_rows(to) || !has_rows(from)) return to.assign(from);
  const DType part = to.dtype() == c64 ? f32 : f64;
  const Array parts = to.reinterpret(part);
  parts.assign(from.reinterpret(part));
}

Array laid_out(const Array& vector, const Shape& shape, const Axes& order, std::int64_t offset) {
  Shape stored(shape.size());
  Axes back(shape.size(), 0);
  for (std::size_t place = 0; place < shape.size(); ++place) {
    stored[place] = shape[order[place]];
    back[order[place]] = static_cast<int>(place);
  }
  return vector(slice(offset, offset + product(shape))).reshape(stored).permute(back);
}

Axes memory_order(const Array& array) {
  const Shape strides = array.strides();
  Axes order = row_major(strides.size());
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return std::abs(strides[axis]); });
  return order;
}

}  // namespace weft::pencil
