// The buffers that messages are packed in, and their way to and from MPI.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <weft/native.hpp>

namespace weft::pencil {

/// Whether the device's buffers are the host's memory.
bool is_host(Device device);

/// Of the first element, for an array on the host or a device whose memory MPI accepts. It counts as a write.
std::byte* address_of(const Array& array);

/// Room for the messages of one direction, in two successive rounds.
///
/// If MPI accepts the device's memory, it is handed that. Otherwise it is handed pinned memory of the host's, and one
/// buffer on the device serves both rounds.
class Mailbox {
 public:
  Mailbox() = default;
  /// For `size` elements a round.
  Mailbox(std::int64_t size, std::int64_t rounds, DType type, Device device);

  /// Whether it has room, and MPI accepts the device's memory.
  bool is_direct() const { return slots_[0].on_device.has_value() && !slots_[0].on_host.has_value(); }

  /// The vector on the device that holds a round's messages.
  const Array& elements(std::int64_t round) const { return slots_[round % 2].on_device; }
  /// Where MPI finds or leaves them.
  std::byte* address(std::int64_t round) const { return slots_[round % 2].address; }

  /// Starts to make the first elements, which kernels write, ready for MPI. They are ready at the fence, and all
  /// earlier work on `device` has ended by then.
  weft::detail::Fence publish(std::int64_t round, std::int64_t count, Device device) const;
  /// Makes the first elements that MPI has written ready for kernels. MPI may write there again once those have run.
  void collect(std::int64_t round, std::int64_t count) const;

 private:
  struct Slot {
    Array on_device, on_host;
    std::byte* address = nullptr;
  };
  std::array<Slot, 2> slots_;
};

struct Mailboxes {
  Mailbox outgoing, incoming;
};

}  // namespace weft::pencil
