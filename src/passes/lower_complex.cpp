// Complex numbers become pairs of real ones.

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {
namespace {

using ir::Op;

/// Smith's division (CACM 5(8), Algorithm 116), which squares nothing.
Values quotient(const Values& x, const Values& y) {
  const Value by_real = abs(y[0]) >= abs(y[1]);
  const Value large = where(by_real, y[0], y[1]), small = where(by_real, y[1], y[0]);
  const Value ratio = small / large;
  const double top = large.dtype() == f32 ? 0x1p126 : 0x1p1022;  // below it no sum overflows
  const Value scale = where(abs(large) > top || abs(x[0]) > top || abs(x[1]) > top, 0.5, 1.0).astype(large.dtype());
  const Value a = x[0] * scale, b = x[1] * scale, divisor = large * scale + small * scale * ratio;
  const Value by_zero = y[0] == 0 && y[1] == 0;
  const auto divided = [&](const Value& part, const Value& sum) {
    return where(by_zero, part, sum) / where(by_zero, 0, divisor);
  };
  return {divided(x[0], where(by_real, a + b * ratio, a * ratio + b)),
          divided(x[1], where(by_real, b - a * ratio, b * ratio - a))};
}

Values compute(Op op, const std::vector<Values>& operands, bool fused) {
  const auto mad = [&](const Value& a, const Value& b, const Value& c) { return fused ? fma(a, b, c) : a * b + c; };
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
    case Op::div: return quotient(x, y);
    default: internal_error(cat("lower_complex met ", ir::info(op).name));
      // clang-format on
  }
}

}  // namespace

ir::Kernel lower_complex(const ir::Kernel& kernel, const Target& target) {
  return replace_types(
      kernel,
      [](DType type) { return is_complex(type) ? std::optional(Representation{real_type(type), 2}) : std::nullopt; },
      [&](const ir::Inst& inst, DType /*operand_type*/, const std::vector<Values>& operands) {
        return compute(inst.op, operands, target.fuses(real_type(inst.type)));
      });
}

}  // namespace weft::passes
