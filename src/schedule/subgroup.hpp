// What the items of a one-dimensional group, whose size is a power of two, do together in the built-in kernels.
#pragma once

#include "schedule/indexing.hpp"

namespace weft::ops {

using Combine = FunctionRef<Values(const Values&, const Values&)>;

/// Folds the items' states in a fixed order, and gives every item the result.
Values fold_group(const Target& target, std::int64_t size, Values state, Combine combine);

/// The same for a sum.
Value sum_group(const Target& target, std::int64_t size, const Value& x);

/// The same for each run of `size` items in a larger group, where a run is no longer than a subgroup.
Values fold_segments(const Target& target, std::int64_t size, std::int64_t group, Values state, Combine combine);

/// Each item's running total over the subgroup, which has `size` items, its own value included.
Value scan_subgroup(std::int64_t size, Value value, Combine combine);

/// The elements of a line, for `scan_line`.
struct ScannedLine {
  FunctionRef<Value(const Value& place)> load;
  FunctionRef<void(const Value& place, const Value& total)> store;
  /// Is called with the first place of each round of loads.
  FunctionRef<void(const Value& first)> prefetch;
  Value begin, end, neutral;
};

/// Stores the line's running totals, which start from `carried`. The group is a subgroup of `size` items, and each
/// loads `batch` elements before it stores any.
void scan_line(const Target& target, std::int64_t size, std::int64_t batch, const ScannedLine& line, Value carried,
               Combine combine);

/// Runs `action` in the first item of a group that is one subgroup, and gives all of them its result.
Value once(DType type, FunctionRef<Value()> action);

/// Transposes a square of one row for each lane of the subgroup: lane j of row i becomes lane i of row j.
void transpose_subgroup(Values& rows);

}  // namespace weft::ops
