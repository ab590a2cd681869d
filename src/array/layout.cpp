#include "array/layout.hpp"

#include <algorithm>

namespace weft::array {
namespace {

/// `compose` where no coordinate can carry, which needs no divisions.
Walk along_one_run(const Shape& shape, const Walk& outer, const Layout& run) {
  Walk walk;
  walk.offset = run.offset + outer.offset * run.strides[0];
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    walk.strides[axis] = shape[axis] == 1 ? 0 : outer.strides[axis] * run.strides[0];
  return walk;
}

}  // namespace

Layout Layout::row_major(const Shape& shape) {
  Layout layout;
  layout.add_row_major(shape);
  return layout;
}

bool Layout::is_dense() const {
  std::int64_t expected = 1;
  for (std::size_t axis = rank(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return size() == 0;
    expected *= shape[axis];
  }
  return true;
}

std::int64_t Layout::lowest() const {
  std::int64_t position = offset;
  for (std::size_t axis = 0; axis < rank(); ++axis)
    position += std::min<std::int64_t>(strides[axis], 0) * (shape[axis] - 1);
  return position;
}

std::int64_t Layout::highest() const {
  std::int64_t position = offset;
  for (std::size_t axis = 0; axis < rank(); ++axis)
    position += std::max<std::int64_t>(strides[axis], 0) * (shape[axis] - 1);
  return position;
}

Layout Layout::broadcast(const Shape& target) const { return Walk::of(*this, target.size()).over(target); }

Layout Layout::merged() const {
  Layout out{{}, {}, offset};
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if (out.rank() > 0 && out.strides.back() == strides[axis] * shape[axis]) {
      out.shape.back() *= shape[axis];
      out.strides.back() = strides[axis];
    } else {
      out.shape.push_back(shape[axis]);
      out.strides.push_back(strides[axis]);
    }
  }
  return out;
}

std::optional<Layout> Layout::reshaped(const Shape& target) const {
  Layout out = row_major(target);
  out.offset = offset;
  if (is_dense()) return out;
  // From the back, each run of evenly spaced elements must be cut into whole new axes.
  Layout runs = merged();
  for (std::size_t axis = target.size(); axis-- > 0 && runs.rank() > 0;) {
    if (runs.shape.back() % target[axis] != 0) return std::nullopt;
    out.strides[axis] = runs.strides.back();
    runs.strides.back() *= target[axis];
    runs.shape.back() /= target[axis];
    if (runs.shape.back() == 1) {
      runs.shape.pop_back();
      runs.strides.pop_back();
    }
  }
  return out;
}

Walk Walk::of(const Layout& layout, std::size_t rank) {
  Walk walk;
  walk.offset = layout.offset;
  const std::size_t added = rank - layout.rank();
  for (std::size_t axis = 0; axis < rank; ++axis) {
    walk.strides[axis] = axis < added || layout.shape[axis - added] == 1 ? 0 : layout.strides[axis - added];
  }
  return walk;
}

Walk Walk::row_major(const Shape& shape) {
  Walk walk;
  walk.offset = 0;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis])
    walk.strides[axis] = shape[axis] == 1 ? 0 : stride;
  return walk;
}

bool Walk::same(const Walk& other, std::size_t rank) const {
  bool equal = offset == other.offset;
  for (std::size_t axis = 0; axis < rank; ++axis) equal = equal && strides[axis] == other.strides[axis];
  return equal;
}

Layout Walk::over(const Shape& shape) const {
  return {shape, Shape(strides.begin(), strides.begin() + shape.size()), offset};
}

// A step of `outer` moves by a fixed amount along each of the inner axes, as long as no coordinate runs off its axis
// and carries into the next. So find the coordinates of the first element and of each neighbour, and check the
// extremes.
std::optional<Walk> compose(const Shape& shape, const Walk& outer, const Layout& inner) {
  const Layout runs = inner.merged();
  if (runs.rank() == 1) return along_one_run(shape, outer, runs);
  const auto coordinates = [&](std::int64_t position) {
    Shape digits = runs.shape;
    for (std::size_t axis = runs.rank(); axis-- > 0; position /= runs.shape[axis])
      digits[axis] = position % runs.shape[axis];
    return digits;
  };
  const Shape first = coordinates(outer.offset);
  Shape least = first, most = first;
  Walk walk;
  walk.offset = runs.offset;
  for (std::size_t k = 0; k < runs.rank(); ++k) walk.offset += first[k] * runs.strides[k];
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    walk.strides[axis] = 0;
    if (shape[axis] == 1 || outer.strides[axis] == 0) continue;
    const Shape next = coordinates(outer.offset + outer.strides[axis]);
    for (std::size_t k = 0; k < runs.rank(); ++k) {
      const std::int64_t step = next[k] - first[k];
      std::int64_t travel = 0;
      if (__builtin_mul_overflow(step, shape[axis] - 1, &travel) || std::abs(travel) >= runs.shape[k])
        return std::nullopt;
      (step < 0 ? least : most)[k] += travel;
      if (least[k] < 0 || most[k] >= runs.shape[k]) return std::nullopt;
      walk.strides[axis] += step * runs.strides[k];
    }
  }
  return walk;
}

}  // namespace weft::array
