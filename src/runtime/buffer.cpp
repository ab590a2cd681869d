#include "runtime/buffer.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "runtime/counters.hpp"
#include "runtime/profile.hpp"
#include "runtime/recording.hpp"

namespace weft::runtime {

namespace {

void check_size(const DeviceState& device, std::int64_t bytes, std::string_view operation) {
  // Without 64-bit integers a kernel counts a buffer's words, or its smaller elements, in 31 bits.
  constexpr std::int64_t most_without_i64 = std::int64_t{1} << 31;
  if (!device.target.i64 && bytes >= most_without_i64) {
    fail<OutOfMemory>(operation, ": cannot allocate ", bytes, " bytes on ", device.spec(),
                      ": without 64-bit integers an array must be smaller than 2 GiB");
  }
}

}  // namespace

Buffer::Buffer(DeviceState& device, std::int64_t bytes, std::string_view operation) {
  check_size(device, bytes, operation);
  if (Recording* const recording = Recording::on(device)) {
    block_ = recording->allocate(bytes, operation);
    device_ = &device;
    bytes_ = bytes;
    has_memory_ = false;
    return;
  }
  const std::size_t seat = own_seat();
  if (device.is_shared) block_ = device.hardware.allocator.take_own(static_cast<std::size_t>(bytes), seat);
  if (const std::int64_t room = block_.handle == nullptr ? device.memory_bytes - device.live_bytes.total() : -1;
      bytes <= room)
    block_ = device.hardware.allocator.take(static_cast<std::size_t>(bytes), static_cast<std::size_t>(room));
  if (block_.handle == nullptr) {
    const std::int64_t most = device.driver().block_bytes();
    fail<OutOfMemory>(
        operation, ": cannot allocate ", bytes, " bytes on ", device.spec(), ", where ", device.live_bytes.total(),
        " of ", device.memory_bytes, " are in use",
        most < std::min(bytes, device.memory_bytes) ? cat("; its driver allows ", most, " in one array") : "");
  }
  device_ = &device;
  bytes_ = bytes;
  device.live_bytes.add(bytes, seat);
  counters.add_live(bytes, seat);
}

Buffer::Buffer(DeviceState& device, const Block& foreign, std::function<void()> release) {
  check_size(device, static_cast<std::int64_t>(foreign.bytes), "wrap");
  release_ = std::make_unique<std::function<void()>>(std::move(release));
  device_ = &device;
  block_ = foreign;
  bytes_ = static_cast<std::int64_t>(foreign.bytes);
}

Buffer::~Buffer() {
  if (device_ == nullptr || !has_memory_) return;
  if (release_) {
    try {
      device_->driver().wait();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a lost device runs nothing, and says so when next used
    }
    if (*release_) when_unlocked(std::move(*release_));
    return;
  }
  CachingAllocator& allocator = device_->hardware.allocator;
  const std::size_t seat = own_seat();
  device_->is_shared ? allocator.keep_own(block_, seat) : allocator.give_back(block_);
  device_->live_bytes.add(-bytes_, seat);
  counters.live_bytes.add(-bytes_, seat);
}

void copy_in(DeviceState& device, const Block& block, std::int64_t offset, const void* host, std::int64_t bytes) {
  profiled(device, Event::of_transfer("from the host", bytes), [&] {
    device.driver().copy_in(block, static_cast<std::size_t>(offset), host, static_cast<std::size_t>(bytes));
  });
  counters.bytes_to_device.add(bytes);
}

void Buffer::write(std::int64_t offset, const void* host, std::int64_t bytes) const {
  if (bytes == 0) return;
  if (Recording* const recording = Recording::on(*device_)) return recording->write(block_, offset, host, bytes);
  copy_in(*device_, block_, offset, host, bytes);
}

void Buffer::read(void* host, std::int64_t offset, std::int64_t bytes) const {
  if (bytes == 0) return;
  if (!has_memory_) throw Recording::Refused();
  profiled(*device_, Event::of_transfer("to the host", bytes), [&] {
    device_->driver().copy_out(host, block_, static_cast<std::size_t>(offset), static_cast<std::size_t>(bytes));
  });
  counters.bytes_to_host.add(bytes);
}

// A profile times each copy, and so waits for it.
FencePtr Buffer::queue_write(std::int64_t offset, const void* host, std::int64_t bytes) const {
  if (bytes == 0 || is_profiling() || Recording::on(*device_) != nullptr) {
    write(offset, host, bytes);
    return nullptr;
  }
  counters.bytes_to_device.add(bytes);
  return device_->driver().queue_copy_in(block_, static_cast<std::size_t>(offset), host,
                                         static_cast<std::size_t>(bytes));
}

FencePtr Buffer::queue_read(void* host, std::int64_t offset, std::int64_t bytes) const {
  if (bytes == 0 || is_profiling() || !has_memory_) {
    read(host, offset, bytes);
    return nullptr;
  }
  counters.bytes_to_host.add(bytes);
  return device_->driver().queue_copy_out(host, block_, static_cast<std::size_t>(offset),
                                          static_cast<std::size_t>(bytes));
}

}  // namespace weft::runtime
