// Elementwise functions and reductions of your own. They fuse as the built-in ones do.
//
// The function is traced at each call, so it may capture C++ numbers, and each new number makes a new kernel. Pass one
// that changes as an argument instead. Like a DeviceFunction, it sees its arguments alone.
#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>
#include <weft/array.hpp>
#include <weft/elementwise.hpp>
#include <weft/value.hpp>

namespace weft {
namespace detail {

struct MapOperand {
  MapOperand(Array given) : array(std::move(given)) {}
  template <class T>
    requires std::is_convertible_v<T, Scalar>
  MapOperand(T given) : number(given) {}

  Array array;
  std::optional<Scalar> number;
};

Array map(const std::function<Value(const Values&)>& f, const std::vector<MapOperand>& operands);

template <class>
using ValueFor = const Value&;

}  // namespace detail

/// `f` of the operands' elements, as in `map([](Value x, Value y) { return x * exp(y); }, a, b)`. Arrays broadcast, and
/// there must be one at least. A number takes the type that it would meet the arrays in. The result has `f`'s type.
template <class F, detail::Operand... Operands>
  requires std::is_invocable_v<const F&, detail::ValueFor<Operands>...>
Array map(const F& f, Operands&&... operands) {
  const auto spread = [&]<std::size_t... I>(std::index_sequence<I...>) {
    return [&](const Values& x) -> Value { return f(x[I]...); };
  };
  return detail::map(spread(std::index_sequence_for<Operands...>()),
                     {detail::MapOperand(std::forward<Operands>(operands))...});
}

/// Folds `x` with `combine`, over all axes or over `axes`, as in `reduce([](Value a, Value b) { return a ^ b; }, x,
/// 0)`. `combine` must be associative and commutative, and leave a value as it is when the other is `neutral`. The
/// result has `x`'s type.
Array reduce(const std::function<Value(const Value&, const Value&)>& combine, const Array& x, Scalar neutral);
Array reduce(const std::function<Value(const Value&, const Value&)>& combine, const Array& x, Scalar neutral,
             const Axes& axes, bool keepdims = false);

}  // namespace weft
