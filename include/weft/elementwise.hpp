// Elementwise functions of arrays. Operands broadcast, and either may be a number. The result is a new row-major
// array, computed when it is needed, in one kernel with whatever else is pending.
//
// They throw ShapeError, TypeError or DeviceError for operands that do not fit, and ValueError for an integer that
// the other operand's type cannot hold.
#pragma once

#include <type_traits>
#include <utility>
#include <weft/array.hpp>

namespace weft {
namespace detail {

template <class T>
concept Operand = std::is_same_v<std::remove_cvref_t<T>, Array> || std::is_convertible_v<T, Scalar>;

/// Operands of which one at least is a temporary array.
template <class... Operands>
concept HasTemporary = (Operand<Operands> && ...) && (std::is_same_v<Operands, Array> || ...);

/// Empties the temporary arrays among `operands`. C++ would keep them to the end of the statement, and a write in
/// that statement would have to compute them first, for readers that cannot exist.
template <class... Operands>
Array release_temporaries(Array result, Operands&&... operands) {
  const auto release = []<class T>(T&& operand) {
    if constexpr (std::is_same_v<T, Array>) operand = Array();
  };
  (release(std::forward<Operands>(operands)), ...);
  return result;
}

}  // namespace detail

#define WEFT_UNARY_OF_TEMPORARY(name)                                               \
  template <detail::HasTemporary A>                                                 \
  Array name(A&& x) {                                                               \
    return detail::release_temporaries(name(std::as_const(x)), std::forward<A>(x)); \
  }
#define WEFT_BINARY_OF_TEMPORARY(name)                                                               \
  template <class A, class B>                                                                        \
    requires detail::HasTemporary<A, B>                                                              \
  Array name(A&& x, B&& y) {                                                                         \
    return detail::release_temporaries(name(std::as_const(x), std::as_const(y)), std::forward<A>(x), \
                                       std::forward<B>(y));                                          \
  }

#define WEFT_UNARY(name)      \
  Array name(const Array& x); \
  WEFT_UNARY_OF_TEMPORARY(name)
#define WEFT_BINARY(name)                     \
  Array name(const Array& x, const Array& y); \
  Array name(const Array& x, Scalar y);       \
  Array name(Scalar x, const Array& y);       \
  WEFT_BINARY_OF_TEMPORARY(name)
#include <weft/detail/elementwise_functions.inc>

#define WEFT_OPERATOR(symbol, name)                                \
  inline Array operator symbol(const Array& x) { return name(x); } \
  WEFT_UNARY_OF_TEMPORARY(operator symbol)
WEFT_OPERATOR(+, positive)
WEFT_OPERATOR(-, negative)
WEFT_OPERATOR(~, bitwise_invert)
WEFT_OPERATOR(!, logical_not)
#undef WEFT_OPERATOR

#define WEFT_OPERATOR(symbol, name)                                                   \
  inline Array operator symbol(const Array& x, const Array& y) { return name(x, y); } \
  inline Array operator symbol(const Array& x, Scalar y) { return name(x, y); }       \
  inline Array operator symbol(Scalar x, const Array& y) { return name(x, y); }       \
  WEFT_BINARY_OF_TEMPORARY(operator symbol)
WEFT_OPERATOR(+, add)
WEFT_OPERATOR(-, subtract)
WEFT_OPERATOR(*, multiply)
WEFT_OPERATOR(/, divide)
WEFT_OPERATOR(%, remainder)
WEFT_OPERATOR(==, equal)
WEFT_OPERATOR(!=, not_equal)
WEFT_OPERATOR(<, less)
WEFT_OPERATOR(<=, less_equal)
WEFT_OPERATOR(>, greater)
WEFT_OPERATOR(>=, greater_equal)
WEFT_OPERATOR(&, bitwise_and)
WEFT_OPERATOR(|, bitwise_or)
WEFT_OPERATOR(^, bitwise_xor)
WEFT_OPERATOR(<<, bitwise_left_shift)
WEFT_OPERATOR(>>, bitwise_right_shift)
WEFT_OPERATOR(&&, logical_and)
WEFT_OPERATOR(||, logical_or)
#undef WEFT_OPERATOR
#undef WEFT_UNARY_OF_TEMPORARY
#undef WEFT_BINARY_OF_TEMPORARY

/// `x` where `condition` is not zero, else `y`. Two numbers give i64, f32 or c64.
Array where(const Array& condition, const Array& x, const Array& y);
Array where(const Array& condition, const Array& x, Scalar y);
Array where(const Array& condition, Scalar x, const Array& y);
Array where(const Array& condition, Scalar x, Scalar y);
template <class C, class A, class B>
  requires detail::HasTemporary<C, A, B> && std::is_same_v<std::remove_cvref_t<C>, Array>
Array where(C&& condition, A&& x, B&& y) {
  return detail::release_temporaries(where(std::as_const(condition), std::as_const(x), std::as_const(y)),
                                     std::forward<C>(condition), std::forward<A>(x), std::forward<B>(y));
}

namespace detail {

/// An operand that is an array, or else a number.
struct ArrayOrNumber {
  ArrayOrNumber(const Array& given) : array(&given) {}
  ArrayOrNumber(const Scalar& given) : number(given) {}
  const Array* array = nullptr;
  Scalar number = 0;
};

Array fused_multiply_add(const ArrayOrNumber& x, const ArrayOrNumber& y, const ArrayOrNumber& z);

}  // namespace detail

/// `x * y + z`, rounded once for f32 and f64 on every device. Any two may be numbers. The operators always round twice.
template <detail::Operand X, detail::Operand Y, detail::Operand Z>
  requires(std::is_same_v<X, Array> || std::is_same_v<Y, Array> || std::is_same_v<Z, Array>)
Array fma(const X& x, const Y& y, const Z& z) {
  using std::conditional_t, std::is_same_v;
  return detail::fused_multiply_add(conditional_t<is_same_v<X, Array>, const Array&, Scalar>(x),
                                    conditional_t<is_same_v<Y, Array>, const Array&, Scalar>(y),
                                    conditional_t<is_same_v<Z, Array>, const Array&, Scalar>(z));
}

/// `x` brought within `low` and `high`, which are arrays, numbers, or `none` for no bound.
template <detail::Operand Low, detail::Operand High>
Array clip(Array x, const Low& low, const High& high) {
  return minimum(maximum(std::move(x), low), high);
}
template <detail::Operand Low>
Array clip(Array x, const Low& low, std::nullopt_t = none) {
  return maximum(std::move(x), low);
}
template <detail::Operand High>
Array clip(Array x, std::nullopt_t, const High& high) {
  return minimum(std::move(x), high);
}
inline Array clip(const Array& x, std::nullopt_t = none, std::nullopt_t = none) { return x.copy(); }

}  // namespace weft
