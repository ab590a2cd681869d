#include "backends/cpu/processor.hpp"

#include "base/system.hpp"
#include "base/text.hpp"

namespace weft::backends::cpu {

Processor Processor::named(std::string_view name) {
  const std::string x86 = "x86_64-unknown-linux-gnu", avx2 = "+sse4.2,+avx,+avx2,+fma,+f16c";
  if (name == "x86-64-v2") return {x86, std::string(name), "+sse4.2"};
  if (name == "x86-64-v3") return {x86, std::string(name), avx2};
  const std::string avx512 = avx2 + ",+avx512f,+avx512bw,+avx512dq,+avx512vl", arm = "aarch64-unknown-linux-gnu";
  if (name == "x86-64-v4") return {x86, std::string(name), avx512};
  if (name == "x86-64-v4+bf16") return {x86, "x86-64-v4", avx512 + ",+avx512bf16"};
  if (name == "neon") return {arm, "generic", "+neon"};
  if (name == "neon+bf16") return {arm, "generic", "+neon,+bf16"};
  fail<DeviceError>(
      quote(name),
      " is no kind of processor; there are x86-64-v2, x86-64-v3, x86-64-v4 and neon, and the last two with +bf16");
}

bool Processor::has(std::string_view feature) const {
  return (features + ',').find('+' + std::string(feature) + ',') != std::string::npos;
}

Target Processor::target(int threads) const {
  const bool arm = triple.starts_with("aarch64") || triple.starts_with("arm64");
  Target target;
  target.is_cpu = true;
  target.vector_bytes = has("avx512bw") ? 64 : has("avx2") ? 32 : 16;
  target.vector_registers = arm || has("avx512bw") ? 32 : 16;
  target.half_conversion = arm || has("f16c");
  target.bf16_dots = arm ? has("bf16") : has("avx512bf16") && has("avx512bw");
  target.ldexp = has("avx512bw") && has("avx512vl");
  target.fast_fma = arm || has("fma");
  target.shuffles = target.atomics_64 = true;
  target.max_subgroup = target.vector_bytes;  // a register of bytes, or four of floats
  target.max_group = 4096;
  target.max_buffers = 1024;
  target.local_bytes = 16 << 20;
  target.number_bytes = 1 << 20;
  target.cores = threads;
  target.streams_apart = is_amd();
  for (int level = 1; level <= 3; ++level) target.cache_bytes[level - 1] = os::cache_bytes(level);
  return target;
}

}  // namespace weft::backends::cpu
