#include "array/node.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <vector>

#include "array/record.hpp"
#include "base/per_thread.hpp"
#include "base/recycler.hpp"

namespace weft::array {
namespace {

/// Larger graphs compile slowly and run out of registers, and gain nothing more from being fused.
constexpr std::int64_t max_weight = 100;

void link(Operand& operand, Storage& owner, Storage& source) {
  Operand*& head = source.readers;
  operand.owner = &owner;
  operand.previous = &head;
  operand.next = std::exchange(head, &operand);
  if (operand.next != nullptr) operand.next->previous = &operand.next;
}

/// Each reader has a share of one view. If the shares add up to all the views, the user has none.
bool is_held_by_readers_alone(const std::shared_ptr<Storage>& storage) {
  double views = 0;
  const Operand* reader = storage->readers;
  for (int count = 0; reader != nullptr && count < 2 * max_weight; reader = reader->next, ++count) {
    views += 1.0 / static_cast<double>(detail::Access::view(reader->array).use_count());
  }
  return views > static_cast<double>(storage.use_count()) - 1e-9;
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
      if (!is_held_by_readers_alone(storage) || std::ranges::find(held, storage.get()) != held.end()) continue;
      held.push_back(storage.get());
      bytes += storage->buffer.bytes();
    }
  }
  root.weight = static_cast<std::int64_t>(nodes.size());
  return bytes;
}

/// A thread's latest pending results on each device that are much smaller than their operands. Each thread has its own,
/// so that none compiles another's kernel.
struct Shrinking {
  std::map<const DeviceState*, std::array<std::weak_ptr<Storage>, 4>> recent;
  bool is_paused = false;
};

/// A small result of a large operand, such as a loss that a loop keeps from each round, must not keep that operand
/// alive for long. The user may well hold the operand when the result is made, so it is looked at a few results later.
void watch_shrinking(const std::shared_ptr<Storage>& result) {
  Shrinking& all = PerThread<Shrinking>::get();
  if (all.is_paused) return;
  auto& recent = all.recent[&result->device];
  std::ranges::rotate(recent, recent.begin() + 1);
  const std::shared_ptr<Storage> oldest = std::exchange(recent.back(), result).lock();
  if (!oldest || !oldest->pending) return;
  Node& node = *oldest->pending;
  if (measure(node) > 2 * node.bytes) oldest->compute();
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
  if (node.shape.size() == 1) {
    view->layout.shape.push_back(node.shape[0]);
    view->layout.strides.push_back(1);
  } else {
    view->layout = Layout::row_major(node.shape);
  }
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

ShrinkingPause::ShrinkingPause() : outer_(std::exchange(PerThread<Shrinking>::get().is_paused, true)) {}

ShrinkingPause::~ShrinkingPause() { PerThread<Shrinking>::get().is_paused = outer_; }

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
  node->dear = node->formula.cost == Formula::Cost::large;
  node->trivial = node->formula.cost == Formula::Cost::none && !node->reduces;

  const runtime::Lock lock = device.lock();
  storage.pending = std::move(node);
  Node& made = *storage.pending;
  bool may_change = false, tracked = false, shrinks = made.reducer != nullptr;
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
    tracked |= source.recorders.load(std::memory_order_relaxed) > 0;
    may_change |= source.outside_writers > 0;
    const Node* const under = source.pending.get();
    shrinks |= (under != nullptr ? under->bytes : source.buffer.bytes()) >> 4 > bytes;
    made.operand_bytes = std::min(
        made.operand_bytes + (under != nullptr ? under->operand_bytes : source.buffer.bytes()), max_array_bytes);
    if (under == nullptr) continue;
    made.weight += under->weight;
    made.trivial &= under->trivial;
    made.reduces |= under->reduces;
    made.dear |= under->dear;
  }

  std::optional<Deferred> what;  // the node is gone once it is computed
  if (tracked) what = {made.name, made.formula, made.reducer, made.reduced};
  const std::int64_t most_held = std::max(std::min(std::int64_t{32} << 20, device.memory_bytes / 16), 2 * bytes);
  const bool may_be_large = (made.weight >= max_weight || made.operand_bytes > most_held) && !made.is_snapshot;
  shrinks &= !made.is_snapshot;
  if (may_change || (may_be_large && (measure(made) > most_held || made.weight >= max_weight))) storage.compute();
  if (shrinks && storage.pending) watch_shrinking(view->storage);
  if (what) record_deferred(*what, inputs, result);
  return result;
}

Array positions(DeviceState& device, const Layout& layout) {
  auto storage = std::make_shared<Storage>(device);
  storage->counts = true;
  const bool narrow = layout.size() == 0 || layout.highest() <= std::numeric_limits<std::int32_t>::max();
  return make_array({std::move(storage), layout, narrow ? i32 : i64, false});
}

}  // namespace weft::array
