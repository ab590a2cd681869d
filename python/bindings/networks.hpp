// What the files of weft.nn share.
#pragma once

#include <weft/nn.hpp>

#include "keywords.hpp"
#include "module.hpp"

namespace weft::python {

/// One of Weft's own stays itself, so that a layer can print it and fuse it. None changes nothing.
nn::Activation activation_of(nb::handle function);

template <>
inline const std::initializer_list<std::string_view> names_of<nn::Reduction> = {"mean", "sum", "none"};
template <>
inline const std::initializer_list<std::string_view> names_of<nn::Interpolation> = {"nearest", "linear"};
template <>
inline const std::initializer_list<std::string_view> names_of<PadMode> = {"constant", "edge", "reflect", "symmetric",
                                                                          "wrap"};

}  // namespace weft::python

namespace nanobind::detail {

template <>
struct type_caster<weft::nn::Activation> {
  NB_TYPE_CASTER(weft::nn::Activation, const_name("collections.abc.Callable[[weft._core.Array], weft._core.Array]"))

  bool from_python(handle object, auto /*flags*/, cleanup_list* /*cleanup*/) noexcept try {
    value = weft::python::activation_of(object);
    return true;
  } catch (const std::exception&) {
    return false;  // for which the caller gets a TypeError that names the argument's type
  }
};

/// Python gets a copy of the generator, since it may keep that, and the copy's state then goes back.
template <>
struct type_caster<weft::nn::Initializer> {
  NB_TYPE_CASTER(weft::nn::Initializer,
                 const_name("collections.abc.Callable[[weft._core.Rng, tuple[int, ...], weft._core.DType, "
                            "weft._core.Device], weft._core.Array]"))

  bool from_python(handle object, auto /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (PyCallable_Check(object.ptr()) == 0) return false;
    value = [held = weft::python::hold(object)](weft::Rng& rng, const weft::Shape& shape, weft::DType type,
                                                weft::Device device) {
      const weft::python::Gil gil;
      const handle function(held.get());
      const nanobind::object copy = cast(rng, rv_policy::copy),
                             drawn = weft::python::call(function, nanobind::make_tuple(copy, shape, type, device));
      rng = cast<const weft::Rng&>(copy);
      return weft::python::result_as<weft::Array>(function, drawn);
    };
    return true;
  }

  static handle from_cpp(const Value& function, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return cpp_function(function).release();
  }
};

}  // namespace nanobind::detail
