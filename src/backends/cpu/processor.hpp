// The processor that kernels are compiled for.
#pragma once

#include <string>
#include <string_view>

#include "passes/target.hpp"

namespace weft::backends::cpu {

struct Processor {
  // As LLVM names them.
  std::string triple;
  std::string model;
  std::string features;

  /// "x86-64-v2", "x86-64-v3" (AVX2), "x86-64-v4" (AVX-512) or "neon", and the last two with "+bf16". Throws
  /// DeviceError for any other name.
  static Processor named(std::string_view name);

  bool has(std::string_view feature) const;

  /// Whether loads and stores of consecutive elements of this size can be masked, and whether that costs nothing.
  bool masks(int element_bytes) const { return has("avx512bw") || (element_bytes >= 4 && has("avx")); }
  bool masks_freely() const { return has("avx512bw"); }
  bool gathers(int element_bytes) const { return element_bytes >= 4 && has("avx512f"); }
  /// On AMD's a scatter costs as much for one lane as for all, and a loop over the lanes that store is quicker.
  bool scatters(int element_bytes, bool is_masked) const { return gathers(element_bytes) && !(is_masked && is_amd()); }
  /// Whether vectors of 64-bit integers can be multiplied, and converted to floats and back.
  bool has_wide_integers() const { return has("avx512dq"); }
  /// AMD's processors alone have this feature.
  bool is_amd() const { return has("sse4a"); }

  Target target(int threads) const;
};

}  // namespace weft::backends::cpu
