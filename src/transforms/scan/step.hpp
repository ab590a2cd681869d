// A step's graph in the few forms that a fused loop has.
#pragma once

#include "graph/capture.hpp"
#include "transforms/scan/program.hpp"

namespace weft::transforms::fused {

/// An operand of a node, or a result of the step.
struct Use {
  enum class Of : std::uint8_t { number, constant, node };
  Of of;
  DType type;  // to which it is converted
  std::size_t index;
  /// For a node: the view of its row-major elements.
  array::Layout layout = {};
};

struct Node {
  /// A product's second operand is a constant matrix. A join and a sum run along the last axis.
  enum class Form : std::uint8_t { carry, input, formula, product, join, sum };
  Form form;
  DType type;
  Shape shape;
  std::size_t first_use = 0, use_count = 0;
  /// Of a sum, it makes the result from the total and the operands after the first.
  array::Formula formula = array::identity;
  bool is_carried = false;  // it depends on the carry
};

struct Step {
  /// The carry, the inputs, and then each node after its operands.
  std::vector<Node> nodes;
  /// Each node's in turn, then the new carry, and then the outputs.
  std::vector<Use> uses;
  Arrays constants;
  std::vector<Number> numbers;
  std::vector<std::shared_ptr<const array::Definition>> definitions;  // of the nodes' formulas
  std::size_t carries = 0, first_result = 0;

  /// Adds all to the key but the numbers, and the elements and strides of the constants.
  void describe(Key& key) const;
  Shape shape_of(const Use& use) const;
  /// The type before conversion.
  DType own_type(const Use& use) const;
};

/// Nothing if the graph has what a Step cannot describe. Its parameters are so many carries, and then the inputs.
std::optional<Step> step_of(const graph::Captured& captured, std::size_t carries);

}  // namespace weft::transforms::fused
