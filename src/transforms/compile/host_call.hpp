// Code that a compiled function calls at each replay.
#pragma once

#include "graph/graph.hpp"

namespace weft::transforms {

/// Moves each such call that may be moved next to the one before or after it, or to an end, so that it parts no others.
void move_host_calls(graph::Graph& graph);

}  // namespace weft::transforms
