// The derivative of each pure instruction.
#pragma once

#include <array>
#include <optional>
#include <weft/value.hpp>

#include "ir/ir.hpp"

namespace weft::passes {

/// A derivative, or nothing where it is known to be zero.
using Tangent = std::optional<Value>;

/// Whether the result of a pure instruction can vary smoothly with its operands.
bool has_derivative(const ir::Inst& inst);

/// Whether the operation is a function of one operand, of which `derivative` reads only the result.
bool has_slope_in_result(ir::Op op);

/// The tangent of `y`, which is `op` of `x`, where at least one of `dx` is there.
Value derivative(const ir::Inst& inst, const Value& y, const Values& x, const std::array<Tangent, 3>& dx);

}  // namespace weft::passes
