// How an emitted kernel is called: the agreement between the emitter and the drivers.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "runtime/backend.hpp"

namespace weft::backends::source {

using Groups = std::array<std::int64_t, 3>;

/// The emitter drops prefetches, so they need no memory.
inline bool accesses_memory(const ir::Inst& inst) {
  return ir::class_of(inst.op) == ir::OpClass::memory && inst.op != ir::Op::prefetch;
}

/// The parameters are the buffers of `slots`, in order, and then one struct of `number_bytes`. That starts with the id
/// of the first group along each axis, 8 bytes each, and goes on with the launch's numbers.
struct Signature {
  explicit Signature(const ir::Kernel& kernel, bool shuffles_need_a_row = false);

  static constexpr std::size_t header_bytes = 24;

  /// The group as the driver is given it: the kernel's own, or one row if that is deeper than GPUs allow or the
  /// kernel's shuffles need that.
  ir::GroupShape group;
  std::string entry;
  /// Of the global memories that the kernel uses.
  std::vector<std::uint32_t> memories;
  std::vector<std::uint32_t> slots;
  std::size_t number_bytes;
  /// CUDA's kernels declare at most 48 KiB of local memory. One that has more is given this much at its launch.
  std::int64_t pool_bytes = 0;

  /// Calls `launch` with the groups and the struct of each piece of a grid, cut so that no axis passes `most`.
  void for_each_piece(const runtime::Arguments& arguments, const Groups& most,
                      FunctionRef<void(const Groups&, std::span<std::byte>)> launch) const;
};

}  // namespace weft::backends::source
