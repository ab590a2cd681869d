// An open GPU and its main stream, which its driver, its copies and its libraries share.
#pragma once

#include "backends/cuda/vendor.hpp"

namespace weft::backends::cuda {

// Both makers give these the same numbers.
inline constexpr Status invalid_value = 1, out_of_memory = 2, shut_down = 4, no_device = 100, out_of_resources = 701;

/// Unless a member says otherwise, the device is current during its call.
class Gpu {
 public:
  /// Opens the device, which need not be current.
  Gpu(const Vendor& maker, int device);

  [[nodiscard]] Current current() const { return {vendor, unit}; }
  Handle stream() const { return stream_.get(); }

  /// Throws OutOfMemory or DeviceError, naming `call` and the device, unless it succeeded.
  void check(Status status, std::string_view call) const;
  Owner make_stream() const;
  Owner make_event() const;
  /// The end of what has been queued on the stream.
  runtime::FencePtr fence_on(Handle stream) const;
  /// Queues a copy within the device on its main stream.
  void copy(Handle to, Handle from, std::size_t bytes) const;

  /// For destructors, so the device need not be current. If it is lost or the driver shut down, `work` is left out.
  void if_alive(FunctionRef<void()> work) const noexcept;
  /// The same once the main stream's work has ended.
  void when_idle(FunctionRef<void()> work) const noexcept;

  const Vendor& vendor;
  const DriverApi& api;
  Unit unit;
  std::string name;

 private:
  Owner stream_{nullptr, nullptr};
};

inline Handle address(const runtime::Block& block, std::size_t offset) {
  return static_cast<std::byte*>(block.handle) + offset;
}

}  // namespace weft::backends::cuda
