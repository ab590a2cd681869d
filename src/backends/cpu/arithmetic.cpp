#include "backends/cpu/arithmetic.hpp"

#include <bit>

#include "base/text.hpp"

namespace weft::backends::cpu {
namespace {

using ir::Op;

/// LLVM calls an out-of-range result poison, which may spread through masks into branches. This makes it a number.
Operand freeze(Writer& out, const Operand& x) { return out.value(x.type, "freeze " + x.typed()); }

Operand cast(Writer& out, const Operand& x, DType from, DType to) {
  const Type type = Type::of(to, x.type.lanes);
  const bool widens = itemsize(to) > itemsize(from);
  if (is_float(from) && is_float(to)) return out.convert(widens ? "fpext" : "fptrunc", x, type);
  if (is_float(from)) return freeze(out, out.convert(is_signed(to) ? "fptosi" : "fptoui", x, type));
  if (is_float(to)) return out.convert(is_signed(from) ? "sitofp" : "uitofp", x, type);
  return out.convert(!widens ? "trunc" : is_signed(from) ? "sext" : "zext", x, type);
}

/// Of vectors of u64, by long division. Each estimate is too small by less than one part in 2^49 before it is rounded
/// down, so two of them leave a remainder below twice the divisor.
Operand long_quotient(Writer& out, const Operand& x, const Operand& y) {
  const Operand nearly_one = constant(std::bit_cast<Bits>(1 - 0x1p-50), f64, x.type.lanes);
  const Operand reciprocal = out.binary("fdiv", nearly_one, cast(out, y, u64, f64));
  Operand rest = x;
  const auto take_estimate = [&] {
    Operand part = cast(out, out.binary("fmul", cast(out, rest, u64, f64), reciprocal), f64, u64);
    rest = out.binary("sub", rest, out.binary("mul", part, y));
    return part;
  };
  const Operand first = take_estimate(), both = out.binary("add", first, take_estimate());
  return out.binary("add", both, out.convert("zext", out.compare("icmp uge", rest, y), x.type));
}

/// No vector unit divides integers, but a float with more digits than they have gives their exact quotient.
Operand quotient_by_floats(Writer& out, DType type, const Operand& x, const Operand& y) {
  if (type == u64) return long_quotient(out, x, y);
  if (type == i64) {
    const Operand zero = constant(0, i64, x.type.lanes);
    const auto negated_by = [&](const Operand& sign, const Operand& value) {
      return out.select(out.compare("icmp slt", sign, zero), out.binary("sub", zero, value), value);
    };
    const Operand top = negated_by(x, x), size = long_quotient(out, top, negated_by(y, y));
    return negated_by(out.binary("xor", x, y), size);
  }
  const DType real = itemsize(type) == 4 ? f64 : f32;
  const Operand top = cast(out, x, type, real), bottom = cast(out, y, type, real);
  return cast(out, out.binary("fdiv", top, bottom), real, type);
}

Operand divide(Writer& out, const Processor& processor, Op op, DType type, const Operand& x, const Operand& y) {
  if (x.type.lanes == 1 || (itemsize(type) == 8 && !processor.has_wide_integers()) || y.name[0] != '%')
    return out.binary(join(is_signed(type) ? 's' : 'u', op == Op::div ? "div" : "rem"), x, y);
  const Operand quotient = quotient_by_floats(out, type, x, y);
  return op == Op::div ? quotient : out.binary("sub", x, out.binary("mul", quotient, y));
}

std::string comparison(Op op, DType type) {
  if (op == Op::eq) return is_float(type) ? "fcmp oeq" : "icmp eq";
  if (op == Op::ne) return is_float(type) ? "fcmp une" : "icmp ne";
  return join(is_float(type) ? "fcmp o" : is_signed(type) ? "icmp s" : "icmp u", ir::info(op).name);
}

/// Calls `write` with each register of `width` lanes of the operands, and joins the results. A processor's own
/// intrinsics take no other sizes.
Operand by_registers(Writer& out, std::span<const Operand> operands, std::int64_t width,
                     FunctionRef<Operand(std::span<const Operand>)> write) {
  const std::int64_t lanes = operands[0].type.lanes;
  std::vector<Operand> results;
  for (std::int64_t first = 0; first < lanes; first += width) {
    const auto from = [&](std::int64_t lane) { return first + lane < lanes ? first + lane : -1; };
    std::vector<Operand> parts;
    for (const Operand& x : operands) parts.push_back(lanes == 1 ? out.splat(x, width) : out.permute(x, width, from));
    results.push_back(write(parts));
  }
  if (lanes == 1) return out.extract(results[0], integer(0));
  return out.permute(out.concatenate(results), lanes, [](std::int64_t lane) { return lane; });
}

Operand write_ldexp(Writer& out, DType type, std::span<const Operand> operands) {
  constexpr Bits current_rounding = 4;
  const std::int64_t bytes = std::clamp<std::int64_t>(operands[0].type.lanes * itemsize(type), 16, 64);
  const std::int64_t width = bytes / itemsize(type);
  const std::string name = join("x86.avx512.mask.scalef.", type == f32 ? "ps." : "pd.", 8 * bytes);
  const Operand all = width == 16 ? constant(0xFFFF, u16) : constant(0xFF, u8);
  return by_registers(out, operands, width, [&](std::span<const Operand> in) {
    return bytes == 64 ? out.intrinsic(in[0].type, name, {in[0], in[1], in[0], all, constant(current_rounding, i32)})
                       : out.intrinsic(in[0].type, name, {in[0], in[1], in[0], all});
  });
}

}  // namespace

Operand write_mask_logic(Writer& out, Op op, std::span<const Operand> masks, std::int64_t width) {
  return by_registers(out, masks, width, [&](std::span<const Operand> in) {
    // As selections, since LLVM would move plain operations ahead of the cuts.
    if (op == Op::bit_and) return out.select(in[0], in[1], constant(0, boolean, width));
    return op == Op::bit_or ? out.select(in[0], constant(1, boolean, width), in[1]) : out.binary("xor", in[0], in[1]);
  });
}

Operand write_dot(Writer& out, const Processor& processor, std::span<const Operand> operands) {
  const bool is_x86 = processor.has("avx512bf16");
  const std::int64_t width = is_x86 ? 16 : 4;
  return by_registers(out, operands, width, [&](std::span<const Operand> in) {
    const auto halves = [&](const Operand& x) { return out.convert("bitcast", x, {"bfloat", 2 * width}); };
    return out.intrinsic(in[2].type, is_x86 ? "x86.avx512bf16.dpbf16ps.512" : "aarch64.neon.bfdot.v4f32.v8bf16",
                         {in[2], halves(in[0]), halves(in[1])});
  });
}

Operand write_arithmetic(Writer& out, const Processor& processor, const ir::Inst& inst, DType from,
                         std::span<const Operand> operands) {
  const Operand &x = operands.front(), &y = operands[std::min<std::size_t>(1, operands.size() - 1)];
  const std::int64_t lanes = operands.back().type.lanes;
  const Type type = Type::of(inst.type, lanes), wide = Type::of(u64, lanes);
  const std::string_view name = ir::info(inst.op).name;
  const auto call = [&](std::string_view function, std::initializer_list<Operand> arguments) {
    return out.intrinsic(type, join(function, '.', type.mangled()), arguments);
  };
  const auto high_half = [&](const Operand& word) {
    return out.convert("trunc", out.binary("lshr", word, constant(32, u64, lanes)), type);
  };
  switch (inst.op) {
    case Op::add:
    case Op::sub:
    case Op::mul:
      return out.binary(join(is_float(from) ? "f" : "", name), x, y);
    case Op::div:
    case Op::rem:
      return is_float(from) ? out.binary("fdiv", x, y) : divide(out, processor, inst.op, from, x, y);
    case Op::mul_high: {
      const Operand a = out.convert("zext", x, wide), b = out.convert("zext", y, wide);
      return high_half(out.binary("mul", a, b));
    }
    case Op::neg:
      return is_float(from) ? out.value(type, "fneg " + x.typed()) : out.binary("sub", constant(0, from, lanes), x);
    case Op::fma:
      return call("fma", {x, y, operands[2]});
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
      return out.binary(name.substr(4), x, y);
    case Op::shl:
    case Op::shr: {
      const Operand shifted = out.binary(inst.op == Op::shl ? "shl" : is_signed(from) ? "ashr" : "lshr", x, y);
      return y.name[0] == '%' ? freeze(out, shifted) : shifted;
    }
    case Op::clz:
      return call("ctlz", {x, constant(0, boolean)});
    case Op::popcount:
      return call("ctpop", {x});
    case Op::abs:
      return call("fabs", {x});
    case Op::sqrt:
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::rint:
      return call(name, {x});
    case Op::ldexp:
      return write_ldexp(out, from, operands);
    case Op::eq:
    case Op::ne:
    case Op::lt:
    case Op::le:
      return out.compare(comparison(inst.op, from), x, y);
    case Op::select:
      return out.select(x, y, operands[2]);
    case Op::cast:
      return cast(out, x, from, inst.type);
    case Op::bitcast:
      return out.convert("bitcast", x, type);
    case Op::unpack_half:  // without the fence LLVM compares halves as such, which most processors do one at a time
      return out.intrinsic(type, join("arithmetic.fence.", type.mangled()),
                           {out.convert("fpext", out.convert("bitcast", x, type.with("half")), type)});
    case Op::pack_half:
      return out.convert("bitcast", out.convert("fptrunc", x, type.with("half")), type);
    case Op::low_word:
      return out.convert("trunc", out.convert("bitcast", x, wide), type);
    case Op::high_word:
      return high_half(out.convert("bitcast", x, wide));
    case Op::from_words: {
      const Operand high = out.binary("shl", out.convert("zext", y, wide), constant(32, u64, lanes));
      return out.convert("bitcast", out.binary("or", high, out.convert("zext", x, wide)), type);
    }
    default:
      internal_error(cat("the cpu back end has no ", name));
  }
}

}  // namespace weft::backends::cpu
