// DLPack's tensors, as dlpack.h and the Python array API standard's chapter on data interchange describe them.
#include <weft/dlpack.hpp>

#include "base/text.hpp"

#if WEFT_HAS_DLPACK
#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <bit>
#include <weft/native.hpp>

#include "array/listener.hpp"
#include "base/types.hpp"
#include "runtime/faults.hpp"

#ifndef DLPACK_MAJOR_VERSION
// Headers before 1.0 lack this, though the other side may be newer.
struct DLManagedTensorVersioned {
  struct {
    std::uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace weft {
namespace {

constexpr std::uint8_t boolean_code = 6;  // since DLPack 0.8
constexpr std::uint64_t read_only_flag = 1;

DLDataType dlpack_type(DType type) {
  std::uint8_t code = boolean_code;
  if (is_integer(type)) code = is_signed(type) ? kDLInt : kDLUInt;
  if (is_float(type)) code = type == bf16 ? kDLBfloat : kDLFloat;
  if (is_complex(type)) code = kDLComplex;
  return {code, static_cast<std::uint8_t>(bit_width(type)), 1};
}

DType element_type(DLDataType given) {
  for (const DType type : all_dtypes) {
    const DLDataType own = dlpack_type(type);
    if (own.code == given.code && own.bits == given.bits && given.lanes == 1) return type;
  }
  fail<TypeError>("from_dlpack: Weft has no element type for DLPack's code ", int{given.code}, " with ",
                  int{given.bits}, " bits and ", given.lanes, " lanes");
}

struct Home {
  DLDeviceType type;
  std::string_view backend;
};

/// A back end's first entry is what its arrays are given out as.
constexpr std::array homes{Home{kDLCPU, "cpu"},       Home{kDLCUDAHost, "cpu"},     Home{kDLROCMHost, "cpu"},
                           Home{kDLCUDA, "cuda"},     Home{kDLCUDAManaged, "cuda"}, Home{kDLROCM, "hip"},
                           Home{kDLOpenCL, "opencl"}, Home{kDLMetal, "metal"}};

DLDevice dlpack_device(Device device) {
  if (runtime::state_of(device).driver().is_host()) return {kDLCPU, 0};
  const runtime::Spec spec = runtime::parse_spec(device.spec());
  const auto* const home = std::ranges::find(homes, spec.backend, &Home::backend);
  if (home == homes.end()) fail<Unsupported>("DLPack has no name for ", device);
  return {home->type, std::stoi(spec.unit)};
}

Device device_for(const DLDevice& given, std::optional<Device> wanted) {
  // A newer DLPack has numbers outside the range of this header's enumeration, which may not be read as one.
  const auto type = std::bit_cast<std::array<std::int32_t, 2>>(given)[0];
  const auto* const home = std::ranges::find(homes, type, &Home::type);
  if (home == homes.end()) fail<DeviceError>("from_dlpack: Weft has no back end for DLPack's device type ", type);
  // Every GPU reaches managed memory, and DLPack gives it the number 0.
  const Device favoured = type == kDLCUDAManaged ? wanted.value_or(default_device()) : cpu();
  if (dlpack_device(favoured).device_type == kDLCUDA) return favoured;
  const Device own = home->backend == "cpu" ? cpu() : device(cat(home->backend, ':', given.device_id));
  if (!wanted) return own;
  const DLDevice here = dlpack_device(own), there = dlpack_device(*wanted);
  if (here.device_type != there.device_type || here.device_id != there.device_id)
    fail<DeviceError>("from_dlpack: the tensor is on ", own, ", out of the reach of ", *wanted, "; use Array::to");
  return *wanted;
}

/// What a tensor that has been given out points to.
class Loan {
 public:
  explicit Loan(const Array& array) : array_(array), shape_(array.shape()), strides_(array.strides()) {
    const array::View& view = array::view_of(array);
    const runtime::Lock lock = view.device().lock();
    if (view.writable) {
      native_buffer(array);
    } else {
      array::note_host_read(array);
    }
    void* const handle = array::for_reading(array).handle;
    view.storage->expose();
    array.device().synchronize();

    // Many receivers ignore byte_offset, so it is 0 wherever it can be.
    const std::int64_t offset = view.layout.offset * itemsize(view.type);
    const bool by_address = view.device().driver().has_addresses();
    tensor.data = by_address ? static_cast<std::byte*>(handle) + offset : handle;
    tensor.byte_offset = by_address ? 0 : static_cast<std::uint64_t>(offset);
    tensor.device = dlpack_device(array.device());
    tensor.dtype = dlpack_type(view.type);
    tensor.ndim = array.ndim();
    tensor.shape = shape_.data();
    tensor.strides = strides_.data();
    view.storage->outside_writers += int{view.writable};
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    const array::View& view = *detail::Access::view(array_);
    // The receiver may have work queued on the memory, which Weft is now free to write or to use again.
    if (!view.device().hardware.driver->is_lost()) view.device().hardware.driver->wait_for_others();
    const runtime::Lock lock = view.device().lock();
    view.storage->outside_writers -= int{view.writable};
  }

  DLTensor tensor{};

 private:
  Array array_;
  Shape shape_, strides_;
};

template <class Managed>
Managed* lend(const Array& array) {
  auto loan = std::make_unique<Loan>(array);
  auto* const managed = new Managed{};
  managed->dl_tensor = loan->tensor;
  managed->manager_ctx = loan.release();
  managed->deleter = [](Managed* self) {
    delete static_cast<Loan*>(self->manager_ctx);
    delete self;
  };
  return managed;
}

template <class Managed>
Array borrow(Managed* managed, bool read_only, std::optional<Device> device) {
  const DLTensor& tensor = managed->dl_tensor;
  if (tensor.ndim < 0 || tensor.ndim > max_rank)
    fail<ShapeError>("from_dlpack: the tensor has ", tensor.ndim, " axes, and an array at most ", max_rank);
  if (tensor.ndim > 0 && tensor.shape == nullptr) fail<ValueError>("from_dlpack: the tensor's shape is null");
  if (tensor.byte_offset > max_array_bytes) fail<ValueError>("from_dlpack: the tensor's byte_offset is too large");
  const Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  const DType type = element_type(tensor.dtype);
  const Device home = device_for(tensor.device, device);

  WrapOptions options{.offset_bytes = static_cast<std::int64_t>(tensor.byte_offset), .read_only = read_only};
  if (tensor.strides != nullptr) options.strides.emplace(tensor.strides, tensor.strides + tensor.ndim);
  if (managed->deleter != nullptr) options.deleter = [managed] { managed->deleter(managed); };
  try {
    return wrap(tensor.data, shape, type, home, options);
  } catch (const ValueError&) {  // if its elements overlap, as those of a broadcast do, it can still be read
    options.read_only = true;
    return wrap(tensor.data, shape, type, home, options);
  }
}

void check_present(const void* tensor) {
  if (tensor == nullptr) fail<ValueError>("from_dlpack: the tensor is null");
}

}  // namespace

DLManagedTensor* to_dlpack(const Array& array) {
  if (!array::view_of(array, "to_dlpack").writable)
    fail<ValueError>("to_dlpack: the array is read-only; use to_dlpack_versioned, which can say so, or a copy");
  return lend<DLManagedTensor>(array);
}

DLManagedTensorVersioned* to_dlpack_versioned(const Array& array) {
  const bool writable = array::view_of(array, "to_dlpack_versioned").writable;
  auto* const managed = lend<DLManagedTensorVersioned>(array);
  managed->version = {1, 0};
  managed->flags = writable ? 0 : read_only_flag;
  return managed;
}

Array from_dlpack(DLManagedTensor* tensor, std::optional<Device> device) {
  check_present(tensor);
  return borrow(tensor, false, device);
}

Array from_dlpack(DLManagedTensorVersioned* tensor, std::optional<Device> device) {
  check_present(tensor);
  if (tensor->version.major != 1)
    fail<Unsupported>("from_dlpack: the tensor is of DLPack ", tensor->version.major, ", and Weft knows 1");
  return borrow(tensor, (tensor->flags & read_only_flag) != 0, device);
}

}  // namespace weft

#else

namespace weft {

constexpr std::string_view no_dlpack = "this Weft was built without DLPack's header; use wrap and native_buffer";

DLManagedTensor* to_dlpack(const Array&) { fail<Unsupported>(no_dlpack); }
DLManagedTensorVersioned* to_dlpack_versioned(const Array&) { fail<Unsupported>(no_dlpack); }
Array from_dlpack(DLManagedTensor*, std::optional<Device>) { fail<Unsupported>(no_dlpack); }
Array from_dlpack(DLManagedTensorVersioned*, std::optional<Device>) { fail<Unsupported>(no_dlpack); }

}  // namespace weft

#endif
