// Files: npy, npz, safetensors and HDF5.
#include <nanobind/stl/map.h>

#include "module.hpp"

namespace weft::python {

void bind_files(nb::module_& module) {
  const WithoutGil free;
  const auto then = nb::kw_only();
  module.def(
      "load", [](const Path& path, const Where& where) { return load(path, where.or_default()); }, "path"_a, then,
      "device"_a = nb::none(), free, "The array in an npy file.");
  module.def(
      "load_tree", [](const Path& path, const Where& where) { return load_tree(path, where.or_default()); }, "path"_a,
      then, "device"_a = nb::none(), free, "The arrays in an npz, safetensors or HDF5 file, by name.");
  module.def("load_metadata", load_metadata, "path"_a, free,
             "The text that a safetensors file holds beside its arrays.");
  module.def(
      "save", [](const Path& path, const Array& x) { save(path, x); }, "path"_a, nb::arg("x"), free,
      "Writes an array as an npy file. A save that fails leaves the old file whole.");
  module.def(
      "save", [](const Path& path, const Tree& x, const Metadata& metadata) { save(path, x, metadata); }, "path"_a,
      nb::arg("x"), then, "metadata"_a = Metadata(), free,
      "Writes named arrays in the format of the path's extension: .npz, .safetensors or .h5.");
}

}  // namespace weft::python
