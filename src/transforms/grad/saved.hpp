#pragma once

#include "array/storage.hpp"

namespace weft::transforms {

/// An array's elements as they are now. It holds a pending copy, which is made only if the array is written first.
class Saved {
 public:
  Saved() = default;
  explicit Saved(const Array& array);

  /// `Array()` if none was saved.
  Array get() const;

 private:
  Array copy_;  // without the repeats of a broadcast view
  Shape shape_;
};

}  // namespace weft::transforms
