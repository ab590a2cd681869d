// Memory that is shared with other libraries: DLPack's capsules, the buffer protocol, NumPy and pickles.
#include <algorithm>
#include <array>
#include <weft/dlpack.hpp>
#include <weft/native.hpp>

#include "module.hpp"

namespace weft::python {
namespace {

using Pair = std::pair<int, int>;

template <class Tensor>
constexpr const char* fresh = std::is_same_v<Tensor, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
template <class Tensor>
constexpr const char* used = std::is_same_v<Tensor, DLManagedTensor> ? "used_dltensor" : "used_dltensor_versioned";

/// The kinds are those of DLDeviceType.
Pair dlpack_device(Device device) {
  const std::string spec = device.spec();
  for (const auto& [name, kind] : {std::pair("cuda:", 2), {"opencl:", 4}, {"metal:", 8}, {"hip:", 10}}) {
    if (spec.starts_with(name)) return {kind, std::stoi(spec.substr(spec.find(':') + 1))};
  }
  return {1, 0};
}

bool is_on_host(const Array& x) { return dlpack_device(x.device()).first == 1; }

/// Throws what a read would, such as the error of a bad index.
void finish(const Array& x) { x.eval().device().synchronize(); }

/// NumPy drops the error of a buffer and asks `__array__`, but a bad index is reported only once.
thread_local std::pair<const Array*, std::exception_ptr> dropped;

/// If nobody takes the tensor, Weft does, and so calls its deleter.
template <class Tensor>
nb::object capsule_of(Tensor* tensor) {
  return nb::steal(PyCapsule_New(tensor, fresh<Tensor>, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, fresh<Tensor>) == 0) return;
    try {
      from_dlpack(static_cast<Tensor*>(PyCapsule_GetPointer(capsule, fresh<Tensor>)));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its device is lost, and its memory with it
    }
  }));
}

// The device has finished when `to_dlpack` returns, so any stream of the consumer's may use the tensor at once.
nb::object exported(Array x, nb::handle /*stream*/, std::optional<Pair> version, std::optional<Pair> target,
                    std::optional<bool> copy) {
  check_no_gradient(x, "DLPack");
  if (target && *target != dlpack_device(x.device())) {
    if (target->first != 1 || copy == false)
      throw nb::buffer_error("an array is exported on its own device, or as a copy on the CPU");
    x = x.to(cpu());
  } else if (copy == true) {
    x = x.copy();
  }
  const bool is_versioned = version && version->first >= 1;
  if (!is_versioned && !x.writable()) throw nb::buffer_error("a read-only array needs DLPack 1.0, or copy=True");
  const auto make = [&](auto tensor_of) {
    const NoGil without_gil;
    finish(x);
    return tensor_of(x);
  };
  return is_versioned ? capsule_of(make(to_dlpack_versioned)) : capsule_of(make(to_dlpack));
}

template <class Tensor>
Array taken(const nb::capsule& capsule) {
  Array array = from_dlpack(static_cast<Tensor*>(capsule.data(fresh<Tensor>)));
  PyCapsule_SetName(capsule.ptr(), used<Tensor>);
  return array;
}

Array imported(const nb::capsule& capsule) {
  const bool is_versioned = PyCapsule_IsValid(capsule.ptr(), fresh<DLManagedTensorVersioned>) != 0;
  return is_versioned ? taken<DLManagedTensorVersioned>(capsule) : taken<DLManagedTensor>(capsule);
}

/// What a Py_buffer points to. While `shared` lives, Weft knows that others may write the memory.
struct Loan {
  Array shared;
  std::vector<Py_ssize_t> shape, strides;
};

void lend(const Array& x, Py_buffer& view, int flags) {
  constexpr std::array formats{
      "?", "b", "h",  "i", sizeof(long) == 8 ? "l" : "q", "B", "H", "I", sizeof(long) == 8 ? "L" : "Q", "e", "",
      "f", "d", "Zf", "Zd"};
  const auto wants = [&](int flag) { return (flags & flag) == flag; };
  if (!is_on_host(x) || x.dtype() == bf16) throw Error("only an array on the CPU has a buffer, and none of bfloat16");
  if (wants(PyBUF_WRITABLE) && !x.writable()) throw Error("the array is read-only");
  check_no_gradient(x, "a buffer");
  auto loan = std::make_unique<Loan>();
  NativeBuffer memory{};
  {
    const NoGil without_gil;
    try {
      finish(x);
    } catch (const Error&) {
      dropped = {&x, std::current_exception()};
      throw;
    }
    memory = native_buffer(x);
    loan->shared = from_dlpack(to_dlpack_versioned(x));
  }
  for (const std::int64_t extent : x.shape()) loan->shape.push_back(extent);
  for (const std::int64_t stride : x.strides()) loan->strides.push_back(stride * itemsize(x.dtype()));
  view.buf = static_cast<std::byte*>(memory.handle) + memory.offset_bytes;
  view.itemsize = itemsize(x.dtype());
  view.len = x.size() * view.itemsize;
  view.readonly = x.writable() ? 0 : 1;
  view.ndim = x.ndim();
  view.format = wants(PyBUF_FORMAT) ? const_cast<char*>(formats[static_cast<std::size_t>(x.dtype())]) : nullptr;
  view.shape = loan->shape.data();
  view.strides = loan->strides.data();
  view.suboffsets = nullptr;
  const auto lacks = [&](char order) { return PyBuffer_IsContiguous(&view, order) == 0; };
  if (((!wants(PyBUF_STRIDES) || wants(PyBUF_C_CONTIGUOUS)) && lacks('C')) ||
      (wants(PyBUF_F_CONTIGUOUS) && lacks('F')) || (wants(PyBUF_ANY_CONTIGUOUS) && lacks('A')))
    throw Error("the array is not contiguous");
  if (!wants(PyBUF_STRIDES)) view.strides = nullptr;
  if (!wants(PyBUF_ND)) {
    view.shape = nullptr;
    view.ndim = 1;
  }
  view.internal = loan.release();
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  view->obj = nullptr;
  dropped = {};
  try {
    lend(nb::cast<const Array&>(nb::handle(self)), *view, flags);
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_BufferError, "%s", error.what());
    return -1;
  }
  view->obj = nb::handle(self).inc_ref().ptr();
  return 0;
}

void release_buffer(PyObject* /*self*/, Py_buffer* view) { delete static_cast<Loan*>(view->internal); }

nb::object as_numpy(const Array& x, nb::handle type, std::optional<bool> copy) {
  if (const auto [array, error] = std::exchange(dropped, {}); array == &x) std::rethrow_exception(error);
  check_no_gradient(x, "conversion to NumPy");
  const bool can_share = is_on_host(x) && x.dtype() != bf16;
  if (!can_share && copy == false)
    throw ValueError("only an array on the CPU, and not of bfloat16, is shared with NumPy");
  Array host;
  {
    const NoGil without_gil;
    host = can_share ? x : astype(x.to(cpu()), x.dtype() == bf16 ? f32 : x.dtype(), false);
    finish(host);
  }
  const nb::object view = nb::module_::import_("builtins").attr("memoryview")(host);
  return nb::module_::import_("numpy").attr("asarray")(view, "dtype"_a = type, "copy"_a = copy);
}

nb::tuple pickled(const Array& x) {
  check_no_gradient(x, "pickle");
  const auto size = static_cast<std::size_t>(x.size() * itemsize(x.dtype()));
  const nb::bytes elements(nullptr, size);
  to_bytes(x, PyBytes_AsString(elements.ptr()), size);
  const nb::tuple state = nb::make_tuple(elements, x.shape(), nb::cast(x.dtype()).attr("name"), x.device().spec());
  return nb::make_tuple(nb::module_::import_("weft._creation").attr("unpickle"), state);
}

}  // namespace

const PyType_Slot* buffer_slots() {
  static const std::array<PyType_Slot, 3> slots{{{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                                 {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
                                                 {0, nullptr}}};
  return slots.data();
}

void bind_exchange(nb::module_& module, nb::class_<Array>& type) {
  module.def("_check_no_gradient", check_no_gradient);
  type.def("__dlpack__", exported, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const Array& x) { return dlpack_device(x.device()); })
      .def("__array__", as_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__reduce__", pickled);
  module.def("_from_capsule", imported);
  module.def("_suits_torch", [](const Array& x) {
    return x.writable() && std::ranges::none_of(x.strides(), [](std::int64_t stride) { return stride < 0; });
  });
  module.def("_stream_of",
             [](const Where& where) { return reinterpret_cast<std::uintptr_t>(native_queue(where.or_default())); });
  module.def("_from_bytes", [](const nb::bytes& elements, const Shape& shape, DType dtype, const Where& where) {
    return from_bytes(elements.data(), elements.size(), shape, dtype, where.or_default());
  });
}

}  // namespace weft::python
