// The stages of fit_registers, from the cheapest remedy to the most expensive. Each takes time about linear in the
// kernel.
#pragma once

#include <vector>

#include "ir/ir.hpp"

namespace weft::passes {

/// Moves each instruction down to its first use, unless that keeps more alive than it frees.
ir::Function reschedule(const ir::Function& function, const std::vector<ir::Memory>& memories);

/// Computes cheap values again, in place of keeping them across the places where more than `budget` words are live.
ir::Kernel recompute(const ir::Kernel& kernel, int budget);

/// Keeps values of the kernel's body in private memory, so that at most `budget` words are live.
/// Every function that it calls must need less than that.
ir::Kernel spill(const ir::Kernel& kernel, int budget);

}  // namespace weft::passes
