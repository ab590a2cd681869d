#include "convert.hpp"

#include <nanobind/stl/complex.h>

#include <algorithm>

namespace weft::python {

bool Operand::read(nb::handle object) {
  std::int64_t integer = 0;
  std::uint64_t natural = 0;
  if (nb::isinstance<Array>(object)) {
    array_ = nb::cast<const Array&>(object);
  } else if (nb::isinstance<nb::float_>(object)) {
    number_ = nb::cast<double>(object);
  } else if (nb::isinstance<nb::bool_>(object)) {
    number_ = nb::cast<bool>(object);
  } else if (nb::isinstance<nb::int_>(object)) {
    if (nb::try_cast(object, integer)) {
      number_ = integer;
    } else if (nb::try_cast(object, natural)) {
      number_ = natural;
    } else {
      number_ = nb::cast<double>(nb::float_(object));
      is_too_large_ = true;
    }
  } else if (PyComplex_Check(object.ptr()) != 0) {
    number_ = nb::cast<std::complex<double>>(object);
  } else if (!nb::hasattr(object, "__array_interface__")) {
    return false;
  } else if (nb::isinstance(object, nb::module_::import_("numpy").attr("generic"))) {
    const nb::object item = object.attr("item")();
    return !item.type().is(object.type()) && read(item);
  } else {
    array_ = nb::cast<Array>(nb::module_::import_("weft").attr("asarray")(object, "device"_a = cpu()));
    is_foreign_ = true;
  }
  return true;
}

Scalar Operand::number_beside(DType type) const {
  if (is_too_large_ && !isdtype(type, {DTypeKind::real_floating, DTypeKind::complex_floating}))
    throw std::overflow_error("no integer type holds a number of more than 64 bits");
  return number_;
}

bool read_integers(nb::handle object, std::vector<std::int64_t>& integers) noexcept {
  std::int64_t only = 0;
  if (nb::isinstance<nb::bool_>(object)) return false;
  if (!nb::try_cast(object, only)) return nb::try_cast(object, integers);
  integers = {only};
  return true;
}

std::optional<std::int64_t> index_of(nb::handle object) {
  if (object.is_none()) return none;
  const Py_ssize_t clipped = PyNumber_AsSsize_t(object.ptr(), nullptr);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return clipped;
}

Slice slice_of(nb::handle object) {
  return slice(index_of(object.attr("start")), index_of(object.attr("stop")),
               index_of(object.attr("step")).value_or(1));
}

int place_among(std::string_view what, std::string_view text, std::initializer_list<std::string_view> names) {
  if (const auto* const found = std::ranges::find(names, text); found != names.end())
    return static_cast<int>(found - names.begin());
  std::string message = std::string(what) + " is '" + std::string(text) + "', and must be one of";
  for (const std::string_view name : names) message.append(" '").append(name).append("'");
  throw ValueError(message);
}

}  // namespace weft::python
