#include "array/node.hpp"

#include <algorithm>
#include <limits>

#include "array/claim.hpp"
#include "array/when_to_store.hpp"
#include "base/recycler.hpp"
#include "base/text.hpp"

namespace weft::array {
namespace {

void link(Operand& operand, Storage& owner, Storage& source) {
  Operand*& head = source.readers;
  operand.owner = &owner;
  operand.previous = &head;
  operand.next = std::exchange(head, &operand);
  if (operand.next != nullptr) operand.next->previous = &operand.next;
}

/// Elementwise work on all of a stack joins the stack's kernel, and any other use ends it. Says whether the operand is
/// still pending.
bool joins_stack(Node& node, const View& operand) {
  const Node& under = *operand.storage->pending;
  const bool joins = !node.is_opaque && !node.wraps && node.reducer == nullptr && node.shape == under.shape &&
                     operand.shape() == under.shape && operand.layout.is_dense();
  if (joins) node.layers = under.layers;
  if (!joins) operand.storage->compute();
  return joins;
}

/// A row-major view of a new storage, made in place. Sets the node's bytes.
std::shared_ptr<View> view_for(DeviceState& device, Node& node) {
  struct Blank : View {
    Blank() {}  // NOLINT(modernize-use-equals-default): `= default` would zero all of it first
  };
  node.bytes = check_shape(node.name, node.shape, node.type) * itemsize(node.type);
  std::shared_ptr<View> view = std::allocate_shared<Blank>(RecyclingAllocator<Blank>());
  view->storage = std::allocate_shared<Storage>(RecyclingAllocator<Storage>(), device);
  view->type = node.type;
  view->writable = true;
  view->layout.add_row_major(node.shape);
  return view;
}

}  // namespace

constinit const Formula identity{[](const void*, const Values& operands, DType) { return operands[0]; }, nullptr,
                                 Formula::Cost::none};

constinit const char constant_marker = 0;

Definition::Definition()
    : serial([] {
        static constinit std::atomic<Bits> next = Bits{1} << 63;
        return next++;
      }()) {}

void* Node::operator new(std::size_t /*bytes*/) { return Recycler<sizeof(Node)>::take(); }
void Node::operator delete(void* memory) noexcept { Recycler<sizeof(Node)>::give_back(memory); }

Node::~Node() {
  for (const Operand& operand : operands()) {
    if (operand.previous == nullptr) continue;
    *operand.previous = operand.next;
    if (operand.next != nullptr) operand.next->previous = operand.previous;
  }
}

Array defer(DeviceState& device, std::unique_ptr<Node> node, std::span<const Input> inputs) {
  Array result;
  const std::shared_ptr<const View>& view = detail::Access::view(result) = view_for(device, *node);
  Storage& storage = *view->storage;
  const std::int64_t bytes = node->bytes;
  if (inputs.size() > node->few.size()) node->more = std::make_unique<Operand[]>(inputs.size());
  node->count = inputs.size();
  node->reduces = node->reducer != nullptr;
  if (node->formula.is_defined) node->definition = node->formula.definition();
  if (node->reduces) node->definition = node->reducer->user.definition();
  node->expensive = node->formula.cost == Formula::Cost::large;
  node->trivial = node->formula.cost == Formula::Cost::none && !node->reduces && !node->is_opaque;

  const Claim claim(device);
  claim.add_all([&](auto visit) {
    for (const Input& input : inputs) {
      if (input.array != nullptr) visit(*view_of(*input.array).storage);
    }
  });
  storage.pending = std::move(node);
  Node& made = *storage.pending;
  bool may_change = false, shrinks = made.reducer != nullptr;
  Operand* operand = made.operands().data();
  for (const Input& input : inputs) {
    Operand& each = *operand++;
    each.type = input.type;
    if (input.array == nullptr) {
      each.number = input.number;
      continue;
    }
    Storage& source = *view_of(*input.array).storage;
    each.array = *input.array;
    link(each, storage, source);
    may_change |= source.outside_writers > 0;
    const Node* const under = source.pending.get();
    shrinks |= (under != nullptr ? under->bytes : source.buffer.bytes()) >> 4 > bytes;
    made.operand_bytes = std::min(
        made.operand_bytes + (under != nullptr ? under->operand_bytes : source.buffer.bytes()), max_array_bytes);
    if (under == nullptr) continue;
    if (under->layers > 0 && !joins_stack(made, each.view())) continue;
    made.weight += under->weight;
    if (under->is_opaque) {
      made.trivial = false;
      continue;
    }
    made.depth = std::max(made.depth, under->depth + 1);
    made.trivial &= under->trivial;
    made.reduces |= under->reduces;
    made.expensive |= under->expensive;
    if (made.reducer == nullptr) made.row_length = std::max(made.row_length, under->row_length);
  }

  if (may_change || (may_be_too_large(made, device) && is_too_large(made, device))) storage.compute();
  if (shrinks && storage.pending) watch_small_result(view->storage);
  return result;
}

Array original_of(Array array) {
  for (;;) {
    const View& view = view_of(array);
    const Claim claim(*view.storage);
    const Node* const node = view.storage->pending.get();
    if (node == nullptr || node->formula.expression != identity.expression || node->reducer != nullptr ||
        node->formula.cost != Formula::Cost::none || node->is_opaque || node->count != 1)
      return array;
    const Operand& operand = node->operands()[0];
    if (!operand.array.has_value()) return array;
    View source = operand.view();
    if (source.type != view.type || operand.type != view.type || node->type != view.type ||
        source.shape() != node->shape || !source.layout.is_dense() || source.storage->counts)
      return array;
    const std::int64_t start = source.layout.offset;
    source.layout = view.layout;
    source.layout.offset += start;
    source.writable = false;
    array = make_array(std::move(source));
  }
}

Array placeholder(const Form& form, std::string_view why) {
  auto node = std::make_unique<Node>();
  node->name = why;
  node->compute = [](Storage& storage) { fail<ValueError>(storage.pending->name); };
  node->shape = form.shape;
  node->type = form.type;
  node->is_opaque = true;
  Array made = defer(*form.device, std::move(node), {});
  view_of(made).storage->is_placeholder = true;
  view_of(made).storage->listeners = 1;
  return made;
}

Array positions(DeviceState& device, const Layout& layout) {
  auto storage = std::make_shared<Storage>(device);
  storage->counts = true;
  const bool narrow = layout.size() == 0 || layout.highest() <= std::numeric_limits<std::int32_t>::max();
  return make_array({std::move(storage), layout, narrow ? i32 : i64, false});
}

}  // namespace weft::array
