// The formats. A writer checks what it is given before it touches the disk.
#pragma once

#include <string_view>
#include <weft/io.hpp>

#include "io/elements.hpp"
#include "io/file.hpp"
#include "io/members.hpp"
#include "io/npy_header.hpp"

namespace weft::io {

/// Offers the array under `name`, or each of its fields under that and its own. Gives those that are to be read.
std::vector<NpyPart> offer_npy(const std::string& name, const NpyHeader& header, Members& members);
void read_npy_parts(Source& source, const NpyHeader& header, std::span<const NpyPart> parts, Members& members);
/// Throws FileError unless what follows the elements may.
void check_npy_end(Source& source, const NpyHeader& header);
/// The view that turns an array in Fortran order into one in row-major order, and back.
Array with_axes_reversed(const Array& array);
/// Throw FileError if the file's first bytes, or its name, belong to another format.
void check_npy_signature(const Path& path);
void check_npy_name(const Path& path);

Array read_npy(const Path& path, Device device);
void read_npy_fields(const Path& path, Members& members);
Content npy_content(const Array& array);

void read_npz(const Path& path, Members& members);
void write_npz(const Path& path, const Tree& tree);

void read_hdf5(const Path& path, Members& members);
void write_hdf5(const Path& path, const Tree& tree);

/// With `only`, the file is a shard, which must have those names and is read for no other.
void read_safetensors(const Path& path, Members& members, const std::set<std::string>* only = nullptr);
Metadata read_safetensors_metadata(const Path& path);
Content safetensors_content(const Tree& tree, const Metadata& metadata);

/// The index of a model whose tensors are spread over several safetensors files.
void read_shards(const Path& index, Members& members);
Metadata read_shards_metadata(const Path& index);

/// Throws FileError if the file is evidently no safetensors file.
void check_safetensors_signature(const Path& path);

}  // namespace weft::io
