#pragma once

#include "ir/ir.hpp"

namespace weft::ir {

/// What a pure instruction on real types gives: the meaning of the IR, for the interpreter and for folding constants.
/// `operand_type` is the first operand's. Mathematical functions come from the host's library, in a wider type.
Bits evaluate(Op op, DType type, DType operand_type, Bits a, Bits b, Bits c);

}  // namespace weft::ir
