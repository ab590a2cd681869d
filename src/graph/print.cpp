// Graphs for people to read.
#include "base/bits.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "graph/graph.hpp"

namespace weft::graph {
namespace {

/// Numbers the values in the order in which they are made.
class Names {
 public:
  explicit Names(const Graph& graph) : graph_(graph), numbers_(graph.values.size()) {
    std::size_t count = 0;
    for (const ValueId input : graph.inputs) numbers_[input] = count++;
    for (const Node& node : graph.nodes) {
      for (std::size_t k = 0; k < node.output_count; ++k) numbers_[node.first_output + k] = count++;
    }
  }

  std::string value(ValueId id) const { return cat('v', numbers_[id]); }
  std::string declared(ValueId id) const {
    return cat(value(id), ": ", graph_.values[id].type, graph_.values[id].shape);
  }

  std::string operand(const Operand& operand) const {
    std::string name = operand.has_value() ? value(operand.value) : "positions";
    const array::Layout& layout = operand.layout;
    if (graph_.is_whole(operand) && layout.shape == graph_.values[operand.value].shape) return name;
    return cat(name, " as ", operand.type, layout.shape, layout.is_dense() ? "" : cat(" by ", layout.strides),
               layout.offset == 0 ? "" : cat(" from ", layout.offset));
  }

  std::string call(const Node& node) const {
    const Attributes& attributes = node.attributes;
    std::string text = cat(attributes.name.empty() ? node.primitive->name : attributes.name, '(');
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      text += cat(i == 0 ? "" : ", ", node.inputs[i].value != Operand::number ? operand(node.inputs[i])
                                      : i < attributes.terms.size()           ? number(attributes.terms[i])
                                                                              : "unused");
    }
    return text + ')';
  }

  std::string results(const Node& node) const {
    std::string text;
    for (std::size_t k = 0; k < node.output_count; ++k)
      text += cat(k == 0 ? "" : ", ", declared(node.first_output + k));
    return text;
  }

 private:
  static std::string number(const Attributes::Term& term) {
    const auto part = [&](std::size_t i) { return decode_float(term.number[i], real_type(term.type)); };
    if (is_inexact(term.type)) return is_complex(term.type) ? cat('(', part(0), ", ", part(1), ')') : cat(part(0));
    const int spare = 64 - 8 * itemsize(term.type);
    return is_signed(term.type) ? cat(static_cast<std::int64_t>(term.number[0] << spare) >> spare)
                                : cat(term.number[0]);
  }

  const Graph& graph_;
  std::vector<std::size_t> numbers_;
};

}  // namespace

std::string to_text(const Graph& graph) {
  const Names names(graph);
  std::string text;
  for (const ValueId input : graph.inputs) text += cat("input ", names.declared(input), '\n');
  for (const Node& node : graph.nodes)
    text += cat(names.results(node), node.output_count > 0 ? " = " : "", names.call(node), '\n');
  for (const Operand& result : graph.results) text += cat("result ", names.operand(result), '\n');
  return text;
}

// No label holds a user's text, so none needs escapes.
std::string to_graphviz(const Graph& graph) {
  const Names names(graph);
  std::string text = "digraph {\n  node [shape=box];\n";
  std::vector<std::string> makers(graph.values.size());  // the last to make or write each
  const auto add = [&](const std::string& id, const std::string& label, std::string_view style) {
    text += cat("  ", id, " [label=\"", label, '"', style, "];\n");
  };
  for (const ValueId input : graph.inputs)
    add(makers[input] = names.value(input), names.declared(input), ", shape=ellipse");
  for (const Node& node : graph.nodes) {
    const std::string id = cat('n', &node - graph.nodes.data());
    add(id, cat(names.call(node), node.output_count > 0 ? "\\n" : "", names.results(node)), "");
    for (const Operand& input : node.inputs)
      text += input.has_value() ? cat("  ", makers[input.value], " -> ", id, ";\n") : "";
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.writes(i)) makers[node.inputs[i].value] = id;
    }
    for (std::size_t k = 0; k < node.output_count; ++k) makers[node.first_output + k] = id;
  }
  for (const Operand& result : graph.results) {
    const auto number = &result - graph.results.data();
    add(cat('r', number), cat("result ", number), ", shape=ellipse");
    text += cat("  ", makers[result.value], " -> r", number, ";\n");
  }
  return text + "}\n";
}

}  // namespace weft::graph
