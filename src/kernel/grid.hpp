// From a user's Grid to the extent of a launch.
#pragma once

#include <weft/kernel.hpp>

#include "kernel/variant.hpp"
#include "runtime/launch.hpp"

namespace weft::kernel {

/// Throws ShapeError unless the grid makes sense.
void check_grid(const std::string& kernel_name, const Grid& grid);

/// The grid, with the group that suits the kernel and the target if it names none.
runtime::Extent extent_of(const Grid& grid, const Variant& variant, const Target& target);

}  // namespace weft::kernel
