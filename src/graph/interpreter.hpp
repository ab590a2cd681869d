// A transformation, as something that gives primitives another meaning.
#pragma once

#include "graph/primitive.hpp"

namespace weft::graph {

/// Every listener is one of these.
class Interpreter : public array::Listener {
 public:
  using Listener::Listener;

  /// Gives the results of a call on arrays that this hears of. Only those around it are listening, and `dispatch`
  /// passes the call on to them.
  virtual Arrays process(Call& call) = 0;

  /// Whether it would rather see what the primitive expands to.
  virtual bool expands(const Primitive& /*primitive*/) const { return false; }

  /// Whether it asks for reverse derivatives of the array.
  virtual bool differentiates(const Array& /*array*/) const { return false; }
};

/// Whether any listener does.
bool is_differentiated(const Array& array);

}  // namespace weft::graph
