// Python's functions as Weft's.
//
// A thread that has the GIL may wait for a device's lock. So one that has such a lock must never wait for the GIL, and
// Weft may copy or destroy a callback under one. That is why nanobind's own conversion of functions is not used.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>

#include "gil.hpp"

namespace weft::python {

namespace nb = nanobind;

/// A reference that any thread may copy and drop. Python lets go of the object a little later, when it has the GIL.
std::shared_ptr<PyObject> hold(nb::handle object);

/// Throws what a signal's handler raises, such as KeyboardInterrupt.
void check_signals();

/// What a callback gave. Throws a TypeError that names both types if it is no `Result`.
template <class Result>
Result result_as(nb::handle function, const nb::object& given) {
  try {
    return nb::cast<Result>(given);
  } catch (const nb::cast_error&) {
    const nb::str message("{!r} gave a {}, which is not the kind of result that it must give");
    throw nb::type_error(message.format(function, nb::inst_name(given)).c_str());
  }
}

}  // namespace weft::python

template <class Result, class... Parameters>
struct nanobind::detail::type_caster<std::function<Result(Parameters...)>> {
  using ResultCaster = make_caster<std::conditional_t<std::is_void_v<Result>, void_type, Result>>;
  NB_TYPE_CASTER(std::function<Result(Parameters...)>, const_name("collections.abc.Callable[[") +
                                                           concat(make_caster<Parameters>::Name...) +
                                                           const_name("], ") + ResultCaster::Name + const_name("]"))

  bool from_python(handle object, auto /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (PyCallable_Check(object.ptr()) == 0) return object.is_none();
    value = [held = weft::python::hold(object)](Parameters... given) -> Result {
      const weft::python::Gil gil;
      const handle function(held.get());
      const nanobind::object result = weft::python::call(function, nanobind::make_tuple(given...));
      if constexpr (!std::is_void_v<Result>) return weft::python::result_as<Result>(function, result);
    };
    return true;
  }

  static handle from_cpp(const Value& function, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return function ? cpp_function(function).release() : none().release();
  }
};
