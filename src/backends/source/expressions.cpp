#include "backends/source/expressions.hpp"

#include "base/text.hpp"

namespace weft::backends::source {
namespace {

using ir::Op;

std::string_view c_operator(Op op) {
  switch (op) {
      // clang-format off
    case Op::add: return " + ";
    case Op::sub: return " - ";
    case Op::mul: return " * ";
    case Op::div: return " / ";
    case Op::rem: return " % ";
    case Op::bit_and: return " & ";
    case Op::bit_or: return " | ";
    case Op::bit_xor: return " ^ ";
    case Op::shl: return " << ";
    case Op::shr: return " >> ";
    case Op::eq: return " == ";
    case Op::ne: return " != ";
    case Op::lt: return " < ";
    case Op::le: return " <= ";
    default: internal_error(cat("the source emitter was given ", ir::info(op).name));
      // clang-format on
  }
}

std::string infix(const Term& a, Op op, const Term& b) { return a.text + std::string(c_operator(op)) + b.text; }

Term grouped(const std::string& text, DType type) { return {"(" + text + ")", type}; }

std::size_t width_index(DType type) { return itemsize(type) == 8 ? 1 : 0; }

}  // namespace

std::string spell(std::string_view pattern, std::initializer_list<std::string_view> parts) {
  std::string out;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '$') {
      out += parts.begin()[pattern[++i] - '0'];
    } else {
      out += pattern[i];
    }
  }
  return out;
}

std::string type_name(DType type) {
  if (type == boolean) return "bool";
  const char* const kind = is_signed(type) ? "i" : "u";
  return (is_float(type) ? "f" : kind) + std::to_string(bit_width(type));
}

Term Expressions::constant(Bits bits, DType type) const {
  if (type == boolean) return {bits != 0 ? "true" : "false", type};
  const std::string_view suffix = itemsize(type) == 8 ? dialect_.u64_suffix : "u";
  if (is_float(type)) {
    const Term exact = bitcast({cat("0x", std::hex, bits, suffix), unsigned_type(itemsize(type))}, type);
    return {cat(exact.text, " /* ", decode_float(bits, type), " */"), type};
  }
  if (type == i32 && bits != sign_bit(i32)) {
    const std::string digits = std::to_string(sign_extend(bits, type));
    return digits[0] == '-' ? grouped(digits, type) : Term{digits, type};
  }
  return cast({std::to_string(bits) + std::string(suffix), itemsize(type) == 8 ? u64 : u32}, type);
}

Term Expressions::cast(const Term& x, DType type) const {
  return x.type == type ? x : Term{spell(dialect_.cast, {type_name(type), x.text}), type};
}

Term Expressions::bitcast(const Term& x, DType type) const {
  const DType bits = unsigned_type(itemsize(type));
  if (x.type == type) return x;
  if (is_float(type)) return {spell(dialect_.float_from_bits[width_index(type)], {cast(x, bits).text}), type};
  return cast(is_float(x.type) ? Term{spell(dialect_.bits_from_float[width_index(type)], {x.text}), bits} : x, type);
}

Term Expressions::from_words(const Term& low, const Term& high, DType type) const {
  if (itemsize(type) < 4) return cast(low, type);
  if (itemsize(type) == 4) return bitcast(low, type);
  return bitcast(grouped(cast(low, u64).text + " | (" + cast(high, u64).text + " << 32)", u64), type);
}

Term Expressions::word(const Term& x, int index) const {
  if (itemsize(x.type) < 4) return cast(x, u32);
  const Term bits = bitcast(x, unsigned_type(itemsize(x.type)));
  return cast(index == 0 ? bits : grouped(bits.text + " >> 32", u64), u32);
}

std::string Expressions::integer_operation(Op op, DType type, std::span<const Term> x) const {
  const DType wide = itemsize(type) == 8 ? u64 : u32;
  const auto bits = [&](std::size_t i) { return cast(x[i], wide); };
  const auto zero_extended = [&] { return cast(cast(x[0], unsigned_type(itemsize(type))), wide).text; };
  const auto count = [&] { return grouped(cast(x[1], u32).text + " & " + std::to_string(bit_width(type) - 1), u32); };
  const auto converted = [&](const std::string& text) {
    return spell(dialect_.cast, {type_name(type), "(" + text + ")"});
  };
  const auto from = [&](const std::string& text, DType computed) { return computed == type ? text : converted(text); };
  const DType promoted = itemsize(type) < 4 ? i32 : type;
  switch (op) {
    case Op::add:
    case Op::sub:
    case Op::mul:
      return from(infix(bits(0), op, bits(1)), wide);
    case Op::neg:
      return from(infix(constant(0, wide), Op::sub, bits(0)), wide);
    case Op::shl:
      return from(infix(bits(0), op, count()), wide);
    case Op::shr:
      return from(infix(x[0], op, count()), promoted);
    case Op::mul_high:
      return spell(dialect_.mul_high, {x[0].text, x[1].text});
    case Op::clz: {  // languages differ in the type of a count
      const std::string zeros = spell(dialect_.clz[width_index(type)], {zero_extended()});
      return converted(itemsize(type) < 4 ? cat(zeros, " - ", 32 - bit_width(type)) : zeros);
    }
    case Op::popcount:
      return converted(spell(dialect_.popcount[width_index(type)], {zero_extended()}));
    default:
      return from(infix(x[0], op, x[1]), promoted);
  }
}

std::string Expressions::float_operation(Op op, DType type, std::span<const Term> x) const {
  if (op == Op::neg) return "-" + x[0].text;
  if (x.size() == 2) return infix(x[0], op, x[1]);
  std::string out = cat(dialect_.float_namespace, op == Op::abs ? "fabs" : ir::info(op).name,
                        dialect_.float_suffix[width_index(type)], '(', x[0].text);
  for (const Term& more : x.subspan(1)) out += ", " + more.text;
  return out + ")";
}

std::string Expressions::operation(Op op, DType type, std::span<const Term> x) const {
  switch (op) {
    case Op::select:
      if (type == i8 || type == u8) {  // llvmpipe crashes in LLVM 15 on a choice between bytes of which one is constant
        const std::string differences = "(" + x[1].text + " ^ " + x[2].text + ")";
        return cast(grouped(x[2].text + " ^ (" + differences + " & (" + x[0].text + " ? -1 : 0))", i32), type).text;
      }
      return x[0].text + " ? " + x[1].text + " : " + x[2].text;
    case Op::cast:
      return cast(x[0], type).text;
    case Op::bitcast:
      return bitcast(x[0], type).text;
    case Op::low_word:
    case Op::high_word:
      return word(x[0], op == Op::high_word ? 1 : 0).text;
    case Op::from_words:
      return from_words(x[0], x[1], type).text;
    case Op::unpack_half:
      return spell(dialect_.unpack_half, {x[0].text});
    case Op::pack_half:
      return spell(dialect_.pack_half, {x[0].text});
    default:
      if (ir::class_of(op) != ir::OpClass::arithmetic && ir::class_of(op) != ir::OpClass::comparison &&
          op != Op::rsqrt) {
        internal_error(cat("the source emitter was given ", ir::info(op).name));
      }
      if (type == boolean) return infix(x[0], op, x[1]);
      return is_float(type) ? float_operation(op, type, x) : integer_operation(op, type, x);
  }
}

}  // namespace weft::backends::source
