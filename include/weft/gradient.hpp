// Reverse-mode derivatives of array programs.
//
// The function that is differentiated is ordinary array code, run once on the calling thread. It gets its inputs as
// read-only arrays. Integers, booleans and whatever it captures count as constant. The gradient for a complex x + iy
// is d/dx + i d/dy, so that a step against it lowers the loss. An operation that has no derivative, such as a Kernel
// outside `custom_vjp`, throws ValueError if a gradient has to pass through it.
#pragma once

#include <concepts>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>
#include <weft/array.hpp>
#include <weft/tree.hpp>

namespace weft {

/// The loss, and its gradient for each parameter, under the parameter's name and with its shape, type and device.
/// Throws ShapeError unless the loss has one element, and TypeError unless that is of a real floating type.
std::pair<Array, Tree> value_and_grad(const std::function<Array(const Tree&)>& loss, const Tree& parameters);

/// The same for a loss that returns a Tree beside its value, such as a model's new state. The Tree is passed on, as in
/// `const auto [result, gradients] = value_and_grad(loss, parameters); const auto& [value, state] = result;`.
std::pair<std::pair<Array, Tree>, Tree> value_and_grad(const std::function<std::pair<Array, Tree>(const Tree&)>& loss,
                                                       const Tree& parameters);

/// The same for a function of one array.
template <class F, std::same_as<Array> X>
std::pair<Array, Array> value_and_grad(F loss, const X& x) {
  auto [value, gradients] = value_and_grad([&](const Tree& p) -> Array { return loss(p.at("x")); }, Tree{{"x", x}});
  return {std::move(value), gradients.at("x")};
}

/// A function from arrays to arrays.
using ArrayFunction = std::function<std::vector<Array>(const std::vector<Array>&)>;

namespace detail {
std::pair<std::vector<Array>, ArrayFunction> vjp_of_arrays(const ArrayFunction& f, const std::vector<Array>& inputs);
std::pair<Array, std::function<Array(const Array&)>> vjp_of_array(const std::function<Array(const Array&)>& f,
                                                                  const Array& x);
}  // namespace detail

/// `f(inputs)`, and its pullback. That takes a cotangent for each output, of the output's shape, and gives the gradient
/// of the sum of all `cotangent * output` for each input. `Array()` stands for a cotangent of zeros. The pullback may
/// be called many times, and keeps what it needs of `f`'s intermediate results alive.
template <class F = ArrayFunction>
auto vjp(F&& f, const std::vector<Array>& inputs) {
  if constexpr (std::is_convertible_v<F, ArrayFunction>) {
    return detail::vjp_of_arrays(std::forward<F>(f), inputs);
  } else {  // one array in braces
    return detail::vjp_of_array(std::forward<F>(f), inputs.size() == 1 ? inputs[0] : Array());
  }
}

/// The same for one input and one output.
template <class F = Array (*)(const Array&), std::convertible_to<Array> X>
std::pair<Array, std::function<Array(const Array&)>> vjp(F&& f, X&& x) {
  return detail::vjp_of_array(std::forward<F>(f), std::forward<X>(x));
}

/// A copy of `x` that counts as constant. Like any elementwise result, it costs nothing where it fuses.
Array stop_gradient(const Array& x);

/// For code that takes `x` where no gradient can follow, such as to another process. Throws a ValueError that starts
/// with `what` if `x` depends on the inputs of a function that is being differentiated.
void check_no_gradient(const Array& x, std::string_view what);

/// Gives the gradient for each input, from a cotangent for each output. `Array()` stands for a gradient of zeros.
using CustomPullback = std::function<std::vector<Array>(
    const std::vector<Array>& inputs, const std::vector<Array>& outputs, const std::vector<Array>& cotangents)>;

/// A function that computes `forward` and has the derivative `backward`. Both may launch Kernels. Whatever a gradient
/// should reach must be among the inputs, which are read-only: `forward` throws ValueError if it captures such an
/// array, even one that is among its inputs too.
ArrayFunction custom_vjp(ArrayFunction forward, CustomPullback backward);

}  // namespace weft
