// Complex numbers become pairs of real ones.
#include "passes/math/complex.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {
namespace {

using ir::Op;

Values parts(const math::Complex& z) { return {z.re, z.im}; }

/// The functions are long, so a kernel has each once.
Values call(Op op, const math::Format& format, const std::vector<Values>& operands) {
  Values arguments;
  for (const Values& operand : operands) arguments.insert(arguments.end(), operand.begin(), operand.end());
  return trace::call(cat("complex_", ir::info(op).name), arguments, [&](const Values& in) {
    return parts(math::complex_function(format, op, {in[0], in[1]}, {in[in.size() - 2], in.back()}));
  });
}

Values compute(Op op, DType part, const std::vector<Values>& operands, const Target& target) {
  const auto mad = [&](const Value& a, const Value& b, const Value& c) {
    return target.fuses(part) ? fma(a, b, c) : a * b + c;
  };
  const Values &x = operands.front(), &y = operands[operands.size() > 1 ? 1 : 0], &z = operands.back();
  switch (op) {
      // clang-format off
    case Op::complex: return {x[0], y[0]};
    case Op::real: return {x[0]};
    case Op::imag: return {x[1]};
    case Op::cast: return x;
    case Op::neg: return {-x[0], -x[1]};
    case Op::add: return {x[0] + y[0], x[1] + y[1]};
    case Op::sub: return {x[0] - y[0], x[1] - y[1]};
    case Op::mul: return {mad(x[0], y[0], -(x[1] * y[1])), mad(x[0], y[1], x[1] * y[0])};
    case Op::fma: return {mad(-x[1], y[1], mad(x[0], y[0], z[0])), mad(x[1], y[0], mad(x[0], y[1], z[1]))};
    case Op::div: return parts(math::quotient({part, target}, {x[0], x[1]}, {y[0], y[1]}));
    default: return call(op, {part, target}, operands);
      // clang-format on
  }
}

}  // namespace

ir::Kernel lower_complex(const ir::Kernel& kernel, const Target& target) {
  return replace_types(
      kernel,
      [](DType type) { return is_complex(type) ? std::optional(Representation{real_type(type), 2}) : std::nullopt; },
      [&](const ir::Inst& inst, DType /*operand_type*/, const std::vector<Values>& operands) {
        return compute(inst.op, real_type(inst.type), operands, target);
      });
}

}  // namespace weft::passes
