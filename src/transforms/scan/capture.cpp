#include "transforms/scan/capture.hpp"

#include <algorithm>

#include "base/types.hpp"
#include "ops/reduce/reduce.hpp"

namespace weft::transforms::fused {
namespace {

using array::view_of;

/// A larger step would take longer to compile than to run call by call.
constexpr std::size_t most_nodes = 1000;

bool joins_last_axis(const Arrays& parts, const Array& whole) {
  std::int64_t total = 0;
  for (const Array& part : parts) total += view_of(part).shape().back();
  return total == view_of(whole).shape().back();
}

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

Capture::Capture(const Arrays& carry, const Arrays& inputs) : device_(view_of(inputs[0]).device()) {
  step_.nodes.reserve(8);
  step_.uses.reserve(16);
  step_.constants.reserve(8);
  step_.carries = carry.size();
  for (const Array& each : carry) add_node(Node::Form::carry, each);
  for (const Array& each : inputs) add_node(Node::Form::input, each);
}

const Step* Capture::finish(const ScanResult& results) {
  for (const Arrays* arrays : {&results.carry, &results.outputs}) {
    for (const Array& each : *arrays) add_use(each, view_of(each, "scan").type);
  }
  stop();
  return is_whole_ ? &step_ : nullptr;
}

void Capture::add_use(const Array& array, DType type) {
  const array::View& view = view_of(array);
  if (&view.device() != &device_ || view.layout.size() == 0 || view.storage->counts) give_up();
  if (!is_whole_) return;
  if (const std::optional<std::size_t> node = find(array)) {
    if (view.type != step_.nodes[*node].type) give_up();
    step_.uses.push_back({Use::Of::node, type, *node, view.layout});
  } else {
    step_.uses.push_back({Use::Of::constant, type, step_.constants.size()});
    step_.constants.push_back(array);
  }
}

void Capture::add_use(const array::Input& input) {
  if (input.array != nullptr) return add_use(*input.array, input.type);
  step_.uses.push_back({Use::Of::number, input.type, step_.numbers.size()});
  step_.numbers.push_back(input.number);
}

Use Capture::add_node(Node::Form form, DType type, const Shape& shape, const array::Formula& formula) {
  const std::size_t first = std::exchange(step_.first_result, step_.uses.size());
  const bool is_carried =
      form == Node::Form::carry || std::ranges::any_of(std::span(step_.uses).subspan(first), [&](const Use& use) {
        return use.of == Use::Of::node && step_.nodes[use.index].is_carried;
      });
  if (formula.is_defined) step_.definitions.push_back(formula.definition());
  step_.nodes.push_back({form, type, shape, first, step_.uses.size() - first, formula, is_carried});
  return {Use::Of::node, type, step_.nodes.size() - 1, array::Layout::row_major(shape)};
}

void Capture::add_node(Node::Form form, const Array& result, const array::Formula& formula) {
  const array::View& view = view_of(result);
  if (&view.device() != &device_ || view.layout.size() == 0 || step_.nodes.size() >= most_nodes) give_up();
  if (is_whole_) track(result, add_node(form, view.type, view.shape(), formula).index);
}

/// Adds a sum for each of the reducer's parts, and leaves them as the next node's first operands.
void Capture::add_sums(const array::Reducer& reducer, const array::Input& source, DType type, const Shape& shape) {
  std::vector<Use> sums;
  for (const array::Formula& part : reducer.parts) {
    add_use(source);
    if (!is_whole_) return;
    step_.uses.push_back(add_node(Node::Form::formula, type, view_of(*source.array).shape(), part));
    sums.push_back(add_node(Node::Form::sum, type, shape, array::identity));
  }
  step_.uses.insert(step_.uses.end(), sums.begin(), sums.end());
}

void Capture::deferred(const array::Deferred& what, std::span<const array::Input> inputs, const Array& result) {
  if (what.reducer == nullptr) {
    for (const array::Input& input : inputs) add_use(input);
    return add_node(Node::Form::formula, result, what.formula);
  }
  const DType type = inputs[1].type;
  const std::size_t rank = view_of(*inputs[0].array).layout.rank();
  if (what.reducer->combine != ops::add_totals || !is_float(type) || 2 * what.reduced != AxisSet{1} << rank) give_up();
  const bool has_parts = !what.reducer->parts.empty();
  has_parts ? add_sums(*what.reducer, inputs[0], type, view_of(result).shape()) : add_use(inputs[0]);
  for (const array::Input& input : inputs.subspan(2)) add_use(input);
  add_node(has_parts ? Node::Form::formula : Node::Form::sum, result, what.formula);
}

void Capture::add_product(const Array& a, const Array& b, const Array& result) {
  const DType type = view_of(result).type;
  if (!is_float(type) || view_of(b).type != type || view_of(b).layout.rank() != 2 || find(b)) give_up();
  add_use(a, type);
  add_use(b, type);
  add_node(Node::Form::product, result);
}

void Capture::ran(const array::Operation& operation, const Arrays& outputs) {
  const Arrays& in = operation.inputs;
  if (operation.name == "matmul" && view_of(in[1]).layout.rank() == 1) {
    add_product(in[1], in[0].T(), outputs[0]);
  } else if (operation.name == "matmul") {
    add_product(in[0], in[1], outputs[0]);
  } else if (operation.name == "concat" && joins_last_axis(in, outputs[0])) {
    for (const Array& part : in) add_use(part, view_of(outputs[0]).type);
    add_node(Node::Form::join, outputs[0]);
  } else {
    give_up();
  }
}

}  // namespace weft::transforms::fused
