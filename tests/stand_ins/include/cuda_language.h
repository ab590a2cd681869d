// The words of CUDA C++ and of HIP that Weft may use, on the host. STAND_IN_HIP chooses between them.
#pragma once

#include "kernel.h"

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(items)
#define threadIdx stand_in::position(stand_in::item->local)
#define blockIdx stand_in::position(stand_in::item->group)

extern "C" {
float sqrtf(float), fabsf(float), floorf(float), ceilf(float), truncf(float), rintf(float), fmaf(float, float, float);
double sqrt(double), fabs(double), floor(double), ceil(double), trunc(double), rint(double),
    fma(double, double, double);
}

inline float rsqrtf(float x) { return float(1 / sqrt(x)); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return stand_in::high_product(a, b); }
inline int __clz(int x) { return stand_in::leading_zeros(static_cast<unsigned>(x)); }
inline int __clzll(long long x) { return stand_in::leading_zeros(static_cast<unsigned long>(x)); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static void __syncthreads() { stand_in::barrier(); }

static unsigned shuffle_within(unsigned value, int lane, int width) {
  if (width < 1 || (width & (width - 1)) != 0 || unsigned(width) > stand_in::item->lanes) __builtin_trap();
  return stand_in::shuffle(value, (stand_in::item->lane & -unsigned(width)) + (lane & (width - 1)));
}

#if defined(STAND_IN_HIP)

#define __HIP_MEMORY_SCOPE_AGENT 4
static unsigned __shfl(unsigned value, int lane, int width) { return shuffle_within(value, lane, width); }

#else

static unsigned __shfl_sync(unsigned mask, unsigned value, int lane, int width) {
  if ((mask >> stand_in::item->lane & 1) == 0) __builtin_trap();
  return shuffle_within(value, lane, width);
}

extern "C" inline float __nv_half2float(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
extern "C" inline unsigned short __nv_float2half_rn(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }

#define STAND_IN_ORDERED(T)                                                           \
  inline T atomicMin(T* at, T x) { return stand_in::update(*at, x < *at ? x : *at); } \
  inline T atomicMax(T* at, T x) { return stand_in::update(*at, x > *at ? x : *at); }
#define STAND_IN_UNSIGNED(T)                                                \
  inline T atomicAdd(T* at, T x) { return stand_in::update(*at, *at + x); } \
  inline T atomicExch(T* at, T x) { return stand_in::update(*at, x); }      \
  inline T atomicCAS(T* at, T expected, T x) { return stand_in::update(*at, *at == expected ? x : *at); }
STAND_IN_ORDERED(int)
STAND_IN_ORDERED(unsigned)
STAND_IN_ORDERED(long long)
STAND_IN_ORDERED(unsigned long long)
STAND_IN_UNSIGNED(unsigned)
STAND_IN_UNSIGNED(unsigned long long)
inline float atomicAdd(float* at, float x) { return stand_in::update(*at, *at + x); }
inline double atomicAdd(double* at, double x) { return stand_in::update(*at, *at + x); }

#define __CUDA_ARCH__ 800

namespace stand_in {

using Halves = Factor<const unsigned short*>;

/// The rules are those of "Warp Matrix Functions" in the CUDA C++ Programming Guide.
static void check_fragment(const void* at, unsigned pitch_bytes) {
  if (reinterpret_cast<unsigned long>(at) % 32 != 0 || pitch_bytes % 16 != 0) __builtin_trap();
}

static void load_fragment(int* to, const int* from, unsigned pitch, int is_by_columns) {
  check_fragment(from, 2 * pitch);
  const Halves factor{reinterpret_cast<const unsigned short*>(from), pitch, is_by_columns != 0};
  __builtin_memcpy(to, &factor, sizeof factor);
}

template <bool is_bf16>
static void multiply_fragments(float* d, const int* a, const int* b, const float* c, int layouts, int saturates) {
  Halves left, right;
  __builtin_memcpy(&left, a, sizeof left);
  __builtin_memcpy(&right, b, sizeof right);
  if (layouts != 2 * left.is_by_columns + right.is_by_columns || saturates != 0) __builtin_trap();
  const auto wide = [](unsigned short x) { return is_bf16 ? __uint_as_float(unsigned{x} << 16) : __nv_half2float(x); };
  for (unsigned k = 0; k < 8; ++k) {
    const unsigned element = element_of_lane(k, 16);
    float sum = c[k];
    for (unsigned j = 0; j < 16; ++j) sum += wide(*left.at(element / 16, j)) * wide(*right.at(j, element % 16));
    d[k] = sum;
  }
}

}  // namespace stand_in

#define __hmma_m16n16k16_ld_a stand_in::load_fragment
#define __hmma_m16n16k16_ld_b stand_in::load_fragment
#define __mma_bf16_m16n16k16_ld_a stand_in::load_fragment
#define __mma_bf16_m16n16k16_ld_b stand_in::load_fragment
#define __hmma_m16n16k16_mma_f32f32 stand_in::multiply_fragments<false>
#define __mma_bf16_m16n16k16_mma_f32 stand_in::multiply_fragments<true>

static void __hmma_m16n16k16_st_c_f32(float* to, const float* sums, unsigned pitch, int is_by_columns) {
  stand_in::check_fragment(to, 4 * pitch);
  for (unsigned k = 0; k < 8; ++k) {
    const unsigned element = stand_in::element_of_lane(k, 16);
    *stand_in::Factor<float*>{to, pitch, is_by_columns != 0}.at(element / 16, element % 16) = sums[k];
  }
}

#endif
