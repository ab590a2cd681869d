#include "traced.hpp"

#include <nanobind/stl/complex.h>

#include <set>

namespace weft::python {
namespace {

using Unary = Value (*)(const Value&);
using Binary = Value (*)(const Value&, const Value&);

/// In Python's arithmetic a truth value counts as 0 or 1, where NumPy's adds two of them by `or`.
Value counted(const Value& x) { return x.dtype() == boolean ? x.astype(i32) : x; }

template <Binary Apply>
Value arithmetic(const Value& x, const Value& y) {
  return Apply(counted(x), counted(y));
}

/// In Python a negative power of an integer is a fraction.
Value power(const Value& x, nb::handle_t<nb::int_> exponent) {
  const auto number = nb::cast<std::int64_t>(exponent);
  return number < 0 ? pow(counted(x), static_cast<double>(number)) : pow(counted(x), number);
}

void bind_binary(nb::module_& module, const char* name, Binary apply) {
  module.def(name, [=](const Traced& x, const Traced& y) { return apply(*x, *y); });
}

}  // namespace

std::shared_ptr<const Value> read_value(nb::handle object) noexcept try {
  if (nb::isinstance<Value>(object)) return std::make_shared<const Value>(nb::cast<const Value&>(object));
  if (nb::isinstance<Array>(object)) return nullptr;
  if (nb::isinstance<nb::bool_>(object)) return std::make_shared<const Value>(nb::cast<bool>(object));
  if (nb::hasattr(object, "item")) {  // one of NumPy's numbers, of which a long double gives itself
    const nb::object item = object.attr("item")();
    if (!item.type().is(object.type())) return read_value(item);
  }
  if (std::int64_t small = 0; PyIndex_Check(object.ptr()) != 0) {
    return nb::try_cast(object, small) ? std::make_shared<const Value>(small)
                                       : std::make_shared<const Value>(nb::cast<std::uint64_t>(object));
  }
  if (PyComplex_Check(object.ptr()) != 0) return std::make_shared<const Value>(nb::cast<std::complex<double>>(object));
  return std::make_shared<const Value>(nb::cast<double>(object));
} catch (const std::exception&) {
  return nullptr;  // for which the caller gets a TypeError that names the argument's type
}

Values values_of(const std::vector<Traced>& given) {
  Values values;
  values.reserve(given.size());
  for (const Traced& each : given) values.push_back(*each);
  return values;
}

detail::SourceLine calling_line() {
  static auto& files = *new std::set<std::string>;  // a kernel keeps pointers to them
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    const nb::object package = frame.attr("f_globals").attr("get")("__package__");
    if (package.equal(nb::str("weft"))) continue;
    const nb::object file = nb::module_::import_("os").attr("fsencode")(frame.attr("f_code").attr("co_filename"));
    return detail::SourceLine(files.emplace(nb::bytes(file).c_str()).first->c_str(),
                              nb::cast<int>(frame.attr("f_lineno")));
  }
  return detail::SourceLine();
}

void bind_values(nb::module_& module) {
  nb::class_<Value> type(module, "Value",
                         "A number in a function that is being traced, such as an ODE's right-hand side.");
#define WEFT_UNARY(name) module.def(#name, Unary{name});
#define WEFT_BINARY(name) bind_binary(module, #name, name);
#include <weft/detail/elementwise_functions.inc>
  module.def("where",
             [](const Value& condition, const Traced& x, const Traced& y) { return where(condition, *x, *y); });

  module.def(
      "clip", [](const Value& x, const Traced& low, const Traced& high) { return clip(x, *low, *high); }, nb::arg(),
      "min"_a, "max"_a);

  const auto forward = [&](const std::string& name, Binary apply) {
    type.def(("__" + name + "__").c_str(), [=](const Value& x, const Traced& y) { return apply(x, *y); },
             nb::is_operator());
  };
  const auto both_ways = [&](const std::string& name, Binary apply) {
    forward(name, apply);
    type.def(("__r" + name + "__").c_str(), [=](const Value& y, const Traced& x) { return apply(*x, y); },
             nb::is_operator());
  };
  type.def("__pow__", power, nb::is_operator());
  using Operators = std::initializer_list<std::pair<const char*, Binary>>;
  for (const auto& [name, apply] : Operators{{"eq", Binary{equal}},
                                             {"ne", Binary{not_equal}},
                                             {"lt", Binary{less}},
                                             {"le", Binary{less_equal}},
                                             {"gt", Binary{greater}},
                                             {"ge", Binary{greater_equal}}})
    forward(name, apply);
  refuse_other_comparisons(type);
  for (const auto& [name, apply] : Operators{{"add", arithmetic<add>},
                                             {"sub", arithmetic<subtract>},
                                             {"mul", arithmetic<multiply>},
                                             {"truediv", Binary{divide}},
                                             {"floordiv", arithmetic<floor_divide>},
                                             {"mod", arithmetic<remainder>},
                                             {"pow", arithmetic<pow>},
                                             {"and", Binary{bitwise_and}},
                                             {"or", Binary{bitwise_or}},
                                             {"xor", Binary{bitwise_xor}},
                                             {"lshift", arithmetic<bitwise_left_shift>},
                                             {"rshift", arithmetic<bitwise_right_shift>}})
    both_ways(name, apply);
  type.def("__neg__", [](const Value& x) { return -counted(x); })
      .def("__pos__", Unary{positive})
      .def("__abs__", Unary{abs});
  type.def("__invert__", Unary{bitwise_invert}).def_prop_ro("dtype", &Value::dtype);
  type.def(
      "astype", [](const Value& x, DType to) { return x.astype(to, calling_line()); }, "dtype"_a,
      "The number, converted.");
  const auto refuse = [&](const char* method, const char* advice) {
    type.def(method, [=](const Value& /*x*/) {
      throw TypeError(std::string("a Value is not known while its function is traced: ") + advice);
    });
  };
  refuse("__bool__", "use weft.where, or put @weft.kernels.function before a function that has if, and, or and while");
  refuse("__float__", "use Weft's functions, and not math's or NumPy's");
  refuse("__index__", "it can index a kernel's arguments, local arrays and private arrays, and nothing else");
  type.attr("__hash__") = nb::none();
  type.attr("__array_ufunc__") = nb::none();  // so that NumPy's numbers leave their operators to these
}

}  // namespace weft::python
