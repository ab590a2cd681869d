// weft._core, of which the package `weft` shows what is public.
#include "module.hpp"

namespace weft::python {
namespace {

template <class Kind>
bool raises_as(const std::exception& error, const char* name) {
  if (dynamic_cast<const Kind*>(&error) == nullptr) return false;
  PyErr_Format(nb::module_::import_("weft.errors").attr(name).ptr(), "%s", error.what());
  return true;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    static_cast<void>(raises_as<LinAlgError>(error, "LinAlgError") || raises_as<ValueError>(error, "ValueError") ||
                      raises_as<ShapeError>(error, "ShapeError") || raises_as<TypeError>(error, "TypeError") ||
                      raises_as<IndexError>(error, "IndexError") || raises_as<DeviceError>(error, "DeviceError") ||
                      raises_as<Unsupported>(error, "Unsupported") || raises_as<CompileError>(error, "CompileError") ||
                      raises_as<OutOfMemory>(error, "OutOfMemory") || raises_as<FileError>(error, "FileError") ||
                      raises_as<Error>(error, "Error"));
  }
}

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device", "A place where arrays live. Its spec, such as 'cuda:0', may stand for it.")
      .def(
          "__init__", [](Device* self, std::string_view spec) { new (self) Device(device(spec)); }, "spec"_a)
      .def_prop_ro("spec", &Device::spec, "The text that names it.")
      .def_prop_ro("name", &Device::name, "What its maker calls it.")
      .def("synchronize", &Device::synchronize, WithoutGil(), "Waits for all the work that has been started.")
      .def("empty_cache", &Device::empty_cache, WithoutGil(), "Gives the memory of freed arrays back to the system.")
      .def(
          "__eq__", [](const Device& a, const Device& b) { return a == b; }, nb::is_operator(), "other"_a.noconvert())
      .def("__hash__", [](const Device& self) { return nb::hash(nb::cast(self.spec())); })
      .def("__reduce__",
           [](const Device& self) { return nb::make_tuple(nb::type<Device>(), nb::make_tuple(self.spec())); })
      .def("__str__", &Device::spec)
      .def("__repr__", [](const Device& self) { return "Device('" + self.spec() + "')"; });
  module.def("default_device", &default_device, WithoutGil(), "$WEFT_DEVICE, else the best GPU, else the CPU.");
  module.def("_device_of", [](const Where& where) { return where.or_default(); }, nb::arg().none());
  module.def("devices", &devices, WithoutGil(), "Every device that was found, the CPU first.");
}

void bind_types(nb::module_& module) {
  nb::enum_<DType> types(module, "DType", "The type of an array's elements.");
  int number = 0;
  for (const char* name : {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16",
                           "bfloat16", "float32", "float64", "complex64", "complex128"})
    types.value(name, static_cast<DType>(number++));
  for (const char* method : {"__repr__", "__str__"})
    types.def(method, [](nb::handle self) { return nb::str("weft.{}").format(self.attr("name")); });

  nb::class_<FloatInfo>(module, "FloatInfo", "The limits of a floating type.")
      .def_ro("bits", &FloatInfo::bits)
      .def_ro("eps", &FloatInfo::eps)
      .def_ro("max", &FloatInfo::max)
      .def_ro("min", &FloatInfo::min)
      .def_ro("smallest_normal", &FloatInfo::smallest_normal)
      .def_ro("dtype", &FloatInfo::dtype);
  nb::class_<IntegerInfo>(module, "IntegerInfo", "The limits of an integer type.")
      .def_ro("bits", &IntegerInfo::bits)
      .def_ro("max", &IntegerInfo::max)
      .def_ro("min", &IntegerInfo::min)
      .def_ro("dtype", &IntegerInfo::dtype);
  module.def("_finfo", [](DType type) { return finfo(type); });
  module.def("_iinfo", [](DType type) { return iinfo(type); });
  module.def("_can_cast", [](DType from, DType to) { return can_cast(from, to); });
  module.def("_promote", [](DType a, DType b) { return result_type(a, b); }, nb::arg(), nb::arg().noconvert());
  module.def("_promote", [](DType a, const Operand& b) { return result_type({a, b.number_beside(a)}); });
  module.def("_is_of_kind", [](DType type, std::string_view kind) {
    return isdtype(type, choose<DTypeKind>("kind", kind,
                                           {"bool", "signed integer", "unsigned integer", "integral", "real floating",
                                            "complex floating", "numeric"}));
  });
}

}  // namespace
}  // namespace weft::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): the macro's
  using namespace weft::python;
  nb::set_leak_warnings(false);  // a compiled function in a global holds its module, in a cycle that Python cannot see
  nb::register_exception_translator(translate);
  module.attr("__version__") = nb::str("{}.{}.{}").format(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH);
  module.attr("_max_rank") = weft::max_rank;
  bind_devices(module);
  bind_types(module);
  nb::class_<weft::Array> array(module, "Array", "An n-dimensional array on a device.", nb::type_slots(buffer_slots()),
                                nb::is_weak_referenceable(), nb::pooled());
  bind_array(array);
  bind_exchange(module, array);
  bind_elementwise(module, array);
  bind_values(module);
  bind_creation(module);
  bind_random(module);
  bind_files(module);
  bind_manipulation(module);
  bind_reductions(module);
  bind_linalg(module.def_submodule("_linalg"));
  bind_fft(module.def_submodule("_fft"));
  bind_transforms(module.def_submodule("_transforms"));
  bind_trees(module.def_submodule("_trees"));
  bind_kernels(module.def_submodule("_kernels"));
  bind_ode(module.def_submodule("_ode"));
  bind_optimize(module.def_submodule("_optimize"));
  nb::module_ networks = module.def_submodule("_nn");
  bind_models(networks);
  bind_layers(networks);
  bind_training(networks);
}
