// Forward-mode derivatives inside a kernel.
#pragma once

#include <functional>
#include <utility>
#include <weft/value.hpp>

namespace weft {

/// `f(x)`, and its derivative along `direction`, which has an entry for each of `x`.
///
/// `f` may branch, loop, call DeviceFunctions, use private arrays and call `jvp` itself. What it captures counts as
/// constant, and so do integers. Weak inputs and results take the type that the typed inputs meet in.
std::pair<Values, Values> jvp(const std::function<Values(const Values&)>& f, const Values& x, const Values& direction);

}  // namespace weft
