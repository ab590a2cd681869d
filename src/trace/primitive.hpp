// Elementwise operations. Each is defined once, for kernels and for arrays alike.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <weft/value.hpp>

#include "base/types.hpp"

namespace weft::trace {

inline constexpr std::size_t max_operands = 3;

/// How an operation's operand types decide the type that it works in, and what it gives.
struct Rule {
  enum class Gives : std::uint8_t { same, truth, real_part, complex };

  Kind lowest = Kind::truth;  // lower operands are raised: booleans to i8, integers to f32
  Kind highest = Kind::complex;
  Gives gives = Gives::same;
  bool refuses_booleans = false;
  std::uint8_t conditions = 0;  // so many leading operands are truth values and take no part in the meeting
  bool compares = false;        // an integer is compared exactly, though no type holds both operands
  bool keeps_halves = false;    // it is given 16-bit floats as they are, and not as f32
};

struct Primitive {
  std::string_view name;
  std::size_t arity;
  Rule rule;
  /// The expression, over typed values that are already converted as the rule says.
  Value (*expression)(const Value& x, const Value& y, const Value& z);
};

/// What is known of an operand: its type or, if it is weak, its kind and perhaps its value.
struct OperandType {
  std::optional<DType> type;
  Kind kind = Kind::truth;
  const Scalar* number = nullptr;

  static OperandType of(DType type) { return {type, kind_of(type), nullptr}; }
};

/// The type of a literal in a kernel that meets no other.
DType literal_type(const Scalar& literal);

/// Whether rounding the number to f32 could change how it compares with an integer.
bool changes_side_as_f32(double number);

struct Signature {
  std::array<DType, max_operands> operands;
  DType result;
};

/// The types that the operands are converted to, and the result's. `integer` is the type of weak integers that meet
/// no other. Throws TypeError if the operation does not take them.
Signature signature(const Primitive& primitive, std::span<const OperandType> operands, DType integer);

/// The operation on operands that have their signature's types.
Value expand(const Primitive& primitive, std::span<const Value> operands);

namespace primitives {

#define WEFT_UNARY(name) extern const Primitive name;
#define WEFT_BINARY(name) extern const Primitive name;
#include <weft/detail/elementwise_functions.inc>

extern const Primitive where, quotient, fma, multiply_high, count_leading_zeros, count_ones, make_complex;

}  // namespace primitives
}  // namespace weft::trace
