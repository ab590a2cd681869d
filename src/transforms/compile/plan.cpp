#include "transforms/compile/plan.hpp"

#include <algorithm>
#include <weft/manipulation.hpp>
#include <weft/profile.hpp>

#include "array/claim.hpp"
#include "array/when_to_store.hpp"
#include "base/text.hpp"
#include "graph/capture.hpp"
#include "ops/elementwise/assign.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "schedule/together.hpp"
#include "transforms/compile/host_call.hpp"

namespace weft::transforms {
namespace {

using array::Arrays;
using array::view_of;
using graph::Graph;
using graph::Node;
using graph::Operand;
using graph::ValueId;

/// The graph with its calls inlined, and with each result a value of its own.
Graph flattened(const Graph& given) {
  graph::Forms forms;
  for (const ValueId input : given.inputs) forms.push_back(given.values[input]);
  const auto with_copies = [&](const Arrays& inputs) {
    Arrays results = graph::evaluate(given, inputs);
    for (Array& result : results) result = result.copy();
    return results;
  };
  graph::Captured made = graph::capture("compile", graph::Purpose::inlining, with_copies, forms);
  if (!made.arrays.empty()) internal_error("a graph uses an array that is not among its inputs");
  graph::remove_dead_nodes(made.graph);
  move_host_calls(made.graph);
  return std::move(made.graph);
}

/// That of a node that replays, or null for any other.
runtime::DeviceState* device_of(const Graph& graph, const Node& node) {
  if (!node.primitive->traits.replays) return nullptr;
  if (node.attributes.device != nullptr) return node.attributes.device;
  return graph.values[node.inputs[0].value].device;
}

/// A write to all of a value needs no memory: the value can stand for the source from then on.
bool replaces_value(const Graph& graph, const Node& node) {
  return node.primitive == &ops::assign_primitive && graph.is_whole(node.inputs[0]);
}

}  // namespace

Plan::Plan(const Graph& graph) : graph_(flattened(graph)), lifetimes_(graph_.lifetimes()) {
  cut_into_stages();
  std::vector<runtime::Recording*> recordings;
  for (Stage& stage : stages_) {
    find_ends(stage);
    if (stage.device == nullptr) continue;
    try {
      stage.recording = std::make_unique<runtime::Recording>(*stage.device, [&] { return dry_run(stage); });
      recordings.push_back(stage.recording.get());
    } catch (const runtime::Recording::Refused&) {  // NOLINT(bugprone-empty-catch): its nodes are then run one by one
    }
  }
  runtime::Recording::complete(recordings);
}

bool Plan::suits(const Array& input) { return view_of(input).layout.offset == 0 && view_of(input).layout.is_dense(); }

void Plan::cut_into_stages() {
  for (std::size_t i = 0; i < graph_.nodes.size(); ++i) {
    runtime::DeviceState* const device = device_of(graph_, graph_.nodes[i]);
    if (stages_.empty() || device == nullptr || device != stages_.back().device) stages_.push_back({i, i, device});
    ++stages_.back().end;
  }
}

void Plan::find_ends(Stage& stage) const {
  enum class Seen : std::uint8_t { no, read, written, made };
  std::vector<Seen> seen(graph_.values.size());
  for (const Node& node : std::span(graph_.nodes).subspan(stage.begin, stage.end - stage.begin)) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.inputs[i].has_value()) continue;
      const ValueId value = node.inputs[i].value;
      if (seen[value] == Seen::no) stage.inputs.push_back(value);
      seen[value] = std::max(seen[value], Seen::read);
      if (seen[value] != Seen::read || !node.writes(i)) continue;
      stage.written.push_back(value);
      seen[value] = Seen::written;
    }
    for (ValueId value = node.first_output; value < node.first_output + node.output_count; ++value) {
      seen[value] = Seen::made;
      if (lifetimes_[value] > stage.end) stage.outputs.push_back(value);
    }
  }
}

// The nodes run as they would by themselves, and so fuse as they would. Since a handle goes at its value's last use,
// the kernels can tell what is needed later. Writes of whole values wait for the end, where they share launches.
runtime::Recording::Ends Plan::dry_run(const Stage& stage) const {
  runtime::DeviceState& device = *stage.device;
  const array::Unwatched unwatched;
  const std::span nodes = std::span(graph_.nodes).subspan(stage.begin, stage.end - stage.begin);
  std::vector<bool> is_patched(graph_.values.size()), is_kept(graph_.values.size());
  for (const Node& node : nodes) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.writes(i) && !replaces_value(graph_, node)) is_patched[node.inputs[i].value] = true;
    }
  }
  for (const ValueId value : stage.written) is_kept[value] = true;

  const auto block_of = [](const Array& array) { return view_of(array).storage->buffer.block(); };
  runtime::Recording::Ends ends;
  Arrays values(graph_.values.size()), inputs(graph_.values.size());
  for (const ValueId value : stage.inputs) {
    values[value] = inputs[value] =
        array::allocate("compile", graph_.values[value].shape, graph_.values[value].type, device);
    ends.inputs.push_back(block_of(inputs[value]));
  }

  // A copy needs no memory if neither side is written in parts. Nor does the last use of a value that was, for that
  // shares its memory with no other.
  const auto may_share = [&](const Node& copy) {
    const ValueId source = copy.inputs[0].value;
    if (!is_patched[source]) return !is_patched[copy.first_output];
    return !values[source].has_value() && !inputs[source].has_value() && graph_.is_whole(copy.inputs[0]);
  };

  for (std::size_t i = stage.begin; i < stage.end; ++i) {
    const Node& node = graph_.nodes[i];
    const ProfileRegion region(node.region);
    graph::Call call = graph::call_of(graph_, node, values);
    for (const Operand& input : node.inputs) {
      if (input.has_value() && lifetimes_[input.value] == i + 1 && !is_kept[input.value]) values[input.value] = Array();
    }
    if (replaces_value(graph_, node)) {
      values[node.inputs[0].value] =
          broadcast_to(call.inputs[1], call.inputs[0].shape()).astype(call.inputs[0].dtype());
    } else if (ops::is_copy(call) && may_share(node)) {
      values[node.first_output] = std::move(call.inputs[0]);
    } else {
      graph::run_node(node, call, values);
    }
    for (ValueId value = node.first_output; value < node.first_output + node.output_count; ++value) {
      if (lifetimes_[value] == i + 1) values[value] = Array();
    }
  }

  std::vector<ops::Store> stores;
  Arrays outputs;
  for (const ValueId value : stage.outputs) {
    Array made = std::move(values[value]);
    const auto is_same = [&](const Array& other) {
      return other.has_value() && view_of(other).storage == view_of(made).storage;
    };
    const bool is_own = suits(made) && view_of(made).storage->bytes() == made.size() * itemsize(made.dtype()) &&
                        std::ranges::none_of(outputs, is_same) &&
                        std::ranges::none_of(stage.inputs, [&](ValueId input) { return is_same(inputs[input]); });
    if (is_own && !ops::is_pending_elementwise(made)) {
      outputs.push_back(made.eval());
    } else {
      outputs.push_back(array::allocate("compile", made.shape(), made.dtype(), device));
      stores.push_back({outputs.back(), std::move(made), true});
    }
    ends.outputs.push_back(block_of(outputs.back()));
  }
  for (const ValueId value : stage.written) {
    if (view_of(values[value]).storage == view_of(inputs[value]).storage) continue;
    stores.push_back({inputs[value].reshape(values[value].shape()), std::move(values[value]), false});
  }
  ops::store_together(device, std::move(stores));
  return ends;
}

void Plan::replay(const Stage& stage, Arrays& values) const {
  const array::Claim claim(*stage.device);
  claim.add_all([&](auto visit) {
    for (const ValueId value : stage.inputs) visit(*view_of(values[value]).storage);
  });
  for (const ValueId value : stage.inputs) view_of(values[value]).storage->compute();
  for (const ValueId value : stage.written) view_of(values[value]).storage->prepare_write();
  SmallVector<runtime::Block, 64> blocks;
  for (const ValueId value : stage.inputs) blocks.push_back(view_of(values[value]).storage->buffer.block());
  std::vector<runtime::Buffer> made = stage.recording->replay({blocks.data(), blocks.size()});
  for (std::size_t i = 0; i < made.size(); ++i)
    values[stage.outputs[i]] = array::adopt(graph_.values[stage.outputs[i]], std::move(made[i]));
}

Arrays Plan::run(Arrays inputs) const {
  Arrays values(graph_.values.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) values[graph_.inputs[i]] = std::move(inputs[i]);
  for (const Stage& stage : stages_) {
    if (stage.recording) replay(stage, values);
    for (std::size_t i = stage.begin; i < stage.end && !stage.recording; ++i) {
      const ProfileRegion region(graph_.nodes[i].region);
      graph::Call call = graph::call_of(graph_, graph_.nodes[i], values);
      graph::run_node(graph_.nodes[i], call, values);
    }
    for (const ValueId value : stage.inputs) {
      if (lifetimes_[value] <= stage.end) values[value] = Array();
    }
  }
  Arrays results;
  results.reserve(graph_.results.size());
  for (const Operand& result : graph_.results) results.push_back(std::move(values[result.value]));
  return results;
}

}  // namespace weft::transforms
