#pragma once

#include "array/storage.hpp"

namespace weft::ops {

/// Computes a pending elementwise array on a CPU, if it is so small that planning a fusion would take longer than the
/// work, and so plain that there is nothing to plan: every operand is dense and of its shape. Else returns false.
bool compute_small(array::Storage& storage);

}  // namespace weft::ops
