// The safetensors format: a header's length in 8 bytes, the header in JSON, and then every tensor's bytes, with no gap.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "base/shapes.hpp"
#include "base/types.hpp"
#include "io/formats.hpp"

namespace weft::io {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t longest_header = 100'000'000;  // the reference implementation's limit
constexpr std::string_view metadata_key = "__metadata__";

/// The format's name for each type but c128, which it lacks.
constexpr std::array<std::string_view, 14> type_names{"BOOL", "I8",  "I16", "I32",  "I64", "U8",  "U16",
                                                      "U32",  "U64", "F16", "BF16", "F32", "F64", "C64"};

/// Nothing for a type that Weft lacks, such as those of 4 and 6 bits.
std::optional<Encoding> encoding_of(std::string_view type) {
  constexpr std::pair<std::string_view, const Float8*> small_floats[]{{"F8_E4M3", &float8::e4m3},
                                                                      {"F8_E5M2", &float8::e5m2},
                                                                      {"F8_E4M3FNUZ", &float8::e4m3_fnuz},
                                                                      {"F8_E5M2FNUZ", &float8::e5m2_fnuz},
                                                                      {"F8_E8M0", &float8::e8m0}};
  for (const auto& [name, values] : small_floats) {
    if (name == type) return Encoding::of(*values);
  }
  const auto* const found = std::ranges::find(type_names, type);
  return found == type_names.end() ? std::nullopt : std::optional(Encoding{all_dtypes[found - type_names.begin()]});
}

struct Tensor {
  std::string name;
  std::optional<std::string> type;
  std::optional<Shape> shape;
  std::optional<Shape> offsets;
};

struct Header {
  std::vector<Tensor> tensors;
  Metadata metadata;
};

/// Fills a Header from the parser's events. No document is built, so a hostile one costs neither memory nor stack.
class HeaderReader final : public nlohmann::json_sax<Json> {
 public:
  explicit HeaderReader(Header& header) : header_(header) {}

  bool start_object(std::size_t) override {
    if (depth_ == 1 && !in_metadata()) header_.tensors.push_back({name_, {}, {}, {}});
    if (depth_ == 1) fields_.clear();
    if (depth_ > 1) skip("an object");
    return enter();
  }

  bool start_array(std::size_t) override {
    if (in_field("shape", 2) || in_field("data_offsets", 2)) {
      list().emplace();
    } else {
      skip("a list");
    }
    return enter();
  }

  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool key(std::string& key) override {
    if (depth_ > 2) return true;
    if (!(depth_ == 1 ? names_ : fields_).insert(key).second) fail<FileError>("it holds ", quote(key), " twice");
    (depth_ == 1 ? name_ : field_) = key;
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ == 2 && in_metadata()) {
      header_.metadata[field_] = text;
    } else if (in_field("dtype", 2)) {
      header_.tensors.back().type = text;
    } else {
      skip("text");
    }
    return true;
  }

  bool number_unsigned(std::uint64_t value) override {
    if (!in_field("shape", 3) && !in_field("data_offsets", 3)) return skip("a number");
    if (value > max_array_bytes) return skip(cat("the impossibly large ", value));
    if (list()->size() == max_rank) return skip(cat("more than ", max_rank, " numbers"));
    list()->push_back(static_cast<std::int64_t>(value));
    return true;
  }

  bool number_integer(std::int64_t) override { return skip("a negative number"); }
  bool number_float(double, const std::string& text) override { return skip("the number " + quote(text)); }
  bool null() override { return (depth_ == 1 && in_metadata()) || skip("null"); }
  bool boolean(bool) override { return skip("true or false"); }
  bool binary(Json::binary_t&) override { return skip("binary data"); }

  bool parse_error(std::size_t position, const std::string& token, const Json::exception&) override {
    fail<FileError>("its header is not valid JSON: see byte ", position, ", at ", quote(token.substr(0, 24)));
  }

 private:
  bool in_metadata() const { return name_ == metadata_key; }
  bool in_field(std::string_view field, int depth) const {
    return depth_ == depth && !in_metadata() && field_ == field;
  }
  std::optional<Shape>& list() {
    return field_ == "shape" ? header_.tensors.back().shape : header_.tensors.back().offsets;
  }

  bool enter() {
    constexpr int deepest = 16;
    if (++depth_ > deepest) fail<FileError>("its header nests deeper than ", deepest, " levels");
    return true;
  }

  /// Passes over what a tensor's unknown field holds. Anywhere else `found` is out of place.
  bool skip(std::string_view found) const {
    if (depth_ == 0) fail<FileError>("its header is ", found, " and not an object");
    if (depth_ == 1) fail<FileError>("its header has ", found, " for ", quote(name_), " and not an object");
    if (in_metadata() || field_ == "dtype" || field_ == "shape" || field_ == "data_offsets") {
      fail<FileError>(quote(name_), ": ", quote(field_), " cannot hold ", found);
    }
    return true;
  }

  Header& header_;
  int depth_ = 0;
  std::string name_, field_;
  std::set<std::string> names_, fields_;
};

void check_tensor(const Tensor& tensor) {
  if (!tensor.type || !tensor.shape || !tensor.offsets || tensor.offsets->size() != 2) {
    fail<FileError>("it needs a dtype, a shape and two data_offsets");
  }
  if (tensor.offsets->back() < tensor.offsets->front())
    fail<FileError>("its data_offsets ", *tensor.offsets, " run backwards");
  const std::optional<Encoding> encoding = encoding_of(*tensor.type);
  stored_bytes(*tensor.shape, encoding ? encoding->type : u8);
  if (!encoding) return;
  const auto bytes = static_cast<std::int64_t>(stored_bytes(*tensor.shape, encoding->stored()));
  if (tensor.offsets->back() - tensor.offsets->front() != bytes) {
    fail<FileError>("the shape ", *tensor.shape, " of ", *tensor.type, " takes ", bytes,
                    " bytes, and its data_offsets are ", *tensor.offsets);
  }
}

/// The header, with its tensors in the order of their bytes, which cover the rest of the file exactly.
Header read_header(Source& source) {
  const std::uint64_t length = source.read_little_endian(8, "the header's length");
  if (length > longest_header) fail<FileError>("its header claims ", length, " bytes; the limit is ", longest_header);
  Header header;
  HeaderReader reader(header);
  Json::sax_parse(source.read_text(length, "the header"), &reader);

  for (const Tensor& tensor : header.tensors) within(quote(tensor.name), [&] { check_tensor(tensor); });
  std::ranges::sort(header.tensors, {},
                    [](const Tensor& tensor) { return std::pair(tensor.offsets->front(), tensor.offsets->back()); });
  std::int64_t end = 0;
  for (const Tensor& tensor : header.tensors) {
    if (tensor.offsets->front() != end) {
      fail<FileError>(quote(tensor.name), ": its data_offsets ", *tensor.offsets,
                      tensor.offsets->front() < end ? " overlap" : " leave a gap after", " the bytes up to ", end);
    }
    end = tensor.offsets->back();
  }
  source.need(end, "the tensors' data");
  if (const std::uint64_t extra = source.left() - end; extra > 0) {
    fail<FileError>("it has ", extra, " bytes more than its tensors take");
  }
  return header;
}

}  // namespace

void read_safetensors(const Path& path, Members& members, const std::set<std::string>* only) {
  InputFile file(path);
  const std::vector<Tensor> tensors = read_header(file).tensors;
  if (only != nullptr) {
    std::set<std::string> missing = *only;
    for (const Tensor& tensor : tensors) missing.erase(tensor.name);
    if (!missing.empty()) fail<FileError>("it lacks ", quote(*missing.begin()), ", which the index puts there");
  }
  for (const Tensor& tensor : tensors) {
    const std::optional<Encoding> encoding = encoding_of(*tensor.type);
    const FileMember member{tensor.name, *tensor.shape, encoding ? std::optional(encoding->type) : std::nullopt,
                            *tensor.type};
    if ((only == nullptr || only->contains(tensor.name)) &&
        members.offer(member, encoding ? "" : "Weft has no element type for " + quote(*tensor.type))) {
      members.add(tensor.name, within(quote(tensor.name),
                                      [&] { return read_elements(file, *tensor.shape, *encoding, members.device()); }));
    } else {
      file.skip(tensor.offsets->back() - tensor.offsets->front(), "a tensor");
    }
  }
}

Metadata read_safetensors_metadata(const Path& path) {
  InputFile file(path);
  return read_header(file).metadata;
}

Content safetensors_content(const Tree& tree, const Metadata& metadata) {
  // Wider types first, so that every tensor is aligned for a reader that maps the file.
  std::vector<const Tree::value_type*> order;
  for (const auto& entry : tree) order.push_back(&entry);
  std::ranges::stable_sort(order, {}, [](const auto* entry) { return -itemsize(entry->second.dtype()); });

  Json header = Json::object();
  if (!metadata.empty()) header[std::string(metadata_key)] = metadata;
  std::vector<Array> arrays;
  std::uint64_t end = 0;
  for (const auto* entry : order) {
    const auto& [name, array] = *entry;
    if (name == metadata_key) fail<ValueError>("safetensors reserves the name ", quote(name));
    if (array.dtype() == c128) fail<TypeError>(quote(name), ": safetensors has no c128; use astype(c64), or npz");
    const std::uint64_t start = std::exchange(end, end + stored_bytes(array));
    header[name] = {{"dtype", type_names[static_cast<int>(array.dtype())]},
                    {"shape", std::vector<std::int64_t>(array.shape())},
                    {"data_offsets", {start, end}}};
    arrays.push_back(array);
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');
  if (text.size() > longest_header) {
    fail<ValueError>("the names and metadata take ", text.size(), " bytes; the limit is ", longest_header);
  }
  return {little_endian(text.size(), 8) + text, arrays};
}

}  // namespace weft::io
