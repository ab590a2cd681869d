// A step's graph in the few forms that a fused loop has.
#pragma once

#include "graph/capture.hpp"
#include "transforms/scan/program.hpp"

namespace weft::transforms::fused {

/// An operand of a node, or a result of the step.
struct Use {
  enum class Of : std::uint8_t { number, constant, node };
  Of of;
  DType type;      // to which it is converted
  DType own_type;  // before that
  std::size_t index;
  /// The view of a node's row-major elements. Of a constant, only the shape counts.
  array::Layout layout = {};
};

struct Node {
  /// A product's second operand is a constant matrix, and a row product's a constant batch of them, for a first that
  /// has one row in each. A join, a sum and a largest element run along the last axis.
  enum class Form : std::uint8_t { carry, input, formula, product, row_product, join, sum, largest };
  Form form;
  DType type;
  Shape shape;
  std::size_t first_use = 0, use_count = 0;
  /// Of a sum, it makes the result from the total and the operands after the first.
  array::Formula formula = array::identity;
  bool is_carried = false;  // it depends on the carry
};

/// Where a constant or a number stands in the graph: among a node's inputs, or past the last node among the results.
struct Origin {
  std::size_t node, input;
  bool is_transposed = false;
};

/// It is the same for all graphs that `describe` does not tell apart.
struct Step {
  /// The carry, the inputs, and then each node after its operands.
  std::vector<Node> nodes;
  /// Each node's in turn, then the new carry, and then the outputs.
  std::vector<Use> uses;
  std::vector<Origin> constants, numbers;
  std::vector<std::shared_ptr<const array::Definition>> definitions;  // of the nodes' formulas
  std::size_t carries = 0, first_result = 0;

  Arrays constants_in(const graph::Captured& captured) const;
  std::vector<Number> numbers_in(const graph::Graph& graph) const;
};

/// Adds all to the key but the formulas' numbers, and where the constants lie.
void describe(const graph::Captured& captured, std::size_t carries, Key& key);

/// Nothing if the graph has what a Step cannot describe. Its parameters are so many carries, and then the inputs.
std::optional<Step> step_of(const graph::Captured& captured, std::size_t carries);

}  // namespace weft::transforms::fused
