#pragma once

#include "ir/ir.hpp"
#include "passes/target.hpp"

namespace weft::backends::cpu {

/// The same work in groups of one packet: a power of two of items along axis 0, which fill a vector's lanes and run in
/// lockstep, so that barriers mean nothing. A larger group becomes a loop over its packets between each two barriers.
ir::Kernel split_into_packets(const ir::Kernel& kernel, const Target& target);

}  // namespace weft::backends::cpu
