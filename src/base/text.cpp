#include "base/text.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <stdexcept>

namespace weft {
namespace {

/// The bytes of the text's first character, or 0 if table 3-7 of the Unicode standard has no such character.
std::size_t character_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  std::uint32_t code = lead & (0x7F >> length);
  for (const char each : text.substr(1, length - 1)) {
    if ((each & 0xC0) != 0x80) return 0;
    code = code << 6 | (each & 0x3F);
  }
  constexpr std::array<std::uint32_t, 3> least{0x80, 0x800, 0x10000};
  return code < least[length - 2] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000) ? 0 : length;
}

}  // namespace

void internal_error(std::string_view what) { throw std::logic_error(cat("Weft has a bug; please report it: ", what)); }

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::size_t bytes = character_bytes(text);
    if (bytes == 0) return false;
    text.remove_prefix(bytes);
  }
  return true;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 400;
  constexpr std::string_view digits = "0123456789abcdef";
  std::string out = "\"";
  std::size_t at = 0;
  while (at < text.size() && at < longest) {
    const auto code = static_cast<unsigned char>(text[at]);
    const std::size_t bytes = character_bytes(text.substr(at));
    if (bytes == 0 || code < 0x20 || code == 0x7F) {
      out += {'\\', 'x', digits[code / 16], digits[code % 16]};
      ++at;
    } else {
      out += text.substr(at, bytes);
      at += bytes;
    }
  }
  return out + (at < text.size() ? "...\"" : "\"");
}

std::string identifier(std::string_view text) {
  std::string out;
  for (const char c : text.substr(0, 40)) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    out += plain ? c : '_';
  }
  return out;
}

}  // namespace weft
