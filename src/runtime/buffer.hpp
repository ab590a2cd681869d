#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "runtime/device.hpp"

namespace weft::runtime {

/// Owns memory on a device. The caller of each member, the destructor too, holds the device's lock.
class Buffer {
 public:
  Buffer() = default;
  /// Throws OutOfMemory, naming `operation`. Even a buffer of no bytes has a block.
  Buffer(DeviceState& device, std::int64_t bytes, std::string_view operation);
  /// Memory that is not the allocator's. `release`, if there is one, is called once queued work has ended, and
  /// outside the lock.
  Buffer(DeviceState& device, const Block& foreign, std::function<void()> release);
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(block_, other.block_);
    std::swap(bytes_, other.bytes_);
    std::swap(release_, other.release_);
    std::swap(has_memory_, other.has_memory_);
    return *this;
  }
  ~Buffer();

  explicit operator bool() const { return device_ != nullptr; }
  std::int64_t bytes() const { return bytes_; }
  /// The block, with the size that was asked for, rounded up to whole words.
  Block block() const { return {block_.handle, static_cast<std::size_t>(round_up(bytes_, 4))}; }

  void write(std::int64_t offset, const void* host, std::int64_t bytes) const;
  void read(void* host, std::int64_t offset, std::int64_t bytes) const;
  /// The same, where the host's memory may be in use until the fence.
  FencePtr queue_write(std::int64_t offset, const void* host, std::int64_t bytes) const;
  FencePtr queue_read(void* host, std::int64_t offset, std::int64_t bytes) const;

 private:
  DeviceState* device_ = nullptr;
  Block block_;
  std::int64_t bytes_ = 0;
  std::unique_ptr<std::function<void()>> release_;  // set for foreign memory
  bool has_memory_ = true;                          // false in a Recording's dry run
};

/// Writes a block from the host, in order with the queue. The caller holds the device's lock.
void copy_in(DeviceState& device, const Block& block, std::int64_t offset, const void* host, std::int64_t bytes);

}  // namespace weft::runtime
