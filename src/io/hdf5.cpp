// HDF5 files. The library reads datasets and sets room aside for new ones. Their elements are then written straight
// into the file, which many processes can do at once with no parallel build of it.
#include <weft/hdf5.hpp>

#include "base/blocks.hpp"
#include "base/shapes.hpp"
#include "io/blocks.hpp"
#include "io/formats.hpp"
#include "io/hdf5_file.hpp"

namespace weft {
namespace {

using io::call;
using io::Hdf5File;
using io::Path;

std::string why_left_out(const FileMember& member) { return cat("Weft has no type for ", member.stored_type); }

Array read_block(const Hdf5File& file, const std::string& name, const Shape& start, const Shape& shape, DType type,
                 Device device) {
  return io::read_in_pieces(start, shape, type, device,
                            [&](const Shape& at, const Shape& piece, std::span<char> bytes) {
                              file.read(name, at, piece, bytes);
                              io::to_native(bytes, type, false);
                            });
}

/// Refuses the names that the library would change, and which would thus not come back.
void check_name(const std::string& name) {
  const std::string enclosed = '/' + name + '/';
  if (!is_utf8(name) || name.find('\0') != std::string::npos || enclosed.find("//") != std::string::npos ||
      enclosed.find("/./") != std::string::npos) {
    fail<ValueError>(quote(name), " cannot name a dataset; it must be UTF-8 like \"group/name\"");
  }
}

}  // namespace

void io::read_hdf5(const Path& path, Members& members) {
  const Hdf5File file(path, Hdf5File::Use::read);
  for (const std::string& name : file.names()) {
    if (!members.may_want(name)) continue;
    const FileMember member = file.describe(name).member;
    if (!members.offer(member, why_left_out(member))) continue;
    stored_bytes(member.shape, *member.dtype);
    members.add(name,
                read_block(file, name, Shape(member.shape.size()), member.shape, *member.dtype, members.device()));
  }
}

void io::write_hdf5(const Path& path, const Tree& tree) {
  for (const auto& [name, array] : tree) check_name(name);
  replace_file(path, [&](const Path& temporary) {
    std::map<std::string, std::int64_t> offsets;
    {
      Hdf5File file(temporary, Hdf5File::Use::create);
      for (const auto& [name, array] : tree) offsets[name] = file.add(name, array.shape(), array.dtype());
      file.close();
    }
    for (const auto& [name, array] : tree)
      StoredArray{temporary, offsets[name], array.shape(), array.dtype()}.write(Shape(array.shape().size()), array);
  });
}

Hdf5Dataset::Hdf5Dataset(Path path, std::string dataset) : path_(std::move(path)), name_(std::move(dataset)) {
  io::within(call("load_hdf5", path_), [&] {
    const auto [member, offset] = Hdf5File(path_, Hdf5File::Use::read).describe(name_);
    if (!member.dtype) fail<FileError>(quote(name_), ": ", why_left_out(member));
    io::stored_bytes(member.shape, *member.dtype);
    shape_ = member.shape;
    type_ = *member.dtype;
    offset_ = offset;
  });
}

Array Hdf5Dataset::read(const Shape& start, const Shape& block_shape, Device device) const {
  check_block("Hdf5Dataset::read", shape_, start, block_shape);
  return io::within(call("load_hdf5", path_), [&] {
    return read_block(Hdf5File(path_, Hdf5File::Use::read), name_, start, block_shape, type_, device);
  });
}

void Hdf5Dataset::write(const Shape& start, const Array& block) const {
  check_block("Hdf5Dataset::write", shape_, start, block.shape());
  io::within(call("save_hdf5", path_), [&] {
    if (offset_ < 0 && block.size() > 0)
      fail<FileError>(quote(name_),
                      " cannot be written in blocks: it is chunked, compressed, of a foreign type, in another file, or "
                      "has no room yet");
    io::StoredArray{path_, offset_, shape_, type_}.write(start, block);
  });
}

void Hdf5Dataset::flush() const {
  io::within(call("save_hdf5", path_), [&] { io::flush_file(path_); });
}

struct Hdf5Draft::State {
  explicit State(const Path& target) : context(call("save_hdf5", target)), file(target) {}

  std::string context;
  io::Replacement file;
};

Hdf5Draft::Hdf5Draft(const Path& target, const std::string& dataset, const Shape& shape, DType type) {
  check_shape("save_hdf5", shape, type);
  io::within(call("save_hdf5", target), [&] {
    const std::string name = dataset.substr(dataset.starts_with('/') ? 1 : 0);
    check_name(name);
    state_ = std::make_unique<State>(target);
    std::error_code error;
    const bool is_new = std::filesystem::file_size(target, error) == 0 || error == std::errc::no_such_file_or_directory;
    if (!is_new &&
        !std::filesystem::copy_file(target, path(), std::filesystem::copy_options::overwrite_existing, error))
      fail<FileError>("it cannot be copied: ", error.message());
    Hdf5File file(path(), is_new ? Hdf5File::Use::create : Hdf5File::Use::change);
    file.add(name, shape, type);
    file.close();
  });
}

Hdf5Draft::Hdf5Draft(Hdf5Draft&&) noexcept = default;
Hdf5Draft& Hdf5Draft::operator=(Hdf5Draft&&) noexcept = default;
Hdf5Draft::~Hdf5Draft() = default;

const Path& Hdf5Draft::path() const {
  if (!state_) fail<ValueError>("Hdf5Draft: it has been committed or moved from");
  return state_->file.path();
}

void Hdf5Draft::commit() {
  path();
  io::within(state_->context, [&] { state_->file.commit(); });
  state_.reset();
}

Array load_hdf5(const Path& path, const std::string& dataset, Device device) {
  const Hdf5Dataset found(path, dataset);
  return found.read(Shape(found.shape().size()), found.shape(), device);
}

void save_hdf5(const Path& path, const std::string& dataset, const Array& array) {
  Hdf5Draft draft(path, dataset, array.shape(), array.dtype());
  Hdf5Dataset(draft.path(), dataset).write(Shape(array.shape().size()), array);
  draft.commit();
}

}  // namespace weft
