// The table of elementwise operations: each one's name, type rule and expression.
#include <cmath>
#include <limits>
#include <numbers>
#include <weft/control.hpp>

#include "base/text.hpp"
#include "trace/primitive.hpp"
#include "trace/special_functions.hpp"
#include "trace/trace.hpp"

namespace weft::trace {
namespace {

using ir::Op;
using Gives = Rule::Gives;
using In = const Value&;

constexpr Rule anything{};
constexpr Rule signed_arithmetic{.refuses_booleans = true};
constexpr Rule numeric{.lowest = Kind::integer};
constexpr Rule real_valued{.highest = Kind::real};
constexpr Rule real_numeric{.lowest = Kind::integer, .highest = Kind::real};
constexpr Rule inexact{.lowest = Kind::real};
constexpr Rule real_inexact{.lowest = Kind::real, .highest = Kind::real};
constexpr Rule bitwise{.highest = Kind::integer};
constexpr Rule integral{.lowest = Kind::integer, .highest = Kind::integer};
constexpr Rule comparison{.gives = Gives::truth, .compares = true};
constexpr Rule test{.gives = Gives::truth};
constexpr Rule logic{.gives = Gives::truth, .conditions = 2};
constexpr Rule part{.gives = Gives::real_part};

bool is(bool (*family)(DType), In x) { return family(x.dtype()); }
Value like(In x, Scalar number) { return constant(number, x.dtype()); }

template <Op op>
Value unary(In x, In /*unused*/, In /*unused*/) {
  return emit(op, x.dtype(), {x});
}

template <Op op>
Value binary(In x, In y, In /*unused*/) {
  return emit(op, x.dtype(), {x, y});
}

template <Op op, Op for_booleans>
Value arithmetic(In x, In y, In /*unused*/) {
  return emit(x.dtype() == boolean ? for_booleans : op, x.dtype(), {x, y});
}

template <Op op>
Value rounding(In x, In /*unused*/, In /*unused*/) {
  if (is(is_complex, x)) return make_complex(rounding<op>(real(x), x, x), rounding<op>(imag(x), x, x));
  return is(is_float, x) ? emit(op, x.dtype(), {x}) : x;
}

/// Division or remainder of integers, truncating, without the two cases on which processors trap.
Value truncating(Op op, In x, In y) {
  const Value by_minus_one = is(is_signed, x) ? y == -1 : constant(false, boolean);
  const Value raw = emit(op, x.dtype(), {x, where(y == 0 || by_minus_one, 1, y)});
  return op == Op::rem ? raw : where(y == 0, 0, where(by_minus_one, -x, raw));
}

Value signs_differ(In rest, In divisor) { return rest != 0 && (rest < 0) != (divisor < 0); }

Value floored_quotient(In x, In y, In /*unused*/) {
  if (is(is_unsigned, x)) return x / y;
  const Value rest = x % y;
  if (is(is_signed, x)) return x / y - signs_differ(rest, y).astype(x.dtype());
  // Dividing what is left after the exact remainder gives a whole number, but for rounding.
  const Value whole = round((x - rest) / y) - signs_differ(rest, y).astype(x.dtype());
  return where(y == 0, x / y, where(whole == 0, copysign(whole, x / y), whole));
}

Value floored_remainder(In x, In y, In /*unused*/) {
  const Value rest = x % y;
  if (is(is_unsigned, x)) return rest;
  const Value moved = where(signs_differ(rest, y), rest + y, rest);
  return is(is_signed, x) ? moved : where(rest == 0, copysign(rest, y), moved);
}

Value power(In x, In y, In /*unused*/) {
  if (is(is_inexact, x)) return emit(Op::pow, x.dtype(), {x, y});
  Value result = like(x, 1), base = x, bits = y.astype(unsigned_type(itemsize(y.dtype())));
  while_([&] { return bits != 0; },
         [&] {
           result = where((bits & 1) != 0, result * base, result);
           base *= base;
           bits >>= 1;
         });
  return is(is_signed, x) ? where(y < 0 && x != 1 && x != -1, 0, result) : result;
}

bool are_mixed(In x, In y) { return is(is_float, x) != is(is_float, y); }

/// `x < y` for an integer and a float, in either order. Rounding keeps the order, so the floats decide unless they are
/// equal. The float is then a whole number, which the integer's type holds unless it is the one just past its end.
Value mixed_less(In x, In y) {
  const DType real = (is(is_float, x) ? x : y).dtype(), whole = (is(is_float, x) ? y : x).dtype();
  const Value a = x.astype(real), b = y.astype(real);
  const Value past_end =
      is(is_float, y) ? y >= std::ldexp(1.0, bit_width(whole) - int{is_signed(whole)}) : Value(false);
  return a < b || (a == b && (x.astype(whole) < y.astype(whole) || past_end));
}

Value equals(In x, In y, In /*unused*/) {
  if (are_mixed(x, y)) return !mixed_less(x, y) && !mixed_less(y, x) && !isnan(x) && !isnan(y);
  if (is(is_complex, x)) return real(x) == real(y) && imag(x) == imag(y);
  if (x.dtype() == y.dtype()) return emit(Op::eq, boolean, {x, y});
  return x.astype(i64) == y.astype(i64) && x.astype(i64) >= 0;
}

Value differs(In x, In y, In /*unused*/) {
  return is(is_complex, x) || x.dtype() != y.dtype() ? !equals(x, y, y) : emit(Op::ne, boolean, {x, y});
}

template <Op op>
Value ordered(In x, In y, In /*unused*/) {
  if (x.dtype() == boolean) return op == Op::lt ? !x && y : !x || y;
  if (is(is_complex, x)) {
    const Value by_parts = real(x) < real(y) || (real(x) == real(y) && ordered<op>(imag(x), imag(y), y));
    return by_parts && !isnan(x) && !isnan(y);
  }
  if (x.dtype() == y.dtype()) return emit(op, boolean, {x, y});
  if (are_mixed(x, y)) return op == Op::lt ? mixed_less(x, y) : !mixed_less(y, x) && !isnan(x) && !isnan(y);
  const Value as_unsigned = emit(op, boolean, {x.astype(u64), y.astype(u64)});
  return x.dtype() == i64 ? x < 0 || as_unsigned : y >= 0 && as_unsigned;
}

Value is_nan(In x, In /*unused*/, In /*unused*/) { return is(is_inexact, x) ? x != x : constant(false, boolean); }

Value is_infinite(In x, In /*unused*/, In /*unused*/) {
  if (is(is_complex, x)) return isinf(real(x)) || isinf(imag(x));
  return is(is_float, x) ? abs(x) == std::numeric_limits<double>::infinity() : constant(false, boolean);
}

Value is_finite(In x, In /*unused*/, In /*unused*/) {
  if (is(is_complex, x)) return isfinite(real(x)) && isfinite(imag(x));
  return is(is_float, x) ? abs(x) < std::numeric_limits<double>::infinity() : constant(true, boolean);
}

Value magnitude(In x, In /*unused*/, In /*unused*/) {
  if (is(is_complex, x)) return hypot(real(x), imag(x));
  if (is(is_float, x)) return emit(Op::abs, x.dtype(), {x});
  return is(is_signed, x) ? where(x < 0, -x, x) : x;
}

Value direction(In x, In /*unused*/, In /*unused*/) {
  if (!is(is_complex, x)) return where(x > 0, 1, is(is_unsigned, x) ? x : where(x < 0, -1, where(x == 0, 0, x)));
  // The length itself may overflow, or have few digits.
  const Value size = abs(real(x)) + abs(imag(x)),
              scale = where(size > 0x1p60, like(size, 0x1p-60), where(size < 0x1p-60, 0x1p60, like(size, 1)));
  const Value re = real(x) * scale, im = imag(x) * scale, length = hypot(re, im);
  return where(length == 0, 0, make_complex(re / length, im / length));
}

Value bits_of(In x) { return x.reinterpret(signed_type(itemsize(x.dtype()))); }

/// Not by masking bits, which would lose the derivative.
Value with_sign(In x, In y, In /*unused*/) { return where(bits_of(y) < 0, -abs(x), abs(x)); }

Value neighbour(In x, In y, In /*unused*/) {
  const Value bits = bits_of(x), least = (bits_of(y) & lowest_integer(bits.dtype())) | 1;
  const Value next = where(x == 0, least, where((x < y) == (x > 0), bits + 1, bits - 1));
  // Bits have no derivative, so adding x and taking away its bits' value gives the result that of x. The `where`
  // keeps the two from cancelling. It does not test for 0, on which llvmpipe's compiler crashes if x was an i8.
  const Value plain = next.reinterpret(x.dtype()), zero = x - where(x == y, 0, bits).reinterpret(x.dtype());
  const Value moving = where(isfinite(x) && plain != 0, plain + zero, plain);
  return where(isnan(x) || x == y || isnan(y), where(isnan(x), x, y), moving);
}

/// `x` if it `wins` or is NaN. Equal operands share the derivative.
Value extreme(In wins, In x, In y) {
  return emit(Op::select, x.dtype(), {wins || isnan(x), x, y}, is(is_inexact, x) ? 1 : 0);
}

/// Each side of the seam has a formula that holds on the other too, so derivatives of every order are right on it.
Value log_of_sum(In x, In y, In /*unused*/) {
  const Value larger = where(x > y, x, y), smaller = where(x > y, y, x);
  return where(x == y && isinf(x), extreme(x > y, x, y), larger + log1p(exp(smaller - larger)));
}

template <Op op>
Value shift(In x, In count, In /*unused*/) {
  const int width = bit_width(x.dtype());
  const Value within = count.astype(unsigned_type(itemsize(x.dtype()))) < width;
  if (op == Op::shr && is(is_signed, x)) return emit(op, x.dtype(), {x, where(within, count, width - 1)});
  return where(within, emit(op, x.dtype(), {x, count & (width - 1)}), 0);
}

Value inverted(In x, In /*unused*/, In /*unused*/) {
  return emit(Op::bit_xor, x.dtype(), {x, constant_bits(bit_mask(x.dtype()), x.dtype())});
}

Value high_product(In x, In y, In /*unused*/) {
  if (x.dtype() != u32) fail<TypeError>("multiply_high: takes u32, not ", x.dtype());
  return emit(Op::mul_high, u32, {x, y});
}

}  // namespace

#define WEFT_EXPRESSION(body) \
  []([[maybe_unused]] In x, [[maybe_unused]] In y, [[maybe_unused]] In z) -> Value { return body; }
#define WEFT_PRIMITIVE(name, arity, rule, ...) \
  constinit const Primitive primitives::name { #name, arity, rule, __VA_ARGS__ }
#define WEFT_MATH(name, rule) WEFT_PRIMITIVE(name, 1, rule, unary<Op::name>)

WEFT_PRIMITIVE(negative, 1, signed_arithmetic, unary<Op::neg>);
WEFT_PRIMITIVE(positive, 1, signed_arithmetic, WEFT_EXPRESSION(x));
WEFT_PRIMITIVE(abs, 1, part, magnitude);
WEFT_PRIMITIVE(sign, 1, signed_arithmetic, direction);
WEFT_PRIMITIVE(square, 1, numeric, WEFT_EXPRESSION(weft::multiply(x, x)));
WEFT_PRIMITIVE(reciprocal, 1, inexact, WEFT_EXPRESSION(1 / x));
WEFT_PRIMITIVE(add, 2, anything, arithmetic<Op::add, Op::bit_or>);
WEFT_PRIMITIVE(subtract, 2, signed_arithmetic, binary<Op::sub>);
WEFT_PRIMITIVE(multiply, 2, anything, arithmetic<Op::mul, Op::bit_and>);
WEFT_PRIMITIVE(divide, 2, inexact, binary<Op::div>);
WEFT_PRIMITIVE(quotient, 2, numeric,
               WEFT_EXPRESSION(is(is_integer, x) ? truncating(Op::div, x, y) : weft::divide(x, y)));
WEFT_PRIMITIVE(floor_divide, 2, real_numeric, floored_quotient);
WEFT_PRIMITIVE(remainder, 2, real_numeric, floored_remainder);
WEFT_PRIMITIVE(fmod, 2, real_numeric,
               WEFT_EXPRESSION(is(is_integer, x) ? truncating(Op::rem, x, y) : binary<Op::fmod>(x, y, z)));
WEFT_PRIMITIVE(pow, 2, numeric, power);
WEFT_PRIMITIVE(maximum, 2, anything, WEFT_EXPRESSION(extreme(x > y, x, y)));
WEFT_PRIMITIVE(minimum, 2, anything, WEFT_EXPRESSION(extreme(x < y, x, y)));
WEFT_PRIMITIVE(copysign, 2, real_inexact, with_sign);
WEFT_PRIMITIVE(nextafter, 2, (Rule{.lowest = Kind::real, .highest = Kind::real, .keeps_halves = true}), neighbour);
WEFT_PRIMITIVE(fma, 3, numeric, WEFT_EXPRESSION(is(is_integer, x) ? x* y + z : emit(Op::fma, x.dtype(), {x, y, z})));

WEFT_PRIMITIVE(equal, 2, comparison, equals);
WEFT_PRIMITIVE(not_equal, 2, comparison, differs);
WEFT_PRIMITIVE(less, 2, comparison, ordered<Op::lt>);
WEFT_PRIMITIVE(less_equal, 2, comparison, ordered<Op::le>);
WEFT_PRIMITIVE(greater, 2, comparison, WEFT_EXPRESSION(ordered<Op::lt>(y, x, z)));
WEFT_PRIMITIVE(greater_equal, 2, comparison, WEFT_EXPRESSION(ordered<Op::le>(y, x, z)));
WEFT_PRIMITIVE(isnan, 1, test, is_nan);
WEFT_PRIMITIVE(isinf, 1, test, is_infinite);
WEFT_PRIMITIVE(isfinite, 1, test, is_finite);
WEFT_PRIMITIVE(signbit, 1, (Rule{Kind::real, Kind::real, Gives::truth}), WEFT_EXPRESSION(bits_of(x) < 0));

WEFT_PRIMITIVE(where, 3, Rule{.conditions = 1}, WEFT_EXPRESSION(emit(Op::select, y.dtype(), {x, y, z})));
WEFT_PRIMITIVE(logical_not, 1, (Rule{.gives = Gives::truth, .conditions = 1}), inverted);
WEFT_PRIMITIVE(logical_and, 2, logic, binary<Op::bit_and>);
WEFT_PRIMITIVE(logical_or, 2, logic, binary<Op::bit_or>);
WEFT_PRIMITIVE(logical_xor, 2, logic, binary<Op::bit_xor>);

WEFT_PRIMITIVE(bitwise_invert, 1, bitwise, inverted);
WEFT_PRIMITIVE(bitwise_and, 2, bitwise, binary<Op::bit_and>);
WEFT_PRIMITIVE(bitwise_or, 2, bitwise, binary<Op::bit_or>);
WEFT_PRIMITIVE(bitwise_xor, 2, bitwise, binary<Op::bit_xor>);
WEFT_PRIMITIVE(bitwise_left_shift, 2, integral, shift<Op::shl>);
WEFT_PRIMITIVE(bitwise_right_shift, 2, integral, shift<Op::shr>);
WEFT_PRIMITIVE(multiply_high, 2, integral, high_product);
WEFT_PRIMITIVE(count_leading_zeros, 1, integral, unary<Op::clz>);
WEFT_PRIMITIVE(count_ones, 1, integral, unary<Op::popcount>);

WEFT_PRIMITIVE(floor, 1, real_valued, rounding<Op::floor>);
WEFT_PRIMITIVE(ceil, 1, real_valued, rounding<Op::ceil>);
WEFT_PRIMITIVE(trunc, 1, real_valued, rounding<Op::trunc>);
WEFT_PRIMITIVE(round, 1, anything, rounding<Op::rint>);

WEFT_PRIMITIVE(real, 1, part, WEFT_EXPRESSION(is(is_complex, x) ? emit(Op::real, real_type(x.dtype()), {x}) : x));
WEFT_PRIMITIVE(imag, 1, part,
               WEFT_EXPRESSION(is(is_complex, x) ? emit(Op::imag, real_type(x.dtype()), {x}) : like(x, 0)));
WEFT_PRIMITIVE(conj, 1, anything,
               WEFT_EXPRESSION(is(is_complex, x) ? weft::make_complex(weft::real(x), -weft::imag(x)) : x));
WEFT_PRIMITIVE(make_complex, 2, (Rule{Kind::real, Kind::real, Gives::complex}),
               WEFT_EXPRESSION(emit(Op::complex, complex_type(x.dtype()), {x, y})));

WEFT_MATH(sqrt, inexact);
WEFT_MATH(rsqrt, real_inexact);
WEFT_MATH(cbrt, real_inexact);
WEFT_MATH(exp, inexact);
WEFT_MATH(exp2, inexact);
WEFT_MATH(expm1, inexact);
WEFT_MATH(log, inexact);
WEFT_MATH(log2, inexact);
WEFT_MATH(log10, inexact);
WEFT_MATH(log1p, inexact);
WEFT_MATH(sin, inexact);
WEFT_MATH(cos, inexact);
WEFT_MATH(tan, inexact);
WEFT_MATH(asin, inexact);
WEFT_MATH(acos, inexact);
WEFT_MATH(atan, inexact);
WEFT_MATH(sinh, inexact);
WEFT_MATH(cosh, inexact);
WEFT_MATH(tanh, inexact);
WEFT_MATH(asinh, inexact);
WEFT_MATH(acosh, inexact);
WEFT_MATH(atanh, inexact);
WEFT_MATH(erf, real_inexact);
WEFT_MATH(erfc, real_inexact);
WEFT_PRIMITIVE(erfinv, 1, real_inexact, WEFT_EXPRESSION(special::inverse_erf(x)));
WEFT_PRIMITIVE(lgamma, 1, real_inexact, WEFT_EXPRESSION(special::log_gamma(x)));
WEFT_PRIMITIVE(digamma, 1, real_inexact, WEFT_EXPRESSION(special::log_gamma_slope(x)));
WEFT_PRIMITIVE(atan2, 2, real_inexact, binary<Op::atan2>);
WEFT_PRIMITIVE(hypot, 2, real_inexact, binary<Op::hypot>);
WEFT_PRIMITIVE(logaddexp, 2, real_inexact, log_of_sum);

}  // namespace weft::trace
