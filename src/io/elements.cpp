#include "io/elements.hpp"

#include <algorithm>
#include <bit>
#include <span>
#include <weft/creation.hpp>

#include "base/shapes.hpp"
#include "base/types.hpp"

namespace weft::io {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are written as the host holds them");

template <std::size_t width>
void reverse_each(std::span<char> bytes) {
  for (auto word = bytes.begin(); word != bytes.end(); word += width) std::reverse(word, word + width);
}

/// The array that these bytes of a file stand for. It changes them.
Array decode(std::string& bytes, const Shape& shape, const Encoding& encoding, Device device) {
  if (encoding.float8 == nullptr) {
    to_native(bytes, encoding.type, encoding.big_endian);
    return from_bytes(bytes.data(), bytes.size(), shape, encoding.type, device);
  }
  std::vector<float> wide(bytes.size());
  std::ranges::transform(bytes, wide.begin(), [&](unsigned char byte) { return (*encoding.float8)[byte]; });
  return from_bytes(wide.data(), std::span(wide).size_bytes(), shape, f32, device);
}

}  // namespace

void to_native(std::span<char> bytes, DType type, bool big_endian) {
  if (type == boolean) {  // NumPy takes any byte but 0 as true, and Weft's kernels rely on 1
    for (char& byte : bytes) byte = static_cast<char>(byte != 0);
  }
  if (!big_endian) return;
  const int width = itemsize(real_type(type));
  if (width == 2) reverse_each<2>(bytes);
  if (width == 4) reverse_each<4>(bytes);
  if (width == 8) reverse_each<8>(bytes);
}

std::string describe(const Shape& shape, DType type) { return cat("an array of shape ", shape, " and type ", type); }

std::uint64_t stored_bytes(const Shape& shape, DType type) {
  try {
    return check_shape("no array can have its shape", shape, type) * itemsize(type);
  } catch (const ShapeError& error) {
    throw FileError(error.what());
  }
}

Array read_elements(Source& source, const Shape& shape, const Encoding& encoding, Device device) {
  const DType type = encoding.type;
  const std::string what = describe(shape, encoding.stored());
  source.need(stored_bytes(shape, encoding.stored()), what);

  std::string block;
  const auto read_piece = [&](const Shape& piece) {
    block.resize(stored_bytes(piece, encoding.stored()));
    source.read(block.data(), block.size(), what);
    return decode(block, piece, encoding, device);
  };
  if (stored_bytes(shape, type) <= piece_bytes) return read_piece(shape);
  const std::int64_t count = element_count(shape), step = piece_bytes / itemsize(type);
  const Array flat = empty({count}, type, device);
  for (std::int64_t at = 0; at < count; at += step) {
    flat(slice(at, at + step)).assign(read_piece({std::min(step, count - at)}));
  }
  return flat.reshape(shape);
}

std::uint64_t records_bytes(const Shape& shape, std::int64_t record_bytes) {
  return stored_bytes({stored_bytes(shape, u8), record_bytes}, u8);
}

std::vector<Array> read_fields(Source& source, const Shape& shape, std::int64_t record_bytes,
                               std::span<const Field> fields, Device device) {
  const std::string what = cat("a structured array of shape ", shape);
  const std::uint64_t total = records_bytes(shape, record_bytes);
  source.need(total, what);
  std::vector<Array> arrays;
  for (const Field& field : fields) {
    Shape whole = shape;
    whole.insert(whole.end(), field.shape.begin(), field.shape.end());
    stored_bytes(whole, field.encoding.type);
    arrays.push_back(empty(whole, field.encoding.type, device));
  }
  if (total == 0) return arrays;

  const std::int64_t count = element_count(shape), step = std::max<std::int64_t>(piece_bytes / record_bytes, 1);
  std::string gathered;
  for (std::int64_t first = 0; first < count; first += step) {
    const std::int64_t records = std::min(step, count - first);
    const std::string block = source.read_text(records * record_bytes, what);
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const Field& field = fields[i];
      const std::int64_t each = element_count(field.shape);
      if (each == 0) continue;
      std::vector<std::int64_t> starts{field.offset};
      for (const auto& [times, apart] : field.repeats) {
        for (const std::int64_t start : std::exchange(starts, {})) {
          for (std::int64_t k = 0; k < times; ++k) starts.push_back(start + k * apart);
        }
      }
      const std::size_t run = stored_bytes(field.shape, field.encoding.stored()) / starts.size();
      gathered.clear();
      for (std::int64_t record = 0; record < records; ++record) {
        for (const std::int64_t start : starts) gathered.append(block, record * record_bytes + start, run);
      }
      const Array piece = decode(gathered, {records * each}, field.encoding, device);
      if (records == count) {
        arrays[i] = piece.reshape(arrays[i].shape());
      } else {
        arrays[i].reshape({-1})(slice(first * each, (first + records) * each)).assign(piece);
      }
    }
  }
  return arrays;
}

Content::Content(std::string header, const std::vector<Array>& arrays)
    : block_(std::move(header)), waiting_(arrays.rbegin(), arrays.rend()), size_(block_.size()) {
  for (const Array& array : arrays) size_ += stored_bytes(array);
}

std::string_view Content::next() {
  if (!std::exchange(started_, true) && !block_.empty()) return block_;
  while (!waiting_.empty()) {
    const Array array = std::move(waiting_.back());
    waiting_.pop_back();
    const auto bytes = static_cast<std::int64_t>(stored_bytes(array));
    if (bytes == 0) continue;
    if (bytes <= piece_bytes) {
      block_.resize(bytes);
      to_bytes(array, block_.data(), block_.size());
      return block_;
    }
    const std::int64_t rows = piece_bytes / (bytes / array.shape()[0]);
    waiting_.push_back(array(slice(std::max<std::int64_t>(rows, 1), none)));
    waiting_.push_back(rows == 0 ? array(0) : array(slice(0, rows)));
  }
  std::string().swap(block_);  // an archive keeps every member's Content to the end
  return {};
}

}  // namespace weft::io
