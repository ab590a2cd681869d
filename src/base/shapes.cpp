#include "base/shapes.hpp"

#include <algorithm>
#include <ostream>

#include "base/text.hpp"

namespace weft {

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t extent : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(extent);
  return text + "]";
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

std::int64_t check_shape(std::string_view operation, const Shape& shape, DType type) {
  if (type > c128) fail<TypeError>(operation, ": ", static_cast<int>(type), " is not an element type");
  if (shape.size() > max_rank) {
    fail<ShapeError>(operation, ": the shape has ", shape.size(), " axes, and an array may have ", max_rank);
  }
  std::int64_t bytes = itemsize(type);  // without empty axes, since the strides of an empty array must fit too
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail<ShapeError>(operation, ": the shape ", shape, " has a negative extent");
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes) || bytes > max_array_bytes) {
      fail<ShapeError>(operation, ": the shape ", shape, " is too large: an array of ", type,
                       " may span 2^60 bytes at most");
    }
  }
  return element_count(shape);
}

std::size_t check_axis(std::string_view operation, int axis, std::size_t rank) {
  const auto count = static_cast<int>(rank);
  if (axis < -count || axis >= count) {
    fail<IndexError>(operation, ": axis ", axis, " is out of range for an array of rank ", rank);
  }
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

AxisSet check_axes(std::string_view operation, const Axes& axes, std::size_t rank) {
  AxisSet set = 0;
  for (const int each : axes) {
    const std::size_t axis = check_axis(operation, each, rank);
    if (contains(set, axis)) fail<IndexError>(operation, ": axis ", axis, " is given twice");
    set |= AxisSet{1} << axis;
  }
  return set;
}

Shape broadcast_together(std::string_view operation, const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    std::int64_t& extent = shape[shape.size() - shorter.size() + i];
    if (extent == 1) extent = shorter[i];
    if (shorter[i] != extent && shorter[i] != 1) {
      fail<ShapeError>(operation, ": shapes ", a, " and ", b, " do not broadcast: counted from the right, extents ",
                       "must be equal or 1");
    }
  }
  return shape;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(),
                                                [](std::int64_t a, std::int64_t b) { return a == b || a == 1; });
}

void detail::fail_to_unpack(std::size_t rank, std::size_t wanted) {
  fail<ShapeError>("Shape::unpack: the shape has ", rank, rank == 1 ? " axis" : " axes", ", not ", wanted);
}

void detail::fail_outside_list(std::uint64_t position, bool is_negative, std::size_t size) {
  fail<IndexError>("Shape: axis ", is_negative ? cat(static_cast<std::int64_t>(position)) : cat(position),
                   " is out of range for ", size, size == 1 ? " axis" : " axes");
}

}  // namespace weft
