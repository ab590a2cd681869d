// NumPy's format for one array, which may be a structured one.
#include <algorithm>
#include <numeric>

#include "io/formats.hpp"

namespace weft::io {
namespace {

/// The view in which the first `count` axes come in reverse order.
Array with_first_reversed(const Array& array, std::size_t count) {
  Axes order(array.shape().size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::reverse(order.begin(), order.begin() + count);
  return array.permute(order);
}

Shape stored_shape(const NpyHeader& header) {
  return header.fortran_order ? Shape(header.shape.rbegin(), header.shape.rend()) : header.shape;
}

Array as_saved(const Array& stored, const NpyHeader& header) {
  return header.fortran_order ? with_first_reversed(stored, header.shape.size()) : stored;
}

Array read_plain(Source& source, const NpyHeader& header, Device device) {
  return as_saved(read_elements(source, stored_shape(header), header.encoding(), device), header);
}

}  // namespace

Array with_axes_reversed(const Array& array) { return with_first_reversed(array, array.shape().size()); }

std::vector<NpyPart> offer_npy(const std::string& name, const NpyHeader& header, Members& members) {
  std::vector<NpyPart> wanted;
  for (NpyPart part : header.parts) {
    part.name = name + (name.empty() || part.name.empty() ? "" : ".") + part.name;
    FileMember member{part.name, header.shape, std::nullopt, part.code};
    member.shape.insert(member.shape.end(), part.field.shape.begin(), part.field.shape.end());
    if (part.refusal.empty()) member.dtype = part.field.encoding.type;
    stored_bytes(member.shape, member.dtype.value_or(u8));
    if (members.offer(member, part.refusal)) wanted.push_back(std::move(part));
  }
  return wanted;
}

void read_npy_parts(Source& source, const NpyHeader& header, std::span<const NpyPart> parts, Members& members) {
  if (!header.is_structured) return members.add(parts[0].name, read_plain(source, header, members.device()));
  std::vector<Field> fields;
  for (const NpyPart& part : parts) fields.push_back(part.field);
  const std::vector<Array> arrays =
      read_fields(source, stored_shape(header), *header.record_bytes, fields, members.device());
  for (std::size_t i = 0; i < parts.size(); ++i) members.add(parts[i].name, as_saved(arrays[i], header));
}

void check_npy_end(Source& source, const NpyHeader& header) {
  // numpy.save may append arrays to one file, of which numpy.load gives the first. Anything else shows a wrong header.
  const std::uint64_t extra = source.left();
  if (extra > 0 && (extra < npy_magic.size() || source.read_text(npy_magic.size(), "the next array") != npy_magic)) {
    fail<FileError>("it has ", extra, " bytes more than the shape ", header.shape, " of ",
                    header.is_structured ? "records" : to_string(header.encoding().type), " takes");
  }
}

Array read_npy(const Path& path, Device device) {
  InputFile file(path);
  const NpyHeader header = read_npy_header(file);
  Array array = read_plain(file, header, device);
  check_npy_end(file, header);
  return array;
}

void read_npy_fields(const Path& path, Members& members) {
  InputFile file(path);
  const NpyHeader header = read_npy_header(file);
  if (!header.is_structured) fail<FileError>("it is an npy file, with one array and no name; use load");
  const std::vector<NpyPart> parts = offer_npy("", header, members);
  if (parts.empty()) return;
  read_npy_parts(file, header, parts, members);
  check_npy_end(file, header);
}

Content npy_content(const Array& array) { return {npy_header(array.shape(), array.dtype()), {array}}; }

}  // namespace weft::io
