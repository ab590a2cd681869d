// The two modes of `differentiate`. Each copies a range of instructions that holds one derivative and no other.
#pragma once

#include "passes/rewrite.hpp"

namespace weft::passes {

/// From `first` up to `last`, with the tangents.
void write_forward(const ir::Kernel& kernel, Rewriter& rewriter, ir::Id first, ir::Id last);

/// From `first` up to the instruction `pull`, and then back. Gives the gradient for each track. The range has no calls.
std::vector<ir::Id> write_reverse(const ir::Kernel& kernel, Rewriter& rewriter, ir::Id first, ir::Id pull);

}  // namespace weft::passes
