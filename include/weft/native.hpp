// Sharing memory with other code, without copies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <weft/array.hpp>

namespace weft {

/// How wrapped memory is laid out, and who may change it.
struct WrapOptions {
  /// The step in elements along each axis, which may be negative. Row-major if there are none.
  std::optional<Shape> strides = {};
  /// From the pointer, or from the start of the buffer object, to element (0, 0, ...).
  std::int64_t offset_bytes = 0;
  /// Called once no array and no queued work uses the memory. It is not called if `wrap` throws.
  std::function<void()> deleter = {};
  bool read_only = false;
  /// A promise that other code changes the memory only within a HostAccess, or right after `native_buffer`. Operations
  /// that read it can then wait and fuse. Without it each runs at once, so that it sees the memory as it is.
  bool exclusive = false;
};

/// An array over memory that is not Weft's: a host pointer on `cpu`, a device pointer on CUDA and HIP, a `cl_mem` on
/// OpenCL, an `id<MTLBuffer>` on Metal. Overlap with any other array is seen, wrapped or not.
/// Throws ValueError for a null or misaligned pointer, and for a writable array whose elements overlap each other.
Array wrap(void* memory, const Shape& shape, DType type, Device device, WrapOptions options = {});

/// The same for typed memory of the host's, on `cpu()`. A pointer to const gives a read-only array.
template <class T>
  requires detail::Number<std::remove_const_t<T>>
Array wrap(T* host, const Shape& shape, WrapOptions options = {}) {
  options.read_only = options.read_only || std::is_const_v<T>;
  return wrap(const_cast<std::remove_const_t<T>*>(host), shape, dtype_of<std::remove_const_t<T>>, cpu(),
              std::move(options));
}

/// An array on `cpu()` in page-locked memory, which copies to and from `gpu` reach at full speed. Where that device
/// has no such memory to give, it is an ordinary array.
///
/// Its `to(gpu)` returns at once and runs beside earlier kernels, and the next write to it waits for that copy. Once
/// `native_buffer` or `to_dlpack` has given its address away, `to` waits instead.
Array empty_pinned(const Shape& shape, DType type, Device gpu);

/// Copies the host's memory over the elements of `out`, in row-major order, as `to_bytes` does the other way. For a
/// dense `out` on a GPU it allocates nothing.
void from_bytes_into(const Array& out, const void* host, std::size_t bytes);

/// Where an array's element (0, 0, ...) is. `Array::strides` gives the rest.
struct NativeBuffer {
  void* handle;  ///< of the kind that `wrap` takes
  std::int64_t offset_bytes;
};

/// Computes the array and gives its memory, which lives as long as the array does. This counts as a write: results that
/// were waiting to read the array are started first. So call it anew before each use that changes the elements, and put
/// that use on `native_queue`, or synchronise before and after it.
NativeBuffer native_buffer(const Array& array);

/// The device's queue, which has been handed all work so far: a `CUstream`, `hipStream_t`, `cl_command_queue` or
/// `id<MTLCommandQueue>`. Null on `cpu` and `reference`, whose work has ended when a call returns.
void* native_queue(Device device);

/// While this lives, the device's CUDA context, or the HIP device, is the thread's current one, as libraries that are
/// given its memory expect. Weft itself leaves that as it finds it. On other back ends this does nothing.
class NativeContext {
 public:
  explicit NativeContext(Device device);
  NativeContext(const NativeContext&) = delete;
  NativeContext& operator=(const NativeContext&) = delete;
  ~NativeContext() = default;

 private:
  std::shared_ptr<const void> current_;
};

namespace detail {

/// Whether no other handle, view or pending result has the array's memory, so that a write to it cannot be seen.
bool is_unshared(const Array& array);

/// A point in a device's work, for which the host can wait without waiting for what is queued later.
class Fence {
 public:
  Fence() = default;

  static Fence after_work_on(Device device);
  /// Each queues a copy of a dense array, which may use memory of `empty_pinned` until the fence.
  static Fence after_download(const Array& source, void* host);
  static Fence after_upload(const Array& out, const void* host);

  void wait() const;

 private:
  explicit Fence(std::shared_ptr<const void> end) : end_(std::move(end)) {}

  std::shared_ptr<const void> end_;
};

class HostMapping {
 public:
  HostMapping(const Array& array, DType type, bool writes);
  HostMapping(const HostMapping&) = delete;
  HostMapping& operator=(const HostMapping&) = delete;
  ~HostMapping() noexcept(false);

  void* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  Array array_;
  std::unique_ptr<std::complex<double>[]> copy_;
  void* data_ = nullptr;
  std::size_t size_ = 0;
  bool writes_;
  int exceptions_;
};

}  // namespace detail

/// An array's elements in row-major order, on the host, while this lives. With a `const T` they can only be read.
///
/// A dense array on `cpu` is reached in place. Any other is copied, and copied back at the end, so leave the array
/// alone meanwhile. Throws TypeError unless `T` is its element type, and ValueError for writing to a read-only one.
template <class T>
  requires detail::Number<std::remove_const_t<T>>
class HostAccess {
 public:
  explicit HostAccess(const Array& array) : mapping_(array, dtype_of<std::remove_const_t<T>>, !std::is_const_v<T>) {}

  std::span<T> span() const& { return {static_cast<T*>(mapping_.data()), mapping_.size()}; }
  void span() const&& = delete;  // the elements would be gone at the end of the statement

 private:
  detail::HostMapping mapping_;
};

}  // namespace weft
