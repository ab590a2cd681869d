// An array program as a list of primitives over storages.
#pragma once

#include <string>

#include "graph/primitive.hpp"

namespace weft::graph {

/// Stands for a storage.
using ValueId = std::size_t;

/// A view of a value.
struct Operand {
  /// In place of a value: a formula's number, and the result of `array::positions`.
  static constexpr ValueId number = ~ValueId{0}, positions = number - 1;

  ValueId value = number;
  DType type = f32;
  array::Layout layout = {};

  bool has_value() const { return value < positions; }
};

struct Node {
  const Primitive* primitive;
  Attributes attributes;
  std::vector<Operand> inputs;
  /// Its results are values that follow one another.
  ValueId first_output;
  std::size_t output_count;
  /// Where the profile lists it.
  std::string region = {};

  bool writes(std::size_t input) const { return primitive->writes != nullptr && primitive->writes(attributes, input); }
};

struct Graph {
  /// Each as a row-major array.
  Forms values;
  /// The function's parameters, and then the storages that it captures.
  std::vector<ValueId> inputs;
  /// In the order in which they run.
  std::vector<Node> nodes;
  std::vector<Operand> results;

  /// For each value, whether a node writes it.
  std::vector<bool> written() const;
  /// For each value, one more than the last node that makes or uses it, or past all nodes if it is among the results.
  std::vector<std::size_t> lifetimes() const;
  /// Whether the operand is all of its value, in the value's order and type.
  bool is_whole(const Operand& operand) const;
};

/// The operand, given a dense array that stands for its value.
Array view_in(const Array& value, const Operand& operand);

/// The node's call, given the arrays that stand for the values.
Call call_of(const Graph& graph, const Node& node, const Arrays& values);

/// Runs that call, and puts its results among the values.
void run_node(const Node& node, Call& call, Arrays& values);

/// Runs the nodes in turn, as if the function were called again. Each input is dense.
Arrays evaluate(const Graph& graph, const Arrays& inputs);

/// The graph as a function that changes none of its inputs, and takes them in any layout.
std::function<Arrays(Arrays)> as_function(Graph graph);

/// Graphs that have the same do the same.
Hash identity(const Graph& graph);

/// Drops the nodes that nothing needs.
void remove_dead_nodes(Graph& graph);

/// Drops each node that repeats an earlier one. It takes the inputs that are written to overlap no others.
void remove_repeated_nodes(Graph& graph);

std::string to_text(const Graph& graph);
std::string to_graphviz(const Graph& graph);

}  // namespace weft::graph
