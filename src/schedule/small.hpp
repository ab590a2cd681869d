// A CPU's short cut for arrays so small that planning a fusion would take longer than the work, and expressions so
// plain that there is nothing to plan: every operand is dense, and all have one shape. For any other, these return
// false.
#pragma once

#include "array/storage.hpp"

namespace weft::ops {

/// Computes a pending elementwise array.
bool compute_small(array::Storage& storage);

/// Computes a pending reduction to one element.
bool reduce_small(array::Storage& storage);

}  // namespace weft::ops
