// The public functions: which format a file has, or is to have.
#include <algorithm>
#include <weft/io.hpp>

#include "io/formats.hpp"

namespace weft {
namespace {

using io::call;
using io::Path;

enum class Format { npy, npz, safetensors, index, hdf5, unknown };

std::string first_bytes(const Path& path) {
  io::InputFile file(path);
  return file.read_text(std::min<std::uint64_t>(file.left(), 32), "the start");
}

/// By the first bytes. Throws FileError for the kinds of file that people mistake for these formats.
Format format_of_content(const Path& path) {
  const std::string start = first_bytes(path);
  if (start.empty()) fail<FileError>("it is empty");
  if (start.starts_with(io::npy_magic)) return Format::npy;
  if (start.starts_with("\x89HDF\r\n\x1A\n") || start.starts_with("MATLAB 7.3 MAT-file")) return Format::hdf5;
  // Before the signatures below, which the length of a safetensors header may resemble.
  if (start.size() > 8 && start.compare(4, 4, std::string(4, '\0')) == 0 && start[8] == '{') return Format::safetensors;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return Format::npz;
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    fail<FileError>("it is a Python pickle, which Weft never loads; save the arrays as npz or safetensors");
  }
  if (start.starts_with("version https://git-lfs")) fail<FileError>("it is a Git LFS pointer; run `git lfs pull`");
  if (start.starts_with("\x1f\x8b\x08")) fail<FileError>("it is compressed with gzip; unpack it first");
  const std::size_t first = start.find_first_not_of(" \t\r\n", start.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  if (first != std::string::npos && start[first] == '{') return Format::index;
  return Format::unknown;
}

Format format_of_name(const Path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".npy") return Format::npy;
  if (extension == ".npz") return Format::npz;
  if (extension == ".h5" || extension == ".hdf5") return Format::hdf5;
  return extension == ".safetensors" ? Format::safetensors : Format::unknown;
}

/// Where the content does not tell, the reader that the name suggests can best say what is wrong.
Format format_to_read(const Path& path) {
  const Format format = format_of_content(path);
  const bool is_unsure = format == Format::unknown || format == Format::index;
  const Format named = format_of_name(path);
  return is_unsure && (named == Format::safetensors || named == Format::hdf5) ? named : format;
}

void read_members(const Path& path, io::Members& members) {
  switch (format_to_read(path)) {
    case Format::npy:
      return io::read_npy_fields(path, members);
    case Format::npz:
      return io::read_npz(path, members);
    case Format::safetensors:
      return io::read_safetensors(path, members);
    case Format::index:
      return io::read_shards(path, members);
    case Format::hdf5:
      return io::read_hdf5(path, members);
    case Format::unknown:
      fail<FileError>("it is neither an npz nor a safetensors file, nor one of HDF5");
  }
}

Tree read_tree(std::string_view operation, const Path& path, io::Members members) {
  return io::within(call(operation, path), [&] {
    read_members(path, members);
    return std::move(members).tree();
  });
}

void check_text(std::string_view text) {
  if (!is_utf8(text)) fail<ValueError>(quote(text), " is not UTF-8");
}

void write(const Path& path, io::Content content) {
  io::replace_file(path, [&](const Path& temporary) { io::write_file(temporary, [&] { return content.next(); }); });
}

}  // namespace

void io::check_npy_signature(const Path& path) {
  const Format format = format_of_content(path);
  if (format == Format::npz || format == Format::safetensors) fail<FileError>("it holds named arrays; use load_tree");
  if (format == Format::hdf5) fail<FileError>("it is an HDF5 file; use load_hdf5 or load_tree");
}

void io::check_safetensors_signature(const Path& path) {
  if (format_to_read(path) != Format::safetensors) fail<FileError>("it is not a safetensors file");
}

void io::check_npy_name(const Path& path) {
  const Format format = format_of_name(path);
  if (format == Format::npz || format == Format::safetensors) {
    fail<FileError>("that format holds named arrays; save a Tree, or use the extension .npy");
  }
  // HDF5's own signature may lie far into its file.
  std::error_code absent;
  const auto bytes = format == Format::hdf5 ? std::filesystem::file_size(path, absent) : 0;
  if (bytes > 0 && !absent && !first_bytes(path).starts_with(io::npy_magic)) {
    fail<FileError>("that would replace all the datasets of an HDF5 file; use save_hdf5, or the extension .npy");
  }
}

Array load(const Path& path, Device device) {
  return io::within(call("load", path), [&] {
    io::check_npy_signature(path);
    return io::read_npy(path, device);
  });
}

Tree load_tree(const Path& path, Device device) { return read_tree("load_tree", path, io::Members(device)); }

Tree load_members(const Path& path, const std::vector<std::string>& names, Device device) {
  return read_tree("load_members", path, io::Members(device, std::set(names.begin(), names.end())));
}

std::vector<FileMember> list_members(const Path& path) {
  io::Members members;
  io::within(call("list_members", path), [&] { read_members(path, members); });
  return members.list();
}

Metadata load_metadata(const Path& path) {
  return io::within(call("load_metadata", path), [&] {
    if (format_to_read(path) == Format::index) return io::read_shards_metadata(path);
    io::check_safetensors_signature(path);
    return io::read_safetensors_metadata(path);
  });
}

void save(const Path& path, const Array& array) {
  io::within(call("save", path), [&] {
    io::check_npy_name(path);
    write(path, io::npy_content(array));
  });
}

void save(const Path& path, const Tree& tree, const Metadata& metadata) {
  io::within(call("save", path), [&] {
    for (const auto& [name, array] : tree) {
      check_text(name);
      if (!array.has_value()) fail<ValueError>(quote(name), " holds no array");
    }
    for (const auto& [key, value] : metadata) {
      check_text(key);
      check_text(value);
    }
    const Format format = format_of_name(path);
    if (format == Format::safetensors) return write(path, io::safetensors_content(tree, metadata));
    if (format != Format::npz && format != Format::hdf5)
      fail<FileError>("a Tree needs the extension .npz or .safetensors, or .h5 for HDF5");
    if (!metadata.empty())
      fail<ValueError>(format == Format::npz ? "npz" : "HDF5", " holds no metadata; use safetensors");
    (format == Format::npz ? io::write_npz : io::write_hdf5)(path, tree);
  });
}

}  // namespace weft
