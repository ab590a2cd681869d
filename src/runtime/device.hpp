// What stands behind a Device. Nothing here is ever destroyed, so arrays may outlive `main`.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <weft/device.hpp>

#include "base/hash.hpp"
#include "runtime/allocator.hpp"
#include "runtime/backend.hpp"
#include "runtime/spec.hpp"

namespace weft::runtime {

using Lock = std::lock_guard<std::recursive_mutex>;

/// A physical device, which all the specs that name it share.
struct Hardware {
  explicit Hardware(std::unique_ptr<Driver> opened) : driver(std::move(opened)), allocator(*driver) {}

  /// Guards the queue, and all that belongs to this hardware's devices: caches, buffers and pending arrays.
  std::recursive_mutex mutex;
  std::unique_ptr<Driver> driver;
  CachingAllocator allocator;
  /// By the hash of their source.
  std::unordered_map<Hash, std::unique_ptr<Program>, Hash::Hasher> programs;
  /// For the kernels that emulate 64-bit atomics. Made for the first of them.
  Block locks;
};

/// A kernel compiled for one device and one geometry.
struct Executable {
  const Program* program = nullptr;
  ir::GroupShape group{};
  bool emulated = false;
  /// About how many simple operations a work item does.
  std::int64_t item_work = 1;
  /// Where the hardware's locks go among the buffers, if the kernel needs them.
  std::optional<std::uint32_t> lock_slot;
};

}  // namespace weft::runtime

namespace weft::detail {

/// Hardware under a spec's restrictions.
class DeviceState {
 public:
  DeviceState(runtime::Hardware& shared, const std::string& name, const runtime::Restrictions& restrictions);
  /// The same device, for which kernels are lowered as for `other`.
  DeviceState(const DeviceState& device, Target other)
      : hardware(device.hardware), target(std::move(other)), memory_bytes(device.memory_bytes) {}

  runtime::Driver& driver() const { return *hardware.driver; }
  const std::string& spec() const { return target.name; }
  [[nodiscard]] runtime::Lock lock() const { return runtime::Lock(hardware.mutex); }

  runtime::Hardware& hardware;
  const Target target;
  const std::int64_t memory_bytes;
  std::int64_t live_bytes = 0;
  /// For the array layer: the latest pending results that are much smaller than their operands.
  std::array<std::weak_ptr<void>, 4> shrinking;
  /// By the hash of their launch's key.
  std::unordered_map<Hash, runtime::Executable, Hash::Hasher> executables;
};

/// The way into the public classes' private parts.
struct Access {
  static DeviceState& state(const Device& device) { return *device.state_; }
  static Device device(DeviceState& state) { return Device(&state); }

  template <class Handle>
  static auto& view(Handle& array) {
    return array.view_;
  }
};

}  // namespace weft::detail

namespace weft::runtime {

using detail::DeviceState;

/// Each back end that has no devices and each device that does not open, with the reason.
std::vector<std::pair<std::string, std::string>> absences();

inline DeviceState& state_of(const Device& device) { return detail::Access::state(device); }

}  // namespace weft::runtime
