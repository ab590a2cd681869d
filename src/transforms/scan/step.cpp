#include "transforms/scan/step.hpp"

#include <algorithm>

#include "base/types.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/index/join.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/reduce/reduce.hpp"

namespace weft::transforms::fused {
namespace {

/// A larger step would take longer to compile than to run call by call.
constexpr std::size_t most_nodes = 1000;

graph::Operand operand_at(const graph::Graph& graph, const Origin& origin) {
  graph::Operand operand =
      (origin.node < graph.nodes.size() ? graph.nodes[origin.node].inputs : graph.results)[origin.input];
  if (origin.is_transposed) {
    std::swap(operand.layout.shape[-1], operand.layout.shape[-2]);
    std::swap(operand.layout.strides[-1], operand.layout.strides[-2]);
  }
  return operand;
}

class Translation {
 public:
  explicit Translation(const graph::Captured& captured)
      : captured_(captured), graph_(captured.graph), nodes_(graph_.values.size()) {}

  std::optional<Step> run(std::size_t carries) && {
    step_.carries = carries;
    const std::size_t parameters = graph_.inputs.size() - captured_.arrays.size();
    device_ = graph_.values[graph_.inputs[parameters - 1]].device;
    for (std::size_t i = 0; i < parameters; ++i)
      add_node(i < carries ? Node::Form::carry : Node::Form::input, graph_.inputs[i]);
    for (; at_ < graph_.nodes.size() && suits_; ++at_) add(graph_.nodes[at_]);
    for (std::size_t i = 0; i < graph_.results.size() && suits_; ++i) add_array(i, graph_.results[i].type);
    return suits_ ? std::optional(std::move(step_)) : std::nullopt;
  }

 private:
  void require(bool condition) { suits_ = suits_ && condition; }

  bool is_constant(const graph::Operand& operand) const { return !nodes_[operand.value]; }

  /// One of the present node's inputs.
  void add_array(std::size_t input, DType type, bool is_transposed = false) {
    const Origin origin{at_, input, is_transposed};
    graph::Operand operand = operand_at(graph_, origin);
    require(operand.has_value() && graph_.values[operand.value].device == device_ && operand.layout.size() > 0);
    if (!suits_) return;
    if (is_constant(operand)) {
      step_.uses.push_back({Use::Of::constant, type, operand.type, step_.constants.size(), std::move(operand.layout)});
      step_.constants.push_back(origin);
    } else {
      require(operand.type == graph_.values[operand.value].type);
      step_.uses.push_back({Use::Of::node, type, operand.type, *nodes_[operand.value], std::move(operand.layout)});
    }
  }

  /// A formula's operand.
  void add_use(const graph::Node& node, std::size_t input) {
    const DType type = node.attributes.terms[input].type;
    if (node.inputs[input].value != graph::Operand::number) return add_array(input, type);
    step_.uses.push_back({Use::Of::number, type, type, step_.numbers.size()});
    step_.numbers.push_back({at_, input});
  }

  /// Its operands are the uses since the last node.
  Use add_node(Node::Form form, DType type, const Shape& shape, const array::Formula& formula) {
    const std::size_t first = std::exchange(step_.first_result, step_.uses.size());
    const bool is_carried =
        form == Node::Form::carry || std::ranges::any_of(std::span(step_.uses).subspan(first), [&](const Use& use) {
          return use.of == Use::Of::node && step_.nodes[use.index].is_carried;
        });
    if (formula.is_defined) step_.definitions.push_back(formula.definition());
    step_.nodes.push_back({form, type, shape, first, step_.uses.size() - first, formula, is_carried});
    return {Use::Of::node, type, type, step_.nodes.size() - 1, array::Layout::row_major(shape)};
  }

  void add_node(Node::Form form, graph::ValueId value, const array::Formula& formula = array::identity) {
    const graph::Form& result = graph_.values[value];
    require(result.device == device_ && element_count(result.shape) > 0 && step_.nodes.size() < most_nodes);
    if (suits_) nodes_[value] = add_node(form, result.type, result.shape, formula).index;
  }

  void add_reduction(const graph::Node& node) {
    const array::Reducer& reducer = *node.attributes.reducer;
    const DType type = node.attributes.terms[1].type;
    const Shape &operand = node.inputs[0].layout.shape, &shape = graph_.values[node.first_output].shape;
    require(is_float(type) && 2 * node.attributes.numbers[0] == std::int64_t{1} << operand.size());
    if (&reducer == &ops::max_reducer) {
      add_use(node, 0);
      return add_node(Node::Form::largest, node.first_output);
    }
    require(reducer.combine == ops::add_totals);
    // A sum for each of the reducer's parts is left as the next node's first operands.
    std::vector<Use> sums;
    for (const array::Formula& part : reducer.parts) {
      add_use(node, 0);
      if (!suits_) return;
      step_.uses.push_back(add_node(Node::Form::formula, type, operand, part));
      sums.push_back(add_node(Node::Form::sum, type, shape, array::identity));
    }
    step_.uses.insert(step_.uses.end(), sums.begin(), sums.end());
    if (sums.empty()) add_use(node, 0);
    for (std::size_t i = 2; i < node.inputs.size(); ++i) add_use(node, i);
    add_node(sums.empty() ? Node::Form::sum : Node::Form::formula, node.first_output, node.attributes.formula);
  }

  void add_product(const graph::Node& node) {
    // A matrix times a column is the column times its transpose.
    const bool turns = is_constant(node.inputs[0]) && node.inputs[0].layout.rank() >= 2;
    const std::size_t left = turns ? 1 : 0, right = 1 - left;
    const bool turns_left = turns && node.inputs[left].layout.rank() >= 2;
    const Shape a = operand_at(graph_, {at_, left, turns_left}).layout.shape;
    const Shape b = operand_at(graph_, {at_, right, turns}).layout.shape;
    const bool has_rows =
        a.size() > 2 && a.size() == b.size() && a[-2] == 1 && std::equal(a.begin(), a.end() - 2, b.begin());
    const DType type = graph_.values[node.first_output].type;
    require(is_float(type) && node.inputs[right].type == type && is_constant(node.inputs[right]) &&
            (has_rows || (b.size() == 2 && !turns_left)));
    add_array(left, type, turns_left);
    add_array(right, type, turns);
    add_node(has_rows ? Node::Form::row_product : Node::Form::product, node.first_output);
  }

  void add(const graph::Node& node) {
    if (node.primitive == &ops::elementwise_primitive) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) add_use(node, i);
      add_node(Node::Form::formula, node.first_output, node.attributes.formula);
    } else if (node.primitive == &ops::reduce_primitive) {
      add_reduction(node);
    } else if (node.primitive == &ops::matmul_primitive) {
      add_product(node);
    } else if (node.primitive == &ops::concat_primitive) {
      const graph::Form& whole = graph_.values[node.first_output];
      require(node.attributes.axis() + 1 == std::ssize(whole.shape));
      for (std::size_t i = 0; i < node.inputs.size(); ++i) add_array(i, whole.type);
      add_node(Node::Form::join, node.first_output);
    } else {
      suits_ = false;
    }
  }

  const graph::Captured& captured_;
  const graph::Graph& graph_;
  /// For each of the graph's values that is no constant.
  std::vector<std::optional<std::size_t>> nodes_;
  std::size_t at_ = 0;  // the graph's node that is being translated
  const runtime::DeviceState* device_ = nullptr;
  Step step_;
  bool suits_ = true;
};

}  // namespace

Arrays Step::constants_in(const graph::Captured& captured) const {
  const graph::Graph& graph = captured.graph;
  Arrays found;
  found.reserve(constants.size());
  for (const Origin& origin : constants) {
    const graph::Operand operand = operand_at(graph, origin);
    const auto from_end = graph.inputs.end() - std::ranges::find(graph.inputs, operand.value);
    found.push_back(graph::view_in(*(captured.arrays.end() - from_end), operand));
  }
  return found;
}

std::vector<Number> Step::numbers_in(const graph::Graph& graph) const {
  std::vector<Number> found;
  found.reserve(numbers.size());
  for (const Origin& origin : numbers) found.push_back(graph.nodes[origin.node].attributes.terms[origin.input].number);
  return found;
}

void describe(const graph::Captured& captured, std::size_t carries, Key& key) {
  const graph::Graph& graph = captured.graph;
  const std::size_t parameters = graph.inputs.size() - captured.arrays.size();
  const auto address = [](const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  const auto add_operand = [&](const graph::Operand& operand) {
    const bool is_constant = std::binary_search(graph.inputs.begin() + static_cast<std::ptrdiff_t>(parameters),
                                                graph.inputs.end(), operand.value);
    key.add(operand.value);
    key.add(operand.type, operand.layout.rank(), is_constant);
    key.add(operand.layout.shape);
    if (is_constant) return key.add(address(graph.values[operand.value].device));
    key.add(operand.layout.offset);
    key.add(operand.layout.strides);
  };
  const auto add_value = [&](graph::ValueId value) {
    const graph::Form& form = graph.values[value];
    key.add(form.type, form.shape.size());
    key.add(form.shape);
    key.add(address(form.device));
  };
  key.add(Shape{carries, parameters, graph.nodes.size(), graph.results.size()});
  for (std::size_t i = 0; i < parameters; ++i) add_value(graph.inputs[i]);
  for (const graph::Node& node : graph.nodes) {
    const graph::Attributes& attributes = node.attributes;
    key.add(address(node.primitive));
    key.add(node.inputs.size() << 8 | attributes.numbers.size());
    key.add(attributes.numbers);
    key.add(attributes.formula);
    key.add(attributes.reducer != nullptr ? attributes.reducer->identity() : 0);
    for (const graph::Attributes::Term& term : attributes.terms) key.add(term.type);
    for (const graph::Operand& input : node.inputs) add_operand(input);
    for (std::size_t k = 0; k < node.output_count; ++k) add_value(node.first_output + k);
  }
  for (const graph::Operand& result : graph.results) add_operand(result);
}

std::optional<Step> step_of(const graph::Captured& captured, std::size_t carries) {
  return Translation(captured).run(carries);
}

}  // namespace weft::transforms::fused
