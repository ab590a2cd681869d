// weft._pencil. weft/pencil.py has the public face.
#include <weft/pencil.hpp>

#include "../convert.hpp"

namespace weft::python {
namespace {

/// One of mpi4py's.
struct Communicator {
  MPI_Comm handle;
};

}  // namespace
}  // namespace weft::python

template <>
struct nanobind::detail::type_caster<weft::python::Communicator> {
  NB_TYPE_CASTER(weft::python::Communicator, const_name("mpi4py.MPI.Intracomm"))

  /// Fortran's integer for it is the same in all languages, so mpi4py's headers are not needed.
  bool from_python(handle object, auto /*flags*/, cleanup_list* /*cleanup*/) noexcept try {
    if (!isinstance(object, module_::import_("mpi4py.MPI").attr("Intracomm"))) return false;
    value.handle = MPI_Comm_f2c(cast<MPI_Fint>(object.attr("py2f")()));
    return true;
  } catch (const std::exception&) {
    return false;
  }
};

namespace weft::python {
namespace {

using pencil::Decomposition;
using pencil::PencilArray;
using pencil::Plan;

const WithoutGil free;
const nb::kw_only then;

pencil::Method method_of(std::string_view name) {
  return choose<pencil::Method>("method", name, {"point_to_point", "all_to_all"});
}

nb::slice as_slice(const pencil::Range& range) { return {range.start, range.stop}; }

void bind_decomposition(nb::module_& module) {
  nb::class_<Decomposition>(module, "Decomposition", "Which block of a global shape each rank holds.")
      .def(
          "__init__",
          [](Decomposition* self, Communicator ranks, const Shape& shape, const Axes& split, const Shape& grid) {
            new (self) Decomposition(ranks.handle, shape, split, grid);
          },
          "comm"_a, "shape"_a, "split"_a, "process_grid"_a = Shape(), free,
          "Collective. Axis `i` of the grid of ranks splits the array's axis `split[i]`. An empty grid is chosen.")
      .def_prop_ro("global_shape", &Decomposition::global_shape, "The shape of the whole array.")
      .def_prop_ro("local_shape", &Decomposition::local_shape, "The shape of this rank's block, which may be empty.")
      .def_prop_ro("split_axes", &Decomposition::split_axes, "The axes that are split.")
      .def_prop_ro("process_grid", &Decomposition::process_grid, "The ranks along each of those.")
      .def_prop_ro("grid_position", &Decomposition::grid_position, "Where this rank stands in that grid.")
      .def_prop_ro("rank", &Decomposition::rank, "This rank.")
      .def_prop_ro("ranks", &Decomposition::ranks, "The number of ranks.")
      .def(
          "range",
          [](const Decomposition& self, int axis, std::optional<int> rank) {
            return as_slice(self.range(axis, rank.value_or(self.rank())));
          },
          "axis"_a, "rank"_a = nb::none(),
          "The global indices that this rank holds along an axis, or that another does.")
      .def("coordinates", &Decomposition::coordinates, "axis"_a, "points"_a,
           "This rank's part of the coordinates along an axis, in a shape that broadcasts against its block.");
}

void bind_array(nb::module_& module) {
  nb::class_<PencilArray>(module, "PencilArray", "One rank's block of a global array.")
      .def(nb::init<const Decomposition&, const Array&>(), "decomposition"_a, "local"_a, free)
      .def_prop_ro("local", &PencilArray::local, "A writable view of this rank's block.")
      .def_prop_ro("global_shape", &PencilArray::global_shape, "The shape of the whole array.")
      .def_prop_ro(
          "decomposition", [](const PencilArray& self) { return self.decomposition(); }, "Which block each rank holds.")
      .def(
          "range", [](const PencilArray& self, int axis) { return as_slice(self.range(axis)); }, "axis"_a,
          "The global indices that `local` holds along an axis.")
      .def("copy", &PencilArray::copy, free, "A copy in memory of its own.")
      .def(
          "gather",
          [](const PencilArray& self, std::optional<int> root) {
            const Array whole = root ? self.gather(*root) : self.gather();
            return whole.has_value() ? MaybeArray(whole) : none;
          },
          "root"_a = nb::none(), free,
          "Collective. The whole array on every rank, or on `root` and None on the others.")
      .def(
          "scatter",
          [](const PencilArray& self, const MaybeArray& whole, int root) {
            self.scatter(whole.value_or(Array()), root);
          },
          "whole"_a.none(), "root"_a = 0, free, "Collective. Sets the elements to those of rank `root`'s array.");
  module.def(
      "empty",
      [](const Decomposition& decomposition, DType type, const Where& where, const Axes& order) {
        return PencilArray(decomposition, type, where.or_default(), order);
      },
      "decomposition"_a, then, "dtype"_a = f32, "device"_a = nb::none(), "memory_order"_a = Axes(), free,
      "An array whose elements are not set.");
  module.def(
      "transpose",
      [](const PencilArray& source, const PencilArray& target, std::string_view method) {
        transpose(source, target, method_of(method));
      },
      "source"_a, "target"_a, then, "method"_a = "point_to_point", free,
      "Collective. Copies an array to one of another decomposition.");
  using Reduction = std::pair<const char*, Array (*)(const PencilArray&)>;
  for (const auto& [name, reduce] : {Reduction("sum", pencil::sum),
                                     {"prod", pencil::prod},
                                     {"mean", pencil::mean},
                                     {"min", pencil::min},
                                     {"max", pencil::max},
                                     {"all", pencil::all},
                                     {"any", pencil::any}})
    module.def(name, reduce, free, "Collective. Reduces the whole array, and gives the result to every rank.");
  module.def("with_halo", pencil::with_halo, "x"_a, "widths"_a, then, "periodic"_a = true, free,
             "Collective. This rank's block, with so many more elements on both sides of each axis.");

  module.def(
      "save",
      [](const Path& path, const PencilArray& x, const std::optional<std::string>& dataset) {
        dataset ? pencil::save_hdf5(path, *dataset, x) : pencil::save(path, x);
      },
      "path"_a, "x"_a, then, "dataset"_a = nb::none(), free,
      "Collective. Writes one npy file, or a dataset of an HDF5 file.");
  module.def(
      "load",
      [](const Path& path, const Decomposition& blocks, const std::optional<std::string>& dataset, const Where& where) {
        return dataset ? pencil::load_hdf5(path, *dataset, blocks, where.or_default())
                       : pencil::load(path, blocks, where.or_default());
      },
      "path"_a, "decomposition"_a, then, "dataset"_a = nb::none(), "device"_a = nb::none(), free,
      "Collective. Each rank reads its block of an npy file, or of a dataset of an HDF5 file.");
}

void make_plan(Plan* self, Communicator ranks, const Shape& shape, const std::vector<std::string>& names, DType type,
               const Where& where, const Shape& grid, bool in_place, std::string_view method, const Shape& batch) {
  std::vector<pencil::Transform> transforms;
  transforms.reserve(names.size());
  for (const std::string& name : names) {
    transforms.push_back(choose<pencil::Transform>(
        "a transform", name, {"none", "fft", "rfft", "dct1", "dct2", "dct3", "dct4", "dst1", "dst2", "dst3", "dst4"}));
  }
  new (self)
      Plan(ranks.handle, shape, transforms, type, where.or_default(), {grid, in_place, method_of(method), batch});
}

void bind_plan(nb::module_& module) {
  nb::class_<Plan> type(module, "Plan", "One transform along each axis of a distributed array.");
  type.def("__init__", make_plan, "comm"_a, "shape"_a, "transforms"_a, "dtype"_a, then, "device"_a = nb::none(),
           "process_grid"_a = Shape(), "in_place"_a = false, "method"_a = "point_to_point", "batch"_a = Shape(), free,
           "Collective. A transform is 'none', 'fft', 'rfft', 'dct1' to 'dct4', or 'dst1' to 'dst4'.")
      .def(
          "allocate",
          [](const Plan& self) {
            const Plan::Buffers buffers = self.allocate();
            return std::pair(buffers.input, buffers.output);
          },
          free, "An input and an output, which share their memory if the plan works in place.")
      .def_prop_ro(
          "input_decomposition", [](const Plan& self) { return self.input_decomposition(); }, "That of the input.")
      .def_prop_ro(
          "output_decomposition", [](const Plan& self) { return self.output_decomposition(); }, "That of the output.")
      .def("wavenumbers", &Plan::wavenumbers, "axis"_a, "length"_a = 2 * std::numbers::pi,
           "Those of this rank's block of the output, in a shape that broadcasts against it.");
  const auto direction = [&](const char* name, PencilArray (Plan::*anew)(const Array&) const,
                             void (Plan::*into)(const PencilArray&, PencilArray&) const) {
    type.def(name, anew, "local"_a, free, "Collective. From this rank's block, into a new array.");
    type.def(name, into, "source"_a, "target"_a, free, "Collective. From one array of the plan's into the other.");
  };
  direction("forward", &Plan::forward, &Plan::forward);
  direction("inverse", &Plan::inverse, &Plan::inverse);
}

void bind_training(nb::module_& module) {
  module.def(
      "value_and_grad",
      [](Communicator ranks, const std::function<Array(const Tree&)>& loss, const Tree& parameters,
         const std::vector<std::string>& shared) {
        return pencil::value_and_grad(ranks.handle, loss, parameters, shared);
      },
      "comm"_a, "loss"_a, "parameters"_a, then, "shared"_a = std::vector<std::string>(), free,
      "Collective. A loss that is equal on all ranks, and its gradient. Parameters named in `shared` are the same on "
      "all.");
  module.def(
      "broadcast",
      [](Communicator ranks, const Tree& arrays, int root) { return pencil::broadcast(ranks.handle, arrays, root); },
      "comm"_a, "arrays"_a, "root"_a = 0, free, "Collective. Rank `root`'s arrays.");
  module.def(
      "mean_over_ranks",
      [](Communicator ranks, const Tree& arrays, double weight) {
        return pencil::mean_over_ranks(ranks.handle, arrays, weight);
      },
      "comm"_a, "arrays"_a, "weight"_a = 1.0, free, "Collective. The mean of the ranks' floating arrays.");
}

}  // namespace
}  // namespace weft::python

NB_MODULE(_pencil, module) {  // NOLINT(performance-unnecessary-value-param): the macro's
  using namespace weft::python;
  nb::module_::import_("weft._core");
  module.def("_is_started", [] {
    int started = 0;
    return MPI_Initialized(&started) == MPI_SUCCESS && started != 0;
  });
  bind_decomposition(module);
  bind_array(module);
  bind_plan(module);
  bind_training(module);
}
