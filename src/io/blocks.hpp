// Blocks of a row-major array that lies in a file.
#pragma once

#include <span>

#include "io/elements.hpp"

namespace weft::io {

/// A block of this shape at `start`, whose elements `fetch` gives a piece at a time: where the piece starts, its shape,
/// and room for it.
Array read_in_pieces(const Shape& start, const Shape& shape, DType type, Device device,
                     FunctionRef<void(const Shape&, const Shape&, std::span<char>)> fetch);

/// Elements that follow each other in a file.
struct StoredArray {
  const Path& path;
  std::int64_t offset;
  Shape shape;
  DType type;
  bool big_endian = false;

  Array read(const Shape& start, const Shape& block_shape, Device device) const;
  /// Throws TypeError for a block of another type.
  void write(const Shape& start, const Array& block) const;
};

}  // namespace weft::io
