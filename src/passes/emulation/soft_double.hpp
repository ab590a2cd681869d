// IEEE 754 doubles as the u64 of their bits, in the tracing language. Everything rounds to nearest, ties to even.
//
// A NaN operand comes back quiet, the first if there are several. An invalid operation gives the NaN that x86 does.
// Only the rare cases branch, and nothing loops.
#pragma once

#include <weft/value.hpp>

#include "ir/ir.hpp"

namespace weft::passes::soft_double {

inline constexpr std::uint64_t sign_mask = std::uint64_t{1} << 63;

Value is_nan(const Value& x);

/// `subtract` is a boolean.
Value add(const Value& x, const Value& y, const Value& subtract);
Value multiply(const Value& x, const Value& y);
Value divide(const Value& x, const Value& y);
Value square_root(const Value& x);
Value multiply_add(const Value& x, const Value& y, const Value& z);

/// `op` is floor, ceil, trunc or rint.
Value round_to_integer(ir::Op op, const Value& x);

/// `op` is eq, ne, lt or le.
Value compare(ir::Op op, const Value& x, const Value& y);

/// From an f32 or any integer.
Value from_number(const Value& x);
/// To an f32, or to an integer type that holds the truncated value.
Value to_number(const Value& x, DType type);

}  // namespace weft::passes::soft_double
