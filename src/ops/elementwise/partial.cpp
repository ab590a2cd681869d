#include "ops/elementwise/partial.hpp"

#include <algorithm>
#include <weft/jvp.hpp>

#include "base/float_mode.hpp"
#include "base/lru_cache.hpp"
#include "base/settings.hpp"
#include "base/types.hpp"
#include "passes/derivatives.hpp"
#include "passes/passes.hpp"
#include "trace/trace.hpp"

namespace weft::ops {
namespace {

using array::Formula;

struct Derived : array::Definition {
  Derived(const Formula& formula, std::span<const DType> operands, DType result_type, std::size_t operand)
      : primal(formula),
        primal_definition(formula.definition()),
        types(operands.begin(), operands.end()),
        result(result_type),
        index(operand),
        partial{Partial::Form::formula,
                {nullptr, static_cast<const Definition*>(this), std::max(formula.cost, Formula::Cost::small), true},
                {}} {}

  Formula primal;
  std::shared_ptr<const Definition> primal_definition;
  std::vector<DType> types;
  DType result;
  std::size_t index;
  Partial partial;
  /// Its slope depends on numbers that may be infinite or NaN.
  bool may_blow_up = false;
  /// The whole formula, if its partial `uses_result`.
  ir::Inst function;
};

const Derived& derived_of(const void* context) {
  return static_cast<const Derived&>(*static_cast<const array::Definition*>(context));
}

Value gradient_by_result(const void* context, const Values& in, DType /*type*/) {
  return zero_if_unreached(in[0], passes::derivative(derived_of(context).function, in[1], {in[1]}, {in[0]}));
}

/// The slope of `tanh`, say, is cheap given its result, which the next operation often keeps anyway. A result of 16
/// bits is too coarse for that.
bool takes_slope_from_result(Derived& derived) {
  const DType type = derived.result;
  if (derived.types != std::vector{type} || (type != f32 && type != f64)) return false;
  const auto body = [&] {
    const Value y = derived.primal({trace::emit(ir::Op::number, type, {}, 0)}, type);
    trace::Memory::buffer(0, type).store(trace::constant(0, i32), y);
  };
  const ir::Function code = trace::trace_kernel("formula", body).kernel.main;
  const ir::Inst& last = code[code.body.back().args[1]];
  if (!passes::has_slope_in_result(last.op) || last.type != type || code[last.args[0]].op != ir::Op::number)
    return false;
  derived.function = last;
  derived.partial.formula.expression = gradient_by_result;
  derived.partial.formula.cost = Formula::Cost::small;
  return derived.partial.uses_result = true;
}

Value gradient(const void* context, const Values& in, DType /*type*/) {
  const Derived& derived = derived_of(context);
  const std::vector<std::size_t>& uses = derived.partial.uses;
  const auto operand = [&](std::size_t i) {
    const auto found = std::ranges::find(uses, i);
    return found == uses.end() ? trace::constant(0, derived.types[i])
                               : in[static_cast<std::size_t>(found - uses.begin()) + 1];
  };
  const auto of_one_operand = [&](const Values& x) {
    Values all;
    for (std::size_t i = 0; i < derived.types.size(); ++i) all.push_back(i == derived.index ? x[0] : operand(i));
    return Values{derived.primal(all, derived.result)};
  };
  const DType type = derived.types[derived.index];
  const auto along = [&](const Value& direction) {
    return Value(jvp(of_one_operand, {operand(derived.index)}, {direction}).second[0]);
  };
  const Value& g = in[0];
  const auto guarded = [&](const Value& x) { return derived.may_blow_up ? zero_if_unreached(g, x) : x; };
  if (!is_complex(type) && !is_complex(derived.result)) return guarded(along(g)).astype(type);
  const auto part = [&](Scalar direction) {
    const Value slope = along(trace::constant(direction, type));
    const Value dot = is_complex(derived.result) ? real(g) * real(slope) + imag(g) * imag(slope) : g * slope;
    return guarded(dot).astype(real_type(type));
  };
  return is_complex(type) ? make_complex(part(1), part(std::complex(0.0, 1.0))) : part(1);
}

/// Traces the gradient with every operand at hand, to see which are left in it.
void find_uses(Derived& derived) {
  constexpr std::uint64_t pitch = 32;
  Partial& partial = derived.partial;
  for (std::size_t i = 0; i < derived.types.size(); ++i) partial.uses.push_back(i);
  const DType type = derived.types[derived.index];
  const auto body = [&] {
    Values in{trace::emit(ir::Op::number, derived.result, {}, pitch)};
    for (const DType each : derived.types) in.push_back(trace::emit(ir::Op::number, each, {}, pitch * (in.size() + 1)));
    trace::Memory::buffer(0, type).store(trace::constant(0, i32), partial.formula(in, type));
  };
  using namespace passes;
  const ir::Function code =
      simplify(inline_functions(differentiate(simplify(trace::trace_kernel("gradient", body).kernel)))).main;
  const auto reads = [&](std::size_t position) {
    return std::ranges::any_of(code.body, [&](const ir::Inst& inst) {
      return inst.op == ir::Op::number && inst.imm == pitch * (position + 1);
    });
  };
  std::erase_if(partial.uses, [&](std::size_t i) { return !reads(i + 1); });
  derived.may_blow_up = std::ranges::any_of(partial.uses, [&](std::size_t i) { return is_inexact(derived.types[i]); });
  const ir::Inst& stored = code[code.body.back().args[1]];
  if (!reads(0)) partial.form = Partial::Form::zero;
  if (stored.op == ir::Op::number && stored.imm == pitch) partial.form = Partial::Form::cotangent;
}

}  // namespace

Value zero_if_unreached(const Value& cotangent, const Value& gradient) {
  return where(cotangent == 0 && isnan(gradient), 0, gradient);
}

std::shared_ptr<const Partial> partial(const Formula& formula, std::span<const DType> types, DType result,
                                       std::size_t index) {
  static const auto* const zero = new Partial{Partial::Form::zero, array::identity, {}};
  if (!is_inexact(result) || !is_inexact(types[index]) || formula.context == &array::constant_marker)
    return {std::shared_ptr<void>(), zero};

  SmallVector<Bits, 8> words{reinterpret_cast<std::uintptr_t>(formula.expression), formula.identity(),
                             static_cast<Bits>(result), index};
  for (const DType type : types) words.push_back(static_cast<Bits>(type));
  static auto* const known = new SharedCache<Partial>(settings().cache_kernels);
  return known->get(hash_bytes(words.data(), words.size() * sizeof(Bits)), [&] {
    const auto made = std::make_shared<Derived>(formula, types, result, index);
    made->partial.formula.expression = gradient;
    const DefaultFloatMode mode;  // in which constants are folded
    if (!takes_slope_from_result(*made)) find_uses(*made);
    return std::shared_ptr<const Partial>(made, &made->partial);
  });
}

}  // namespace weft::ops
