// Moves between records that lie side by side in a group's vectors, and a vector for each of their fields. For n fields
// it takes about n log n blends and shuffles, all by constants: Catanzaro, Keller and Garland, "A decomposition for
// in-place matrix transposition" (2014).
#pragma once

#include <weft/value.hpp>

namespace weft::ops {

/// More fields than this would not stay in the registers.
inline constexpr std::int64_t most_interleaved = 16;

/// In a kernel whose group is one subgroup of `lanes`, a power of two. There are as many fields as vectors.
Values deinterleave(const Values& vectors, std::int64_t lanes);
Values interleave(const Values& fields, std::int64_t lanes);

}  // namespace weft::ops
