// Some processors multiply two pairs of bf16, and add both products to an f32, in one instruction. Their factors are
// packed beforehand, so that the usual kernels see half as many terms, each a u32.
#pragma once

#include "array/storage.hpp"

namespace weft::ops {

/// With a u32 for each two bf16 along `axis`, whose odd end gets a zero. It is computed, and keeps any broadcasting.
array::View in_pairs(const array::View& view, std::size_t axis);

}  // namespace weft::ops
