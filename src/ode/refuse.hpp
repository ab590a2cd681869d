#pragma once

#include <sstream>

namespace weft::ode {

/// Throws a user's error, whose message is the parts.
template <class Exception, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  std::ostringstream message;
  ((message << "ode: ") << ... << parts);
  throw Exception(message.str());
}

}  // namespace weft::ode
