// The operations that libraries define, with their rules.
#include <algorithm>
#include <weft/detail/operation.hpp>
#include <weft/manipulation.hpp>

#include "graph/primitive.hpp"

namespace weft::detail {
namespace {

struct Defined : array::Definition {
  explicit Defined(Operation given) : operation(std::move(given)) {}

  Operation operation;
};

const Operation& operation_of(const graph::Attributes& attributes) { return attributes.as<Defined>().operation; }

graph::Forms infer(const graph::Call& call) {
  graph::Forms forms;
  for (const Like& each : operation_of(call.attributes).results)
    forms.push_back({each.shape, each.type, &runtime::state_of(each.device)});
  return forms;
}

Arrays run(graph::Call& call) {
  Arrays results = operation_of(call.attributes).run(call.inputs);
  for (Array& result : results) result = array::owned(std::move(result));
  return results;
}

Arrays push(const graph::Forward& forward) {
  const Operation& operation = operation_of(forward.call.attributes);
  if (!operation.push) graph::fail_no_derivative(operation.name);
  return operation.push(forward.call.inputs, forward.outputs, forward.tangents);
}

Arrays pull(const graph::Backward& back) {
  const Operation& operation = operation_of(back.attributes);
  if (!operation.pull) graph::fail_no_derivative(operation.name);
  Arrays cotangents = back.cotangents;
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    if (!back.reached[i]) cotangents[i] = Array();
  }
  return operation.pull(back.inputs, back.outputs, cotangents, back.wanted);
}

Arrays batch(const graph::Batched& batch) {
  const Operation& operation = operation_of(batch.call.attributes);
  if (operation.batch) return operation.batch(batch.inputs, batch.is_batched, batch.size);
  std::vector<Arrays> found(operation.results.size());
  for (std::int64_t position = 0; position < batch.size; ++position) {
    Arrays inputs = batch.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = batch.is_batched[i] ? inputs[i](position) : inputs[i];
    const Arrays results = graph::apply(*batch.call.primitive, batch.call.attributes, std::move(inputs));
    for (std::size_t i = 0; i < results.size(); ++i) found[i].push_back(results[i]);
  }
  Arrays stacked;
  for (const Arrays& each : found) stacked.push_back(stack(each));
  return stacked;
}

const graph::Primitive operation_primitive({.name = "operation",
                                            .infer = infer,
                                            .run = run,
                                            .jvp = push,
                                            .vjp = pull,
                                            .batch = batch,
                                            .traits = {.checks = true}});

}  // namespace

Arrays apply_operation(Operation operation, Arrays inputs) {
  const std::string_view name = operation.name;
  return graph::apply(operation_primitive,
                      {.name = name, .definition = std::make_shared<Defined>(std::move(operation))}, std::move(inputs));
}

bool is_transformed(const Arrays& inputs) {
  return array::is_capturing() || std::ranges::any_of(inputs, array::is_tracked);
}

bool is_differentiated(const Array& x) { return array::is_tracked(x); }

}  // namespace weft::detail
