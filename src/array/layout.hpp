// Where a view's elements lie in its storage.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/shapes.hpp"

namespace weft::array {

/// Element (i, j, ...) is at `offset + i * strides[0] + j * strides[1] + ...`, all counted in elements.
struct Layout {
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;

  static Layout row_major(const Shape& shape);
  /// The same in place, for a layout that has no axes yet.
  void add_row_major(const Shape& extents) {
    for (const std::int64_t extent : extents) {
      for (std::int64_t& stride : strides) stride *= std::max<std::int64_t>(extent, 1);
      shape.push_back(extent);
      strides.push_back(1);
    }
  }

  std::size_t rank() const { return shape.size(); }
  std::int64_t size() const { return element_count(shape); }
  /// Whether the elements follow one another in row-major order.
  bool is_dense() const;
  /// The positions of the first and the last element in memory. The layout is not empty.
  std::int64_t lowest() const;
  std::int64_t highest() const;

  /// Repeated to fill `target`, to which the shape broadcasts.
  Layout broadcast(const Shape& target) const;
  /// The same elements in another shape of the same size, if strides can describe that.
  std::optional<Layout> reshaped(const Shape& target) const;
  /// With as few axes as keep the order of the elements.
  Layout merged() const;
};

/// The same as a Layout, over a shape that is kept elsewhere. It is plain data, so that a small launch needs no heap.
struct Walk {
  std::int64_t offset;
  std::array<std::int64_t, max_rank + 1> strides;  // a reduction may add an axis

  /// `layout`, broadcast to `rank` axes.
  static Walk of(const Layout& layout, std::size_t rank);
  static Walk row_major(const Shape& shape);
  /// Copies only what is in use, which is far less than the whole.
  void assign(const Walk& other, std::size_t rank) {
    offset = other.offset;
    strides[0] = other.strides[0];
    for (std::size_t axis = 1; axis < rank; ++axis) strides[axis] = other.strides[axis];
  }
  bool same(const Walk& other, std::size_t rank) const;
  Layout over(const Shape& shape) const;
};

/// Sees through an array that has not been computed. `outer`, over `shape`, picks elements of a row-major array, each
/// of which comes from the same place of `inner`. Gives the walk over `shape` that picks those sources, if there is
/// one.
std::optional<Walk> compose(const Shape& shape, const Walk& outer, const Layout& inner);

/// The type in which a kernel can count to `reach`, in elements of `type` or in their 32-bit words.
inline DType index_type(std::int64_t reach, DType type = u8) {
  constexpr std::int64_t limit = (std::int64_t{1} << 31) - (1 << 22);  // with room for a last tile's overhang
  return reach < (itemsize(type) > 4 ? limit / 4 : limit) ? i32 : i64;
}

}  // namespace weft::array
