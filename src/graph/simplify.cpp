// Graphs with fewer nodes that do the same.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "graph/graph.hpp"

namespace weft::graph {

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> is_needed(graph.values.size());
  for (const ValueId input : graph.inputs) is_needed[input] = true;
  for (const Operand& result : graph.results) is_needed[result.value] = true;
  for (const Node& node : graph.nodes) {
    for (std::size_t k = 0; node.primitive->traits.has_effect && k < node.output_count; ++k)
      is_needed[node.first_output + k] = true;
  }
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    bool stays = node->primitive->traits.checks || node->primitive->traits.has_effect;
    for (std::size_t k = 0; k < node->output_count; ++k) stays = stays || is_needed[node->first_output + k];
    for (std::size_t i = 0; i < node->inputs.size(); ++i)
      stays = stays || (node->writes(i) && is_needed[node->inputs[i].value]);
    if (!stays) continue;
    for (const Operand& input : node->inputs) {
      if (input.has_value()) is_needed[input.value] = true;
    }
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

void remove_repeated_nodes(Graph& graph) {
  const std::vector<bool> written = graph.written();
  std::vector<ValueId> renamed(graph.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  std::vector<Bits> writes(graph.values.size()), words;
  Bits effects = 0;
  std::unordered_map<Hash, ValueId, Hash::Hasher> known;
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    words = {reinterpret_cast<std::uintptr_t>(node.primitive), effects += node.primitive->traits.has_effect ? 1 : 0};
    node.attributes.identify(words);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      Operand& input = node.inputs[i];
      if (input.has_value()) input.value = renamed[input.value];
      const Bits version = input.has_value() ? writes[input.value] += node.writes(i) ? 1 : 0 : 0;
      words.insert(words.end(), {input.value, version, static_cast<Bits>(input.type), input.layout.rank(),
                                 static_cast<Bits>(input.layout.offset)});
      words.insert(words.end(), input.layout.shape.begin(), input.layout.shape.end());
      words.insert(words.end(), input.layout.strides.begin(), input.layout.strides.end());
    }
    bool may_share = node.output_count > 0 && !node.primitive->traits.has_effect;
    for (std::size_t k = 0; k < node.output_count; ++k) may_share = may_share && !written[node.first_output + k];
    const Hash key = hash_bytes(words.data(), words.size() * sizeof(Bits));
    const ValueId first = may_share ? known.try_emplace(key, node.first_output).first->second : node.first_output;
    for (std::size_t k = 0; k < node.output_count; ++k) renamed[node.first_output + k] = first + k;
    if (first == node.first_output) kept.push_back(std::move(node));
  }
  for (Operand& result : graph.results) result.value = renamed[result.value];
  graph.nodes = std::move(kept);
}

}  // namespace weft::graph
