// `scan` runs the first step lazily, and captures its graph on the way. If that gives a program, the loop is fused.
// Else the graph is replayed for each slice. Only a step that does more than compute is called again and again.
#include <weft/scan.hpp>

#include "base/scoped_value.hpp"
#include "base/text.hpp"
#include "ops/matmul/matmul.hpp"
#include "transforms/compile/plan.hpp"
#include "transforms/scan/fused.hpp"
#include "transforms/scan/stepwise.hpp"

namespace weft {
namespace {

using array::Arrays;
using array::view_of;

std::int64_t count_steps(const Arrays& inputs) {
  if (inputs.empty()) fail<ValueError>("scan: there is no input to give the number of steps; pass arange(steps)");
  const Shape& first = view_of(inputs[0], "scan").shape();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = view_of(inputs[i], "scan").shape();
    if (shape.empty()) fail<ShapeError>("scan: input ", i, " has no axis to run along");
    if (shape[0] != first[0])
      fail<ShapeError>("scan: input 0 has ", first[0], " steps, but input ", i, " has ", shape[0]);
  }
  if (first[0] == 0) fail<ValueError>("scan: there are no steps in an input of shape ", first);
  return first[0];
}

Array pending_copy(const Array& x) { return x.astype(view_of(x, "scan").type); }

/// Writes down what depends on a step's arguments, and lets it run. Each is all of a storage that nothing else has.
class StepCapture final : public graph::GraphBuilder {
 public:
  StepCapture(const Arrays& carry, const Arrays& inputs) {
    for (const Arrays* arrays : {&carry, &inputs}) {
      for (const Array& each : *arrays) add_parameter(each);
    }
  }

  /// Stops listening. Gives nothing if the step did what its graph does not show.
  std::optional<graph::Captured> finish(const ScanResult& results) {
    Arrays all = results.carry;
    all.insert(all.end(), results.outputs.begin(), results.outputs.end());
    for (const Array& each : all) view_of(each, "scan");
    graph::Captured captured = GraphBuilder::finish(all);
    return is_whole_ ? std::optional(std::move(captured)) : std::nullopt;
  }

  Arrays process(graph::Call& call) override {
    if (call.primitive->writes != nullptr || call.primitive->traits.has_effect) has_effect();
    if (!is_whole_) return graph::dispatch(call);
    graph::Node node = node_of(call);
    Arrays outputs = graph::dispatch(call);
    add_node(std::move(node), outputs);
    return outputs;
  }

  bool expands(const graph::Primitive& primitive) const override { return primitive.traits.is_shorthand; }
  void has_effect() override { is_whole_ = false; }
  void read_on_host(const Array& /*array*/) override { has_effect(); }
  void overwritten(std::string_view /*writer*/, const Array& /*target*/) override { has_effect(); }
  void loses(std::string_view /*why*/) override { has_effect(); }

 private:
  bool is_whole_ = true;
};

/// A step that runs the graph, from a plan if that repays its making and nothing has to hear of the operations.
ScanStep replaying(const graph::Captured& captured, std::int64_t steps) {
  constexpr std::int64_t least_planned_steps = 8;
  const auto is_opaque = [](const graph::Node& node) { return node.primitive->traits.is_call; };
  const bool plans = steps >= least_planned_steps && array::listener() == nullptr &&
                     std::ranges::none_of(captured.graph.nodes, is_opaque);
  const auto plan = plans ? std::make_shared<const transforms::Plan>(captured.graph) : nullptr;
  return [&captured, plan](const Arrays& carry, const Arrays& slices) {
    Arrays inputs = carry;
    for (const Arrays* more : {&slices, &captured.arrays}) inputs.insert(inputs.end(), more->begin(), more->end());
    for (Array& each : inputs) {
      if (plan ? !transforms::Plan::suits(each) : !view_of(each).layout.is_dense()) each = each.copy();
    }
    const Arrays results = plan ? plan->run(std::move(inputs)) : graph::evaluate(captured.graph, inputs);
    const auto split = results.begin() + std::ssize(carry);
    return ScanResult{{results.begin(), split}, {split, results.end()}};
  };
}

}  // namespace

void note_side_effect() { array::note_effect(); }

ScanResult scan(const ScanStep& step, const Arrays& carry, const Arrays& inputs, const ScanOptions& options) {
  if (!step) fail<ValueError>("scan: the step is empty");
  const std::int64_t steps = count_steps(inputs);
  Arrays first_carry, first_inputs;
  for (const Array& each : carry) first_carry.push_back(pending_copy(each));
  for (const Array& each : inputs)
    first_inputs.push_back(pending_copy(each(options.reverse ? steps - 1 : 0)).read_only());

  std::optional<StepCapture> capture;
  if (steps > 1) capture.emplace(first_carry, first_inputs);
  ScanResult first;
  {
    const ScopedValue plain(ops::keeps_products_plain, true);
    first = step(first_carry, first_inputs);
  }
  const std::optional<graph::Captured> captured = capture ? capture->finish(first) : std::nullopt;
  transforms::check_alike("carry", carry, first.carry);
  if (!captured) return transforms::step_by_step(step, std::move(first), inputs, options.reverse);
  if (std::optional<ScanResult> done = transforms::fused::run_fused(*captured, carry, inputs, options.reverse))
    return *std::move(done);
  return transforms::step_by_step(replaying(*captured, steps), std::move(first), inputs, options.reverse);
}

}  // namespace weft
