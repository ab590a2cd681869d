#include "kernel/printing.hpp"

#include <algorithm>
#include <charconv>
#include <weft/kernel.hpp>

#include "kernel/body_scope.hpp"
#include "trace/tracer.hpp"

namespace weft::kernel {
namespace {

// The buffer's words are the count of those used, a flag for dropped lines, and then the records. A record is the
// item's ids from the slowest axis on, the format's number, and the values.
constexpr std::uint32_t header_words = 2, record_header_words = 4;
constexpr std::uint32_t capacity = 1 << 18;  // a record that starts below this is kept whole
constexpr std::size_t most_values = 256;
constexpr std::int64_t buffer_words = header_words + capacity + record_header_words + 4 * most_values;

std::vector<std::string> split_format(std::string_view format) {
  std::vector<std::string> pieces(1);
  for (std::size_t i = 0; i < format.size(); ++i) {
    const std::string_view next = format.substr(i, 2);
    if (next == "{}") {
      pieces.emplace_back();
    } else if (next == "{{" || next == "}}" || (next[0] != '{' && next[0] != '}')) {
      pieces.back() += next[0];
    } else {
      trace::Tracer::current().fail<ValueError>("print: the braces of ", quote(format), " are not {}, {{ or }}");
    }
    if (next[0] == '{' || next[0] == '}') ++i;
  }
  return pieces;
}

void append_words(Values& words, const Value& value) {
  const DType type = value.dtype();
  if (is_complex(type)) {
    append_words(words, real(value));
    append_words(words, imag(value));
    return;
  }
  const Value bits = type == boolean ? value : value.reinterpret(unsigned_type(itemsize(type)));
  words.push_back(bits.astype(u32));
  if (itemsize(type) == 8) words.push_back((bits >> 32).astype(u32));
}

/// Formats the value at `words`, and moves past it.
std::string format_value(const std::uint32_t*& words, DType type) {
  if (is_complex(type)) {
    const std::string first = format_value(words, real_type(type)), second = format_value(words, real_type(type));
    return cat('(', first, second.starts_with('-') ? "" : "+", second, "j)");
  }
  Bits bits = *words++;
  if (itemsize(type) == 8) bits |= Bits{*words++} << 32;
  if (type == boolean) return bits != 0 ? "true" : "false";
  if (is_integer(type)) return is_signed(type) ? std::to_string(sign_extend(bits, type)) : std::to_string(bits);
  const double value = decode_float(bits, type);
  if (value != value) return "nan";  // its sign differs between devices
  std::array<char, 32> text{};
  char *const first = text.data(), *const last = first + text.size();
  return {first, (type == f64 ? std::to_chars(first, last, value) : std::to_chars(first, last, float(value))).ptr};
}

}  // namespace

runtime::Buffer make_print_buffer(runtime::DeviceState& device) {
  runtime::Buffer buffer(device, 4 * buffer_words, "print");
  const std::array<std::uint32_t, header_words> header{};
  buffer.write(0, header.data(), sizeof header);
  return buffer;
}

std::string printed_text(const runtime::Buffer& records, const std::vector<PrintFormat>& formats) {
  std::array<std::uint32_t, header_words> header{};
  records.read(header.data(), 0, sizeof header);
  const std::int64_t count = std::min<std::int64_t>(header[0], buffer_words - header_words);
  if (count == 0) return "";
  std::vector<std::uint32_t> words(static_cast<std::size_t>(count));
  records.read(words.data(), sizeof header, 4 * count);

  using Line = std::pair<std::array<std::uint32_t, 3>, std::string>;
  std::vector<Line> lines;
  for (const std::uint32_t* at = words.data(); at < words.data() + std::min(header[0], capacity);) {
    Line& line = lines.emplace_back(Line{{at[0], at[1], at[2]}, ""});
    const PrintFormat& format = formats.at(at[3]);
    at += record_header_words;
    for (std::size_t i = 0; i < format.types.size(); ++i)
      line.second += format.pieces[i] + format_value(at, format.types[i]);
    line.second += format.pieces.back() + '\n';
  }
  std::ranges::stable_sort(lines, {}, &Line::first);
  std::string text;
  for (const Line& line : lines) text += line.second;
  return header[1] == 0 ? text : text + "... and more lines, which did not fit in 1 MiB of values\n";
}

}  // namespace weft::kernel

void weft::detail::print_values(std::string_view format, const Values& values) {
  using namespace kernel;
  const Tracer& tracer = Tracer::current();
  tracer.require_kernel("print");
  BodyScope* const scope = BodyScope::current();
  if (scope == nullptr) tracer.fail<ValueError>("print can be used only in the body of a Kernel");
  PrintFormat parsed{split_format(format), {}};
  if (parsed.pieces.size() != values.size() + 1 || values.size() > most_values) {
    tracer.fail<ValueError>("print: ", quote(format), " has ", parsed.pieces.size() - 1, " places for ", values.size(),
                            " values; they must be as many, and at most ", most_values);
  }
  // The ids come from their parts, so that they may wrap in a grid that needs i64.
  const auto id = [](int axis) { return group_id(axis) * group_size(axis) + local_id(axis); };
  Values words{id(2), id(1), id(0), scope->next_format()};
  for (const Value& value : values) {
    const Value typed = trace::typed(value);
    parsed.types.push_back(typed.dtype());
    append_words(words, typed);
  }
  scope->formats().push_back(std::move(parsed));

  const trace::Memory buffer = trace::Memory::buffer(print_slot, u32);
  const Value start = buffer.atomic(ir::Atomic::add, 0, words.size());
  if_(
      start < capacity,
      [&] {
        for (std::size_t i = 0; i < words.size(); ++i) buffer.store(start + (header_words + i), words[i]);
      },
      [&] {
        buffer.atomic(ir::Atomic::min, 0, buffer_words);  // the count must not wrap
        buffer.atomic(ir::Atomic::exchange, 1, 1);
      });
}
