// Weft's own vectoriser: one work item to a SIMD lane, as in Pharr and Mark, "ispc: a SPMD compiler for
// high-performance CPU programming" (2012).
//
// A value that is the same in all lanes stays a scalar. A branch or a loop on which lanes may disagree runs under a
// mask, and is skipped once no lane is left in it. An integer that grows by a constant from lane to lane has its first
// lane as a scalar too, from which a load or a store of consecutive elements needs one address.
#pragma once

#include <cstdint>
#include <string>

#include "backends/cpu/processor.hpp"
#include "runtime/backend.hpp"

namespace weft::backends::cpu {

/// What a compiled module exports, under the name that stands in its source as `symbol_placeholder`.
struct Entry {
  /// Runs `count` groups in order, from the one at (x, y, z), in a grid of `width` by `height` groups a layer.
  void (*run)(const runtime::Block* buffers, const void* numbers, void* scratch, std::int64_t x, std::int64_t y,
              std::int64_t z, std::int64_t count, std::int64_t width, std::int64_t height);
  /// Of the memory, aligned to 64 bytes, that each thread must give it.
  std::int64_t scratch_bytes;
};

inline constexpr std::string_view symbol_placeholder = "weft_kernel";

/// LLVM IR for a lowered kernel whose groups are single packets.
std::string widen(const ir::Kernel& kernel, const Processor& processor);

}  // namespace weft::backends::cpu
