// 64-bit integers as pairs of u32.
#include <map>
#include <optional>

#include "passes/emulation/words.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {
namespace {

using ir::Id;
using ir::Op;

bool is_long(DType type) { return type == i64 || type == u64; }

/// The quotient and the remainder of two u64. Each round takes 29 more bits of the quotient, and never too much.
Values divide_unsigned(const Values& operands) {
  const Value& divisor = operands[1];
  const Value zeros = count_leading_zeros(divisor | 1);
  const Value reciprocal = reciprocal_from_below(high_half(shift_left(divisor, zeros)) | 0x80000000U);
  Value quotient = trace::constant(0, u64), rest = operands[0];
  for (int round = 0; round < 3; ++round) {
    const Value scaled = wide_product(high_half(rest), reciprocal) + multiply_high(low_half(rest), reciprocal);
    const Value more = shift_right(scaled, zeros ^ 63);
    quotient += more;
    rest -= more * divisor;
  }
  const Value one_more = rest >= divisor;
  return {quotient + one_more.astype(u64), where(one_more, rest - divisor, rest)};
}

Values quotient_and_remainder(const Value& x, const Value& y) {
  Values parts = trace::call("divide_u64", {abs(x).astype(u64), abs(y).astype(u64)}, &divide_unsigned);
  if (x.dtype() == u64) return parts;
  return {where((x ^ y) < 0, -parts[0], parts[0]).astype(i64), where(x < 0, -parts[1], parts[1]).astype(i64)};
}

/// Writes division in terms of the other 64-bit operations. A quotient and its remainder share one call.
ir::Kernel expand_divisions(const ir::Kernel& kernel) {
  const auto divides = [](const ir::Inst& inst) {
    return (inst.op == Op::div || inst.op == Op::rem) && is_long(inst.type);
  };
  if (!ir::any_inst(kernel, divides)) return kernel;
  return rewrite_functions(kernel, [&](Rewriter& rewriter) {
    std::map<std::pair<Id, Id>, Values> done;
    for (Id id = 0; id < rewriter.source().size(); ++id) {
      const ir::Inst& inst = rewriter.source()[id];
      if (inst.op == Op::else_ || inst.op == Op::end) done.clear();
      if (!divides(inst)) {
        rewriter.copy(id);
        continue;
      }
      Values& results = done[{inst.args[0], inst.args[1]}];
      if (results.empty()) results = quotient_and_remainder(rewriter[inst.args[0]], rewriter[inst.args[1]]);
      rewriter.set(id, results[inst.op == Op::div ? 0 : 1]);
    }
  });
}

struct Pair {
  Value low;
  Value high;
};

Value word(std::uint32_t bits) { return trace::constant(bits, u32); }

Pair choose(const Value& condition, const Pair& x, const Pair& y) {
  return {where(condition, x.low, y.low), where(condition, x.high, y.high)};
}

Pair sum(const Pair& x, const Pair& y) {
  const Value low = x.low + y.low;
  return {low, x.high + y.high + (low < y.low).astype(u32)};
}

Pair difference(const Pair& x, const Pair& y) { return {x.low - y.low, x.high - y.high - (x.low < y.low).astype(u32)}; }

Pair negated(const Pair& x) { return difference({word(0), word(0)}, x); }

/// The word `from` moved down by `count`, from 0 to 31, and filled with the bits of the word above it.
Value funnel_right(const Value& from, const Value& above, const Value& count) {
  return shift_right(from, count) | where(count == 0, 0, shift_left(above, -count & 31));
}

Pair shifted_left(const Pair& x, const Value& count) {
  const Value within = count & 31, low = shift_left(x.low, within);
  const Value high = shift_left(x.high, within) | where(within == 0, 0, shift_right(x.low, -within & 31));
  return choose(count < 32, {low, high}, {word(0), low});
}

/// `upper` is the type of the high word: i32 to keep the sign.
Pair shifted_right(const Pair& x, const Value& count, DType upper) {
  const Value within = count & 31, high = shift_right(x.high.astype(upper), within).astype(u32);
  const Value fill = upper == i32 ? (x.high.astype(i32) >> 31).astype(u32) : word(0);
  return choose(count < 32, {funnel_right(x.low, x.high, within), high}, {high, fill});
}

Value is_negative(const Pair& x) { return x.high.astype(i32) < 0; }

Value to_f32(const Pair& x) {
  // The top 32 bits, with the last set if any below is, round as the whole does.
  const Value dropped = 32 - count_leading_zeros(x.high);
  const Value lost = (dropped != 0) && shift_left(x.low, -dropped & 31) != 0;
  const Value top = shifted_right(x, dropped, u32).low | lost.astype(u32);
  return top.astype(f32) * ((dropped + 127) << 23).reinterpret(f32);
}

Value narrowed(const Pair& x, DType from, DType to) {
  if (is_integer(to)) return x.low.astype(to);
  if (to == f64) return x.high.astype(from == i64 ? i32 : u32).astype(f64) * 0x1p32 + x.low.astype(f64);
  if (from == u64) return to_f32(x);
  const Value magnitude = to_f32(choose(is_negative(x), negated(x), x));
  return where(is_negative(x), -magnitude, magnitude);
}

Pair widened(const Value& x, DType to) {
  const DType from = x.dtype();
  if (is_integer(from)) return {x.astype(u32), is_signed(from) ? (x.astype(i32) >> 31).astype(u32) : word(0)};
  const Value high = trunc(abs(x) * 0x1p-32), low = abs(x) - high * 0x1p32;  // all exact
  const Pair magnitude{trace::emit(Op::cast, u32, {low}), trace::emit(Op::cast, u32, {high})};
  return to == i64 ? choose(x < 0, negated(magnitude), magnitude) : magnitude;
}

Value compared(Op op, const Pair& x, const Pair& y, DType upper) {
  if (op == Op::eq) return x.low == y.low && x.high == y.high;
  if (op == Op::ne) return x.low != y.low || x.high != y.high;
  return x.high.astype(upper) < y.high.astype(upper) || (x.high == y.high && trace::emit(op, boolean, {x.low, y.low}));
}

Pair arithmetic(Op op, const Pair& x, const Pair& y, DType upper) {
  switch (op) {
    case Op::add:
      return sum(x, y);
    case Op::sub:
      return difference(x, y);
    case Op::neg:
      return negated(x);
    case Op::mul:
      return {x.low * y.low, multiply_high(x.low, y.low) + x.low * y.high + x.high * y.low};
    case Op::shl:
      return shifted_left(x, y.low);
    case Op::shr:
      return shifted_right(x, y.low, upper);
    case Op::clz:
      return {count_leading_zeros(where(x.high == 0, x.low, x.high)) + where(x.high == 0, word(32), 0), word(0)};
    case Op::popcount:
      return {count_ones(x.low) + count_ones(x.high), word(0)};
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
      return {trace::emit(op, u32, {x.low, y.low}), trace::emit(op, u32, {x.high, y.high})};
    default:
      internal_error(cat("emulate_i64 met ", ir::info(op).name));
  }
}

Values compute(const ir::Inst& inst, DType from, const std::vector<Values>& operands) {
  const auto parts = [](const Pair& x) { return Values{x.low, x.high}; };
  if (inst.op == Op::group_id) return {trace::emit(inst.op, i32, {}, inst.imm), word(0)};
  if (!is_long(from)) {
    const Value& x = operands[0][0];
    if (inst.op == Op::cast) return parts(widened(x, inst.type));
    return {trace::emit(Op::low_word, u32, {x}), trace::emit(Op::high_word, u32, {x})};
  }
  const Pair x{operands.front()[0], operands.front()[1]}, y{operands.back()[0], operands.back()[1]};
  const DType upper = from == i64 ? i32 : u32;
  if (inst.op == Op::cast || inst.op == Op::bitcast) {
    if (is_long(inst.type)) return operands[0];
    return {inst.op == Op::cast ? narrowed(x, from, inst.type) : trace::emit(Op::from_words, f64, {x.low, x.high})};
  }
  if (ir::class_of(inst.op) == ir::OpClass::comparison) return {compared(inst.op, x, y, upper)};
  return parts(arithmetic(inst.op, x, y, upper));
}

}  // namespace

ir::Kernel emulate_i64(const ir::Kernel& kernel) {
  return replace_types(
      expand_divisions(kernel),
      [](DType type) { return is_long(type) ? std::optional(Representation{u32, 2}) : std::nullopt; }, &compute);
}

}  // namespace weft::passes
