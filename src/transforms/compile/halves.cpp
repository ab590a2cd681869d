// A function that is compiled in two parts.
#include <algorithm>
#include <numeric>
#include <weft/detail/operation.hpp>
#include <weft/transforms.hpp>

#include "graph/capture.hpp"
#include "ops/elementwise/elementwise.hpp"

namespace weft::detail {
namespace {

using graph::Graph;
using graph::ValueId;

/// Its last inputs are the arrays that it has captured.
ArrayFunction compiled(Graph graph, const Arrays& captured) {
  return compile(ArrayFunction([f = graph::as_function(std::move(graph)), captured](Arrays inputs) {
    inputs.insert(inputs.end(), captured.begin(), captured.end());
    return f(std::move(inputs));
  }));
}

/// The tape copies what it keeps, which costs nothing until the cut stores both.
void bypass_copies(Graph& graph) {
  const std::vector<bool> written = graph.written();
  std::vector<ValueId> renamed(graph.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  for (graph::Node& node : graph.nodes) {
    for (graph::Operand& input : node.inputs) input.value = input.has_value() ? renamed[input.value] : input.value;
    if (node.primitive != &ops::elementwise_primitive ||
        node.attributes.formula.expression != array::identity.expression)
      continue;
    const graph::Operand& source = node.inputs[0];
    const graph::Form& form = graph.values[node.first_output];
    if (graph.is_whole(source) && source.type == form.type && node.attributes.terms[0].type == form.type &&
        source.layout.shape == form.shape && !written[source.value] && !written[node.first_output])
      renamed[node.first_output] = source.value;
  }
  for (graph::Operand& result : graph.results) result.value = renamed[result.value];
}

}  // namespace

Halves cut_in_two(std::string_view name, const ArrayFunction& f, const std::vector<Like>& early,
                  const std::vector<Like>& late, std::size_t early_results) {
  graph::Forms forms;
  for (const std::vector<Like>* list : {&early, &late}) {
    for (const Like& each : *list) forms.push_back({each.shape, each.type, &runtime::state_of(each.device)});
  }
  auto [whole, captured] = graph::capture(name, graph::Purpose::once, f, forms);
  bypass_copies(whole);
  graph::remove_dead_nodes(whole);
  const auto late_inputs = std::span(whole.inputs).subspan(early.size(), late.size());
  const auto cut = std::ranges::find_if(whole.nodes, [&](const graph::Node& node) {
    return std::ranges::find_first_of(node.inputs, late_inputs, {}, &graph::Operand::value) != node.inputs.end();
  });
  const auto results = whole.results.begin() + static_cast<std::ptrdiff_t>(early_results);
  Graph first{whole.values, whole.inputs, {whole.nodes.begin(), cut}, {whole.results.begin(), results}};
  Graph second{whole.values, whole.inputs, {cut, whole.nodes.end()}, {results, whole.results.end()}};
  first.inputs.erase(first.inputs.begin() + std::ssize(early), first.inputs.begin() + std::ssize(forms));

  // The values of the first part that the second still needs.
  std::vector<bool> is_needed(whole.values.size());
  const std::vector<std::size_t> used = second.lifetimes();
  for (const graph::Node& node : first.nodes) {
    for (ValueId value = node.first_output; value < node.first_output + node.output_count; ++value)
      is_needed[value] = used[value] > 0;
  }
  std::vector<ValueId> passed;
  for (const graph::Operand& result : first.results) {
    const bool serves = is_needed[result.value] && whole.is_whole(result);
    is_needed[result.value] = is_needed[result.value] && !serves;
    passed.push_back(serves ? result.value : second.values.size());
    if (!serves) second.values.push_back({result.layout.shape, result.type, whole.values[result.value].device});
  }
  for (ValueId value = 0; value < is_needed.size(); ++value) {
    if (!is_needed[value]) continue;
    first.results.push_back({value, whole.values[value].type, array::Layout::row_major(whole.values[value].shape)});
    passed.push_back(value);
  }
  second.inputs.insert(second.inputs.begin() + std::ssize(early), passed.begin(), passed.end());

  std::int64_t bytes = 0;
  for (const graph::Operand& result : first.results) bytes += result.layout.size() * itemsize(result.type);
  return {compiled(std::move(first), captured), compiled(std::move(second), captured), bytes};
}

}  // namespace weft::detail
