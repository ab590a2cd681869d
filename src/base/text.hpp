// Building messages.
#pragma once

#include <string>
#include <string_view>
#include <weft/detail/text.hpp>
#include <weft/error.hpp>

namespace weft {

using detail::cat;
using detail::fail;

/// Reports a broken invariant: a fault of Weft's, not of its user's.
[[noreturn]] void internal_error(std::string_view what);

/// Whether the text is well-formed UTF-8.
bool is_utf8(std::string_view text);

/// With its ASCII capitals made small, whatever the locale.
std::string lower_case(std::string_view text);

/// Users' text in double quotes, fit for a one-line message: control characters and bytes that are not UTF-8 are
/// escaped, and a long one is cut.
std::string quote(std::string_view text);

/// Users' text reduced to at most 40 letters, digits and underscores, fit for part of an identifier or a file's name.
std::string identifier(std::string_view text);

}  // namespace weft
