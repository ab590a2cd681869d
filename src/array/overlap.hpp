// Whether two strided regions of one allocation have a byte in common.
#pragma once

#include "array/layout.hpp"

namespace weft::array {

/// Elements of `item_bytes` each, laid out from the byte address `base`.
struct Region {
  const Layout& layout;
  std::int64_t item_bytes;
  std::int64_t base = 0;
};

/// Exact. The problem is NP-hard in the number of axes, but the strides of slices and transposes make it quick.
bool overlaps(const Region& a, const Region& b);

/// The same within a small bound on the work, past which it answers true.
bool may_overlap(const Region& a, const Region& b);

}  // namespace weft::array
