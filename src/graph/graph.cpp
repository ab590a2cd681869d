#include "graph/graph.hpp"

#include <weft/profile.hpp>

#include "base/text.hpp"

namespace weft::graph {

std::vector<bool> Graph::written() const {
  std::vector<bool> found(values.size());
  for (const Node& node : nodes) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.writes(i)) found[node.inputs[i].value] = true;
    }
  }
  return found;
}

std::vector<std::size_t> Graph::lifetimes() const {
  std::vector<std::size_t> ends(values.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (std::size_t k = 0; k < nodes[i].output_count; ++k) ends[nodes[i].first_output + k] = i + 1;
    for (const Operand& input : nodes[i].inputs) {
      if (input.has_value()) ends[input.value] = i + 1;
    }
  }
  for (const Operand& result : results) ends[result.value] = nodes.size() + 1;
  return ends;
}

bool Graph::is_whole(const Operand& operand) const {
  return operand.has_value() && operand.type == values[operand.value].type && operand.layout.offset == 0 &&
         operand.layout.size() == element_count(values[operand.value].shape) && operand.layout.is_dense();
}

Array view_in(const Array& value, const Operand& operand) {
  const array::View& view = view_of(value);
  const std::int64_t start = view.layout.offset * itemsize(view.type);
  if (start % itemsize(operand.type) != 0) {
    fail<ShapeError>("reinterpret: ", view.type, " cannot be seen as ", operand.type,
                     ": the new elements would not be aligned; copy() it");
  }
  array::Layout layout = operand.layout;
  layout.offset += start / itemsize(operand.type);
  return array::make_array({view.storage, std::move(layout), operand.type, view.writable, view.is_argument});
}

Call call_of(const Graph& graph, const Node& node, const Arrays& values) {
  const auto first = graph.values.begin() + static_cast<std::ptrdiff_t>(node.first_output);
  Call call{node.primitive, node.attributes, {}, {first, first + static_cast<std::ptrdiff_t>(node.output_count)}};
  call.inputs.reserve(node.inputs.size());
  for (const Operand& input : node.inputs) {
    call.inputs.push_back(input.has_value()                ? view_in(values[input.value], input)
                          : input.value == Operand::number ? Array()
                                                           : array::positions(*node.attributes.device, input.layout));
  }
  return call;
}

void run_node(const Node& node, Call& call, Arrays& values) {
  Arrays outputs = dispatch(call);
  call.inputs.clear();
  for (std::size_t k = 0; k < outputs.size(); ++k)
    values[node.first_output + k] =
        node.primitive->traits.has_effect ? std::move(outputs[k]) : array::owned(std::move(outputs[k]));
}

Arrays evaluate(const Graph& graph, const Arrays& inputs) {
  const std::vector<std::size_t> lifetimes = graph.lifetimes();
  Arrays values(graph.values.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const ProfileRegion region(node.region);
    Call call = call_of(graph, node, values);
    for (const Operand& input : node.inputs) {
      if (input.has_value() && lifetimes[input.value] == i + 1) values[input.value] = Array();
    }
    run_node(node, call, values);
    for (ValueId value = node.first_output; value < node.first_output + node.output_count; ++value) {
      if (lifetimes[value] == i + 1) values[value] = Array();
    }
  }
  Arrays results;
  results.reserve(graph.results.size());
  for (const Operand& result : graph.results) results.push_back(view_in(values[result.value], result));
  return results;
}

}  // namespace weft::graph
