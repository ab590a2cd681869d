#include "io/npy_header.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/shapes.hpp"
#include "base/types.hpp"

namespace weft::io {
namespace {

constexpr std::uint64_t longest_header = 1 << 20;
constexpr int deepest_field = 16;
constexpr std::size_t longest_field_name = 1024;

/// NumPy's code for the type, without its byte order: "f4". NumPy lacks bf16, and saves that of ml_dtypes as "V2".
std::string code_of(DType type) {
  constexpr std::string_view kinds = "biiiiuuuufVffcc";
  return kinds[static_cast<int>(type)] + std::to_string(itemsize(type));
}

constexpr std::string_view pickled = "it holds pickled Python objects, which Weft never loads";

/// A type: its parts, and its size in bytes if that is known.
struct Type {
  std::vector<NpyPart> parts;
  std::optional<std::int64_t> bytes;
};

Type plain_type(const std::string& description) {
  const bool ordered = description.find_first_of("<>|=") == 0, big_endian = description.starts_with('>');
  const std::string_view code = std::string_view(description).substr(ordered ? 1 : 0);
  NpyPart part{.code = description};
  // NumPy loads the bf16 of ml_dtypes as two raw bytes, and then saves it with no byte order.
  if (const auto* const type = std::ranges::find(all_dtypes, code, code_of); type != all_dtypes.end()) {
    part.field.encoding = {*type, big_endian};
    return {{part}, itemsize(*type)};
  }
  if (code == "f1") {  // ml_dtypes saves all its other 8-bit floats as "V1", which does not tell them apart
    part.field.encoding = Encoding::of(float8::e5m2);
    return {{part}, 1};
  }
  const auto is = [&](std::string_view kinds) { return code.find_first_of(kinds) == 0; };
  const char* const kind = is("US") ? " (text)" : is("Mm") ? " (dates or durations)" : is("V") ? " (raw bytes)" : "";
  part.refusal = is("O") ? cat(pickled, " (NumPy's ", quote(description), ")")
                         : cat("Weft has no element type for NumPy's ", quote(description), kind);
  std::int32_t count = -1;
  if (is("USMmVfciu")) std::from_chars(code.data() + 1, code.data() + code.size(), count);
  return {{part}, count < 0 ? std::nullopt : std::optional(std::int64_t{count} * (is("U") ? 4 : 1))};
}

/// Adds a field of `shape` elements of `type` to the end of a record.
void add_field(Type& record, const std::string& name, Type type, const Shape& shape) {
  const std::int64_t offset = record.bytes.value_or(0), each = type.bytes.value_or(0);
  const auto bytes = static_cast<std::int64_t>(records_bytes(shape, each));
  if (bytes > max_array_bytes - offset) fail<FileError>("its records are too large");
  record.bytes = record.bytes && type.bytes ? std::optional(offset + bytes) : std::nullopt;
  if (name.empty()) return;  // padding
  for (NpyPart& part : type.parts) {
    Field& field = part.field;
    if (!part.name.empty() && !shape.empty()) field.repeats.insert(field.repeats.begin(), {element_count(shape), each});
    field.shape.insert(field.shape.begin(), shape.begin(), shape.end());
    stored_bytes(field.shape, u8);
    field.offset += offset;
    part.name = part.name.empty() ? name : name + "." + part.name;
    if (part.name.size() > longest_field_name)
      fail<FileError>("a field's name is longer than ", longest_field_name, " bytes");
    record.parts.push_back(std::move(part));
  }
}

void append_utf8(std::string& text, std::uint32_t point) {
  const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(more == 0 ? point : 0xFF80 >> more | point >> 6 * more);
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (point >> 6 * i & 0x3F));
}

/// The little of Python's literal syntax that a header uses.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, bool is_latin1) : rest_(text), is_latin1_(is_latin1) {}

  NpyHeader parse() {
    NpyHeader header;
    std::set<std::string, std::less<>> keys;
    sequence("{", "}", [&] {
      const std::string key = text();
      if (!keys.insert(key).second) fail<FileError>("its header gives ", quote(key), " twice");
      expect(":");
      value_of(key, header);
    });
    skip_space();
    if (!rest_.empty()) refuse("the end");
    for (const std::string_view key : {"descr", "fortran_order", "shape"}) {
      if (!keys.contains(key)) fail<FileError>("its header lacks ", quote(key));
    }
    return header;
  }

 private:
  void value_of(std::string_view key, NpyHeader& header) {
    if (key == "descr") {
      header.is_structured = comes("[");
      Type found = type(0);
      // A record with a pickled field is pickled whole, and in one with a field of unknown size the others are lost.
      const auto refused =
          std::ranges::find_if(found.parts, [](const NpyPart& part) { return part.refusal.starts_with(pickled); });
      const std::string reason = refused != found.parts.end() ? refused->refusal : "the size of its records is unknown";
      for (NpyPart& part : found.parts) {
        if (!found.bytes && part.refusal.empty()) part.refusal = reason;
      }
      header.parts = std::move(found.parts);
      header.record_bytes = found.bytes;
    } else if (key == "fortran_order") {
      header.fortran_order = take("True");
      if (!header.fortran_order && !take("False")) refuse("True or False");
    } else if (key == "shape") {
      header.shape = extents();
    } else {
      fail<FileError>("its header has the unknown key ", quote(key));
    }
  }

  /// A code, or a list of (name, type) and (name, type, shape). A name may be (title, name).
  Type type(int depth) {
    if (!comes("[")) return plain_type(text());
    if (depth == deepest_field) fail<FileError>("its fields nest deeper than ", deepest_field, " levels");
    Type record{{}, 0};
    sequence("[", "]", [&] {
      expect("(");
      std::string name;
      comes("(") ? sequence("(", ")", [&] { name = text(); }) : void(name = text());
      expect(",");
      Type each = type(depth + 1);
      const Shape shape = take(",") && comes("(") ? extents() : Shape();
      expect(")");
      add_field(record, name, std::move(each), shape);
    });
    return record;
  }

  Shape extents() {
    Shape shape;
    sequence("(", ")", [&] { shape.push_back(integer()); });
    return shape;
  }

  void sequence(std::string_view open, std::string_view close, FunctionRef<void()> item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  /// A string, in UTF-8.
  std::string text() {
    take("u");  // Python 2
    const char mark = take("'") ? '\'' : take("\"") ? '"' : '\0';
    if (mark == '\0') refuse("a string");
    std::string found;
    for (char c = next(); c != mark; c = next()) {
      if (c == '\\') {
        append_utf8(found, escaped());
      } else if (is_latin1_) {
        append_utf8(found, static_cast<unsigned char>(c));
      } else {
        found += c;
      }
    }
    return found;
  }

  /// What follows a backslash.
  std::uint32_t escaped() {
    const char c = next();
    const std::size_t digits = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    if (digits == 0) return c == 'n' ? '\n' : c == 't' ? '\t' : c == 'r' ? '\r' : static_cast<unsigned char>(c);
    std::uint32_t point = 0;
    const char *const begin = rest_.data(), *const end = begin + std::min(digits, rest_.size());
    if (std::from_chars(begin, end, point, 16).ptr != end || rest_.size() < digits || point > 0x10FFFF)
      refuse("a character's number");
    rest_.remove_prefix(digits);
    return point;
  }

  char next() {
    if (rest_.empty()) refuse("the end of a string");
    const char c = rest_[0];
    rest_.remove_prefix(1);
    return c;
  }

  std::int64_t integer() {
    skip_space();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) refuse("an extent that fits in 64 bits");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2
    return value;
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool comes(std::string_view token) {
    skip_space();
    return rest_.starts_with(token);
  }

  bool take(std::string_view token) {
    if (!comes(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(quote(token));
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail<FileError>("its header is damaged: expected ", expected, " at ", quote(rest_.substr(0, 24)));
  }

  std::string_view rest_;
  bool is_latin1_;
};

}  // namespace

const Encoding& NpyHeader::encoding() const {
  if (is_structured) fail<FileError>("it holds a structured array; use load_tree, which gives each field");
  if (!parts[0].refusal.empty()) fail<FileError>(parts[0].refusal);
  return parts[0].field.encoding;
}

NpyHeader read_npy_header(Source& source) {
  if (source.read_text(npy_magic.size(), "the npy signature") != npy_magic) fail<FileError>("it is not in npy format");
  const std::uint64_t major = source.read_little_endian(1, "the version");
  const std::uint64_t minor = source.read_little_endian(1, "the version");
  if (major < 1 || major > 3 || minor != 0) {
    fail<FileError>("it has npy version ", major, ".", minor, ", and Weft reads 1.0, 2.0 and 3.0");
  }
  const std::uint64_t length = source.read_little_endian(major == 1 ? 2 : 4, "the header's length");
  if (length > longest_header) fail<FileError>("its header claims ", length, " bytes; the limit is ", longest_header);
  return HeaderParser(source.read_text(length, "the header"), major < 3).parse();
}

std::string npy_header(const Shape& shape, DType type) {
  if (type == bf16) fail<TypeError>("NumPy's formats have no bf16; use astype(f32), or save a Tree as safetensors");
  std::string extents = to_string(shape);
  extents = extents.substr(1, extents.size() - 2) + (shape.size() == 1 ? "," : "");
  std::string text = cat("{'descr': '", itemsize(type) == 1 ? '|' : '<', code_of(type),
                         "', 'fortran_order': False, 'shape': (", extents, "), }");
  // The elements start at a multiple of 64 bytes. With max_rank axes the header still fits version 1.0.
  constexpr std::int64_t preamble = npy_magic.size() + 4;
  text.resize(round_up(preamble + std::ssize(text) + 1, 64) - preamble, ' ');
  text.back() = '\n';
  return cat(npy_magic, '\1', '\0', little_endian(text.size(), 2), text);
}

}  // namespace weft::io
