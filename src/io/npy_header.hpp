// The header of NumPy's format for one array, versions 1.0 to 3.0, as numpy.lib.format describes it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/elements.hpp"

namespace weft::io {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// An array's elements, or those of one field of a structured array.
struct NpyPart {
  std::string name = {};  // of a field, with those of the fields around it before it and dots between
  std::string code = {};  // NumPy's, such as "<f4"
  Field field = {};
  std::string refusal = {};  // why Weft cannot load it, if it cannot
};

/// What a header says of the bytes after it.
struct NpyHeader {
  Shape shape;
  bool fortran_order = false;
  bool is_structured = false;
  std::vector<NpyPart> parts;  // one, unless it is structured
  /// Of each record. Unknown if the elements are pickled, or of a kind that NumPy's format does not list.
  std::optional<std::int64_t> record_bytes;

  /// How the elements are held. Throws FileError unless it is a plain array that Weft can load.
  const Encoding& encoding() const;
};

NpyHeader read_npy_header(Source& source);

std::string npy_header(const Shape& shape, DType type);

}  // namespace weft::io
