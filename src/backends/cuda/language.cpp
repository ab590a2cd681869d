// How CUDA C++ says things.
#include "backends/cuda/vendor.hpp"
#include "backends/source/dialect.hpp"

namespace weft::backends {

constexpr source::Dialect cuda::dialect{
    .prelude = "",
    .half_prelude =
        "extern \"C\" __device__ float __nv_half2float(unsigned short);\n"
        "extern \"C\" __device__ unsigned short __nv_float2half_rn(float);\n",
    // These are the built-in functions behind the toolkit's mma.h, which NVRTC cannot be relied on to find.
    .tile_prelude = R"(#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); ++i)
#define INLINE __device__ __attribute__((always_inline))
template <bool IS_BF16> struct Unit;
#define UNIT(is_bf16, words, prefix, sum) template <> struct Unit<is_bf16> { \
  struct __attribute__((aligned(8))) Part { int x[words]; }; \
  template <int T> static INLINE void left(Part& p, const u16* at, u32 pitch) { prefix##_ld_a(p.x, (const int*)at, pitch, T); } \
  template <int T> static INLINE void right(Part& p, const u16* at, u32 pitch) { prefix##_ld_b(p.x, (const int*)at, pitch, T); } \
  template <int T> static INLINE void add(f32* c, const Part& a, const Part& b) { prefix##sum(c, a.x, b.x, c, T, 0); } };
UNIT(false, 8, __hmma_m16n16k16, _mma_f32f32)
#if __CUDA_ARCH__ >= 800
UNIT(true, 4, __mma_bf16_m16n16k16, _mma_f32)
#endif
template <int ROWS, int COLUMNS, bool IS_BF16> struct Tile {
  typedef Unit<IS_BF16> U;
  __attribute__((aligned(8))) f32 sums[ROWS / 16][COLUMNS / 16][8];
  INLINE void clear() { EACH(i, ROWS / 16) EACH(j, COLUMNS / 16) EACH(k, 8) sums[i][j][k] = 0.0f; }
  template <int AT, int BT, int AP, int BP> INLINE void multiply(const u16* a, const u16* b) {
    typename U::Part left[ROWS / 16], right;
    EACH(i, ROWS / 16) U::template left<AT>(left[i], a + 16 * i * (AT ? 1 : AP), AP);
    EACH(j, COLUMNS / 16) {
      U::template right<BT>(right, b + 16 * j * (BT ? BP : 1), BP);
      EACH(i, ROWS / 16) U::template add<2 * AT + BT>(sums[i][j], left[i], right);
    }
  }
  template <int STRIP, int PITCH> INLINE void store(f32* to) {
    EACH(j, COLUMNS / 16) __hmma_m16n16k16_st_c_f32(to + 16 * j, sums[STRIP][j], PITCH, 0);
  }
};
)",
    .integers = {"signed char", "short", "int", "long long", "unsigned char", "unsigned short", "unsigned int",
                 "unsigned long long"},
    .u64_suffix = "ull",
    .kernel = "extern \"C\" __global__ void __launch_bounds__($4) $0",
    .function = "static __device__ ",
    .no_inline = "__attribute__((noinline)) ",
    .buffer_parameter = "$0",
    .numbers_parameter = "const Numbers numbers",
    .local_array = "__shared__ ",
    .local_pool = "extern __shared__ __attribute__((aligned(32))) unsigned char pool[];",
    .aligned_buffer = "$0 = ($1)__builtin_assume_aligned($0, 16);",  // so that neighbouring accesses become one
    .float_from_bits = {"__uint_as_float($0)", "__longlong_as_double((long long)$0)"},
    .bits_from_float = {"__float_as_uint($0)", "(u64)__double_as_longlong($0)"},
    .unpack_half = "__nv_half2float($0)",
    .pack_half = "__nv_float2half_rn($0)",
    .local_id = "(u32)threadIdx.$1",
    .group_id = "(u32)blockIdx.$1",
    .float_suffix = {"f", ""},
    .mul_high = "__umulhi($0, $1)",
    .clz = {"__clz((int)$0)", "__clzll((long long)$0)"},
    .popcount = {"__popc($0)", "__popcll($0)"},
    .barrier = "__syncthreads()",
    .shuffle = "__shfl_sync(0xffffffffu, $0, $1, $2)",
    .atomics = {{{"atomicAdd($0, $1)", "atomicAdd($0, $1)"},
                 {"atomicMin($0, $1)", "atomicMin($0, $1)"},
                 {"atomicMax($0, $1)", "atomicMax($0, $1)"},
                 {"atomicExch($0, $1)", "atomicExch($0, $1)"},
                 {"atomicCAS($0, $2, $1)", "atomicCAS($0, $2, $1)"}}},
};

}  // namespace weft::backends
