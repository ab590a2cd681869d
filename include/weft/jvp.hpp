// Derivatives inside a kernel.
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

/// `f(x)`, and for each of `x` the gradient of the sum of all `cotangent * f(x)`, in reverse mode.
///
/// `f` may do what it may under `jvp`, and the two nest. A loop of n rounds is run again from checkpoints, which takes
/// about n log2(n) / 2 rounds and 33 copies of what the loop changes. It cannot be used in a DeviceFunction, and throws
/// ValueError if `f` synchronises with other items, or reads an argument or a local array that it also writes.
std::pair<Values, Values> vjp(const std::function<Values(const Values&)>& f, const Values& x, const Values& cotangent);

}  // namespace weft
