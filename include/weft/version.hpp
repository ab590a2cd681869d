// Weft's version. The build reads it from here.
#pragma once

#include <string_view>

#define WEFT_VERSION_MAJOR 0
#define WEFT_VERSION_MINOR 2
#define WEFT_VERSION_PATCH 0

namespace weft {

/// The version of the library that the program has loaded, as "0.2.0". The macros give that of its headers.
std::string_view version();

}  // namespace weft
