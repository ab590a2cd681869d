// DLPack: arrays that Weft shares with NumPy, PyTorch, JAX, CuPy and others, without copies.
//
// To look inside a tensor, include <dlpack/dlpack.h> too. A Weft built without that header throws Unsupported here.
#pragma once

#include <optional>
#include <weft/array.hpp>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace weft {

/// A tensor over the array's memory, with its strides, which keeps that memory alive until its deleter is called.
///
/// The device has finished its work when this returns. The receiver may write at any time, so until the deleter is
/// called an operation that reads the memory runs at once. Throws ValueError for a read-only array, which only the
/// versioned form can mark as such.
[[nodiscard]] DLManagedTensor* to_dlpack(const Array& array);

/// The same in the form of DLPack 1.0.
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(const Array& array);

/// An array over the tensor's memory, as from `wrap`. It is read-only if the tensor says so or its elements overlap.
///
/// Weft calls the deleter once no array and no queued work uses the memory. If this throws, the tensor is still the
/// caller's. `device` picks among those that can reach the memory, such as "cuda:0,no-f64" for one on CUDA's device 0.
/// Throws TypeError for an element type that Weft lacks, and DeviceError for such a device.
Array from_dlpack(DLManagedTensor* tensor, std::optional<Device> device = {});
Array from_dlpack(DLManagedTensorVersioned* tensor, std::optional<Device> device = {});

}  // namespace weft
