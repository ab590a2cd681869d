// For libraries whose work asks the device as it goes, as the ODE solvers do, and must still compose.
#pragma once

#include <functional>
#include <string_view>
#include <vector>
#include <weft/detail/recorded.hpp>
#include <weft/gradient.hpp>

namespace weft::detail {

using Arrays = std::vector<Array>;

/// An array's shape, type and device.
struct Like {
  Shape shape;
  DType type;
  Device device;
};

/// One step of an array program, into which no transformation looks. Its functions may be called at any later time, so
/// they must own what they need. An input, a tangent, a cotangent or a gradient may be `Array()`, for none.
struct Operation {
  /// It lives for ever.
  std::string_view name;
  std::vector<Like> results;
  /// It may read arrays on the host, also under `compile`.
  ArrayFunction run;

  // The rules are array code. Without the first two there is no derivative, and without the last a batch is a loop.
  std::function<Arrays(const Arrays& inputs, const Arrays& outputs, const Arrays& tangents)> push = {};
  std::function<Arrays(const Arrays& inputs, const Arrays& outputs, const Arrays& cotangents,
                       const std::vector<bool>& wanted)>
      pull = {};
  /// The inputs that are batched have a further first axis, and so must all the results.
  std::function<Arrays(const Arrays& inputs, const std::vector<bool>& is_batched, std::int64_t size)> batch = {};
};

Arrays apply_operation(Operation operation, Arrays inputs);

/// Whether a transformation would hear of an operation on these arrays. If not, its `run` is all that it needs.
bool is_transformed(const Arrays& inputs);

/// Whether a transformation tracks the array, so that a derivative may follow it.
bool is_differentiated(const Array& x);

/// An array function that has been captured once, and needs nothing that the C++ function held.
struct ClosedFunction {
  /// Takes its own inputs, and then arrays like `captured`. It changes none of them.
  ArrayFunction f;
  Arrays captured;
  Identity identity;
};

/// Captures `f` for inputs like these. Throws ValueError, starting with `name`, if it needs their elements.
ClosedFunction close_over(std::string_view name, const ArrayFunction& f, const std::vector<Like>& inputs);

/// A function in two compiled parts, such as a computation and its pullback, of which the second may run much later.
struct Halves {
  /// From the early inputs to the early results, followed by whatever else `second` needs.
  ArrayFunction first;
  /// From the early inputs, all that `first` gave and the late inputs, to the other results.
  ArrayFunction second;
  /// Of all that `first` gives.
  std::int64_t bytes;
};

/// Captures `f`, whose inputs are the early and then the late ones, and cuts it where it first uses a late one. By then
/// it must have made its first `early_results`.
Halves cut_in_two(std::string_view name, const ArrayFunction& f, const std::vector<Like>& early,
                  const std::vector<Like>& late, std::size_t early_results);

}  // namespace weft::detail
