#include "io/blocks.hpp"

#include <algorithm>
#include <weft/creation.hpp>

#include "array/subscript.hpp"
#include "base/shapes.hpp"

namespace weft::io {
namespace {

/// Calls `use` with parts of `block` that are small enough to move at once, and with where each starts.
void in_pieces(const Array& block, Shape start, FunctionRef<void(const Array&, const Shape&)> use) {
  if (block.size() == 0) return;
  if (block.size() * itemsize(block.dtype()) <= piece_bytes) return use(block, start);
  const Shape shape = block.shape();
  const std::size_t axis = std::ranges::find_if(shape, [](auto n) { return n > 1; }) - shape.begin();
  const std::int64_t half = shape[axis] / 2;
  in_pieces(array::along(block, axis, slice(0, half)), start, use);
  start[axis] += half;
  in_pieces(array::along(block, axis, slice(half, none)), start, use);
}

/// Calls `use(first, count)` for each run of a row-major array's elements that lies in the block, in order.
void in_runs(const Shape& whole, const Shape& start, const Shape& block,
             FunctionRef<void(std::int64_t, std::int64_t)> use) {
  std::int64_t run = 1;
  for (std::size_t axis = whole.size(); axis-- > 0;) {
    run *= block[axis];
    if (block[axis] != whole[axis]) break;
  }
  for (std::int64_t done = 0; done < element_count(block); done += run) {
    std::int64_t first = 0, stride = 1, rest = done;
    for (std::size_t axis = whole.size(); axis-- > 0;) {
      first += (start[axis] + rest % block[axis]) * stride;
      rest /= block[axis];
      stride *= whole[axis];
    }
    use(first, run);
  }
}

/// Moves a piece's elements between `bytes`, where they are dense, and their places in the file.
template <auto move>
void move_runs(SeekableFile& file, const StoredArray& whole, const Shape& start, const Shape& piece, char* bytes) {
  const std::int64_t each = itemsize(whole.type);
  in_runs(whole.shape, start, piece, [&](std::int64_t first, std::int64_t count) {
    (file.*move)(whole.offset + first * each, bytes, count * each);
    bytes += count * each;
  });
}

}  // namespace

Array read_in_pieces(const Shape& start, const Shape& shape, DType type, Device device,
                     FunctionRef<void(const Shape&, const Shape&, std::span<char>)> fetch) {
  Array block = empty(shape, type, device);
  std::string bytes;
  in_pieces(block, start, [&](const Array& piece, const Shape& at) {
    bytes.resize(stored_bytes(piece));
    fetch(at, piece.shape(), bytes);
    piece.assign(from_bytes(bytes.data(), bytes.size(), piece.shape(), type, device));
  });
  return block;
}

Array StoredArray::read(const Shape& start, const Shape& block_shape, Device device) const {
  SeekableFile file(path, SeekableFile::reading);
  return read_in_pieces(start, block_shape, type, device,
                        [&](const Shape& at, const Shape& piece, std::span<char> bytes) {
                          move_runs<&SeekableFile::read>(file, *this, at, piece, bytes.data());
                          to_native(bytes, type, big_endian);
                        });
}

void StoredArray::write(const Shape& start, const Array& block) const {
  if (block.dtype() != type) fail<TypeError>("the file holds ", type, " and the block ", block.dtype());
  SeekableFile file(path, SeekableFile::writing);
  std::string bytes;
  in_pieces(block, start, [&](const Array& piece, const Shape& at) {
    bytes.resize(stored_bytes(piece));
    to_bytes(piece, bytes.data(), bytes.size());
    to_native(bytes, type, big_endian);  // its own inverse
    move_runs<&SeekableFile::write>(file, *this, at, piece.shape(), bytes.data());
  });
  file.close();
}

}  // namespace weft::io
