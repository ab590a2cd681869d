// What the passes and the schedules need to know of a device.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <weft/dtype.hpp>

namespace weft {

/// The smallest budget of registers that every kernel can be fitted to.
inline constexpr std::int64_t least_registers = 16;

struct Target {
  /// The device's spec, or the name of an absent target, for messages.
  std::string name;

  /// Chooses the schedules of the built-in kernels: a few threads with wide vectors and caches, or a GPU's many.
  bool is_cpu = false;

  // What the back end takes as it is. The passes supply the rest.
  bool f64 = true;
  bool i64 = true;
  bool half_conversion = false;  // unpack_half and pack_half
  bool bf16_dots = false;        // dot_bf16, which may take subnormals for 0
  bool fast_fma = true;          // fma is one instruction, so products and sums are worth contracting
  bool math = false;             // the mathematical functions of real numbers
  bool shuffles = false;
  bool atomics_64 = false;  // on 64-bit integers; all have those on 32-bit ones
  bool atomic_float_add = false;
  bool atomic_double_add = false;
  bool rsqrt = false;
  bool ldexp = false;
  /// Matrix units, by the type of their factors. All of them sum in f32.
  bool f16_tiles = false;
  bool bf16_tiles = false;
  bool f32_tiles = false;

  /// A group that has started goes on running while others wait for it.
  bool groups_progress = false;

  /// The interpreter runs its kernels, to count what they would cost on the device that it describes.
  bool is_simulated = false;

  /// Its compiler runs a group as loops over the items, and does harm to a loop whose length it knows.
  bool loops_over_items = false;

  /// The system may end a kernel that runs for seconds, as it does on a GPU that drives a display.
  bool has_watchdog = false;

  /// Its arithmetic may take an f32 subnormal for 0, and give 0 in place of one.
  bool flushes_subnormals = false;

  /// Refuse a 64-bit type where it would be emulated.
  bool strict = false;

  /// The most items in a subgroup: a power of two. On a CPU a kernel may ask for more lanes than one register has.
  std::int64_t max_subgroup = 32;
  std::int64_t max_group = 256;
  std::int64_t max_buffers = 31;
  std::int64_t max_registers = std::int64_t{1} << 30;  // live 32-bit words in a work item
  std::int64_t local_bytes = 32 << 10;
  std::int64_t private_bytes = std::int64_t{1} << 30;  // of all the items of a group together
  std::int64_t stack_bytes = std::int64_t{1} << 30;    // of one item; its driver takes a Scratch for more
  std::int64_t number_bytes = 4096;

  /// Threads of a CPU, or compute units of a GPU.
  std::int64_t cores = 1;

  // Of a GPU.
  std::int64_t core_local_bytes = 0;  // what the groups on one core share, if that is known
  std::int64_t sector_bytes = 32;     // the least that global memory delivers

  // Of a CPU.
  std::int64_t vector_bytes = 16;
  std::int64_t vector_registers = 16;
  std::int64_t cache_bytes[3] = {32 << 10, 512 << 10, 8 << 20};
  /// Elements at most this far apart are cheaper to move as one run, with the gaps, than one by one.
  static constexpr std::int64_t max_interleave = 4;
  /// Streaming stores have buffers of their own, and leave those of loads that miss the first cache alone.
  bool streams_apart = false;

  /// Whether an fma of this type costs no more than a product and a sum.
  bool fuses(DType type) const { return fast_fma && (type == f32 || (type == weft::f64 && f64)); }

  bool has_tiles(DType factors) const {
    return factors == f16 ? f16_tiles : factors == bf16 ? bf16_tiles : factors == f32 && f32_tiles;
  }

  /// On a GPU: the local memory that a group may take and still leave room for three others on its core, or on a small
  /// core for one. They hide its waits.
  std::int64_t usual_local_bytes() const {
    constexpr std::int64_t least = 32 << 10, most = 48 << 10;
    const std::int64_t core = core_local_bytes > 0 ? core_local_bytes : 4 * most;
    return std::min(local_bytes, std::clamp(core / 4, std::min(least, core / 2), most));
  }
};

}  // namespace weft
