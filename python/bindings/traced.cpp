#include "traced.hpp"

#include <nanobind/stl/complex.h>

namespace weft::python {
namespace {

using Unary = Value (*)(const Value&);
using Binary = Value (*)(const Value&, const Value&);

void bind_binary(nb::module_& module, const char* name, Binary apply) {
  module.def(name, [=](const Traced& x, const Traced& y) { return apply(*x, *y); });
}

}  // namespace

std::shared_ptr<const Value> read_value(nb::handle object) noexcept try {
  if (nb::isinstance<Value>(object)) return std::make_shared<const Value>(nb::cast<const Value&>(object));
  if (nb::isinstance<Array>(object)) return nullptr;
  if (nb::isinstance<nb::bool_>(object)) return std::make_shared<const Value>(nb::cast<bool>(object));
  if (PyIndex_Check(object.ptr()) != 0) return std::make_shared<const Value>(nb::cast<std::int64_t>(object));
  if (PyComplex_Check(object.ptr()) != 0) return std::make_shared<const Value>(nb::cast<std::complex<double>>(object));
  return std::make_shared<const Value>(nb::cast<double>(object));
} catch (const std::exception&) {
  return nullptr;  // for which the caller gets a TypeError that names the argument's type
}

void bind_values(nb::module_& module) {
  nb::class_<Value> type(module, "Value",
                         "A number in a function that is being traced, such as an ODE's right-hand side.");
#define WEFT_UNARY(name) module.def(#name, Unary{name});
#define WEFT_BINARY(name) bind_binary(module, #name, name);
#include <weft/detail/elementwise_functions.inc>
  module.def("where",
             [](const Value& condition, const Traced& x, const Traced& y) { return where(condition, *x, *y); });

  const auto forward = [&](const std::string& name, Binary apply) {
    type.def(("__" + name + "__").c_str(), [=](const Value& x, const Traced& y) { return apply(x, *y); },
             nb::is_operator());
  };
  const auto both_ways = [&](const std::string& name, Binary apply) {
    forward(name, apply);
    type.def(("__r" + name + "__").c_str(), [=](const Value& y, const Traced& x) { return apply(*x, y); },
             nb::is_operator());
  };
  using Operators = std::initializer_list<std::pair<const char*, Binary>>;
  for (const auto& [name, apply] : Operators{{"eq", Binary{equal}},
                                             {"ne", Binary{not_equal}},
                                             {"lt", Binary{less}},
                                             {"le", Binary{less_equal}},
                                             {"gt", Binary{greater}},
                                             {"ge", Binary{greater_equal}}})
    forward(name, apply);
  for (const auto& [name, apply] : Operators{{"add", Binary{add}},
                                             {"sub", Binary{subtract}},
                                             {"mul", Binary{multiply}},
                                             {"truediv", Binary{divide}},
                                             {"floordiv", Binary{floor_divide}},
                                             {"mod", Binary{remainder}},
                                             {"pow", Binary{pow}},
                                             {"and", Binary{bitwise_and}},
                                             {"or", Binary{bitwise_or}},
                                             {"xor", Binary{bitwise_xor}}})
    both_ways(name, apply);
  type.def("__neg__", Unary{negative}).def("__pos__", Unary{positive}).def("__abs__", Unary{abs});
  type.def("__invert__", Unary{bitwise_invert}).def_prop_ro("dtype", &Value::dtype);
  type.def("__bool__", [](const Value& /*x*/) -> bool {
    throw TypeError("a Value is not known while its function is traced: use weft.where, & and | for if, and and or");
  });
  type.def("__float__", [](const Value& /*x*/) -> double {
    throw TypeError(
        "a Value is not known while its function is traced: use Weft's functions, and not math's or NumPy's");
  });
  type.attr("__hash__") = nb::none();
  type.attr("__array_ufunc__") = nb::none();  // so that NumPy's numbers leave their operators to these
}

}  // namespace weft::python
