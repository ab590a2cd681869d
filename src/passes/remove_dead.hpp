// The half of `simplify` that drops what nothing needs.
#pragma once

#include "ir/ir.hpp"

namespace weft::passes {

/// Drops the instructions, variables and blocks that no store, atomic, barrier or result depends on.
ir::Function remove_dead(ir::Function function);

/// Drops the functions and memories that the kernel does not use.
ir::Kernel remove_unused(ir::Kernel kernel);

}  // namespace weft::passes
