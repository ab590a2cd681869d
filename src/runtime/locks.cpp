#include "runtime/locks.hpp"

#include <map>

#include "base/per_thread.hpp"
#include "base/text.hpp"
#include "passes/passes.hpp"

namespace weft::runtime {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint32_t), count_offset = passes::lock_count * word_bytes;

/// Where this thread has taken locks, with how many updates were known to be lost at the time.
using Taken = PerThread<std::map<DeviceState*, std::uint32_t>>;

void clear(DeviceState& device, std::size_t bytes) {
  device.driver().copy_in(device.hardware.locks, 0, std::vector<std::byte>(bytes).data(), bytes);
}

}  // namespace

void make_locks(DeviceState& device) {
  Block& locks = device.hardware.locks;
  if (locks.handle != nullptr) return;
  locks = device.hardware.allocator.take(count_offset + word_bytes);
  if (locks.handle == nullptr) fail<OutOfMemory>("cannot allocate the locks of 64-bit atomics on ", device.spec());
  clear(device, count_offset + word_bytes);
}

Block locks_for_launch(DeviceState& device) {
  Taken::get().try_emplace(&device, device.hardware.lost_updates);
  return device.hardware.locks;
}

void throw_if_locks_stuck() {
  for (auto* const taken = Taken::find(); taken != nullptr && !taken->empty();) {
    const auto [device, lost_before] = *taken->begin();
    taken->erase(taken->begin());
    Hardware& hardware = device->hardware;
    if (hardware.driver->is_lost()) continue;
    const Lock lock = device->lock();
    device->driver().copy_out(&hardware.lost_updates, hardware.locks, count_offset, word_bytes);
    if (hardware.lost_updates == lost_before) continue;
    clear(*device, count_offset);  // a kernel that the system ended may have left one held
    fail<DeviceError>("64-bit atomic updates were lost on ", device->spec(),
                      ", which emulates them with a lock and did not run that lock's holder; use a 32-bit type");
  }
}

}  // namespace weft::runtime
