// A derivative is only marked here. passes::differentiate writes it, once every weak variable has its type.
#include <weft/detail/recorded.hpp>
#include <weft/jvp.hpp>

#include "trace/tracer.hpp"

namespace weft {
namespace {

using detail::Term;
using detail::Tracer;

/// The floating type that the typed ones among the values meet in.
std::optional<DType> floating_type(Tracer& tracer, const Values& values) {
  std::optional<DType> common;
  for (const Value& value : values) {
    const std::optional<DType> type = tracer.operand_type(tracer.read(value)).type;
    if (type && is_inexact(*type)) common = result_type(common.value_or(*type), *type);
  }
  return common;
}

Value with_type(Tracer& tracer, const Value& value, DType for_weak) {
  const Term term = tracer.read(value);
  if (term.state == Term::State::typed) return tracer.wrap(term);
  return tracer.wrap(tracer.as(term, promote_with_weak(for_weak, tracer.operand_type(term).kind, i32), false));
}

}  // namespace

std::pair<Values, Values> jvp(const std::function<Values(const Values&)>& f, const Values& x, const Values& direction) {
  Tracer& tracer = Tracer::current();
  if (!f) tracer.fail<ValueError>("jvp: the function is empty");
  if (x.size() != direction.size()) {
    tracer.fail<ShapeError>("jvp: there are ", x.size(), " inputs, but the direction has ", direction.size(),
                            " entries");
  }
  const DType common =
      floating_type(tracer, x).value_or(floating_type(tracer, direction).value_or(tracer.by_default(f32)));
  const std::uint64_t number = tracer.context().derivatives++;

  Values inputs;
  inputs.reserve(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    const Value input = with_type(tracer, x[i], common);
    const DType type = input.dtype();
    inputs.push_back(is_inexact(type) ? trace::emit(ir::Op::seed, type, {input, direction[i].astype(type)}, number)
                                      : input);
  }
  std::pair<Values, Values> out;
  for (const Value& result : f(inputs)) {
    const Value& y = out.first.emplace_back(with_type(tracer, result, common));
    out.second.push_back(trace::emit(ir::Op::tangent, y.dtype(), {y}, number));
  }
  return out;
}

std::pair<Values, Values> vjp(const std::function<Values(const Values&)>& f, const Values& x, const Values& cotangent) {
  Tracer& tracer = Tracer::current();
  tracer.require_kernel("vjp");
  if (!f) tracer.fail<ValueError>("vjp: the function is empty");
  const DType common =
      floating_type(tracer, x).value_or(floating_type(tracer, cotangent).value_or(tracer.by_default(f32)));
  const std::uint32_t block = tracer.scope();
  ir::Inst pull{ir::Op::pull, boolean, {}, x.size()};
  Values inputs;
  inputs.reserve(x.size());
  for (const Value& each : x) {
    const Value input = with_type(tracer, each, common);
    pull.args.push_back(tracer.id_of(inputs.emplace_back(trace::emit(ir::Op::track, input.dtype(), {input}))));
  }
  const Values results = f(inputs);
  if (tracer.scope() != block)
    tracer.fail<ValueError>("vjp: the function may not break_, continue_ or return_ out of itself");
  if (results.size() != cotangent.size()) {
    tracer.fail<ShapeError>("vjp: there are ", results.size(), " results, but the cotangent has ", cotangent.size(),
                            " entries");
  }
  std::pair<Values, Values> out;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Value& y = out.first.emplace_back(with_type(tracer, results[i], common));
    pull.args.push_back(tracer.id_of(y));
    pull.args.push_back(tracer.as(cotangent[i], y.dtype()));
  }
  const ir::Id pulled = tracer.add(std::move(pull));
  for (std::size_t i = 0; i < x.size(); ++i)
    out.second.push_back(tracer.wrap(tracer.add({ir::Op::gradient, inputs[i].dtype(), {pulled}, i})));
  return out;
}

detail::Tangents::Tangents(Reach reach)
    : number_(Tracer::current().context().derivatives++ | (reach == Reach::kernel ? ir::whole_function : 0)) {}

Value detail::Tangents::with(const Value& x, const Value& tangent) const {
  return trace::emit(ir::Op::seed, x.dtype(), {x, tangent.astype(x.dtype())}, number_);
}

Value detail::Tangents::of(const Value& x) const { return trace::emit(ir::Op::tangent, x.dtype(), {x}, number_); }

}  // namespace weft
