#include <algorithm>
#include <weft/creation.hpp>
#include <weft/npy.hpp>

#include "array/subscript.hpp"
#include "base/blocks.hpp"
#include "base/shapes.hpp"
#include "io/formats.hpp"

namespace weft {
namespace {

using io::call;
using io::Path;

Shape reversed(const Shape& shape) { return {shape.rbegin(), shape.rend()}; }

/// Calls `use` with parts of `block` that are small enough to move at once, and with where each starts.
void in_pieces(const Array& block, Shape start, FunctionRef<void(const Array&, const Shape&)> use) {
  if (block.size() == 0) return;
  if (block.size() * itemsize(block.dtype()) <= io::piece_bytes) return use(block, start);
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
void move_runs(io::SeekableFile& file, std::int64_t header, const Shape& whole, const Shape& start, const Array& piece,
               char* bytes) {
  const std::int64_t each = itemsize(piece.dtype());
  in_runs(whole, start, piece.shape(), [&](std::int64_t first, std::int64_t count) {
    (file.*move)(header + first * each, bytes, count * each);
    bytes += count * each;
  });
}

}  // namespace

NpyFile::NpyFile(Path path) : path_(std::move(path)) {
  io::within(call("load", path_), [&] {
    io::check_npy_signature(path_);
    io::InputFile file(path_);
    const std::uint64_t size = file.left();
    const io::NpyHeader header = io::read_npy_header(file);
    header_bytes_ = static_cast<std::int64_t>(size - file.left());
    const io::Encoding& encoding = header.encoding();
    if (encoding.float8 != nullptr) fail<FileError>("its 8-bit floats cannot be reached in blocks; use load");
    file.skip(io::stored_bytes(header.shape, encoding.type), io::describe(header.shape, encoding.type));
    io::check_npy_end(file, header);
    shape_ = header.shape;
    type_ = encoding.type;
    big_endian_ = encoding.big_endian;
    fortran_order_ = header.fortran_order;
  });
}

Array NpyFile::read(const Shape& start, const Shape& block_shape, Device device) const {
  check_block("NpyFile::read", shape_, start, block_shape);
  const auto stored = [&](const Shape& shape) { return fortran_order_ ? reversed(shape) : shape; };
  return io::within(call("load", path_), [&] {
    const Array block = empty(stored(block_shape), type_, device);
    io::SeekableFile file(path_, io::SeekableFile::reading);
    std::string bytes;
    in_pieces(block, stored(start), [&](const Array& piece, const Shape& at) {
      bytes.resize(io::stored_bytes(piece));
      move_runs<&io::SeekableFile::read>(file, header_bytes_, stored(shape_), at, piece, bytes.data());
      io::to_native(bytes, type_, big_endian_);
      piece.assign(from_bytes(bytes.data(), bytes.size(), piece.shape(), type_, device));
    });
    return fortran_order_ ? io::with_axes_reversed(block) : block;
  });
}

void NpyFile::write(const Shape& start, const Array& block) const {
  check_block("NpyFile::write", shape_, start, block.shape());
  const auto stored = [&](const Shape& shape) { return fortran_order_ ? reversed(shape) : shape; };
  io::within(call("save", path_), [&] {
    if (block.dtype() != type_) fail<TypeError>("the file holds ", type_, " and the block ", block.dtype());
    io::SeekableFile file(path_, io::SeekableFile::writing);
    std::string bytes;
    const Array source = fortran_order_ ? io::with_axes_reversed(block) : block;
    in_pieces(source, stored(start), [&](const Array& piece, const Shape& at) {
      bytes.resize(io::stored_bytes(piece));
      to_bytes(piece, bytes.data(), bytes.size());
      io::to_native(bytes, type_, big_endian_);  // its own inverse
      move_runs<&io::SeekableFile::write>(file, header_bytes_, stored(shape_), at, piece, bytes.data());
    });
    file.close();
  });
}

void NpyFile::flush() const {
  io::within(call("save", path_), [&] { io::flush_file(path_); });
}

struct NpyDraft::State {
  explicit State(const Path& target) : context(call("save", target)), file(target) {}

  std::string context;
  io::Replacement file;
};

NpyDraft::NpyDraft(const Path& target, const Shape& shape, DType type) {
  const std::int64_t bytes = check_shape("save", shape, type) * itemsize(type);
  io::within(call("save", target), [&] {
    io::check_npy_name(target);
    const std::string header = io::npy_header(shape, type);
    state_ = std::make_unique<State>(target);
    io::SeekableFile file(path(), io::SeekableFile::writing);
    file.write(0, header.data(), std::ssize(header));
    if (bytes > 0) file.write(std::ssize(header) + bytes - 1, "", 1);
    file.close();
  });
}

NpyDraft::NpyDraft(NpyDraft&&) noexcept = default;
NpyDraft& NpyDraft::operator=(NpyDraft&&) noexcept = default;
NpyDraft::~NpyDraft() = default;

const Path& NpyDraft::path() const {
  if (!state_) fail<ValueError>("NpyDraft: it has been committed or moved from");
  return state_->file.path();
}

void NpyDraft::commit() {
  path();
  io::within(state_->context, [&] { state_->file.commit(); });
  state_.reset();
}

}  // namespace weft
