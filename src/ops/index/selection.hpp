// What indexing with arrays has chosen, so that a write to its result can reach the array that was indexed.
#pragma once

#include "array/storage.hpp"

namespace weft::ops {

/// Some neighbouring axes of a view, counted as one in row-major order, and places along them.
struct Selection {
  /// Writes elements of the result's shape and type. Throws ValueError if the view is read-only, or is gone.
  void write(const Array& values) const;

  /// Weak, since the copy that was read may live long.
  std::weak_ptr<array::Storage> storage;
  array::Layout layout;
  DType type;
  bool writable;
  std::size_t first_axis, axis_count;
  /// One past the last place stands for a bad index.
  Array places;
  bool may_repeat;
};

/// Null unless `array` is the only handle to the very view that indexing with arrays returned.
const Selection* selection_behind(const Array& array);

}  // namespace weft::ops
