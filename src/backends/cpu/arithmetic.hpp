#pragma once

#include <span>

#include "backends/cpu/llvm_text.hpp"
#include "backends/cpu/processor.hpp"
#include "ir/ir.hpp"

namespace weft::backends::cpu {

/// Writes a pure instruction over operands that are all scalars or all vectors, but for a select's condition.
/// `from` is the first operand's type.
Operand write_arithmetic(Writer& out, const Processor& processor, const ir::Inst& inst, DType from,
                         std::span<const Operand> operands);

/// `and`, `or` or `xor` of masks, `width` lanes at a time. AVX-512 compares one register at a time, and LLVM would join
/// the masks of all the registers for each such operation, only to part them again.
Operand write_mask_logic(Writer& out, ir::Op op, std::span<const Operand> masks, std::int64_t width);

/// `dot_bf16`, a register at a time.
Operand write_dot(Writer& out, const Processor& processor, std::span<const Operand> operands);

}  // namespace weft::backends::cpu
