// Devices, and counters of what they have done.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace weft {
namespace detail {
class DeviceState;
struct Access;
}  // namespace detail

/// What a device has natively, less what its spec takes away. A type that is false here is emulated.
struct Capabilities {
  bool f64;
  bool i64;
  bool f16;                    ///< converts f16 in hardware; arithmetic on it is done in f32 everywhere
  std::int64_t max_group;      ///< work items in a group
  std::int64_t max_buffers;    ///< buffers in a launch
  std::int64_t max_registers;  ///< live 32-bit words in a work item
  std::int64_t local_bytes;    ///< memory that a group shares
  std::int64_t memory_bytes;
  std::int64_t cores = 1;     ///< threads of a CPU, or compute units of a GPU
  bool has_watchdog = false;  ///< the system may end a kernel that runs for seconds, or the driver does not say
};

/// A place where arrays live and kernels run, in order. A cheap handle that any thread may use.
class Device {
 public:
  /// The canonical spec: `device(d.spec()) == d`.
  std::string spec() const;
  /// What the maker calls it.
  std::string name() const;
  Capabilities capabilities() const;
  /// Waits for all work that has been started. Throws IndexError if this thread's work met a bad index.
  void synchronize() const;

  /// The memory of freed arrays that is kept for new ones. Specs that differ in restrictions alone share it.
  std::int64_t cached_bytes() const;

  /// Gives that memory back to the system now, and not only once the device is idle.
  void empty_cache() const;
  bool operator==(const Device&) const = default;

 private:
  friend struct detail::Access;
  explicit Device(detail::DeviceState* state) : state_(state) {}
  detail::DeviceState* state_;
};

std::ostream& operator<<(std::ostream& out, const Device& device);

/// The device with this spec: "cpu", "reference", "opencl:0", and then any restrictions after commas: no-f64, no-i64,
/// strict (refuse, not emulate), max-group=N, max-buffers=N, max-registers=N, memory=BYTES. Two specs that differ in
/// restrictions are two devices. Throws DeviceError for a malformed spec or an absent device.
Device device(std::string_view spec);

/// The host's processor.
Device cpu();

/// The innermost DeviceScope's device, else $WEFT_DEVICE, else the best GPU, else `cpu()`.
Device default_device();

/// Every device that was found, `cpu()` first.
std::vector<Device> devices();

/// Sets this thread's default device while it lives.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  detail::DeviceState* outer_;
};

/// Totals for the process.
struct Stats {
  std::int64_t launches;           ///< kernels run, and calls of a vendor's library
  std::int64_t emulated_launches;  ///< those of them that emulate a 64-bit type
  std::int64_t compiles;           ///< kernels that no cache had
  std::int64_t bytes_to_device;
  std::int64_t bytes_to_host;
  std::int64_t live_bytes;  ///< without the allocator's cache; a block is free once its last use is queued
  std::int64_t peak_bytes;
};

/// The totals since the start, or since `reset_stats`.
Stats stats();

/// Sets the counters to 0, and `peak_bytes` to `live_bytes`.
void reset_stats();

}  // namespace weft
