// From a function to its graph.
#pragma once

#include <weft/gradient.hpp>

#include "graph/graph.hpp"
#include "graph/interpreter.hpp"
#include "runtime/profile.hpp"

namespace weft::graph {

struct Captured {
  Graph graph;
  /// For each of the graph's inputs after the parameters, all of its storage.
  Arrays arrays;
};

/// An interpreter that writes down the calls that it hears of.
class GraphBuilder : public Interpreter {
 public:
  explicit GraphBuilder(Hears hears = Hears::tracked);

  /// Stops listening.
  Captured finish(const Arrays& results);

 protected:
  /// The array is all of a storage that nothing else has.
  void add_parameter(const Array& array);
  /// The inputs must be taken before the call runs, since it may let go of them.
  Node node_of(const Call& call);
  void add_node(Node&& node, const Arrays& outputs);
  /// Whether a node so far reads the storage, which the function has captured, and whether one writes it.
  bool is_used(const Array& array) const { return captured_.contains(view_of(array).storage.get()); }
  bool is_written(const Array& array) const;

 private:
  ValueId add_value(const array::View& view);
  void set_operand(Operand& operand, const Array& array);

  Captured made_;
  std::string outer_region_ = runtime::current_region();
  array::ByStorage<ValueId> captured_;
};

/// Who is capturing, and so what the function may do.
enum class Purpose : std::uint8_t {
  /// The graph is run at later times, so the function may not depend on any present elements.
  replay,
  /// It is run now, and may be run again on the same elements.
  once,
  /// The function is a graph's own, and the calls that `is_call` are replaced by what they expand to.
  inlining
};

/// Calls `f` on placeholders of these forms, so that nothing is computed. Errors start with `name`.
Captured capture(std::string_view name, Purpose purpose, const ArrayFunction& f, const Forms& parameters);

}  // namespace weft::graph
