// When a pending array is computed before anybody reads it. docs/arrays.md gives users the same rules.
//
// The caller of each function holds the device's lock.
#pragma once

#include <algorithm>

#include "array/node.hpp"

namespace weft::array {

/// Larger graphs compile slowly and run out of registers, and gain nothing more from being fused. This also bounds the
/// depth of every walk over one.
inline constexpr std::int64_t most_pending_nodes = 100;

/// A graph may always keep this much alive that the program has let go of.
inline std::int64_t always_held_bytes(const DeviceState& device) {
  return std::min(std::int64_t{32} << 20, device.memory_bytes / 16);
}

/// A quick test of the node's estimates. Where it is false, so is `is_too_large`.
inline bool may_be_too_large(const Node& node, const DeviceState& device) {
  return node.weight >= most_pending_nodes || node.operand_bytes > std::max(always_held_bytes(device), 2 * node.bytes);
}

/// Makes the node's weight exact, and gives it. The estimate counts what is shared once for each path to it, and what
/// has been computed since.
std::int64_t weigh(Node& node);

/// Whether the graph under the node has `most_pending_nodes`, or is all that holds more than `always_held_bytes` in
/// more than twice the bytes of its largest array. It makes the node's weight exact.
bool is_too_large(Node& node, const DeviceState& device);

/// Notes a result that is much smaller than its operands, such as a loss that a loop keeps from each round. It is
/// computed four such results later, if it is then all that holds them.
void watch_small_result(const std::shared_ptr<Storage>& result);

/// While this lives, `watch_small_result` does nothing on this thread.
class Unwatched {
 public:
  Unwatched();
  Unwatched(const Unwatched&) = delete;
  Unwatched& operator=(const Unwatched&) = delete;
  ~Unwatched();

 private:
  bool outer_;
};

/// A longer chain of operations is most likely a loop's, and one that branches on the host never comes twice.
inline constexpr std::int32_t deepest_at_first_sight = 24;

/// Computes the operations under the node one by one, if the chain is too deep, and a kernel for it is not likely to
/// repay its compilation.
void split_unless_repaid(Node& node);

/// Whether the node is a few light operations on one large array in memory, such as `x - mean`. Each kernel that needs
/// it can then compute it again, and reads no more than if it were stored.
bool is_cheap_to_repeat(const Node& node);

/// Whether nothing holds the storage, or a view of it, but the operands of pending nodes and so many `shares` of it.
bool is_held_by_readers_alone(const Storage& storage, std::int64_t shares = 0);

}  // namespace weft::array
