#include "base/text.hpp"

#include <stdexcept>

namespace weft {

void internal_error(std::string_view what) { throw std::logic_error(cat("Weft has a bug; please report it: ", what)); }

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 400;
  constexpr std::string_view digits = "0123456789abcdef";
  std::string out = "\"";
  for (const char each : text.substr(0, longest)) {
    const auto code = static_cast<unsigned char>(each);
    if (code < 0x20 || code == 0x7F) {
      out += {'\\', 'x', digits[code / 16], digits[code % 16]};
    } else {
      out += each;
    }
  }
  return out + (text.size() > longest ? "...\"" : "\"");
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
