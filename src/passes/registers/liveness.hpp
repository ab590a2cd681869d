// How many registers a function needs. A value is live from its instruction to its last use in the flat list, and all
// through each loop that it enters from outside. That is what a vector's lanes need, which run both sides of a branch.
#pragma once

#include <vector>

#include "ir/ir.hpp"

namespace weft::passes {

/// The 32-bit words that the instruction's result takes. A constant is part of the code, and takes none.
inline int words_of(const ir::Inst& inst) {
  if (!ir::has_value(inst.op) || inst.op == ir::Op::constant || inst.op == ir::Op::call) return 0;
  return (itemsize(inst.type) + 3) / 4;
}

/// The end of the outermost loop around `use` that began after `definition`, or `use` if there is none.
ir::Id carried_to(const ir::Function& function, const ir::Structure& structure, ir::Id definition, ir::Id use);

/// The else_ or end at which the instruction's value goes out of scope, or no_id.
ir::Id scope_end(const ir::Structure& structure, ir::Id id);

/// For each instruction, the last at which its value is needed: itself if it is never used.
std::vector<ir::Id> last_needs(const ir::Function& function, const ir::Structure& structure);

/// For each instruction, the words that are live once it has run, or while it does for a call.
/// `needs` has the most that each function holds.
std::vector<int> pressure(const ir::Function& function, const std::vector<int>& needs);

/// The most that each of the kernel's functions holds: never less than its arguments or its results.
std::vector<int> function_needs(const ir::Kernel& kernel);

/// The same for one function.
int function_need(const ir::Function& function, const std::vector<int>& needs);

}  // namespace weft::passes
