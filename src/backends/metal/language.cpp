#include "backends/metal/language.hpp"

#include <algorithm>

#include "backends/backends.hpp"
#include "backends/source/emit.hpp"
#include "backends/source/signature.hpp"
#include "base/text.hpp"

namespace weft::backends {

constexpr source::Dialect metal::dialect{
    // Compilers before Metal 3.2 know only the second pragma. Metal's compare and exchange may fail for no reason.
    .prelude =
        "#include <metal_stdlib>\n"
        "#pragma METAL fp contract(off)\n"
        "#pragma clang fp contract(off)\n"
        "#define RELAXED metal::memory_order_relaxed\n"
        "template <class Pointer> static uint compare_exchange(Pointer at, uint expected, uint value) {\n"
        "  uint seen = expected;\n"
        "  while (!metal::atomic_compare_exchange_weak_explicit(at, &seen, value, RELAXED, RELAXED) &&\n"
        "         seen == expected) {}\n"
        "  return seen;\n"
        "}\n",
    .tile_prelude = R"msl(#define EACH(i, n) _Pragma("clang loop unroll(full)") for (int i = 0; i < (n); ++i)
template <int ROWS, int COLUMNS, bool IS_BF16> struct Tile {
  metal::simdgroup_float8x8 sums[ROWS / 8][COLUMNS / 8];
  void clear() {
    EACH(i, ROWS / 8) EACH(j, COLUMNS / 8) sums[i][j] = metal::make_filled_simdgroup_matrix<float, 8, 8>(0.0f);
  }
  template <int TURNED, int PITCH> static metal::simdgroup_float8x8 load(const threadgroup f32* from, int i, int j) {
    metal::simdgroup_float8x8 part;
    metal::simdgroup_load(part, from + 8 * (TURNED ? j * PITCH + i : i * PITCH + j), PITCH, ulong2(0, 0), TURNED != 0);
    return part;
  }
  template <int AT, int BT, int AP, int BP> void multiply(const threadgroup f32* a, const threadgroup f32* b) {
    EACH(k, 2) {
      metal::simdgroup_float8x8 left[ROWS / 8];
      EACH(i, ROWS / 8) left[i] = load<AT, AP>(a, i, k);
      EACH(j, COLUMNS / 8) {
        const metal::simdgroup_float8x8 right = load<BT, BP>(b, k, j);
        EACH(i, ROWS / 8) metal::simdgroup_multiply_accumulate(sums[i][j], left[i], right, sums[i][j]);
      }
    }
  }
  template <int STRIP, int PITCH> void store(threadgroup f32* to) {
    EACH(i, 2) EACH(j, COLUMNS / 8) metal::simdgroup_store(sums[2 * STRIP + i][j], to + 8 * (i * PITCH + j), PITCH);
  }
};
)msl",
    .integers = {"char", "short", "int", "long", "uchar", "ushort", "uint", "ulong"},
    .u64_suffix = "ul",
    .kernel = "[[max_total_threads_per_threadgroup($4)]] kernel void $0",
    .function = "static ",
    .no_inline = "__attribute__((noinline)) ",
    .buffer_parameter = "$0 [[buffer($1)]]",
    .numbers_parameter = "constant Numbers& numbers [[buffer($0)]]",
    .last_parameters =
        ",\n    uint3 local_id [[thread_position_in_threadgroup]],"
        "\n    uint3 group_id [[threadgroup_position_in_grid]],"
        "\n    uint lane [[thread_index_in_simdgroup]]",
    .pointer_spaces = {"device ", "threadgroup ", "thread "},
    .local_array = "threadgroup ",
    .cast = "static_cast<$0>($1)",
    .pointer_cast = "reinterpret_cast<$0>($1)",
    .float_from_bits = {"as_type<float>($0)"},
    .bits_from_float = {"as_type<uint>($0)"},
    .unpack_half = "static_cast<f32>(as_type<half>($0))",
    .pack_half = "as_type<u16>(static_cast<half>($0))",
    .local_id = "local_id.$1",
    .group_id = "group_id.$1",
    .float_namespace = "metal::",
    .mul_high = "metal::mulhi($0, $1)",
    .clz = {"metal::clz($0)", "metal::clz($0)"},
    .popcount = {"metal::popcount($0)", "metal::popcount($0)"},
    .barrier = "metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup | metal::mem_flags::mem_device)",
    .shuffle = "metal::simd_shuffle($0, static_cast<ushort>(lane / $2u * $2u + static_cast<uint>($1)))",
    .atomic_pointee = "metal::atomic<$0>",
    .atomics = {{{"metal::atomic_fetch_add_explicit($0, $1, RELAXED)"},
                 {"metal::atomic_fetch_min_explicit($0, $1, RELAXED)"},
                 {"metal::atomic_fetch_max_explicit($0, $1, RELAXED)"},
                 {"metal::atomic_exchange_explicit($0, $1, RELAXED)"},
                 {"compare_exchange($0, $2, $1)"}}},
};

// From Apple's Metal feature set tables.
Target metal::target_of(const Facts& facts) {
  Target out;
  out.f64 = false;
  out.i64 = facts.apple_family >= 3 || facts.metal3;
  out.half_conversion = true;
  out.shuffles = facts.apple_family >= 6;  // Intel's and AMD's have them too, but in a width that varies by kernel
  out.atomic_float_add = facts.metal3;
  out.f32_tiles = facts.apple_family >= 7;
  out.max_group = static_cast<std::int64_t>(std::min<std::uint64_t>(facts.max_group, 1024));
  out.max_buffers = 30;  // the numbers take the last place
  out.local_bytes = static_cast<std::int64_t>(facts.local_bytes);
  out.number_bytes = 4096 - 8 - std::int64_t{source::Signature::header_bytes};
  out.stack_bytes = 4 << 10;  // it can be as small as 8 KiB (gpuweb/gpuweb#5401), and the compiler needs some
  out.has_watchdog = out.flushes_subnormals = true;
  out.cores = 32;  // Metal does not tell
  return out;
}

runtime::Architecture metal_architecture(std::string_view name) {
  constexpr int newest_family = 10;
  metal::Facts facts{};
  for (int family = 1; family <= newest_family; ++family) {
    if (name == cat("apple", family)) facts.apple_family = family;
  }
  if (facts.apple_family == 0 && name != "mac2" && name != "metal3") {
    fail<DeviceError>(quote(name), " is not a Metal family; there are apple1 to apple", newest_family,
                      ", and mac2 and metal3 for the older and the newer GPUs of Intel Macs");
  }
  const bool early = facts.apple_family >= 1 && facts.apple_family <= 3;
  facts.metal3 = facts.apple_family >= 7 || name == "metal3";
  facts.max_group = early ? 512 : 1024;
  facts.local_bytes = early ? 16352 : 32 << 10;
  return {metal::target_of(facts),
          std::make_unique<source::SourceOnly>(metal::dialect, "Metal compiles only for a device that is present")};
}

}  // namespace weft::backends
