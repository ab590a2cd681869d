#include "transforms/scan/step.hpp"

#include <algorithm>

#include "base/types.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/index/join.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/reduce/reduce.hpp"

namespace weft::transforms::fused {
namespace {

using array::view_of;

/// A larger step would take longer to compile than to run call by call.
constexpr std::size_t most_nodes = 1000;

class Translation {
 public:
  explicit Translation(const graph::Captured& captured)
      : captured_(captured), graph_(captured.graph), nodes_(graph_.values.size()), constants_(graph_.values.size()) {}

  std::optional<Step> run(std::size_t carries) && {
    step_.nodes.reserve(graph_.values.size());
    step_.uses.reserve(4 * graph_.values.size());
    step_.carries = carries;
    const std::size_t parameters = graph_.inputs.size() - captured_.arrays.size();
    device_ = graph_.values[graph_.inputs[parameters - 1]].device;
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
      if (i < parameters) add_node(i < carries ? Node::Form::carry : Node::Form::input, graph_.inputs[i]);
      if (i >= parameters) constants_[graph_.inputs[i]] = &captured_.arrays[i - parameters];
    }
    for (auto node = graph_.nodes.begin(); node != graph_.nodes.end() && suits_; ++node) add(*node);
    for (const graph::Operand& result : graph_.results) add_use(result, result.type);
    return suits_ ? std::optional(std::move(step_)) : std::nullopt;
  }

 private:
  void require(bool condition) { suits_ = suits_ && condition; }

  void add_use(const graph::Operand& operand, DType type) {
    require(operand.has_value() && graph_.values[operand.value].device == device_ && operand.layout.size() > 0);
    if (!suits_) return;
    if (const Array* const whole = constants_[operand.value]) {
      step_.uses.push_back({Use::Of::constant, type, step_.constants.size()});
      step_.constants.push_back(graph::view_in(*whole, operand));
    } else {
      require(operand.type == graph_.values[operand.value].type);
      step_.uses.push_back({Use::Of::node, type, nodes_[operand.value], operand.layout});
    }
  }

  /// A formula's operand.
  void add_use(const graph::Node& node, std::size_t input) {
    const graph::Attributes::Term& term = node.attributes.terms[input];
    if (node.inputs[input].value != graph::Operand::number) return add_use(node.inputs[input], term.type);
    step_.uses.push_back({Use::Of::number, term.type, step_.numbers.size()});
    step_.numbers.push_back(term.number);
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
    return {Use::Of::node, type, step_.nodes.size() - 1, array::Layout::row_major(shape)};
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
    require(reducer.combine == ops::add_totals && is_float(type) &&
            2 * node.attributes.numbers[0] == std::int64_t{1} << operand.size());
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
    graph::Operand a = node.inputs[0], b = node.inputs[1];
    if (b.layout.rank() == 1 && a.layout.rank() == 2) {  // a matrix times a vector is the vector times its transpose
      std::swap(a, b);
      std::swap(b.layout.shape[0], b.layout.shape[1]);
      std::swap(b.layout.strides[0], b.layout.strides[1]);
    }
    const DType type = graph_.values[node.first_output].type;
    require(is_float(type) && b.type == type && b.layout.rank() == 2 && constants_[b.value] != nullptr);
    add_use(a, type);
    add_use(b, type);
    add_node(Node::Form::product, node.first_output);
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
      for (const graph::Operand& part : node.inputs) add_use(part, whole.type);
      add_node(Node::Form::join, node.first_output);
    } else {
      suits_ = false;
    }
  }

  const graph::Captured& captured_;
  const graph::Graph& graph_;
  // For each of the graph's values, one or the other.
  std::vector<std::size_t> nodes_;
  std::vector<const Array*> constants_;
  const runtime::DeviceState* device_ = nullptr;
  Step step_;
  bool suits_ = true;
};

}  // namespace

void Step::describe(Key& key) const {
  key.add(Shape{carries, nodes.size(), uses.size()});
  for (const Node& node : nodes) {
    key.add(node.form, node.type, node.use_count, node.shape.size());
    key.add(node.formula);
    key.add(node.shape);
  }
  for (const Use& use : uses) {
    key.add(use.of, use.type, own_type(use), use.layout.rank());
    key.add(use.index);
    key.add(use.layout.offset);
    key.add(use.layout.shape);
    key.add(use.layout.strides);
  }
  for (const Array& constant : constants) {
    key.add(view_of(constant).layout.rank());
    key.add(view_of(constant).shape());
  }
}

Shape Step::shape_of(const Use& use) const {
  return use.of == Use::Of::constant ? view_of(constants[use.index]).shape() : use.layout.shape;
}

DType Step::own_type(const Use& use) const {
  if (use.of == Use::Of::number) return use.type;
  return use.of == Use::Of::node ? nodes[use.index].type : view_of(constants[use.index]).type;
}

std::optional<Step> step_of(const graph::Captured& captured, std::size_t carries) {
  return Translation(captured).run(carries);
}

}  // namespace weft::transforms::fused
