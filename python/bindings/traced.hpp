// Numbers of the kernel language, as Python's functions take and give them while they are traced.
#pragma once

#include "module.hpp"

namespace weft::python {

/// A Value or one of Python's numbers. It is never assigned to, which a trace would record.
struct Traced {
  const Value& operator*() const { return *value; }

  std::shared_ptr<const Value> value;
};

/// Null unless it is one of those.
std::shared_ptr<const Value> read_value(nb::handle object) noexcept;

Values values_of(const std::vector<Traced>& given);

/// The line that Python is running, outside the package `weft`.
detail::SourceLine calling_line();

}  // namespace weft::python

template <>
struct nanobind::detail::type_caster<weft::python::Traced> {
  NB_TYPE_CASTER(weft::python::Traced, const_name("Value | complex"))

  bool from_python(handle object, auto /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.value = weft::python::read_value(object);
    return value.value != nullptr;
  }
};
