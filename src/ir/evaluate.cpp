#include "ir/evaluate.hpp"

#include <bit>
#include <cmath>

#include "base/text.hpp"

namespace weft::ir {
namespace {

[[noreturn]] void no_meaning(Op op, DType type) { internal_error(cat("cannot evaluate ", info(op).name, '.', type)); }

template <class T>
T math(Op op, T x, T y) {
  switch (op) {
      // clang-format off
    case Op::exp: return std::exp(x);
    case Op::exp2: return std::exp2(x);
    case Op::expm1: return std::expm1(x);
    case Op::log: return std::log(x);
    case Op::log2: return std::log2(x);
    case Op::log10: return std::log10(x);
    case Op::log1p: return std::log1p(x);
    case Op::sin: return std::sin(x);
    case Op::cos: return std::cos(x);
    case Op::tan: return std::tan(x);
    case Op::asin: return std::asin(x);
    case Op::acos: return std::acos(x);
    case Op::atan: return std::atan(x);
    case Op::sinh: return std::sinh(x);
    case Op::cosh: return std::cosh(x);
    case Op::tanh: return std::tanh(x);
    case Op::asinh: return std::asinh(x);
    case Op::acosh: return std::acosh(x);
    case Op::atanh: return std::atanh(x);
    case Op::pow: return std::pow(x, y);
    case Op::cbrt: return std::cbrt(x);
    case Op::rsqrt: return static_cast<T>(1 / std::sqrt(static_cast<long double>(x)));
    case Op::erf: return std::erf(x);
    case Op::erfc: return std::erfc(x);
    case Op::atan2: return std::atan2(x, y);
    case Op::hypot: return std::hypot(x, y);
    case Op::fmod: return std::fmod(x, y);
    default: no_meaning(op, f64);
      // clang-format on
  }
}

// A double has more than twice the digits of every narrower type, so rounding its + - * / and sqrt again is exact.
double float_arithmetic(Op op, DType type, double x, double y, double z) {
  switch (op) {
      // clang-format off
    case Op::add: return x + y;
    case Op::sub: return x - y;
    case Op::mul: return x * y;
    case Op::div: return x / y;
    case Op::sqrt: return std::sqrt(x);
    case Op::floor: return std::floor(x);
    case Op::ceil: return std::ceil(x);
    case Op::trunc: return std::trunc(x);
    case Op::rint: return std::rint(x);
    case Op::ldexp: return std::isnan(y) ? y : std::ldexp(x, static_cast<int>(y));
    // clang-format on
    case Op::fma:
      if (type == f64) return std::fma(x, y, z);
      return static_cast<double>(std::fma(static_cast<float>(x), static_cast<float>(y), static_cast<float>(z)));
    default:
      return type == f64 ? static_cast<double>(math<long double>(op, x, y)) : math(op, x, y);
  }
}

Bits divide(Op op, DType type, Bits a, Bits b) {
  if (b == 0) return 0;
  if (!is_signed(type)) return op == Op::div ? a / b : a % b;
  const std::int64_t x = sign_extend(a, type), y = sign_extend(b, type);
  if (y == -1) return op == Op::div ? 0 - a : 0;
  return static_cast<Bits>(op == Op::div ? x / y : x % y);
}

Bits integer_arithmetic(Op op, DType type, Bits a, Bits b) {
  switch (op) {
      // clang-format off
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: case Op::rem: return divide(op, type, a, b);
    case Op::mul_high: return a * b >> 32;
    case Op::neg: return 0 - a;
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shl: return a << (b & 63);
    case Op::shr: return is_signed(type) ? static_cast<Bits>(sign_extend(a, type) >> (b & 63)) : a >> (b & 63);
    case Op::clz: return static_cast<Bits>(std::countl_zero(a) - (64 - bit_width(type)));
    case Op::popcount: return static_cast<Bits>(std::popcount(a));
    default: no_meaning(op, type);
      // clang-format on
  }
}

template <class T>
bool compare(Op op, T x, T y) {
  if (op == Op::eq || op == Op::ne) return (x == y) == (op == Op::eq);
  return op == Op::lt ? x < y : x <= y;
}

}  // namespace

Bits evaluate(Op op, DType type, DType operand_type, Bits a, Bits b, Bits c) {
  if (class_of(op) == OpClass::comparison) {
    if (is_float(operand_type)) return Bits{compare(op, decode_float(a, operand_type), decode_float(b, operand_type))};
    if (is_signed(operand_type)) return Bits{compare(op, sign_extend(a, operand_type), sign_extend(b, operand_type))};
    return Bits{compare(op, a, b)};
  }
  switch (op) {
      // clang-format off
    case Op::select: return a != 0 ? b : c;
    case Op::cast: return convert(a, operand_type, type);
    case Op::bitcast: return a;
    case Op::low_word: return a & bit_mask(u32);
    case Op::high_word: return a >> 32;
    case Op::from_words: return a | b << 32;
    case Op::dot_bf16:
      return evaluate(Op::fma, f32, f32, (a & 0xFFFF) << 16, (b & 0xFFFF) << 16,
                      evaluate(Op::fma, f32, f32, a & 0xFFFF0000, b & 0xFFFF0000, c));
    case Op::unpack_half: return convert(a, f16, f32);
    case Op::pack_half: return convert(a, f32, f16);
    default: break;
      // clang-format on
  }
  if (!is_inexact(type)) return integer_arithmetic(op, type, a, b) & bit_mask(type);
  if (op == Op::neg) return a ^ sign_bit(type);
  if (op == Op::abs) return a & ~sign_bit(type);
  const double value = float_arithmetic(op, type, decode_float(a, type), decode_float(b, type), decode_float(c, type));
  return encode_float(value, type);
}

}  // namespace weft::ir
