#include "transforms/compile/host_call.hpp"

#include <algorithm>
#include <weft/transforms.hpp>

#include "base/text.hpp"

namespace weft {
namespace {

using array::Arrays;

struct HostCall : array::Definition {
  HostCall(ArrayFunction function, graph::Forms forms) : f(std::move(function)), results(std::move(forms)) {}

  ArrayFunction f;
  graph::Forms results;
};

Arrays run(graph::Call& call) {
  Arrays results = call.attributes.as<HostCall>().f(call.inputs);
  const auto fits = [](const Array& result, const graph::Form& form) {
    const array::View& view = array::view_of(result, "compile");
    return view.shape() == form.shape && view.type == form.type && &view.device() == form.device;
  };
  if (!std::ranges::equal(results, call.results, fits))
    fail<ValueError>("compile: a call on the host gave arrays of other shapes, types or devices than at first");
  for (Array& result : results) {
    const array::Layout& layout = array::view_of(result).layout;
    if (layout.offset != 0 || !layout.is_dense()) result = result.copy();
  }
  return results;
}

/// Its number is the turn.
const graph::Primitive host_call_primitive({
    .name = "host_call",
    .infer = [](const graph::Call& call) { return call.attributes.as<HostCall>().results; },
    .run = run,
    .traits = {.has_effect = true},
});

bool has_turn(const graph::Node& node, detail::Turn turn) {
  return node.primitive == &host_call_primitive && static_cast<detail::Turn>(node.attributes.numbers[0]) == turn;
}

}  // namespace

void transforms::move_host_calls(graph::Graph& graph) {
  std::vector<graph::Node>& nodes = graph.nodes;
  const auto is_call = [](const graph::Node& node) { return node.primitive == &host_call_primitive; };
  for (auto node = nodes.end(); node != nodes.begin();) {
    if (has_turn(*--node, detail::Turn::late))
      std::rotate(node, node + 1, std::find_if(node + 1, nodes.end(), is_call));
  }
  for (auto node = nodes.begin(); node != nodes.end(); ++node) {
    if (has_turn(*node, detail::Turn::early))
      std::rotate(std::find_if(std::make_reverse_iterator(node), nodes.rend(), is_call).base(), node, node + 1);
  }
}

std::uint64_t detail::current_capture() { return array::is_capturing() ? array::capture()->start() : 0; }

Arrays detail::call_at_each_replay(ArrayFunction f, const Arrays& inputs, const Arrays& like, Turn turn) {
  graph::Forms forms;
  for (const Array& each : like) forms.push_back(graph::Form::of(array::view_of(each)));
  return graph::apply(host_call_primitive,
                      {.numbers = {static_cast<std::int64_t>(turn)},
                       .definition = std::make_shared<HostCall>(std::move(f), std::move(forms))},
                      inputs);
}

}  // namespace weft
