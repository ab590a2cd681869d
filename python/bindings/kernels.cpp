// The kernel language. weft/_frames.py turns Python's own statements into its control flow.
#include "traced.hpp"

namespace weft::python {
namespace {

using Block = std::function<void()>;
using Arguments = std::vector<Scalar>;

/// Variables of the block in which this was made, which blocks within it may hand out and assign.
class Variables {
 public:
  explicit Variables(std::size_t count) : values_(count) {}

  Value read(std::size_t which) const { return values_[which]; }
  void assign(std::size_t which, const Traced& value) { values_[which] = *value; }

 private:
  Values values_;
};

/// A negative number counts from the end, as in Python. That is not known of a Value.
Ref::Element element(const Ref& array, nb::handle key) {
  const detail::SourceLine line = calling_line();
  Values index;
  for (const nb::handle part : nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key)) {
    const std::shared_ptr<const Value> value = read_value(part);
    if (value == nullptr)
      throw IndexError(std::string("an index in a kernel is an integer, not a ") + nb::inst_name(part).c_str());
    const auto axis = static_cast<int>(index.size());
    const bool wraps = !nb::isinstance<Value>(part) && part < nb::int_(0) && axis < array.ndim();
    index.push_back(wraps ? *value + array.extent(axis, i64, line) : *value);
  }
  return array.at(index, line);
}

void bind_arrays(nb::module_& module) {
  nb::class_<Ref> type(module, "Ref", "An array as a kernel sees it. It takes one integer for each axis.");
  type.def("__getitem__", [](const Ref& array, nb::handle key) { return Value(element(array, key)); })
      .def("__setitem__", [](const Ref& array, nb::handle key, const Traced& value) { element(array, key) = *value; })
      .def_prop_ro("ndim", &Ref::ndim, "The number of axes.")
      .def_prop_ro("dtype", &Ref::dtype, "The type of the elements.")
      .def(
          "extent", [](const Ref& array, int axis, DType to) { return array.extent(axis, to, calling_line()); },
          "axis"_a, "dtype"_a = i32, "The length of an axis.")
      .def_prop_ro(
          "shape",
          [](const Ref& array) {
            nb::list extents;
            for (int axis = 0; axis < array.ndim(); ++axis) extents.append(array.extent(axis, i32, calling_line()));
            return nb::tuple(extents);
          },
          "The length of each axis, as int32.");
  type.attr("__iter__") = nb::none();  // Python would index it for ever
  module.def(
      "local_array", [](const Shape& shape, DType of) { return local_array(shape, of, calling_line()); }, "shape"_a,
      "dtype"_a, "An array that the items of a group share. It starts unwritten.");
  module.def(
      "private_array", [](const Shape& shape, DType of) { return private_array(shape, of, calling_line()); }, "shape"_a,
      "dtype"_a, "An array that is one work item's own. It starts unwritten.");

  const auto atomic = [&](const char* name, Value (*change)(const Ref::Element&, const Value&)) {
    module.def(
        name,
        [=](const Ref& array, nb::handle key, const Traced& value) { return change(element(array, key), *value); },
        "array"_a, "index"_a, "value"_a, "Changes an element in one indivisible step, and gives what it held before.");
  };
  atomic("atomic_add", atomic_add);
  atomic("atomic_min", atomic_min);
  atomic("atomic_max", atomic_max);
  atomic("atomic_exchange", atomic_exchange);
  module.def(
      "atomic_compare_exchange",
      [](const Ref& array, nb::handle key, const Traced& expected, const Traced& desired) {
        return atomic_compare_exchange(element(array, key), *expected, *desired);
      },
      "array"_a, "index"_a, "expected"_a, "desired"_a,
      "Stores `desired` if the element has the bits of `expected`, and gives what it held before.");
}

void bind_groups(nb::module_& module) {
  const auto position = [&](const char* name, Value (*ask)(int, DType, detail::SourceLine), const char* what) {
    module.def(
        name, [=](int axis, DType type) { return ask(axis, type, calling_line()); }, "axis"_a = 0, "dtype"_a = i32,
        what);
  };
  position("global_id", global_id, "The work item's place in the grid.");
  position("local_id", local_id, "The work item's place in its group.");
  position("group_id", group_id, "The group's place among the groups.");
  position("global_size", global_size, "The items in the grid.");
  position("group_size", group_size, "The items in a whole group.");
  position("group_count", group_count, "The groups, a last partial one included.");
  module.def("subgroup_size", subgroup_size, "The items in a subgroup, which is a power of two.");
  module.def("subgroup_lane", subgroup_lane, "The item's place in its subgroup.");
  module.def("barrier", barrier, "Waits for the group, and makes what its items have written visible to each other.");

  const auto exchange = [&](const char* name, Value (*from)(const Value&, const Value&), const char* what) {
    module.def(name, [=](const Traced& x, const Traced& y) { return from(*x, *y); }, what);
  };
  exchange("shuffle", shuffle, "The number of a given lane of the subgroup.");
  exchange("shuffle_xor", shuffle_xor, "The number of the lane that differs from this one in the bits of a mask.");
  exchange("shuffle_up", shuffle_up, "The number of the lane so far below, or the item's own if there is none.");
  exchange("shuffle_down", shuffle_down, "The number of the lane so far above, or the item's own if there is none.");

  const auto collective = [&](const char* name, Value (*combine)(const Value&, Combine), const char* what) {
    module.def(
        name,
        [=](const Traced& x, std::string_view how) {
          return combine(*x, choose<Combine>("how", how, {"sum", "prod", "min", "max"}));
        },
        nb::arg(), "how"_a = "sum", what);
  };
  collective("group_reduce", group_reduce, "The numbers of all the group's items, combined.");
  collective("group_inclusive_scan", group_inclusive_scan, "Those of the group's items up to this one, combined.");
  collective("group_exclusive_scan", group_exclusive_scan, "Those of the group's items before this one, combined.");
  collective("subgroup_reduce", subgroup_reduce, "The numbers of all the subgroup's items, combined.");
  collective("subgroup_inclusive_scan", subgroup_inclusive_scan, "Those of the lanes up to this one, combined.");
  collective("subgroup_exclusive_scan", subgroup_exclusive_scan, "Those of the lanes before this one, combined.");
}

void bind_control(nb::module_& module) {
  nb::class_<Variables>(module, "_Variables")
      .def(nb::init<std::size_t>())
      .def("read", &Variables::read)
      .def("assign", &Variables::assign);
  module.def("_if", [](const Traced& condition, const Block& then, const Block& otherwise) {
    if_(*condition, then, otherwise, calling_line());
  });
  module.def("_while", [](const std::function<Traced()>& condition, const Block& body) {
    while_([&] { return Value(*condition()); }, body, calling_line());
  });
  module.def("_for", [](const Traced& begin, const Traced& end, const Traced& step,
                        const std::function<void(Value)>& body) { for_(*begin, *end, *step, body, calling_line()); });
  module.def("_break", break_);
  module.def("_continue", continue_);
  module.def("_return", [] { return_(); });
  module.def("_print", [](std::string_view format, const std::vector<Traced>& values) {
    detail::print_values(format, values_of(values));
  });
}

}  // namespace

void bind_kernels(nb::module_ module) {
  bind_arrays(module);
  bind_groups(module);
  bind_control(module);
  using Body = std::function<void(const std::vector<Ref>&, const std::vector<Value>&)>;
  nb::class_<Kernel>(module, "_Kernel")
      .def("__init__",
           [](Kernel* self, const std::string& name, const Body& body) {
             new (self)
                 Kernel(name, [body](const std::vector<Ref>& arrays, const Values& numbers) { body(arrays, numbers); });
           })
      .def(
          "launch",
          [](const Kernel& kernel, const Shape& items, const Shape& group, const Arrays& arrays,
             const Arguments& numbers) { kernel({items, group}, arrays, numbers); },
          WithoutGil())
      .def(
          "source",
          [](const Kernel& kernel, std::string_view target, const Shape& items, const Shape& group,
             const Arrays& arrays,
             const Arguments& numbers) { return kernel.inspect(target, {items, group}, arrays, numbers).source; },
          WithoutGil());
}

}  // namespace weft::python
