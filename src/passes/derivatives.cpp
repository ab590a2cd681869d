#include "passes/derivatives.hpp"

#include <numbers>

#include "base/text.hpp"
#include "trace/trace.hpp"

namespace weft::passes {
namespace {

using ir::Op;

/// The slope of a function of one argument at `x`, where it gives `y`.
Value slope(Op op, const Value& x, const Value& y) {
  using namespace std::numbers;
  switch (op) {
      // clang-format off
    case Op::abs: return sign(x);
    case Op::sqrt: return 0.5 / y;
    case Op::rsqrt: return -0.5 * y * y * y;
    case Op::cbrt: return 1 / (3 * y * y);
    case Op::exp: return y;
    case Op::exp2: return y * ln2;
    case Op::expm1: return exp(x);
    case Op::log: return 1 / x;
    case Op::log2: return log2e / x;
    case Op::log10: return log10e / x;
    case Op::log1p: return 1 / (1 + x);
    case Op::sin: return cos(x);
    case Op::cos: return -sin(x);
    case Op::tan: return 1 + y * y;
    case Op::asin: return 1 / (sqrt(1 - x) * sqrt(1 + x));
    case Op::acos: return -1 / (sqrt(1 - x) * sqrt(1 + x));
    case Op::atan: return 1 / (1 + x * x);
    case Op::sinh: return cosh(x);
    case Op::cosh: return sinh(x);
    case Op::tanh: return (1 - y) * (1 + y);
    case Op::asinh: return is_complex(x.dtype()) ? 1 / sqrt(1 + x * x) : 1 / hypot(x, 1);
    case Op::acosh: return 1 / (sqrt(x - 1) * sqrt(x + 1));
    case Op::atanh: return 1 / ((1 - x) * (1 + x));
    case Op::erf: return exp(-x * x) * (2 * inv_sqrtpi);
    case Op::erfc: return exp(-x * x) * (-2 * inv_sqrtpi);
    // clang-format on
    default:
      internal_error(cat("no derivative of ", ir::info(op).name));
  }
}

/// The slope of a function of two arguments along one of them.
Value partial_slope(Op op, bool first, const Value& a, const Value& b, const Value& y) {
  switch (op) {
    case Op::pow:
      return first ? b * pow(a, where(b == 0 && a == 0, 0, b - 1)) : y * log(where(a == 0, 1, a));
    case Op::atan2:
      return (first ? b : -a) / hypot(a, b) / hypot(a, b);
    case Op::hypot:
      return (first ? a : b) / where(y == 0, 1, y);
    default:
      return first ? trace::constant(1, y.dtype()) : round((y - a) / b);  // fmod
  }
}

/// An input that does not move adds nothing, even where the slope is infinite, as that of sqrt is at 0.
Value along(const Value& steepness, const Value& step) {
  return where(step == 0 && !isfinite(steepness), 0, steepness) * step;
}

}  // namespace

bool has_derivative(const ir::Inst& inst) {
  const Op op = inst.op;
  return is_inexact(inst.type) && op != Op::floor && op != Op::ceil && op != Op::trunc && op != Op::rint &&
         op != Op::bitcast;
}

bool has_slope_in_result(Op op) {
  return op == Op::sqrt || op == Op::rsqrt || op == Op::cbrt || op == Op::exp || op == Op::exp2 || op == Op::tan ||
         op == Op::tanh;
}

Value derivative(const ir::Inst& inst, const Value& y, const Values& x, const std::array<Tangent, 3>& dx) {
  const Op op = inst.op;
  const auto or_zero = [&](std::size_t i) { return dx[i] ? *dx[i] : trace::constant(0, x[i].dtype()); };
  // The sum of `term(i)` over the operands that move.
  const auto total = [&](const auto& term) {
    Tangent sum;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (dx[i]) sum.emplace(sum ? *sum + term(i) : term(i));
    }
    return *sum;
  };
  switch (op) {
    case Op::add:
      return total([&](std::size_t i) { return *dx[i]; });
    case Op::sub:
      return total([&](std::size_t i) { return i == 0 ? *dx[0] : -*dx[1]; });
    case Op::mul:
    case Op::fma:
      return total([&](std::size_t i) { return i == 2 ? *dx[2] : *dx[i] * x[1 - i]; });
    case Op::div:
      return total([&](std::size_t i) { return i == 0 ? *dx[0] : -y * *dx[1]; }) / x[1];
    case Op::select: {
      const Value chosen = where(x[0], or_zero(1), or_zero(2));
      if (inst.imm == 0) return chosen;
      return where(x[1] == x[2], total([&](std::size_t i) { return 0.5 * *dx[i]; }), chosen);
    }
    case Op::complex:
      return make_complex(or_zero(0), or_zero(1));
    case Op::neg:
    case Op::cast:
    case Op::real:
    case Op::imag:
      return trace::emit(op, y.dtype(), {*dx[0]});
    default:
      if (x.size() == 1) return along(slope(op, x[0], y), *dx[0]);
      return total([&](std::size_t i) { return along(partial_slope(op, i == 0, x[0], x[1], y), *dx[i]); });
  }
}

}  // namespace weft::passes
