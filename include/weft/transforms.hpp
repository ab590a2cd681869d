// Transformations of array functions. They nest in any order, with each other and with `vjp`, `value_and_grad` and
// `scan`.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>
#include <weft/gradient.hpp>

namespace weft {

/// A function from named arrays to named arrays.
using TreeFunction = std::function<Tree(const Tree&)>;

/// `f`, run once for each combination of its inputs' names, shapes, types and devices, and replayed from then on. The
/// last 64 combinations are kept. It runs again for the strides of an input that it writes, and if an array that it
/// captures is gone. The results are `f`'s, and are new arrays at each call. Any thread may call it, and a bad index is
/// reported as it is without it.
///
/// Each call reads the present elements of the arrays that `f` captures, and repeats its writes to them and to its
/// inputs. An optimizer that it captures takes a step at each call, at its present rate. C++ numbers and branches are
/// fixed by the first call. What cannot be replayed throws ValueError and names the way out: reading an array on the
/// host, a shape that depends on data, drawing from an Rng that outlives the call, and using an array that `f` made and
/// kept anywhere but in its results.
ArrayFunction compile(ArrayFunction f);
TreeFunction compile(TreeFunction f);

/// `f` for each position along one axis of each input, as one batched program, with the results stacked along axis 0.
/// `in_axes` has an axis for each input, or `none` for one that all positions share. By default it is 0 for all.
/// The inputs that have an axis are read-only, and `f` may write to arrays that it makes. Unequal extents throw
/// ShapeError. Reading batched values on the host, writing them to a captured array, and a draw from an Rng throw
/// ValueError.
ArrayFunction vmap(ArrayFunction f, std::vector<std::optional<int>> in_axes = {});

namespace detail {
std::pair<std::vector<Array>, std::vector<Array>> jvp_of_arrays(const ArrayFunction& f,
                                                                const std::vector<Array>& inputs,
                                                                const std::vector<Array>& tangents);
}  // namespace detail

/// `f(inputs)`, and its derivative along `tangents`, in forward mode. Each tangent has its input's shape, and `Array()`
/// stands for zeros. `f` gets its inputs as read-only arrays, and what it captures counts as constant.
template <class F, std::same_as<std::vector<Array>> Arrays>
std::pair<Arrays, Arrays> jvp(F&& f, const Arrays& inputs, const std::type_identity_t<Arrays>& tangents) {
  return detail::jvp_of_arrays(std::forward<F>(f), inputs, tangents);
}

/// Of shape [f(x)'s axes..., x's axes...], in whichever mode is cheaper, and with no loop over the rows. `f` is called
/// once. For a complex `x` it is the derivative along the real axis. Throws TypeError unless `x` is of an inexact type.
Array jacobian(const std::function<Array(const Array&)>& f, const Array& x);

/// Of a function that gives one real number, for a real `x`: [x's axes..., x's axes...].
Array hessian(const std::function<Array(const Array&)>& f, const Array& x);

/// `f`, whose intermediate results are computed again in the backward pass and not kept. Gradients reach the arrays
/// that it captures too. It replays what it recorded and does not call `f` again, so random draws are the same. `f`
/// cannot read its inputs, or what it computes, on the host.
ArrayFunction checkpoint(ArrayFunction f);

/// How `graph_of` writes a graph.
enum class GraphFormat : std::uint8_t { text, graphviz };

/// The operations that `compile(f)` would replay for inputs like these, for people to read. Nothing is computed.
std::string graph_of(const ArrayFunction& f, const std::vector<Array>& inputs, GraphFormat format = GraphFormat::text);

namespace detail {

/// A number for the call of the function that this thread is capturing, or 0 if there is none.
std::uint64_t current_capture();

/// Among a replay's other work. Calls that are not `in_order` touch no array that it touches, but for their results.
enum class Turn : std::uint8_t { early, in_order, late };

/// `f(inputs)`, which are arrays of the shapes, types and devices of `like`. A compiled function does not capture `f`,
/// but calls it at each replay. Later writes to the results go to the very arrays that `f` gave.
std::vector<Array> call_at_each_replay(ArrayFunction f, const std::vector<Array>& inputs,
                                       const std::vector<Array>& like, Turn turn);

}  // namespace detail

}  // namespace weft
