// How a launch's C++ arguments reach the parameters of a kernel's body.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>
#include <weft/array.hpp>
#include <weft/ref.hpp>

namespace weft::detail {

enum class ArgumentKind : std::uint8_t { array, number, arrays, numbers };

/// One argument of a launch. It must not outlive the call.
struct KernelArgument {
  KernelArgument(const Array& array) : kind(ArgumentKind::array), arrays(&array, 1) {}
  KernelArgument(const std::vector<Array>& list) : kind(ArgumentKind::arrays), arrays(list) {}
  template <class T>
    requires(Number<T> || std::is_same_v<T, Scalar>)
  KernelArgument(T value) : kind(ArgumentKind::number), number(value) {}
  template <class T>
    requires(Number<T> || std::is_same_v<T, Scalar>)
  KernelArgument(const std::vector<T>& list) : kind(ArgumentKind::numbers), list_of_numbers(list.begin(), list.end()) {}

  std::span<const Scalar> numbers() const {
    return kind == ArgumentKind::number ? std::span(&number, 1) : std::span(list_of_numbers);
  }

  ArgumentKind kind;
  std::span<const Array> arrays;
  Scalar number = 0;
  std::vector<Scalar> list_of_numbers;
};

/// An argument while the body is traced. An `auto` parameter gets this, which serves as a Ref or as a Value.
struct KernelParameter : Ref, Value {
  KernelParameter(const Ref& array, const Value& number, ArgumentKind what) : Ref(array), Value(number), kind(what) {}
  using Value::operator=;
  DType dtype() const { return kind == ArgumentKind::array ? Ref::dtype() : Value::dtype(); }

  ArgumentKind kind;
  std::vector<Ref> refs;
  Values values;
};

struct KernelBody {
  /// What each parameter takes, or nothing where the body is generic.
  std::vector<std::optional<ArgumentKind>> parameters;
  std::function<void(std::vector<KernelParameter>&)> run;
};

template <class Parameter>
constexpr std::optional<ArgumentKind> kind_taken_by() {
  if constexpr (std::is_same_v<Parameter, Ref>) return ArgumentKind::array;
  if constexpr (std::is_same_v<Parameter, Value>) return ArgumentKind::number;
  if constexpr (std::is_same_v<Parameter, std::vector<Ref>>) return ArgumentKind::arrays;
  if constexpr (std::is_base_of_v<Parameter, Values>) return ArgumentKind::numbers;
  return std::nullopt;
}

template <class Parameter>
Parameter& parameter_as(KernelParameter& parameter) {
  if constexpr (kind_taken_by<Parameter>() == ArgumentKind::arrays) {
    return parameter.refs;
  } else if constexpr (kind_taken_by<Parameter>() == ArgumentKind::numbers) {
    return parameter.values;
  } else {
    static_assert(std::is_base_of_v<Parameter, KernelParameter>,
                  "a kernel's parameters are Ref, Value, std::vector<Ref>, Values or auto");
    return parameter;
  }
}

template <class... Parameters, class Body>
KernelBody body_taking(Body body) {
  return {{kind_taken_by<Parameters>()...},
          [held = std::make_shared<Body>(std::move(body))](std::vector<KernelParameter>& given) {
            [&]<std::size_t... i>(std::index_sequence<i...>) {
              (*held)(parameter_as<Parameters>(given[i])...);
            }(std::index_sequence_for<Parameters...>());
          }};
}

template <class Body, class Result, class... Parameters>
KernelBody body_with_signature(Body body, std::function<Result(Parameters...)>* /*signature*/) {
  static_assert(std::is_void_v<Result>, "a kernel's body returns nothing: it stores its results");
  return body_taking<std::remove_cvref_t<Parameters>...>(std::move(body));
}

/// A generic body is offered one more parameter at a time, until it can be called.
template <class... Parameters, class Body>
KernelBody generic_body(Body body) {
  if constexpr (std::is_invocable_v<Body&, Parameters&...>) {
    return body_taking<Parameters...>(std::move(body));
  } else if constexpr (sizeof...(Parameters) < 32) {
    return generic_body<KernelParameter, Parameters...>(std::move(body));
  } else {
    static_assert(sizeof(Body) == 0, "a generic kernel's parameters are up to 32 of Ref, Value and auto");
  }
}

template <class Body>
KernelBody kernel_body(Body body) {
  if constexpr (requires { std::function(std::move(body)); }) {
    using Signature = decltype(std::function(std::move(body)));
    return body_with_signature(std::move(body), static_cast<Signature*>(nullptr));
  } else {
    return generic_body(std::move(body));
  }
}

}  // namespace weft::detail
