// Weft's own vectoriser: one work item to a SIMD lane, as in Pharr and Mark, "ispc: a SPMD compiler for
// high-performance CPU programming" (2012).
//
// A value that is the same in all lanes stays a scalar. A branch or a loop on which lanes may disagree runs under a
// mask, and is skipped once no lane is left in it. An integer that grows by a constant from lane to lane has its first
// lane as a scalar too, from which a load or a store of consecutive elements needs one address.
#pragma once

#include <string>

#include "backends/cpu/processor.hpp"
#include "ir/ir.hpp"

namespace weft::backends::cpu {

/// LLVM IR for a lowered kernel whose groups are single packets.
std::string widen(const ir::Kernel& kernel, const Processor& processor);

}  // namespace weft::backends::cpu
