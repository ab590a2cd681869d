// Functions that make, rearrange, reduce and search arrays, with the standard's arguments.
#include <nanobind/stl/complex.h>

#include "module.hpp"

namespace weft::python {
namespace {

nb::tuple as_tuple(const Arrays& arrays) { return nb::tuple(nb::cast(arrays)); }

/// `axis`, which only a vector may go without.
int axis_of_line(const Array& x, std::optional<int> axis) {
  if (!axis && x.ndim() != 1) throw ValueError("an array that is no vector needs an axis");
  return axis.value_or(0);
}

void bind_filling(nb::module_& module, const std::string& name, Array (*make)(const Shape&, DType, Device),
                  const char* what) {
  module.def(
      name.c_str(),
      [=](const Shape& shape, MaybeType type, const Where& where) {
        return make(shape, type.value_or(f32), where.or_default());
      },
      "shape"_a, nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none(), what);
  module.def((name + "_like").c_str(),
             [=](const Array& x, MaybeType type, const Where& where) {
               return make(x.shape(), type.value_or(x.dtype()), where.device().value_or(x.device()));
             },
             nb::arg(), nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none(), what);
}

}  // namespace

void bind_creation(nb::module_& module) {
  using std::int64_t;
  bind_filling(module, "empty", empty, "An array whose elements are whatever the memory held.");
  bind_filling(module, "zeros", zeros, "An array of zeros.");
  bind_filling(module, "ones", ones, "An array of ones.");
  module.def("_full", [](const Shape& shape, const Operand& value, DType type, Device device) {
    if (value.is_array()) return broadcast_to(value.array().to(device).astype(type), shape).copy();
    return full(shape, value.number_beside(type), type, device);
  });
  module.def("_integer_range", [](int64_t start, int64_t stop, int64_t step, DType type, Device device) {
    return arange(start, stop, step, type, device);
  });
  module.def("_float_range", [](double start, double stop, double step, DType type, Device device) {
    return arange(start, stop, step, type, device);
  });
  module.def("_linspace", [](std::complex<double> first, std::complex<double> last, int64_t count, bool endpoint,
                             DType type, Device device) {
    if (first.imag() != 0 || last.imag() != 0) return linspace(first, last, count, endpoint, type, device);
    return linspace(first.real(), last.real(), count, endpoint, type, device);
  });
  module.def(
      "eye",
      [](int64_t rows, std::optional<int64_t> columns, nb::handle k, MaybeType type, const Where& where) {
        return eye(rows, columns.value_or(rows), index_of(k).value_or(0), type.value_or(f32), where.or_default());
      },
      nb::arg(), nb::arg() = nb::none(), nb::kw_only(), "k"_a = 0, "dtype"_a = nb::none(), "device"_a = nb::none(),
      "A matrix with ones on diagonal `k`.");
  module.def("tril", tril, nb::arg(), nb::kw_only(), "k"_a = 0, "Each matrix with zeros above diagonal `k`.");
  module.def("triu", triu, nb::arg(), nb::kw_only(), "k"_a = 0, "Each matrix with zeros below diagonal `k`.");
  module.def(
      "meshgrid",
      [](const nb::args& vectors, std::string_view indexing) {
        return as_tuple(meshgrid(nb::cast<Arrays>(vectors), choose<Indexing>("indexing", indexing, {"xy", "ij"})));
      },
      "arrays"_a, "indexing"_a = "xy", "Each vector, repeated over the grid that they span.");
  module.def("_converted", [](const Array& x, DType type) { return x.astype(type); });
  module.def("one_hot", one_hot, nb::arg(), "classes"_a, nb::kw_only(), "dtype"_a = f32, WithoutGil(),
             "A new last axis, which is 1 at each index and 0 elsewhere.");
}

void bind_manipulation(nb::module_& module) {
  const WithoutGil free;
  const auto x = nb::arg();
  const auto then = nb::kw_only();
  module.def("broadcast_to", broadcast_to, x, "shape"_a, "A read-only view that repeats the array to fill a shape.");
  module.def(
      "broadcast_arrays", [](const nb::args& all) { return as_tuple(broadcast_arrays(nb::cast<Arrays>(all))); },
      "A read-only view of each array, in the shape that all broadcast to.");
  module.def(
      "broadcast_shapes", [](const nb::args& all) { return broadcast_shapes(nb::cast<std::vector<Shape>>(all)); },
      "The shape that all broadcast to.");
  module.def("reshape", reshape, x, "shape"_a, then, "copy"_a = nb::none(), free,
             "The same elements in another shape.");
  module.def("permute_dims", permute_dims, x, "axes"_a, "A view with the axes in another order.");
  module.def("moveaxis", moveaxis, "A view with the axes `source` at the places `destination`.");
  module.def(
      "expand_dims", [](const Array& a, const Axes& axes) { return expand_dims(a, axes); }, x, "axis"_a = 0,
      "A view with new axes of extent 1.");
  module.def("squeeze", squeeze, x, "axis"_a, "A view without axes of extent 1.");
  module.def(
      "flip", [](const Array& a, const MaybeAxes& axes) { return flip(a, axes_of(a, axes)); }, x, then,
      "axis"_a = nb::none(), "A view with axes reversed.");
  module.def(
      "concat",
      [](const Arrays& all, std::optional<int> axis) { return axis ? concat(all, *axis) : concat(all, none); }, x, then,
      "axis"_a.none() = 0, free, "The arrays joined along an axis that they have.");
  module.def("stack", stack, x, then, "axis"_a = 0, free, "The arrays joined along a new axis.");
  module.def(
      "unstack", [](const Array& a, int axis) { return as_tuple(unstack(a, axis)); }, x, then, "axis"_a = 0,
      "A view of each slice along an axis.");
  module.def(
      "roll",
      [](const Array& a, const Shape& shift, const MaybeAxes& axes) {
        if (shift.size() == 1) return axes ? roll(a, shift[0], *axes) : roll(a, shift[0]);
        if (!axes) throw ValueError("roll: several shifts need as many axes");
        return roll(a, shift, *axes);
      },
      x, "shift"_a, then, "axis"_a = nb::none(), free,
      "The elements moved up, with the last coming round to the front.");
  module.def("tile", tile, free, "Copies side by side, so many along each axis.");
  module.def(
      "repeat", [](const Array& a, const Array& counts, std::optional<int> axis) { return repeat(a, counts, axis); }, x,
      x, then, "axis"_a = nb::none(), free, "Each slice along an axis, repeated.");
  module.def(
      "repeat", [](const Array& a, std::int64_t count, std::optional<int> axis) { return repeat(a, count, axis); }, x,
      x, then, "axis"_a = nb::none(), free);
  module.def(
      "take",
      [](const Array& a, const Array& at, std::optional<int> axis) { return take(a, at, axis_of_line(a, axis)); }, x, x,
      then, "axis"_a = nb::none(), free, "The slices at these indices along an axis.");
  module.def("take_along_axis", take_along_axis, x, x, then, "axis"_a = -1, free,
             "For each line along an axis, its elements at the same line of indices.");
  module.def("scatter_add", scatter_add, x, "indices"_a, "updates"_a, then, "axis"_a = 0, free,
             "The array with `updates` added at `indices` along an axis.");
  module.def(
      "einsum",
      [](std::string_view subscripts, const nb::args& given) {
        const auto operands = nb::cast<Arrays>(given);
        const NoGil without_gil;
        return einsum(subscripts, operands);
      },
      "subscripts"_a, "operands"_a, "A sum of products in NumPy's notation.");
}

void bind_reductions(nb::module_& module) {
  const WithoutGil free;
  const auto x = nb::arg();
  const auto then = nb::kw_only();
  const auto plain = [&](const char* name, Array (*reduce)(const Array&, const Axes&, bool), const char* what) {
    module.def(
        name, [=](const Array& a, const MaybeAxes& axes, bool keep) { return reduce(a, axes_of(a, axes), keep); }, x,
        then, "axis"_a = nb::none(), "keepdims"_a = false, free, what);
  };
  plain("max", max, "The largest element, or NaN if there is one.");
  plain("min", min, "The least element, or NaN if there is one.");
  plain("all", all, "Whether no element is zero.");
  plain("any", any, "Whether any element is not zero.");
  plain("mean", mean, "The arithmetic mean.");
  plain("logsumexp", logsumexp, "`log(sum(exp(x)))`, free of overflow.");
  plain(
      "count_nonzero", [](const Array& a, const Axes& axes, bool keep) { return count_nonzero(a, axes, keep); },
      "How many elements are not zero.");

  const auto total = [&](const char* name, Array (*natural)(const Array&, const Axes&, bool),
                         Array (*typed)(const Array&, const Axes&, bool, DType), const char* what) {
    const auto reduce = [=](const Array& a, const MaybeAxes& axes, MaybeType type, bool keep) {
      return type ? typed(a, axes_of(a, axes), keep, *type) : natural(a, axes_of(a, axes), keep);
    };
    module.def(name, reduce, x, then, "axis"_a = nb::none(), "dtype"_a = nb::none(), "keepdims"_a = false, free, what);
  };
  total("sum", sum, sum, "The sum, as accurate as a pairwise one.");
  total("prod", prod, prod, "The product.");

  const auto spread = [&](const char* name, Array (*reduce)(const Array&, const Axes&, bool, double),
                          const char* what) {
    module.def(
        name,
        [=](const Array& a, const MaybeAxes& axes, double less, bool keep) {
          return reduce(a, axes_of(a, axes), keep, less);
        },
        x, then, "axis"_a = nb::none(), "correction"_a = 0.0, "keepdims"_a = false, free, what);
  };
  spread("var", var, "The variance.");
  spread("std", weft::std, "The standard deviation.");

  const auto position = [&](const char* name, Array (*along)(const Array&, int, bool, DType),
                            Array (*flat)(const Array&, std::nullopt_t, bool, DType), const char* what) {
    module.def(
        name,
        [=](const Array& a, std::optional<int> axis, bool keep) {
          return axis ? along(a, *axis, keep, i64) : flat(a, none, keep, i64);
        },
        x, then, "axis"_a = nb::none(), "keepdims"_a = false, free, what);
  };
  position("argmax", argmax, argmax, "The index of the first largest element.");
  position("argmin", argmin, argmin, "The index of the first least element.");

  const auto running = [&](const char* name, Array (*scan)(const Array&, int, MaybeType, bool), const char* what) {
    module.def(
        name,
        [=](const Array& a, std::optional<int> axis, MaybeType type, bool initial) {
          return scan(a, axis_of_line(a, axis), type, initial);
        },
        x, then, "axis"_a = nb::none(), "dtype"_a = nb::none(), "include_initial"_a = false, free, what);
  };
  running("cumulative_sum", cumulative_sum, "The running total.");
  running("cumulative_prod", cumulative_prod, "The running product.");

  module.def(
      "diff",
      [](const Array& a, int axis, std::int64_t n, const MaybeArray& before, const MaybeArray& after) {
        return diff(a, axis, n, before.value_or(Array()), after.value_or(Array()));
      },
      x, then, "axis"_a = -1, "n"_a = 1, "prepend"_a = nb::none(), "append"_a = nb::none(), free,
      "The differences between neighbours, taken `n` times.");

  const auto order = [&](const char* name, Array (*arrange)(const Array&, int, bool), const char* what) {
    module.def(
        name, [=](const Array& a, int axis, bool descending, bool /*stable*/) { return arrange(a, axis, descending); },
        x, then, "axis"_a = -1, "descending"_a = false, "stable"_a = true, free, what);
  };
  order("sort", sort, "A sorted copy. It is always stable, and NaN is the largest.");
  order(
      "argsort", [](const Array& a, int axis, bool descending) { return argsort(a, axis, descending); },
      "The indices that sort an array.");

  module.def(
      "nonzero", [](const Array& a) { return as_tuple(nonzero(a)); },
      "For each axis, the indices of the elements that are not zero.");
  module.def(
      "searchsorted",
      [](const Array& sorted, const Operand& values, std::string_view side, const MaybeArray& sorter) {
        return values.beside(sorted, [&](const auto& each) {
          return searchsorted(sorted, each, choose<Side>("side", side, {"left", "right"}), sorter.value_or(Array()));
        });
      },
      x, x, then, "side"_a = "left", "sorter"_a = nb::none(), free, "Where each value would go in a sorted vector.");
  module.def(
      "isin",
      [](const Operand& elements, const Operand& set, bool invert) {
        return Operand::both(elements, set, [&](const auto& a, const auto& b) { return isin(a, b, invert); });
      },
      x, x, then, "invert"_a = false, free, "Whether each element of the first array is among those of the second.");
  module.def("unique_values", unique_values, free, "The distinct elements, sorted. Each NaN is distinct.");
  module.def(
      "_unique_all",
      [](const Array& a) {
        auto [v, i, j, n] = unique_all(a);
        return Arrays{v, i, j, n};
      },
      free);
  module.def(
      "_unique_counts",
      [](const Array& a) {
        auto [v, n] = unique_counts(a);
        return Arrays{v, n};
      },
      free);
  module.def(
      "_unique_inverse",
      [](const Array& a) {
        auto [v, j] = unique_inverse(a);
        return Arrays{v, j};
      },
      free);
}

}  // namespace weft::python
