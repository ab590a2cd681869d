// Moving elements between a device and a file, a piece at a time so that the host never holds a large array twice.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>
#include <weft/array.hpp>

#include "io/file.hpp"
#include "io/float8.hpp"

namespace weft::io {

/// The most bytes that move at once.
inline constexpr std::int64_t piece_bytes = std::int64_t{32} << 20;

/// The bytes of an array that a file describes. Throws FileError if there can be no such array.
std::uint64_t stored_bytes(const Shape& shape, DType type);

inline std::uint64_t stored_bytes(const Array& array) { return stored_bytes(array.shape(), array.dtype()); }

/// What messages call the elements.
std::string describe(const Shape& shape, DType type);

/// Turns a file's elements into the host's.
void to_native(std::span<char> bytes, DType type, bool big_endian);

/// How a file holds each element.
struct Encoding {
  static Encoding of(const Float8& values) { return {f32, false, &values}; }

  /// A type of the size that it takes there.
  DType stored() const { return float8 != nullptr ? u8 : type; }

  DType type = f32;  // that it is loaded as
  bool big_endian = false;
  const Float8* float8 = nullptr;
};

/// Reads row-major elements. Nothing is allocated unless the source has them all.
Array read_elements(Source& source, const Shape& shape, const Encoding& encoding, Device device);

/// Numbers that lie at one place in each record of a structured array.
struct Field {
  Encoding encoding;
  Shape shape = {};         // of what one record holds
  std::int64_t offset = 0;  // of its first element in the record, in bytes
  /// A field of smaller records that form an array comes in runs: for each such array, the outermost first, how many
  /// records it has and the bytes of each.
  std::vector<std::array<std::int64_t, 2>> repeats = {};
};

/// The bytes of a structured array. Throws FileError if there can be no such array.
std::uint64_t records_bytes(const Shape& shape, std::int64_t record_bytes);

/// Reads row-major records, and gives each field as an array whose axes are the records' and then its own.
std::vector<Array> read_fields(Source& source, const Shape& shape, std::int64_t record_bytes,
                               std::span<const Field> fields, Device device);

/// A header, and then the elements of some arrays, row-major and little-endian.
class Content {
 public:
  Content(std::string header, const std::vector<Array>& arrays);

  /// The bytes in all.
  std::uint64_t size() const { return size_; }

  /// The next block, which lasts until the next call. It is empty at the end.
  std::string_view next();

 private:
  std::string block_;
  bool started_ = false;
  std::vector<Array> waiting_;  // the next one last
  std::uint64_t size_;
};

}  // namespace weft::io
