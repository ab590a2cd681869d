// Where a work item is, and how the items of a group work together.
#pragma once

#include <weft/value.hpp>

namespace weft {

// Positions and sizes along one of the grid's three axes, as i32 or i64. A launch throws if one would not fit.

/// The item's place in the grid, in its group, and its group's place among the groups.
Value global_id(int axis = 0, DType type = i32, detail::SourceLine where = detail::SourceLine());
Value local_id(int axis = 0, DType type = i32, detail::SourceLine where = detail::SourceLine());
Value group_id(int axis = 0, DType type = i32, detail::SourceLine where = detail::SourceLine());

/// The items in the grid, the items in a whole group, and the groups, a last partial one included.
Value global_size(int axis = 0, DType type = i32, detail::SourceLine where = detail::SourceLine());
Value group_size(int axis = 0, DType type = i32, detail::SourceLine where = detail::SourceLine());
Value group_count(int axis = 0, DType type = i32, detail::SourceLine where = detail::SourceLine());

/// A subgroup is a run of items along axis 0. Its size is a power of two that depends on the device and the group.
Value subgroup_size();
/// The item's place in its subgroup.
Value subgroup_lane();

// Every item of a group must reach each call below. A kernel in which some might not throws ValueError when traced.

/// Waits for the group, and makes what its items have written visible to each other.
void barrier();

/// The `x` of another lane of the subgroup: `lane` modulo the size, or this one's with the bits of `mask` flipped.
Value shuffle(const Value& x, const Value& lane);
Value shuffle_xor(const Value& x, const Value& mask);
/// The `x` of the lane `distance` below or above, or the item's own where there is no such lane.
Value shuffle_up(const Value& x, const Value& distance);
Value shuffle_down(const Value& x, const Value& distance);

/// How a reduction or a scan combines. Booleans are counted by `sum`, and give all and any by `min` and `max`.
enum class Combine : std::uint8_t { sum, prod, min, max };

/// Every item's `x` combined, given to all of them. Items that a partial group lacks take no part.
Value group_reduce(const Value& x, Combine how = Combine::sum);
Value subgroup_reduce(const Value& x, Combine how = Combine::sum);

/// The `x` of the items up to this one combined, with axis 0 the fastest.
Value group_inclusive_scan(const Value& x, Combine how = Combine::sum);
Value subgroup_inclusive_scan(const Value& x, Combine how = Combine::sum);

/// The same without this one. The first item gets 0, 1, or the type's highest or lowest value.
Value group_exclusive_scan(const Value& x, Combine how = Combine::sum);
Value subgroup_exclusive_scan(const Value& x, Combine how = Combine::sum);

}  // namespace weft
