#pragma once

#include <string>

#include "backends/source/dialect.hpp"
#include "ir/ir.hpp"

namespace weft::backends::source {

/// The source of a lowered kernel, which is called as its Signature says.
std::string emit(const ir::Kernel& kernel, const Dialect& dialect);

}  // namespace weft::backends::source
