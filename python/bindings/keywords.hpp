// A struct of options as keyword arguments, whose defaults are the struct's own.
#pragma once

#include <tuple>
#include <utility>

#include "convert.hpp"

namespace weft::python {

/// The names of an enumeration's values, in their order.
template <class Enum>
inline const std::initializer_list<std::string_view> names_of = {};

/// How Python spells a T.
template <class T>
struct Spelling {
  using Python = T;
  static const T& read(const char* /*name*/, const T& given) { return given; }
  static const T& write(const T& value) { return value; }
};

template <>
struct Spelling<Array> {
  using Python = MaybeArray;
  static Array read(const char* /*name*/, const MaybeArray& given) { return given.value_or(Array()); }
  static auto write(const Array& /*default_value*/) { return nb::none(); }
};

/// It must be None by default.
template <class Result, class... Parameters>
struct Spelling<std::function<Result(Parameters...)>> {
  using Function = std::function<Result(Parameters...)>;
  using Python = std::optional<Function>;
  static Function read(const char* /*name*/, const Python& given) { return given.value_or(Function()); }
  static auto write(const Function& /*default_value*/) { return nb::none(); }
};

template <class Enum>
  requires std::is_enum_v<Enum>
struct Spelling<Enum> {
  using Python = std::string_view;
  static Enum read(const char* name, std::string_view given) { return choose<Enum>(name, given, names_of<Enum>); }
  static std::string_view write(Enum value) { return names_of<Enum>.begin()[static_cast<int>(value)]; }
};

/// One field of the options.
template <class Options, class T>
struct Keyword {
  using Python = typename Spelling<T>::Python;

  auto argument() const { return nb::arg(name) = Spelling<T>::write(Options().*field); }
  void set(Options& options, const Python& given) const { options.*field = Spelling<T>::read(name, given); }

  const char* name;
  T Options::* field;
};

template <class Options, class T>
Keyword<Options, T> keyword(const char* name, T Options::* field) {
  return {name, field};
}

/// Binds `f`, whose last parameter takes options. `leading` has an `nb::arg` for each of the others.
template <class Scope, class Result, class... Parameters, class... Leading, class Options, class... T>
void def_with_options(Scope& scope, const char* name, Result (*f)(Parameters...), const std::tuple<Leading...>& leading,
                      const char* what, Keyword<Options, T>... keywords) {
  constexpr std::size_t count = sizeof...(Parameters) - 1;
  const auto bind = [&]<std::size_t... i>(std::index_sequence<i...> /*places*/) {
    const auto call = [=](std::tuple_element_t<i, std::tuple<Parameters...>>... given,
                          const typename Keyword<Options, T>::Python&... values) {
      Options options;
      (keywords.set(options, values), ...);
      return f(given..., options);
    };
    const auto define = [&](const auto&... each) {
      scope.def(name, call, each..., nb::kw_only(), keywords.argument()..., WithoutGil(), what);
    };
    std::apply(define, leading);
  };
  bind(std::make_index_sequence<count>());
}

}  // namespace weft::python
