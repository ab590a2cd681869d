#include "trace/primitive.hpp"

#include <algorithm>
#include <cmath>

#include "base/bits.hpp"
#include "base/float_mode.hpp"
#include "base/text.hpp"

namespace weft::trace {
namespace {

DType promote(std::span<const OperandType> operands, DType integer) {
  std::optional<DType> strong;
  Kind weak = Kind::truth;
  for (const OperandType& operand : operands) {
    if (!operand.type) {
      weak = std::max(weak, operand.kind);
    } else {
      strong = strong && *strong != *operand.type ? result_type(*strong, *operand.type) : *operand.type;
    }
  }
  return strong ? promote_with_weak(*strong, weak, integer) : default_type(weak, integer);
}

/// The types in which two integers compare exactly.
std::array<DType, max_operands> exact_integers(std::span<const OperandType> operands, DType common) {
  std::array<DType, max_operands> types{};
  for (std::size_t i = 0; i < 2; ++i) {
    const Scalar* number = operands[i].number;
    types[i] = operands[i].type.value_or(number == nullptr || fits(*number, common) ? common : literal_type(*number));
  }
  const DType both = result_type(types[0], types[1]);
  if (is_integer(both)) return {both, both};
  return {is_signed(types[0]) ? i64 : u64, is_signed(types[1]) ? i64 : u64};
}

/// The same for an integer and a float. The integer keeps its type if the float's cannot hold it.
std::array<DType, max_operands> exact_mixed(std::span<const OperandType> operands, DType common) {
  const std::size_t whole = operands[0].kind == Kind::integer ? 0 : 1;
  const OperandType &integer = operands[whole], &real = operands[1 - whole];
  if (!integer.type) return {common, common};  // a number takes the float's type, as in NumPy
  if (real.number != nullptr && changes_side_as_f32(real.number->detail_parts().real)) common = f64;
  std::array<DType, max_operands> types{common, common};
  if (itemsize(*integer.type) >= std::max(itemsize(common), 4)) types[whole] = *integer.type;
  // Integers are exact in f32 as far as a small number could tell.
  if (real.number != nullptr && std::isless(std::abs(real.number->detail_parts().real), 0x1p24)) types[whole] = common;
  return types;
}

DType given_type(Rule::Gives gives, DType common) {
  const std::array types{common, boolean, real_type(common), complex_type(common)};
  return types[static_cast<std::size_t>(gives)];
}

}  // namespace

DType literal_type(const Scalar& literal) {
  if (fits(literal, i32)) return default_type(kind_of(literal), i32);
  return fits(literal, i64) ? i64 : u64;
}

Signature signature(const Primitive& primitive, std::span<const OperandType> operands, DType integer) {
  const Rule& rule = primitive.rule;
  DType common = promote(operands.subspan(rule.conditions), integer);
  if (kind_of(common) > rule.highest || (common == boolean && rule.refuses_booleans)) {
    std::string types;
    for (const OperandType& each : operands) {
      types += cat(types.empty() ? "" : " and ", each.type.value_or(default_type(each.kind, integer)));
    }
    fail<TypeError>(primitive.name, ": not defined for ", types, "; convert with astype");
  }
  if (kind_of(common) < rule.lowest) common = rule.lowest == Kind::integer ? i8 : f32;
  Signature out{{common, common, common}, given_type(rule.gives, common)};
  std::fill_n(out.operands.begin(), rule.conditions, boolean);
  if (rule.compares && std::max(operands[0].kind, operands[1].kind) == Kind::integer) {
    out.operands = exact_integers(operands, common);
  } else if (rule.compares && is_float(common) && std::min(operands[0].kind, operands[1].kind) == Kind::integer) {
    out.operands = exact_mixed(operands, common);
  }
  return out;
}

bool changes_side_as_f32(double number) {
  const DefaultFloatMode mode;
  const auto rounded = static_cast<double>(static_cast<float>(number));
  return rounded != number && rounded == std::trunc(rounded) && std::abs(number) <= 0x1p65;
}

Value expand(const Primitive& primitive, std::span<const Value> operands) {
  const auto at = [&](std::size_t i) -> const Value& { return operands[std::min(i, operands.size() - 1)]; };
  const DType type = operands.back().dtype();
  if (!is_half(type) || primitive.rule.conditions > 0 || primitive.rule.keeps_halves)
    return primitive.expression(at(0), at(1), at(2));
  // The 16-bit floats are for storage: each operation is done in f32 and rounded.
  const Value wide = primitive.expression(at(0).astype(f32), at(1).astype(f32), at(2).astype(f32));
  return wide.dtype() == f32 ? wide.astype(type) : wide;
}

}  // namespace weft::trace
