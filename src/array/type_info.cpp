#include <algorithm>
#include <cmath>
#include <weft/type_info.hpp>

#include "base/bits.hpp"
#include "base/text.hpp"

namespace weft {

DType result_type(std::initializer_list<std::variant<DType, Array, Scalar>> operands) {
  std::optional<DType> common;
  Kind weak = Kind::truth;
  for (const auto& operand : operands) {
    if (const Scalar* const number = std::get_if<Scalar>(&operand)) {
      weak = std::max(weak, kind_of(*number));
      continue;
    }
    const DType type =
        std::holds_alternative<Array>(operand) ? std::get<Array>(operand).dtype() : std::get<DType>(operand);
    common = result_type(common.value_or(type), type);
  }
  if (!common) fail<ValueError>("result_type: no array or type was given");
  return promote_with_weak(*common, weak, i64);
}

bool can_cast(DType from, DType to) {
  const bool loses_digits = is_integer(from) && itemsize(from) >= 4 && real_type(to) == f32;
  return result_type(from, to) == to && !loses_digits;
}

bool isdtype(DType type, std::variant<DTypeKind, DType> kind) {
  if (const DType* const other = std::get_if<DType>(&kind)) return type == *other;
  switch (std::get<DTypeKind>(kind)) {
    case DTypeKind::boolean:
      return type == boolean;
    case DTypeKind::signed_integer:
      return is_signed(type);
    case DTypeKind::unsigned_integer:
      return is_unsigned(type);
    case DTypeKind::integral:
      return is_integer(type);
    case DTypeKind::real_floating:
      return is_float(type);
    case DTypeKind::complex_floating:
      return is_complex(type);
    case DTypeKind::numeric:
      return type != boolean;
  }
  return false;
}

bool isdtype(DType type, std::initializer_list<std::variant<DTypeKind, DType>> kinds) {
  return std::ranges::any_of(kinds, [&](const auto& kind) { return isdtype(type, kind); });
}

FloatInfo finfo(DType type) {
  if (!is_inexact(type)) fail<TypeError>("finfo: ", type, " is no floating type");
  const DType real = real_type(type);
  const Bits one = encode_float(1, real), infinity = encode_float(HUGE_VAL, real);
  const double largest = decode_float(infinity - 1, real);
  const Bits least_exponent = infinity & ~(infinity - 1);
  return {bit_width(real), decode_float(one + 1, real) - 1,    largest,
          -largest,        decode_float(least_exponent, real), real};
}

IntegerInfo iinfo(DType type) {
  if (!is_integer(type)) fail<TypeError>("iinfo: ", type, " is no integer type");
  return {bit_width(type), highest_integer(type), lowest_integer(type), type};
}

}  // namespace weft
