// Each double becomes the u64 of its bits.
#include "passes/emulation/soft_double.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {
namespace {

using ir::Op;
namespace soft = soft_double;

/// The long operations are functions, so that a kernel holds each of them once.
Value called(std::string_view name, const Values& arguments, FunctionRef<Value(const Values&)> body) {
  return trace::call(cat(name, "_f64"), arguments, [&](const Values& given) { return Values{body(given)}; })[0];
}

Value compute(const ir::Inst& inst, DType from, const Values& x) {
  const std::string_view name = ir::info(inst.op).name;
  switch (inst.op) {
    case Op::add:
    case Op::sub:
      return called("add", {x[0], x[1], inst.op == Op::sub},
                    [](const Values& v) { return soft::add(v[0], v[1], v[2]); });
    case Op::mul:
      return called(name, x, [](const Values& v) { return soft::multiply(v[0], v[1]); });
    case Op::div:
      return called(name, x, [](const Values& v) { return soft::divide(v[0], v[1]); });
    case Op::sqrt:
      return called(name, x, [](const Values& v) { return soft::square_root(v[0]); });
    case Op::fma:
      return called(name, x, [](const Values& v) { return soft::multiply_add(v[0], v[1], v[2]); });
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::rint:
      return called(name, x, [&](const Values& v) { return soft::round_to_integer(inst.op, v[0]); });
    case Op::neg:
      return x[0] ^ soft::sign_mask;
    case Op::abs:
      return x[0] & ~soft::sign_mask;
    case Op::eq:
    case Op::ne:
    case Op::lt:
    case Op::le:
      if (inst.op == Op::ne && inst.args[0] == inst.args[1]) return soft::is_nan(x[0]);
      return soft::compare(inst.op, x[0], x[1]);
    case Op::bitcast:
      return x[0];
    case Op::cast:
      if (from == inst.type) return x[0];
      if (from != f64) return called("to", x, [](const Values& v) { return soft::from_number(v[0]); });
      return called(cat(inst.type, "_of"), x, [&](const Values& v) { return soft::to_number(v[0], inst.type); });
    default:
      internal_error(cat("emulate_f64 met ", name, '.', inst.type));
  }
}

}  // namespace

ir::Kernel emulate_f64(const ir::Kernel& kernel) {
  return replace_types(
      kernel, [](DType type) { return type == f64 ? std::optional(Representation{u64, 1}) : std::nullopt; },
      [](const ir::Inst& inst, DType from, const std::vector<Values>& operands) {
        Values whole;
        for (const Values& parts : operands) whole.push_back(parts[0]);
        return Values{compute(inst, from, whole)};
      });
}

}  // namespace weft::passes
