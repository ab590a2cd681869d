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

std::function<Arrays(Arrays)> as_function(Graph graph) {
  std::vector<bool> written = graph.written();
  return [kept = std::make_shared<const Graph>(std::move(graph)), written = std::move(written)](Arrays given) {
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (written[kept->inputs[i]] || !view_of(given[i]).layout.is_dense()) given[i] = given[i].copy();
    }
    return evaluate(*kept, given);
  };
}

Hash identity(const Graph& graph) {
  std::vector<Bits> words{graph.values.size(), graph.inputs.size(), graph.nodes.size()};
  const auto add_operands = [&](const std::vector<Operand>& operands) {
    words.push_back(operands.size());
    for (const Operand& each : operands) {
      const array::Layout& layout = each.layout;
      words.insert(words.end(),
                   {each.value, static_cast<Bits>(each.type), layout.rank(), static_cast<Bits>(layout.offset)});
      words.insert(words.end(), layout.shape.begin(), layout.shape.end());
      words.insert(words.end(), layout.strides.begin(), layout.strides.end());
    }
  };
  words.insert(words.end(), graph.inputs.begin(), graph.inputs.end());
  for (const Form& form : graph.values) {
    words.insert(words.end(),
                 {form.shape.size(), static_cast<Bits>(form.type), reinterpret_cast<std::uintptr_t>(form.device)});
    words.insert(words.end(), form.shape.begin(), form.shape.end());
  }
  for (const Node& node : graph.nodes) {
    words.insert(words.end(), {reinterpret_cast<std::uintptr_t>(node.primitive), node.first_output});
    node.attributes.identify(words);
    add_operands(node.inputs);
  }
  add_operands(graph.results);
  return hash_bytes(words.data(), words.size() * sizeof(Bits));
}

}  // namespace weft::graph
