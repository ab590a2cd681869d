// An array's attributes, its subscripts, and its conversions to numbers and text.
#include <nanobind/stl/complex.h>

#include <list>
#include <weft/subscript.hpp>

#include "module.hpp"

namespace weft::python {
namespace {

/// What stands between the brackets.
class Key {
 public:
  Key(const Array& x, nb::handle key) {
    if (!nb::isinstance<nb::tuple>(key)) {
      add(x, key);
    } else {
      for (const nb::handle part : key) add(x, part);
    }
  }

  Array of(const Array& x) const { return subscript(x, parts_); }
  bool has_integers_alone() const { return integers_ == parts_.size(); }

 private:
  void add(const Array& x, nb::handle part) {
    if (nb::isinstance<nb::slice>(part)) {
      parts_.emplace_back(slice_of(part));
    } else if (part.is_none()) {
      parts_.emplace_back(newaxis);
    } else if (part.is(nb::ellipsis())) {
      parts_.emplace_back(ellipsis);
    } else if (nb::isinstance<Array>(part)) {
      parts_.emplace_back(nb::cast<const Array&>(part));
    } else if (nb::isinstance<nb::bool_>(part) || PySequence_Check(part.ptr()) != 0) {
      auto picks = nb::cast<Array>(nb::module_::import_("weft").attr("asarray")(part, "device"_a = x.device()));
      parts_.emplace_back(made_.emplace_back(picks.size() == 0 && picks.dtype() == f32 ? picks.astype(i64) : picks));
    } else if (PyIndex_Check(part.ptr()) != 0) {
      parts_.emplace_back(*index_of(part));
      ++integers_;
    } else {
      throw IndexError(std::string("index: ") + nb::inst_name(part).c_str() +
                       " is no integer, slice, ellipsis, None, or array of integers or booleans");
    }
  }

  std::vector<AxisIndex> parts_;
  std::size_t integers_ = 0;
  std::list<Array> made_;
};

// One element is a copy, as in NumPy, so that `x[0], x[1] = x[1], x[0]` swaps.
Array get(const Array& x, nb::handle subscripts) {
  const Key key(x, subscripts);
  if (key.has_integers_alone()) {
    Array part = key.of(x);
    return part.ndim() == 0 ? part.copy() : part;
  }
  const NoGil without_gil;
  return key.of(x);
}

void set(const Array& x, nb::handle subscripts, const Operand& source) {
  const Key key(x, subscripts);
  const NoGil without_gil;
  source.beside(x, [&](const auto& elements) { key.of(x).assign(elements); });
}

template <class T>
T item(const Array& x) {
  const NoGil without_gil;
  return x.item<T>();
}

nb::object number(const Array& x) {
  if (x.dtype() == boolean) return nb::cast(item<bool>(x));
  if (x.dtype() == u64) return nb::cast(item<std::uint64_t>(x));
  if (isdtype(x.dtype(), DTypeKind::integral)) return nb::cast(item<std::int64_t>(x));
  if (isdtype(x.dtype(), DTypeKind::real_floating)) return nb::cast(item<double>(x));
  return nb::cast(item<std::complex<double>>(x));
}

std::int64_t length(const Array& x) {
  if (x.ndim() == 0) throw TypeError("an array of rank 0 has no length");
  return x.shape()[0];
}

std::string text(const Array& x) {
  const NoGil without_gil;
  return to_string(x);
}

nb::str representation(const Array& x) {
  const nb::object lines = nb::cast(text(x)).attr("replace")("\n ", "\n       ");
  return nb::str("Array({}, dtype={}, device='{}')").format(lines, nb::cast(x.dtype()).attr("name"), x.device());
}

}  // namespace

void bind_array(nb::class_<Array>& type) {
  type.def_prop_ro("shape", &Array::shape, "The extent of each axis.")
      .def_prop_ro("ndim", &Array::ndim, "The number of axes.")
      .def_prop_ro("size", &Array::size, "The number of elements.")
      .def_prop_ro("dtype", &Array::dtype, "The type of the elements.")
      .def_prop_ro("device", &Array::device, "Where the elements are.")
      .def_prop_ro("mT", &matrix_transpose, "A view with the last two axes swapped.")
      .def_prop_ro(
          "T",
          [](const Array& x) {
            if (x.ndim() > 2) throw ShapeError("T takes at most two axes: use mT or permute_dims");
            return x.T();
          },
          "A view of a matrix's transpose.")
      .def(
          "to_device",
          [](const Array& x, const Where& where, nb::handle stream) {
            if (!stream.is_none()) throw ValueError("to_device: stream must be None, since a device has one queue");
            const NoGil without_gil;
            return x.to(where.or_default());
          },
          nb::arg(), nb::kw_only(), "stream"_a = nb::none(), "A copy on a device, or this array if it is there.")
      .def(
          "eval",
          [](const nb::pointer_and_handle<Array>& x) {
            {
              const NoGil without_gil;
              x.p->eval();
            }
            return nb::borrow<nb::typed<nb::object, Array>>(x.h);
          },
          "Starts the work that is pending for it.")
      .def("item", number, "The only element, as a Python number.")
      .def(
          "tolist", [](nb::handle x) { return x.attr("__array__")().attr("tolist")(); },
          "The elements as nested lists.")
      .def("__getitem__", get, nb::arg().none())
      .def("__setitem__", set, nb::arg().none(), nb::arg())
      .def("__len__", length)
      .def("__iter__",
           [](nb::handle x) {
             const nb::module_ builtins = nb::module_::import_("builtins");
             return builtins.attr("map")(x.attr("__getitem__"), builtins.attr("range")(nb::len(x)));
           })
      .def("__contains__",
           [](const Array& x, const Operand& y) {
             return item<bool>(any(y.beside(x, [&](const auto& other) { return x == other; })));
           })
      .def("__bool__", item<bool>)
      .def("__int__", [](const Array& x) { return nb::int_(number(x)); })
      .def("__float__", [](const Array& x) { return nb::float_(number(x)); })
      .def("__complex__", item<std::complex<double>>)
      .def("__index__",
           [](const Array& x) {
             if (x.ndim() != 0 || !isdtype(x.dtype(), DTypeKind::integral))
               throw TypeError("only an integer array of rank 0 is an index");
             return number(x);
           })
      .def("__format__",
           [](nb::handle self, const nb::str& form) {
             const auto& x = nb::cast<const Array&>(self);
             return (x.ndim() == 0 && nb::len(form) > 0 ? number(x) : nb::object(nb::str(self)))
                 .attr("__format__")(form);
           })
      .def("__str__", text)
      .def("__repr__", representation)
      .def("__copy__", &Array::copy, WithoutGil())
      .def("__deepcopy__", [](const Array& x, nb::handle /*memo*/) { return x.copy(); })
      .def(
          "__array_namespace__",
          [](const Array& /*x*/, std::optional<std::string_view> version) {
            if (version) place_among("api_version", *version, {"2021.12", "2022.12", "2023.12", "2024.12", "2025.12"});
            return nb::module_::import_("weft");
          },
          nb::kw_only(), "api_version"_a = nb::none());
  type.attr("__hash__") = nb::none();
  type.attr("__array_priority__") = 100;  // so that NumPy leaves its operators to Weft's
}

}  // namespace weft::python
