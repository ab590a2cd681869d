#include <algorithm>
#include <map>

#include "passes/math/real.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {
namespace {

using ir::Op;

/// How many uses in one kernel are written out. With more, the function is called, so that the kernel stays small.
constexpr int short_copies = 32, long_copies = 4;

struct Definition {
  Op op;
  int copies;
  Value (*unary)(const math::Format&, const Value&) = nullptr;
  Value (*binary)(const math::Format&, const Value&, const Value&) = nullptr;
};

constexpr std::array definitions{
    Definition{Op::exp, short_copies, math::exp},
    Definition{Op::exp2, short_copies, math::exp2},
    Definition{Op::expm1, short_copies, math::expm1},
    Definition{Op::log, short_copies, math::log},
    Definition{Op::log2, short_copies, math::log2},
    Definition{Op::log10, long_copies, math::log10},
    Definition{Op::log1p, long_copies, math::log1p},
    Definition{Op::sin, short_copies, math::sin},
    Definition{Op::cos, short_copies, math::cos},
    Definition{Op::tan, long_copies, math::tan},
    Definition{Op::asin, long_copies, math::asin},
    Definition{Op::acos, long_copies, math::acos},
    Definition{Op::atan, long_copies, math::atan},
    Definition{Op::sinh, long_copies, math::sinh},
    Definition{Op::cosh, long_copies, math::cosh},
    Definition{Op::tanh, short_copies, math::tanh},
    Definition{Op::asinh, long_copies, math::asinh},
    Definition{Op::acosh, long_copies, math::acosh},
    Definition{Op::atanh, long_copies, math::atanh},
    Definition{Op::pow, long_copies, nullptr, math::pow},
    Definition{Op::cbrt, long_copies, math::cbrt},
    Definition{Op::rsqrt, short_copies, [](const math::Format&, const Value& x) { return 1 / sqrt(x); }},
    Definition{Op::erf, long_copies, math::erf},
    Definition{Op::erfc, long_copies, math::erfc},
    Definition{Op::atan2, long_copies, nullptr, math::atan2},
    Definition{Op::hypot, short_copies, nullptr, math::hypot},
    Definition{Op::fmod, long_copies, nullptr, math::fmod},
};
static_assert(std::ranges::count(ir::op_table, ir::OpClass::math, &ir::OpInfo::op_class) == std::ssize(definitions));

}  // namespace

ir::Kernel lower_math(const ir::Kernel& kernel, const Target& target) {
  const auto is_emulated = [&](DType type) { return type == f64 && !target.f64; };
  const auto goes = [&](const ir::Inst& inst) {
    return ir::class_of(inst.op) == ir::OpClass::math && (!has_math(target, inst.op) || is_emulated(inst.type));
  };
  std::map<std::pair<Op, DType>, int> uses;
  ir::for_each_inst(kernel, [&](const ir::Inst& inst) {
    if (goes(inst)) ++uses[{inst.op, inst.type}];
  });
  if (uses.empty()) return kernel;

  return rewrite(kernel, [&](Rewriter& rewriter, ir::Id id) {
    const ir::Inst& inst = rewriter.source()[id];
    if (!goes(inst)) return false;
    const Definition& definition = *std::ranges::find(definitions, inst.op, &Definition::op);
    const math::Format format(inst.type, target);
    const auto body = [&](const Values& in) -> Values {
      return {definition.unary != nullptr ? definition.unary(format, in[0]) : definition.binary(format, in[0], in[1])};
    };
    Values operands;
    for (const ir::Id arg : inst.args) operands.push_back(rewriter[arg]);
    const bool called = uses[{inst.op, inst.type}] > (is_emulated(inst.type) ? 1 : definition.copies);
    rewriter.set(id, (called ? trace::call(std::string(ir::info(inst.op).name), operands, body) : body(operands))[0]);
    return true;
  });
}

}  // namespace weft::passes
