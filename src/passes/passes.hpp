// The passes, each a function from IR to IR in a file of its own. lower.cpp lists them in order.
#pragma once

#include <optional>
#include <vector>
#include <weft/error.hpp>

#include "base/function_ref.hpp"
#include "ir/ir.hpp"
#include "passes/target.hpp"

namespace weft::passes {

/// How a launch is divided among work items, as far as the code depends on it.
struct Geometry {
  ir::GroupShape group{1, 1, 1};
  /// For each axis, whether the grid may end inside a group. Back ends always run whole groups.
  std::array<bool, 3> partial{};
  /// Whether an axis may have 2^31 items or more.
  bool wide = false;
  /// Whether the kernel does the same in a group of any shape, so that a smaller one may be taken.
  bool any_group = false;
};

/// The kernel breaks a limit that it would keep in a group of `most_items`.
struct GroupTooLarge : Unsupported {
  GroupTooLarge(const std::string& message, std::int64_t most) : Unsupported(message), most_items(most) {}
  std::int64_t most_items;
};

/// Whether the type is one of 64-bit parts that the target must have emulated.
inline bool lacks(const Target& target, DType type) {
  return itemsize(real_type(type)) == 8 && !(is_integer(type) ? target.i64 : target.f64);
}

struct Lowered {
  ir::Kernel kernel;
  /// Those of the kernel's types as traced that the target lacks.
  std::vector<DType> emulated;
  /// Set if the kernel takes one buffer more, in this slot: `lock_count` locks and one word after them, in which it
  /// counts the updates that it gave up on. All start at zero.
  std::optional<std::uint32_t> lock_slot;
};

inline constexpr int lock_count = 4096;

/// All the passes: a traced kernel becomes one that the target's back end takes. Throws Unsupported if none can be.
Lowered lower(ir::Kernel kernel, const Target& target, const Geometry& geometry);

/// Folds constants, shares repeated expressions, forwards variables and drops what is dead. Exact, and linear in time.
ir::Kernel simplify(ir::Kernel kernel);

/// Writes out the derivatives that are marked, forward and reverse, from the innermost to the outermost.
ir::Kernel differentiate(ir::Kernel kernel);

/// Replaces calls by bodies where the function is small or called once.
ir::Kernel inline_functions(const ir::Kernel& kernel);

/// The same, and wherever `must` holds for the function's position.
ir::Kernel inline_where(const ir::Kernel& kernel, FunctionRef<bool(std::size_t)> must);

/// Turns a product that only sums use into fmas. It runs before the passes whose arithmetic must stay as written.
ir::Kernel contract(ir::Kernel kernel, const Target& target);

/// Fixes the group's shape, leaves local_id and group_id as the only positions, and keeps the items that pad a partial
/// group from having any effect, while they still reach its barriers.
ir::Kernel bind_grid(ir::Kernel kernel, const Target& target, const Geometry& geometry);

/// Throws ValueError if some items of a group could skip a barrier, a shuffle or a collective.
void check_convergence(const ir::Kernel& kernel);

/// Complex numbers become pairs of real ones, and their functions become real functions.
ir::Kernel lower_complex(const ir::Kernel& kernel, const Target& target);

/// f16 and bf16 become the u16 of their bits. A conversion to one rounds once, to nearest even.
ir::Kernel lower_half(const ir::Kernel& kernel, const Target& target);

/// Replaces collectives by shuffles and local memory. It runs after bind_grid, which makes missing items neutral.
ir::Kernel lower_collectives(ir::Kernel kernel, const Target& target);

/// What a collective's operator leaves as it is.
Scalar neutral_element(ir::Collective::Operator combine, DType type);

inline bool has_math(const Target& target, ir::Op op) { return target.math || (op == ir::Op::rsqrt && target.rsqrt); }

/// Writes out the mathematical functions that the target lacks, and those of an emulated f64.
ir::Kernel lower_math(const ir::Kernel& kernel, const Target& target);

/// Replaces tiles by plain arithmetic, unless the target has matrix units for their factors. It runs after bind_grid.
ir::Kernel lower_tiles(ir::Kernel kernel, const Target& target);

/// Passes values through local memory where the target has no shuffles.
ir::Kernel lower_shuffles(const ir::Kernel& kernel);

/// Makes the constant bounds of loops between barriers look as if they were known only at run time.
ir::Kernel hide_trip_counts(const ir::Kernel& kernel);

/// Booleans in memory and among the numbers become bytes.
ir::Kernel lower_booleans(const ir::Kernel& kernel);

/// Whether the target's back end takes this atomic as it is.
bool has_atomic(const Target& target, ir::Atomic operation, DType type, ir::Space space);

/// Builds the other atomics from those. A 64-bit one may need locks, which it expects in the buffer `lock_slot`.
ir::Kernel lower_atomics(ir::Kernel kernel, const Target& target, std::uint32_t lock_slot);

/// Doubles become u64, with IEEE 754 in software. The mathematical functions and c128 must be gone.
ir::Kernel emulate_f64(const ir::Kernel& kernel);

/// 64-bit integers become pairs of u32. Their atomics must be gone.
ir::Kernel emulate_i64(const ir::Kernel& kernel);

/// Reschedules, recomputes and spills until `live_values` is within the target's registers, and within what its
/// compiler handles quickly. `simplify` would undo it.
ir::Kernel fit_registers(ir::Kernel kernel, const Target& target, const Geometry& geometry);

/// Moves the largest private memories to a scratch buffer, until the rest fit the target's stack.
ir::Kernel lower_private_memory(ir::Kernel kernel, const Target& target);

/// The most 32-bit words that a work item holds at once, with those of the functions that it is in at the time.
int live_values(const ir::Kernel& kernel);

/// A run of whole statements of a kernel's body, with no barrier, shuffle or tile.
struct Piece {
  ir::Id first;
  ir::Id end;
};

/// For back ends: what to compile as functions of their own, if a lowered kernel is too long to compile quickly.
std::vector<Piece> choose_pieces(const ir::Kernel& kernel);

/// The kernel with those pieces, if it has any, as functions. They follow its own and, unlike those, access memories.
std::optional<ir::Kernel> outline(const ir::Kernel& kernel);

/// Throws Unsupported if the lowered kernel breaks a limit of the target.
void check_limits(const ir::Kernel& kernel, const Target& target);

}  // namespace weft::passes
