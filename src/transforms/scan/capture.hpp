// What a scan's step does, as a graph over its carry, its inputs and constants.
#pragma once

#include "array/record.hpp"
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

/// Listens to one run of a step, whose arguments are each all of a storage that nothing else has.
class Capture final : public array::Recorder {
 public:
  Capture(const Arrays& carry, const Arrays& inputs);

  /// Stops listening. Gives null if the step did something that a Step cannot describe.
  const Step* finish(const ScanResult& results);

  void deferred(const array::Deferred& what, std::span<const array::Input> inputs, const Array& result) override;
  void ran(const array::Operation& operation, const Arrays& outputs) override;
  void writes(std::string_view /*writer*/, const Array& /*target*/, const Array* /*source*/) override { give_up(); }
  void loses(std::string_view /*why*/) override { give_up(); }
  void has_effect() override { give_up(); }
  bool defers_products() const override { return is_whole_; }

 private:
  void give_up() { is_whole_ = false; }
  void add_use(const Array& array, DType type);
  void add_use(const array::Input& input);
  void add_sums(const array::Reducer& reducer, const array::Input& source, DType type, const Shape& shape);
  /// Its operands are the uses since the last node.
  Use add_node(Node::Form form, DType type, const Shape& shape, const array::Formula& formula);
  void add_node(Node::Form form, const Array& result, const array::Formula& formula = array::identity);
  void add_product(const Array& a, const Array& b, const Array& result);

  Step step_;
  const runtime::DeviceState& device_;
  bool is_whole_ = true;
};

}  // namespace weft::transforms::fused
