// What the items of a one-dimensional group, whose size is a power of two, do together in the built-in kernels.
#pragma once

#include "schedule/indexing.hpp"

namespace weft::ops {

using Combine = FunctionRef<Values(const Values&, const Values&)>;

/// Folds the items' states in a fixed order, and gives every item the result.
Values fold_group(const Target& target, std::int64_t size, Values state, Combine combine);

/// The same for each run of `size` items in a larger group, where a run is no longer than a subgroup.
Values fold_segments(const Target& target, std::int64_t size, std::int64_t group, Values state, Combine combine);

/// Each item's running total over the subgroup, which has `size` items, its own value included.
Value scan_subgroup(std::int64_t size, Value value, Combine combine);

/// Transposes a square of one row for each lane of the subgroup: lane j of row i becomes lane i of row j.
void transpose_subgroup(Values& rows);

}  // namespace weft::ops
