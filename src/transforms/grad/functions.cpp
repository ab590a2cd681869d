// `custom_vjp` and `checkpoint`: functions that are one call each, so that they can have derivatives of their own.
#include <algorithm>
#include <weft/detail/operation.hpp>
#include <weft/reduction.hpp>
#include <weft/transforms.hpp>

#include "graph/capture.hpp"
#include "transforms/grad/arguments.hpp"

namespace weft {
namespace {

using array::Arrays;
using array::view_of;

struct Function : array::Definition {
  ArrayFunction forward;
  /// A checkpoint has none.
  CustomPullback backward;
  /// Set if it is a user's, and not a graph. Its results' forms are then not known before it runs.
  bool is_opaque = false;
  graph::Forms results;
  /// Further inputs are what it has captured, and further results what it has written.
  std::size_t own_inputs = 0, own_results = 0;
};

const Function& function_of(const graph::Attributes& attributes) { return attributes.as<Function>(); }

graph::Forms infer(const graph::Call& call) { return function_of(call.attributes).results; }

Arrays expand(const graph::Call& call) { return function_of(call.attributes).forward(call.inputs); }

Arrays as_arguments(const Arrays& inputs) {
  Arrays given;
  for (const Array& input : inputs) {
    array::View view = view_of(input, "custom_vjp");
    view.writable = false;
    view.is_argument = true;
    given.push_back(array::make_array(std::move(view)));
  }
  return given;
}

Arrays run(graph::Call& call) {
  const Function& function = function_of(call.attributes);
  Arrays results;
  if (function.is_opaque) {
    const Arrays given = as_arguments(call.inputs);
    const array::Pause pause(given);
    results = function.forward(given);
    for (const Array& result : results) array::is_tracked(result);  // which refuses one that was captured
  } else {
    results = function.forward(call.inputs);
    eval_together(results);  // pending, they would keep what they were computed from
  }
  for (Array& result : results) result = array::owned(std::move(result));
  return results;
}

Arrays first(const Arrays& arrays, std::size_t count) {
  return {arrays.begin(), arrays.begin() + static_cast<std::ptrdiff_t>(std::min(count, arrays.size()))};
}

Arrays pull_custom(const graph::Backward& back) {
  const Function& function = function_of(back.attributes);
  const std::size_t inputs = function.own_inputs,
                    results = function.is_opaque ? back.outputs.size() : function.own_results;
  if (std::count(back.wanted.begin() + static_cast<std::ptrdiff_t>(inputs), back.wanted.end(), true) > 0) {
    fail<ValueError>(
        "custom_vjp: the function captures an array that a gradient must reach; pass it as an input, and "
        "use what the function is given in its place");
  }
  Arrays gradients =
      function.backward(first(back.inputs, inputs), first(back.outputs, results), first(back.cotangents, results));
  if (gradients.size() != inputs)
    fail<ValueError>("custom_vjp: there are ", inputs, " inputs, but the pullback gave ", gradients.size(),
                     " gradients");
  for (std::size_t i = 0; i < inputs; ++i)
    transforms::check_like(cat("custom_vjp: the gradient for input ", i), gradients[i], back.forms[i]);
  gradients.resize(back.inputs.size());
  return gradients;
}

Arrays pull_checkpoint(const graph::Backward& back) {
  Arrays moving, cotangents = back.cotangents;
  for (std::size_t i = 0; i < back.inputs.size(); ++i) {
    if (back.wanted[i]) moving.push_back(back.inputs[i]);
  }
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    if (!back.reached[i]) cotangents[i] = Array();
  }
  // Each of `some` goes to the place of the next input that is wanted.
  const auto dealt = [&](const Arrays& some, Arrays all) {
    for (std::size_t i = 0, next = 0; i < all.size(); ++i) all[i] = back.wanted[i] ? some[next++] : all[i];
    return all;
  };
  const auto again = [&](const Arrays& given) {
    return function_of(back.attributes).forward(dealt(given, back.inputs));
  };
  const Arrays gradients = vjp(again, moving).second(cotangents);
  eval_together(gradients);
  return dealt(gradients, Arrays(back.inputs.size()));
}

/// The same primitive, on the batched function with the batched pullback.
Arrays batch(const graph::Batched& batch) {
  const Function& single = function_of(batch.call.attributes);
  std::vector<std::optional<int>> axes;
  axes.reserve(batch.is_batched.size());
  for (const bool is_batched : batch.is_batched) axes.push_back(is_batched ? std::optional(0) : std::nullopt);
  const auto made = std::make_shared<Function>();
  made->forward = vmap(single.forward, axes);
  made->own_inputs = single.own_inputs;
  made->own_results = single.is_opaque ? batch.call.results.size() : single.own_results;
  for (const graph::Form& form : batch.call.results)
    made->results.push_back({batch.with_batch(form.shape), form.type, form.device});
  axes.resize(single.own_inputs);
  axes.resize(single.own_inputs + 2 * made->own_results, 0);
  made->backward = [axes, backward = single.backward](const Arrays& inputs, const Arrays& outputs,
                                                      const Arrays& cotangents) {
    std::vector<bool> is_zero;
    const auto each = [&](const Arrays& all) {
      const auto outputs_at = all.begin() + std::ssize(inputs), cotangents_at = outputs_at + std::ssize(outputs);
      Arrays found = backward({all.begin(), outputs_at}, {outputs_at, cotangents_at}, {cotangents_at, all.end()});
      for (const Array& gradient : found) is_zero.push_back(!gradient.has_value());
      std::erase_if(found, [](const Array& gradient) { return !gradient.has_value(); });
      return found;
    };
    Arrays all = inputs, gradients;
    for (const Arrays* more : {&outputs, &cotangents}) all.insert(all.end(), more->begin(), more->end());
    const Arrays found = vmap(each, axes)(all);
    for (std::size_t i = 0, next = 0; i < is_zero.size(); ++i)
      gradients.push_back(is_zero[i] ? Array() : i < axes.size() && axes[i] ? found[next++] : sum(found[next++], 0));
    return gradients;
  };
  return graph::apply(*batch.call.primitive, {.definition = made}, batch.inputs);
}

const graph::Primitive custom_primitive({.name = "custom_vjp",
                                         .infer = infer,
                                         .run = run,
                                         .jvp = graph::transposed,
                                         .vjp = pull_custom,
                                         .batch = batch,
                                         .expand = expand,
                                         .traits = {.checks = true, .is_call = true}});

const graph::Primitive checkpoint_primitive({.name = "checkpoint",
                                             .infer = infer,
                                             .run = run,
                                             .vjp = pull_checkpoint,
                                             .keep = graph::Keep::inputs,
                                             .batch = batch,
                                             .expand = expand,
                                             .traits = {.checks = true, .is_call = true}});

/// Captures `f`, and applies the primitive to its graph. What it writes, it writes to copies, which are assigned after.
Arrays apply_captured(const graph::Primitive& primitive, const ArrayFunction& f, CustomPullback backward,
                      Arrays inputs) {
  graph::Forms forms;
  for (const Array& input : inputs) forms.push_back(graph::Form::of(view_of(input, primitive.name)));
  graph::Captured captured = graph::capture(primitive.name, graph::Purpose::once, f, forms);
  graph::Graph& graph = captured.graph;
  graph::remove_dead_nodes(graph);

  const auto made = std::make_shared<Function>();
  made->backward = std::move(backward);
  made->own_inputs = inputs.size();
  made->own_results = graph.results.size();
  inputs.insert(inputs.end(), captured.arrays.begin(), captured.arrays.end());
  const std::vector<bool> written = graph.written();
  Arrays targets;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!written[graph.inputs[i]]) continue;
    array::check_writable(primitive.name, view_of(inputs[i]));
    targets.push_back(inputs[i]);
    graph.results.push_back({graph.inputs[i], inputs[i].dtype(), array::Layout::row_major(inputs[i].shape())});
  }
  for (const graph::Operand& result : graph.results)
    made->results.push_back({result.layout.shape, result.type, graph.values[result.value].device});
  made->forward = graph::as_function(std::move(graph));

  Arrays results = graph::apply(primitive, {.definition = made}, std::move(inputs));
  for (std::size_t i = 0; i < targets.size(); ++i) targets[i].assign(results[made->own_results + i]);
  results.resize(made->own_results);
  return results;
}

}  // namespace

ArrayFunction custom_vjp(ArrayFunction forward, CustomPullback backward) {
  if (!forward || !backward) fail<ValueError>("custom_vjp: a function is empty");
  return [forward = std::make_shared<const ArrayFunction>(std::move(forward)),
          backward = std::move(backward)](const Arrays& inputs) {
    for (const Array& input : inputs) view_of(input, "custom_vjp");
    if (array::is_capturing() || std::ranges::any_of(inputs, array::is_hidden))
      return apply_captured(
          custom_primitive, [&](const Arrays& given) { return (*forward)(as_arguments(given)); }, backward, inputs);
    const auto made = std::make_shared<Function>();
    made->forward = [forward](const Arrays& given) { return (*forward)(given); };
    made->backward = backward;
    made->is_opaque = true;
    made->own_inputs = inputs.size();
    return graph::apply(custom_primitive, {.definition = made}, inputs);
  };
}

detail::ClosedFunction detail::close_over(std::string_view name, const ArrayFunction& f,
                                          const std::vector<Like>& inputs) {
  graph::Forms forms;
  for (const Like& each : inputs) forms.push_back({each.shape, each.type, &runtime::state_of(each.device)});
  graph::Captured captured = graph::capture(name, graph::Purpose::once, f, forms);
  graph::remove_dead_nodes(captured.graph);
  const Hash identity = graph::identity(captured.graph);
  return {graph::as_function(std::move(captured.graph)), std::move(captured.arrays), {identity.low, identity.high}};
}

ArrayFunction checkpoint(ArrayFunction f) {
  if (!f) fail<ValueError>("checkpoint: the function is empty");
  return [f = std::move(f)](const Arrays& inputs) { return apply_captured(checkpoint_primitive, f, {}, inputs); };
}

}  // namespace weft
