// Nested lists, tuples, dicts and dataclasses, as a list of their leaves and a form that holds all else. Every call of
// a compiled function comes through here. weft/_trees.py describes a form.
#include "module.hpp"

namespace weft::python {
namespace {

/// Turns a container that holds itself into a RecursionError.
struct Deeper {
  Deeper() {
    if (Py_EnterRecursiveCall(" in a nested container") != 0) throw nb::python_error();
  }
  Deeper(const Deeper&) = delete;
  Deeper& operator=(const Deeper&) = delete;
  ~Deeper() { Py_LeaveRecursiveCall(); }
};

class Flattener {
 public:
  /// Leaves are of these types.
  explicit Flattener(nb::handle types) : types_(types) {}

  nb::object form_of(nb::handle tree) {
    const nb::handle kind = tree.type();
    if (types_.is_none() ? kind.is(array_) : nb::isinstance(tree, types_)) {
      leaves.append(tree);
      return nb::none();
    }
    if (nb::isinstance<nb::tuple>(tree) || nb::isinstance<nb::list>(tree))
      return nb::make_tuple(kind, nb::none(), forms_of(tree));
    if (nb::isinstance<nb::dict>(tree)) {
      const nb::object values = kind.is(&PyDict_Type) ? nb::borrow<nb::dict>(tree).values() : tree.attr("values")();
      return nb::make_tuple(kind, nb::tuple(tree), forms_of(values));
    }
    if (nb::hasattr(kind, "__dataclass_fields__")) {
      nb::list names, values;
      for (const nb::handle field : nb::module_::import_("dataclasses").attr("fields")(tree)) {
        names.append(field.attr("name"));
        values.append(nb::getattr(tree, field.attr("name")));
      }
      return nb::make_tuple(kind, nb::tuple(names), forms_of(values));
    }
    // The text tells -0.0 from 0.0.
    const bool is_inexact = nb::isinstance<nb::float_>(tree) || PyComplex_Check(tree.ptr()) != 0;
    return nb::make_tuple(kind, nb::make_tuple(tree, is_inexact ? nb::object(nb::repr(tree)) : nb::none()));
  }

  nb::list leaves;

 private:
  nb::tuple forms_of(nb::handle container) {
    const Deeper deeper;
    const nb::tuple parts(container);
    auto forms = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(parts.size())));
    for (Py_ssize_t i = 0; const nb::handle part : parts)
      PyTuple_SET_ITEM(forms.ptr(), i++, form_of(part).release().ptr());
    return forms;
  }

  nb::handle types_, array_ = nb::type<Array>();
};

class Builder {
 public:
  explicit Builder(nb::list leaves) : leaves_(std::move(leaves)) {}

  nb::object built(nb::handle given) {
    if (given.is_none()) {
      if (next_ == leaves_.size()) throw ValueError("a form has more places than there are leaves");
      return leaves_[next_++];
    }
    const auto form = nb::cast<nb::tuple>(given);
    if (form.size() == 2) return nb::cast<nb::tuple>(form[1])[0];
    const nb::object kind = form[0], keys = form[1];
    const auto forms = nb::cast<nb::tuple>(form[2]);
    if (keys.is_none()) {
      nb::list parts;
      for (const nb::handle each : forms) parts.append(built(each));
      if (kind.is(&PyTuple_Type)) return nb::tuple(parts);
      if (kind.is(&PyList_Type)) return parts;
      return nb::hasattr(kind, "_make") ? kind.attr("_make")(parts) : kind(parts);
    }
    const nb::object tree = kind.is(&PyDict_Type) ? nb::dict() : kind.attr("__new__")(kind);
    const auto set = nb::isinstance<nb::dict>(tree) ? PyObject_SetItem : PyObject_GenericSetAttr;
    for (std::size_t i = 0; const nb::handle key : nb::cast<nb::tuple>(keys)) {
      if (set(tree.ptr(), key.ptr(), built(forms[i++]).ptr()) != 0) throw nb::python_error();
    }
    return tree;
  }

 private:
  nb::list leaves_;
  std::size_t next_ = 0;
};

}  // namespace

void bind_trees(nb::module_ module) {
  module.def(
      "flatten",
      [](nb::handle tree, nb::handle types) {
        Flattener flattener(types);
        const nb::object form = flattener.form_of(tree);
        return nb::make_tuple(flattener.leaves, form);
      },
      nb::arg().none(), nb::arg().none() = nb::none());
  module.def(
      "unflatten", [](nb::handle form, nb::list leaves) { return Builder(std::move(leaves)).built(form); },
      nb::arg().none(), nb::arg());
}

}  // namespace weft::python
