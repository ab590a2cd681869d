// How Python's values become Weft's, and what the files of the bindings share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <weft/weft.hpp>

#include "callbacks.hpp"

namespace weft::python {

using namespace nb::literals;

using Arrays = std::vector<Array>;
using MaybeAxes = std::optional<Axes>;
using MaybeType = std::optional<DType>;
using MaybeArray = std::optional<Array>;
using Path = std::filesystem::path;

/// An argument that is a Device, its spec, or None.
struct Where {
  /// Throws DeviceError for a bad spec.
  std::optional<Device> device() const { return spec.empty() ? given : weft::device(spec); }
  Device or_default() const { return is_given() ? *device() : default_device(); }
  bool is_given() const { return given || !spec.empty(); }

  std::optional<Device> given;
  std::string spec;
};

/// For a call that may compile, compute or wait.
using WithoutGil = nb::call_guard<NoGil>;

/// Follows a type's own `==` and `!=`. Where none of them fits, Python would say that the numbers differ.
template <class T>
void refuse_other_comparisons(nb::class_<T>& type) {
  const auto refuse = [](nb::handle self, nb::handle other) {
    if (PyNumber_Check(other.ptr()) == 0 && !nb::isinstance<nb::list>(other) && !nb::isinstance<nb::tuple>(other))
      return nb::not_implemented();
    throw TypeError(nb::str("a {} cannot be compared with a {}").format(inst_name(self), inst_name(other)).c_str());
  };
  type.def("__eq__", refuse, nb::is_operator()).def("__ne__", refuse, nb::is_operator());
}

/// An array or a number, as an elementwise function takes them.
class Operand {
 public:
  /// False if it is neither.
  bool read(nb::handle object);

  bool is_array() const { return array_.has_value(); }
  const Array& array() const { return array_; }

  /// An array of NumPy's follows `other` to its device.
  Array array_beside(const Array& other) const { return is_foreign_ ? array_.to(other.device()) : array_; }
  /// Throws std::overflow_error for an integer of more than 64 bits, unless `type` is inexact.
  Scalar number_beside(DType type) const;

  /// Calls `use` with the one or the other.
  template <class Use>
  auto beside(const Array& other, const Use& use) const {
    if (!is_array()) return use(number_beside(other.dtype()));
    return is_foreign_ ? use(array_beside(other)) : use(array_);
  }

  /// Calls `use` with both, of which one at least must be an array.
  template <class Use>
  static Array both(const Operand& x, const Operand& y, const Use& use) {
    if (x.is_array() && !(x.is_foreign_ && y.is_array()))
      return y.beside(x.array_, [&](const auto& second) { return use(x.array_, second); });
    if (!y.is_array()) throw TypeError("one of the two operands must be an array");
    return x.beside(y.array_, [&](const auto& first) { return use(first, y.array_); });
  }

 private:
  Array array_;
  Scalar number_ = 0;
  bool is_foreign_ = false, is_too_large_ = false;
};

/// An Operand that must be a number.
struct Number : Operand {};

/// Of two arrays, or an array and a Scalar. With an infinite operand C++ follows NumPy, and the array API standard
/// prefers the plain quotient.
inline constexpr auto standard_floor_divide = [](const auto& x, const auto& y) {
  Array floored = floor_divide(x, y);
  if (!isdtype(floored.dtype(), DTypeKind::real_floating)) return floored;
  const auto as_array = [&]<class Given>(const Given& each) {
    if constexpr (std::is_same_v<Given, Array>) {
      return each;
    } else {
      return full({}, each, floored.dtype(), floored.device());
    }
  };
  const Array a = as_array(x), b = as_array(y);
  return where(isinf(a) || isinf(b), stop_gradient(a / b), floored);
};

/// An int or a sequence of them. False for anything else.
bool read_integers(nb::handle object, std::vector<std::int64_t>& integers) noexcept;

/// An integer, brought within 64 bits, or nothing for None.
std::optional<std::int64_t> index_of(nb::handle object);
Slice slice_of(nb::handle object);

/// The enumerator that has the place of `text` among `names`. Throws ValueError if it is none of them.
int place_among(std::string_view what, std::string_view text, std::initializer_list<std::string_view> names);
template <class Enum>
Enum choose(std::string_view what, std::string_view text, std::initializer_list<std::string_view> names) {
  return static_cast<Enum>(place_among(what, text, names));
}

inline Axes axes_of(const Array& x, const MaybeAxes& axes) { return axes ? *axes : detail::every_axis(x); }

}  // namespace weft::python

namespace nanobind::detail {

template <class List>
struct IntegerListCaster {
  NB_TYPE_CASTER(List, io_name("int | collections.abc.Sequence[int]", "tuple[int, ...]"))

  bool from_python(handle object, auto /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::vector<std::int64_t> integers;
    if (!weft::python::read_integers(object, integers)) return false;
    value = List(integers);
    return true;
  }

  static handle from_cpp(const List& list, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    PyObject* const tuple = PyTuple_New(static_cast<Py_ssize_t>(list.size()));
    for (std::size_t i = 0; tuple != nullptr && i < list.size(); ++i)
      PyTuple_SetItem(tuple, static_cast<Py_ssize_t>(i), PyLong_FromLongLong(list[i]));
    return tuple;
  }
};

template <>
struct type_caster<weft::Shape> : IntegerListCaster<weft::Shape> {};
template <>
struct type_caster<weft::Axes> : IntegerListCaster<weft::Axes> {};

template <>
struct type_caster<weft::python::Where> {
  NB_TYPE_CASTER(weft::python::Where, const_name("Device | str | None"))

  bool from_python(handle object, auto /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return try_cast(object, value.given) || (try_cast(object, value.spec) && !value.spec.empty());
  }
};

template <>
struct type_caster<weft::python::Operand> {
  NB_TYPE_CASTER(weft::python::Operand, const_name("Array | complex"))

  bool from_python(handle object, auto /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      return value.read(object);
    } catch (const std::exception&) {
      return false;  // for which the caller gets a TypeError that names the argument's type
    }
  }
};

template <>
struct type_caster<weft::python::Number> {
  NB_TYPE_CASTER(weft::python::Number, const_name("complex"))

  bool from_python(handle object, auto flags, cleanup_list* cleanup) noexcept {
    type_caster<weft::python::Operand> operand;
    if (!operand.from_python(object, flags, cleanup) || operand.value.is_array()) return false;
    value = {operand.value};
    return true;
  }
};

template <>
struct type_caster<weft::Scalar> {
  using Value = weft::Scalar;
  static constexpr auto Name = const_name("complex");  // NOLINT(readability-identifier-naming): nanobind's
  template <class T>
  using Cast = weft::Scalar;
  template <class T>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle object, auto flags, cleanup_list* cleanup) noexcept {
    type_caster<weft::python::Number> number;
    if (!number.from_python(object, flags, cleanup)) return false;
    value = number.value.number_beside(weft::f64);
    return true;
  }
  explicit operator weft::Scalar() const { return value; }

  weft::Scalar value = 0;
};

template <>
struct type_caster<weft::Tree> {
  NB_TYPE_CASTER(weft::Tree, const_name("dict[str, ") + make_caster<weft::Array>::Name + const_name("]"))

  bool from_python(handle object, auto /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!isinstance<dict>(object)) return false;
    for (const auto& [key, array] : borrow<dict>(object)) {
      std::string name;
      if (!try_cast(key, name) || !isinstance<weft::Array>(array) || !try_cast(array, value[name])) return false;
    }
    return true;
  }

  static handle from_cpp(const weft::Tree& tree, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept try {
    dict entries;
    for (const auto& [name, array] : tree) entries[cast(name)] = cast(array, rv_policy::copy);
    return entries.release();
  } catch (const std::exception&) {
    return {};  // a name is no UTF-8
  }
};

}  // namespace nanobind::detail
