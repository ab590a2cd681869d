// Philox 4x32-10: Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
#pragma once

#include <cmath>
#include <weft/value.hpp>

namespace weft::ops {

/// Four random words from the four of a counter.
inline Values philox(Values x, Value key0, Value key1) {
  const Value m0(0xD2511F53U, u32), m1(0xCD9E8D57U, u32);
  for (int round = 0; round < 10; ++round) {
    x = Values{multiply_high(x[2], m1) ^ x[1] ^ key0, x[2] * m1, multiply_high(x[0], m0) ^ x[3] ^ key1, x[0] * m0};
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  return x;
}

/// The word's top `bits` as a fraction in [0, 1), exactly.
inline Value fraction(const Value& word, int bits) {
  return (word >> (32 - bits)).astype(i32).astype(f32) * std::ldexp(1.0, -bits);
}

/// The same of 53 bits, as f64.
inline Value fraction(const Value& high, const Value& low) {
  return (high >> 5).astype(i32).astype(f64) * 0x1p-27 + (low >> 6).astype(i32).astype(f64) * 0x1p-53;
}

}  // namespace weft::ops
