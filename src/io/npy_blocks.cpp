#include <weft/npy.hpp>

#include "base/blocks.hpp"
#include "base/shapes.hpp"
#include "io/blocks.hpp"
#include "io/formats.hpp"

namespace weft {
namespace {

using io::call;
using io::Path;

Shape reversed(const Shape& shape) { return {shape.rbegin(), shape.rend()}; }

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
    const Array block = io::StoredArray{path_, header_bytes_, stored(shape_), type_, big_endian_}.read(
        stored(start), stored(block_shape), device);
    return fortran_order_ ? io::with_axes_reversed(block) : block;
  });
}

void NpyFile::write(const Shape& start, const Array& block) const {
  check_block("NpyFile::write", shape_, start, block.shape());
  const auto stored = [&](const Shape& shape) { return fortran_order_ ? reversed(shape) : shape; };
  io::within(call("save", path_), [&] {
    io::StoredArray{path_, header_bytes_, stored(shape_), type_, big_endian_}.write(
        stored(start), fortran_order_ ? io::with_axes_reversed(block) : block);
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
