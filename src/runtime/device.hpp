// What stands behind a Device. Nothing here is ever destroyed, so arrays may outlive `main`.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <weft/device.hpp>

#include "base/hash.hpp"
#include "base/lru_cache.hpp"
#include "base/tally.hpp"
#include "runtime/allocator.hpp"
#include "runtime/backend.hpp"
#include "runtime/spec.hpp"

namespace weft::runtime {

using weft::Lock;

/// A physical device, which all the specs that name it share.
struct Hardware {
  explicit Hardware(std::unique_ptr<Driver> opened) : driver(std::move(opened)), allocator(*driver, mutex) {}

  /// Guards the queue, and all that belongs to this hardware's devices: caches, buffers and pending arrays.
  /// Its holder is away from it while a kernel compiles, so any launch may let other threads in.
  Mutex mutex{Mutex::Shares::by_seat};
  std::unique_ptr<Driver> driver;
  CachingAllocator allocator;
  /// Those that some Executable has, by the hash of their source.
  std::unordered_map<Hash, std::weak_ptr<const Program>, Hash::Hasher> programs;
  /// For the kernels that emulate 64-bit atomics. Made for the first of them.
  Block locks;
  /// How many updates those kernels had given up on when a thread last looked.
  std::uint32_t lost_updates = 0;
  /// How many threads are making a Recording.
  int dry_runs = 0;
};

[[noreturn]] void fail_after_fork(std::string_view spec);

/// A kernel compiled for one device and one geometry.
struct Executable {
  std::shared_ptr<const Program> program;
  ir::GroupShape group{};
  bool emulated = false;
  /// About how many simple operations a work item does.
  std::int64_t item_work = 1;
  /// Where the hardware's locks go among the buffers, if the kernel needs them.
  std::optional<std::uint32_t> lock_slot;
  /// The `ir::identity` of the kernel as it was traced.
  Hash traced;
};

}  // namespace weft::runtime

namespace weft::detail {

/// Hardware under a spec's restrictions.
class DeviceState {
 public:
  DeviceState(runtime::Hardware& shared, const std::string& name, const runtime::Restrictions& restrictions);
  /// The same device, for which kernels are lowered as for `other`.
  DeviceState(const DeviceState& device, Target other)
      : hardware(device.hardware),
        target(std::move(other)),
        memory_bytes(device.memory_bytes),
        is_shared(device.is_shared) {}

  /// Throws DeviceError if a fork has left it behind.
  runtime::Driver& driver() const {
    if (hardware.driver->is_lost()) runtime::fail_after_fork(spec());
    return *hardware.driver;
  }
  const std::string& spec() const { return target.name; }
  [[nodiscard]] runtime::Lock lock() const { return runtime::Lock(hardware.mutex); }
  /// Enough of the lock to make buffers and to launch. Storages need an `array::Claim`.
  [[nodiscard]] Mutex::Share share() const { return {hardware.mutex, is_shared}; }

  runtime::Hardware& hardware;
  const Target target;
  const std::int64_t memory_bytes;
  /// Whether threads can work on it side by side.
  const bool is_shared;
  Tally live_bytes;
  /// By the hash of their launch's key.
  LruCache<Hash, runtime::Executable> executables;
  /// The keys for which a thread is making one now, and how many have been made.
  std::vector<Hash> compiling;
  std::int64_t executables_made = 0;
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
