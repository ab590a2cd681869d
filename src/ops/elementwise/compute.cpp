// The kernel that gives a pending elementwise node, or a pending stack, its elements.
#include "ops/elementwise/elementwise.hpp"
#include "runtime/recording.hpp"
#include "schedule/epilogue.hpp"
#include "schedule/rows.hpp"
#include "schedule/small.hpp"

namespace weft::ops {
namespace {

/// Whether all that is pending under the node is elementwise, and is read in its own order.
bool is_plain(const Node& node) {
  return std::ranges::all_of(node.operands(), [](const Operand& operand) {
    const Node* const under = operand.array.has_value() ? operand.view().storage->pending.get() : nullptr;
    return under == nullptr || (!under->is_opaque && operand.view().layout.is_dense() && is_plain(*under));
  });
}

/// The parts along the first axis that the kernel computes side by side, each as an output of its own.
std::int64_t layers_of(const Node& node, const DeviceState& device, bool is_planned) {
  if (node.is_stack) return node.layers;
  if (node.reduces) return 1;
  if (node.layers > 0) return node.layers;
  // Light work on a few fields is layered too. Threads then take the same rows of each as in the kernels of stacks, and
  // find them in their own caches.
  constexpr std::int64_t least_shared = 1 << 16, most_weight = 8;
  const bool has_few_fields = is_planned && device.target.is_cpu && node.shape.size() > 2 &&
                              node.shape[0] <= array::most_layers && element_count(node.shape) >= least_shared;
  return has_few_fields && !node.expensive && node.weight <= most_weight && is_plain(node) ? node.shape[0] : 1;
}

}  // namespace

void compute_elementwise(Storage& storage) {
  DeviceState& device = storage.device;
  const bool is_planned = runtime::Recording::on(device) != nullptr;
  if (!is_planned && compute_small(storage)) return;
  const Node& node = *storage.pending;
  if (node.bytes == 0) {
    storage.buffer = runtime::Buffer(device, 0, node.name);
    return;
  }
  Shape shape = node.shape;
  const std::int64_t layers = layers_of(node, device, is_planned);
  if (layers > 1) shape[0] /= layers;
  Fusion fusion(shape);
  Fusion::Layers own;
  fusion.plan(device,
              {.rows = layers == 1 && node.reduces && rows_may_fuse(device.target, shape),
               .may_be_epilogue = layers == 1 && may_be_epilogue(device, shape),
               .root = &storage},
              [&] { own = fusion.add_layers(storage); });
  storage.buffer = runtime::Buffer(device, node.bytes, node.name);

  // What has a later use is stored on the way: in a plan, and wherever it might take reductions to compute again.
  const std::vector<Fusion::Layers> wanted =
      is_planned || fusion.has_rows() ? fusion.still_wanted(is_planned) : std::vector<Fusion::Layers>();
  SmallVector<Fusion::Output, 4> outputs;
  const auto add_outputs = [&](const Fusion::Layers& computed, Storage& target) {
    Shape own_shape = shape;
    if (computed.is_per_row) own_shape.back() = 1;
    Walk walk = Walk::row_major(own_shape);
    for (const Fusion::StepId step : computed.steps) {
      outputs.push_back({step, fusion.add_stream(walk, &target, computed.storage->pending->type)});
      walk.offset += element_count(shape);
    }
  };
  add_outputs(own, storage);
  std::vector<std::pair<std::shared_ptr<Storage>, Array>> others;
  for (const Fusion::Layers& other : wanted) {
    const Node& its = *other.storage->pending;
    others.emplace_back(other.storage->shared_from_this(), array::allocate(node.name, its.shape, its.type, device));
    add_outputs(other, *array::view_of(others.back().second).storage);
  }
  run_fusion(device, fusion, {outputs.data(), outputs.size()});
  for (const auto& [other, elements] : others) other->fill(std::move(array::view_of(elements).storage->buffer));
}

}  // namespace weft::ops
