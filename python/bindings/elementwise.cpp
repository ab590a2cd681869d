// The elementwise functions, and the operators. They keep the GIL, since they mostly just note what is to be done.
#include <array>

#include "module.hpp"

namespace weft::python {
namespace {

using Unary = Array (*)(const Array&);
using Binary = Array (*)(const Operand&, const Operand&);

#define WEFT_OF_OPERANDS(name)                                                           \
  +[](const Operand& x, const Operand& y) {                                              \
    return Operand::both(x, y, [](const auto& a, const auto& b) { return name(a, b); }); \
  }

Array product(const Operand& x, const Operand& y) {
  if (!x.is_array() || !y.is_array()) throw TypeError("matmul takes no numbers: use * for them");
  const NoGil without_gil;
  const Array left = x.array_beside(y.array());
  return matmul(left, y.array_beside(left));
}

Array floored_quotient(const Operand& x, const Operand& y) { return Operand::both(x, y, standard_floor_divide); }

int kind_of(DType type) {
  if (type == boolean) return 0;
  return isdtype(type, DTypeKind::integral) ? 1 : isdtype(type, DTypeKind::real_floating) ? 2 : 3;
}

void bind_operator(nb::class_<Array>& type, const std::string& name, Binary apply) {
  type.def(("__" + name + "__").c_str(), [=](const Operand& x, const Operand& y) { return apply(x, y); },
           nb::is_operator());
}

/// With its reflected form, and the one that writes.
void bind_arithmetic(nb::class_<Array>& type, const std::string& name, Binary apply) {
  bind_operator(type, name, apply);
  type.def(("__r" + name + "__").c_str(), [=](const Operand& y, const Operand& x) { return apply(x, y); },
           nb::is_operator());
  const auto update = [=](nb::handle_t<Array> self, const Operand& y) {
    const auto x = nb::cast<Operand>(self);
    Array result = apply(x, y);
    if (kind_of(result.dtype()) > kind_of(x.array().dtype()))
      throw TypeError("an array of " + std::string(to_string(x.array().dtype())) + " cannot be updated in place with " +
                      std::string(to_string(result.dtype())));
    if (result.shape() != x.array().shape()) throw ShapeError("an update in place cannot change an array's shape");
    const NoGil without_gil;
    x.array().assign(std::move(result));
    return self;
  };
  type.def(("__i" + name + "__").c_str(), update, nb::is_operator());
}

/// An operator of two arrays skips Python's search for a method and nanobind's for an overload, which take half as long
/// as the operation. For other operands, and to report an error, the method is called after all.
template <binaryfunc PyNumberMethods::* Slot, Array (*Apply)(const Array&, const Array&)>
void add_short_cut(nb::handle type, const std::string& name) {
  static auto* const arrays = reinterpret_cast<PyTypeObject*>(type.ptr());
  static const nb::handle forward = nb::getattr(type, ("__" + name + "__").c_str()).release();
  static const nb::handle reflected = nb::getattr(type, ("__r" + name + "__").c_str()).release();
  arrays->tp_as_number->*Slot = [](PyObject* x, PyObject* y) {
    if (Py_TYPE(x) == arrays && Py_TYPE(y) == arrays && nb::inst_ready(x) && nb::inst_ready(y)) {
      try {
        nb::object result = nb::inst_alloc(arrays);
        new (nb::inst_ptr<Array>(result)) Array(Apply(*nb::inst_ptr<Array>(x), *nb::inst_ptr<Array>(y)));
        nb::inst_mark_ready(result);
        return result.release().ptr();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the method meets it again
      }
    }
    const bool is_forward = PyObject_TypeCheck(x, arrays) != 0;
    const std::array operands{is_forward ? x : y, is_forward ? y : x};
    return PyObject_Vectorcall((is_forward ? forward : reflected).ptr(), operands.data(), 2, nullptr);
  };
}

Array choice(const Array& condition, const Operand& x, const Operand& y) {
  if (!x.is_array() && !y.is_array()) return where(condition, x.number_beside(i64), y.number_beside(i64));
  return Operand::both(x, y, [&](const auto& a, const auto& b) { return where(condition, a, b); });
}

// The standard keeps the type of `x`.
Array clipped(const Array& x, const std::optional<Operand>& low, const std::optional<Operand>& high) {
  Array result = x;
  if (low) result = low->beside(x, [&](const auto& bound) { return maximum(result, bound); });
  if (high) result = high->beside(x, [&](const auto& bound) { return minimum(result, bound); });
  return kind_of(result.dtype()) > kind_of(x.dtype()) ? result : result.astype(x.dtype());
}

}  // namespace

void bind_elementwise(nb::module_& module, nb::class_<Array>& type) {
#define WEFT_UNARY(name) module.def(#name, Unary{name}, "`" #name "` of each element.");
#define WEFT_BINARY(name)                   \
  module.def(#name, WEFT_OF_OPERANDS(name), \
             "`" #name "` of each pair of elements. The operands broadcast, and one may be a number.");
#include <weft/detail/elementwise_functions.inc>
  nb::delattr(module, "floor_divide");
  module.def("floor_divide", floored_quotient, "The quotient of each pair of elements, rounded down.");
  module.def("where", choice, "The second operand where the first is true, and else the third.");
  module.def("clip", clipped, nb::arg(), "min"_a = nb::none(), "max"_a = nb::none(),
             "Each element brought within the bounds.");

  type.def("__neg__", Unary{negative}).def("__pos__", Unary{positive}).def("__abs__", Unary{abs});
  type.def("__invert__", Unary{bitwise_invert});
  bind_operator(type, "eq", WEFT_OF_OPERANDS(equal));
  bind_operator(type, "ne", WEFT_OF_OPERANDS(not_equal));
  bind_operator(type, "lt", WEFT_OF_OPERANDS(less));
  bind_operator(type, "le", WEFT_OF_OPERANDS(less_equal));
  bind_operator(type, "gt", WEFT_OF_OPERANDS(greater));
  bind_operator(type, "ge", WEFT_OF_OPERANDS(greater_equal));
  bind_arithmetic(type, "add", WEFT_OF_OPERANDS(add));
  bind_arithmetic(type, "sub", WEFT_OF_OPERANDS(subtract));
  bind_arithmetic(type, "mul", WEFT_OF_OPERANDS(multiply));
  bind_arithmetic(type, "truediv", WEFT_OF_OPERANDS(divide));
  bind_arithmetic(type, "floordiv", floored_quotient);
  bind_arithmetic(type, "mod", WEFT_OF_OPERANDS(remainder));
  bind_arithmetic(type, "pow", WEFT_OF_OPERANDS(pow));
  bind_arithmetic(type, "and", WEFT_OF_OPERANDS(bitwise_and));
  bind_arithmetic(type, "or", WEFT_OF_OPERANDS(bitwise_or));
  bind_arithmetic(type, "xor", WEFT_OF_OPERANDS(bitwise_xor));
  bind_arithmetic(type, "lshift", WEFT_OF_OPERANDS(bitwise_left_shift));
  bind_arithmetic(type, "rshift", WEFT_OF_OPERANDS(bitwise_right_shift));
  bind_arithmetic(type, "matmul", product);
  add_short_cut<&PyNumberMethods::nb_add, add>(type, "add");
  add_short_cut<&PyNumberMethods::nb_subtract, subtract>(type, "sub");
  add_short_cut<&PyNumberMethods::nb_multiply, multiply>(type, "mul");
  add_short_cut<&PyNumberMethods::nb_true_divide, divide>(type, "truediv");
}

}  // namespace weft::python
