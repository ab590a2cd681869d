// The three formats. A writer checks what it is given before it touches the disk.
#pragma once

#include <string_view>
#include <weft/io.hpp>

#include "io/elements.hpp"
#include "io/file.hpp"

namespace weft::io {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// What an npy header says of the elements after it.
struct NpyHeader {
  Shape shape;
  DType type = f32;
  bool big_endian = false;
  bool fortran_order = false;
};

NpyHeader read_npy_header(Source& source);
Array read_npy_elements(Source& source, const NpyHeader& header, Device device);
Array read_npy(const Path& path, Device device);
Content npy_content(const Array& array);

Tree read_npz(const Path& path, Device device);
void write_npz(const Path& path, const Tree& tree);

Tree read_safetensors(const Path& path, Device device);
Metadata read_safetensors_metadata(const Path& path);
Content safetensors_content(const Tree& tree, const Metadata& metadata);

}  // namespace weft::io
