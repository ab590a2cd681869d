#include "array/node.hpp"

#include <algorithm>
#include <limits>
#include <vector>

namespace weft::array {
namespace {

/// Larger graphs compile slowly and run out of registers, and gain nothing more from being fused.
constexpr std::int64_t max_weight = 100;

void link(Operand& operand, Storage& owner) {
  Operand*& head = operand.view().storage->readers;
  operand.owner = &owner;
  operand.previous = &head;
  operand.next = std::exchange(head, &operand);
  if (operand.next != nullptr) operand.next->previous = &operand.next;
}

/// Makes the node's weight exact, since its estimate counts what is shared once for each path to it. Returns the bytes
/// of the operands under it that nothing but pending nodes keeps alive.
std::int64_t measure(Node& root) {
  std::vector<const Node*> nodes{&root};
  std::vector<const Storage*> held;
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const Operand& operand : nodes[i]->operands()) {
      if (!operand.array.has_value()) continue;
      const std::shared_ptr<Storage>& storage = operand.view().storage;
      if (storage->pending) {
        if (std::ranges::find(nodes, storage->pending.get()) == nodes.end()) nodes.push_back(storage->pending.get());
        continue;
      }
      // Handles that pending nodes hold are no sign that the user still has the array.
      long handles = 0;
      for (const Operand* reader = storage->readers; reader != nullptr && handles < 2 * max_weight;
           reader = reader->next) {
        handles += &reader->view() == &operand.view() ? 1 : 0;
      }
      const bool alone = storage.use_count() == 1 && detail::Access::view(operand.array).use_count() == handles;
      if (!alone || std::ranges::find(held, storage.get()) != held.end()) continue;
      held.push_back(storage.get());
      bytes += storage->buffer.bytes();
    }
  }
  root.weight = static_cast<std::int64_t>(nodes.size());
  return bytes;
}

}  // namespace

constinit const Formula identity{[](const void*, const Values& operands, DType) { return operands[0]; }, nullptr,
                                 Formula::Cost::none};

Node::~Node() {
  for (const Operand& operand : operands()) {
    if (operand.previous == nullptr) continue;
    *operand.previous = operand.next;
    if (operand.next != nullptr) operand.next->previous = operand.previous;
  }
}

Array defer(DeviceState& device, std::unique_ptr<Node> node, std::span<const Input> inputs) {
  const std::int64_t bytes = check_shape(node->name, node->shape, node->type) * itemsize(node->type);
  Array result = make_array({std::make_shared<Storage>(device), Layout::row_major(node->shape), node->type, true});
  Storage& storage = *view_of(result).storage;
  if (inputs.size() > node->few.size()) node->more = std::make_unique<Operand[]>(inputs.size());
  node->count = inputs.size();
  node->reduces = node->reducer != nullptr;
  node->trivial = node->formula.cost == Formula::Cost::none && !node->reduces;

  const runtime::Lock lock = device.lock();
  storage.pending = std::move(node);
  Node& made = *storage.pending;
  bool may_change = false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Operand& operand = made.operands()[i];
    operand.type = inputs[i].type;
    operand.number = inputs[i].number;
    if (inputs[i].array == nullptr) continue;
    operand.array = *inputs[i].array;
    link(operand, storage);
    const Storage& source = *operand.view().storage;
    may_change = may_change || source.outside_writers > 0;
    const std::int64_t under_bytes = source.pending ? source.pending->operand_bytes : source.buffer.bytes();
    made.operand_bytes = std::min(made.operand_bytes + under_bytes, max_array_bytes);
    if (const Node* const under = source.pending.get()) {
      made.weight += under->weight;
      made.trivial = made.trivial && under->trivial;
      made.reduces = made.reduces || under->reduces;
    }
  }

  const std::int64_t most_held = std::max(std::min(std::int64_t{32} << 20, device.memory_bytes / 16), 2 * bytes);
  const bool may_be_large = made.weight >= max_weight || made.operand_bytes > most_held;
  if (may_change || (may_be_large && (measure(made) > most_held || made.weight >= max_weight))) storage.compute();
  return result;
}

Array positions(DeviceState& device, const Layout& layout) {
  auto storage = std::make_shared<Storage>(device);
  storage->counts = true;
  const bool narrow = layout.size() == 0 || layout.highest() <= std::numeric_limits<std::int32_t>::max();
  return make_array({std::move(storage), layout, narrow ? i32 : i64, false});
}

}  // namespace weft::array
