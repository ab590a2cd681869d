// Functions that kernels call.
#include <atomic>
#include <weft/control.hpp>

#include "trace/tracer.hpp"

namespace weft {
namespace {

using detail::Tracer;
using ir::Id;
using ir::Op;
using Body = FunctionRef<Values(const Values&)>;

ir::Function define(detail::KernelContext& context, const std::string& name, const std::vector<DType>& parameters,
                    Body body) {
  Tracer tracer(context, name, false);
  Values arguments;
  for (std::size_t i = 0; i < parameters.size(); ++i)
    arguments.push_back(trace::emit(Op::argument, parameters[i], {}, i));
  trace::trace_body(tracer, [&] { return_(body(arguments)); });
  tracer.weak().settle();  // so that the results have their last types
  ir::Inst ret{Op::ret};
  for (const Value& result : tracer.results().value_or(Values())) ret.args.push_back(tracer.id_of(result));
  tracer.add(std::move(ret));
  return tracer.finish(parameters);
}

Values call_function(const std::string& identity, const std::string& name, const Values& arguments, Body body) {
  Tracer& tracer = Tracer::current();
  detail::KernelContext& context = tracer.context();
  std::vector<detail::Term> terms;
  std::optional<DType> strong;
  for (const Value& argument : arguments) {
    terms.push_back(tracer.read(argument));
    const std::optional<DType> type = tracer.operand_type(terms.back()).type;
    if (type) strong = result_type(strong.value_or(*type), *type);
  }
  ir::Inst call{Op::call};
  std::vector<DType> parameters;
  for (const detail::Term& term : terms) {
    const DType own = tracer.type_of(term);
    const bool meets =
        term.state != detail::Term::State::typed && strong && own != boolean && kind_of(*strong) >= kind_of(own);
    parameters.push_back(meets ? *strong : own);
    call.args.push_back(tracer.as(term, parameters.back(), false));
  }

  const auto [entry, is_new] = context.functions.try_emplace({identity, parameters}, ir::no_id);
  if (is_new) {
    try {
      context.kernel.functions.push_back(define(context, name, parameters, body));
    } catch (...) {
      context.functions.erase(entry);
      throw;
    }
    entry->second = static_cast<Id>(context.kernel.functions.size() - 1);
  }
  if (entry->second == ir::no_id) tracer.fail<ValueError>("the function ", quote(name), " calls itself; use a loop");
  call.imm = entry->second;
  const Id called = tracer.add(std::move(call));
  Values results;
  for (const DType type : context.kernel.functions[entry->second].results) {
    results.push_back(tracer.wrap(tracer.add({Op::result, type, {called}, results.size()})));
  }
  return results;
}

}  // namespace

Values trace::call(const std::string& name, const Values& arguments, Body body) {
  return call_function(name, name, arguments, body);
}

struct DeviceFunction::Definition {
  std::string identity;  // two functions may have one name
  std::string name;
  Body body;
};

DeviceFunction::DeviceFunction(std::string name, Body body) {
  static std::atomic<std::uint64_t> count{0};
  if (!body) fail<ValueError>("DeviceFunction ", quote(name), ": the body is empty");
  definition_ = std::make_shared<Definition>(Definition{cat('#', ++count), std::move(name), std::move(body)});
}

Values DeviceFunction::operator()(const Values& arguments) const {
  return call_function(definition_->identity, definition_->name, arguments, definition_->body);
}

}  // namespace weft
