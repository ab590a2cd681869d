// Building messages, for the core and for the libraries, which see none of its private headers.
#pragma once

#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>

namespace weft::detail {

/// Text, or an integer that no stream would take for a character.
template <class Part>
concept PlainPart = std::is_same_v<std::remove_extent_t<Part>, char> || std::is_same_v<Part, std::string> ||
                    std::is_same_v<Part, std::string_view> ||
                    (std::is_integral_v<Part> && sizeof(Part) > 1 && sizeof(Part) <= sizeof(long long));

/// The parts, streamed one after another, whatever the program's locale.
template <class... Parts>
[[gnu::noinline]] std::string cat(const Parts&... parts) {
  if constexpr ((PlainPart<Parts> && ...)) {  // a stream takes longer to set up than a small operation to run
    std::string text;
    const auto append = [&]<class Part>(const Part& part) {
      if constexpr (std::is_integral_v<Part> && sizeof(Part) > 1) {
        text += std::to_string(part);
      } else {
        text += part;
      }
    };
    (append(parts), ...);
    return text;
  } else {
    std::ostringstream out;
    out.imbue(std::locale::classic());
    (out << ... << parts);
    return out.str();
  }
}

/// Throws a user's error, whose message is the parts.
template <class Exception, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Exception(cat(parts...));
}

}  // namespace weft::detail
