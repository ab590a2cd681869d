// Runs kernels over buffers of raw 64-bit words, with nothing of the array layer in between.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>
#include <weft/device.hpp>
#include <weft/value.hpp>

#include "runtime/launch.hpp"

namespace weft::test {

using Column = std::vector<std::uint64_t>;
using Columns = std::vector<Column>;

/// Runs `body`, in which buffer k holds column k, and returns what the buffers then hold. It compiles anew each time.
Columns run_on_columns(const Device& device, const runtime::Extent& extent, Columns columns,
                       const std::function<void()>& body);

/// `f` of each row of the inputs, as u64. It gives `outputs` values, each of which is converted to u64.
Columns map_columns(const Device& device, const Columns& inputs, std::size_t outputs,
                    const std::function<Values(const Values&)>& f);

}  // namespace weft::test
