#pragma once

#include <array>
#include <atomic>
#include <cstdlib>

#include "base/mutex.hpp"

namespace weft {

/// A sum to which threads add without slowing each other. Each seat keeps what it has added until that is large.
class Tally {
 public:
  /// Gives the sum, but for what the other seats keep.
  std::int64_t add(std::int64_t amount, std::size_t seat = own_seat()) {
    std::atomic<std::int64_t>& own = parts_[seat].kept;
    const std::int64_t kept = own.fetch_add(amount, std::memory_order_relaxed) + amount;
    if (std::abs(kept) < most_kept) return gathered_.load(std::memory_order_relaxed) + kept;
    return gathered_ += own.exchange(0);
  }

  std::int64_t total() const {
    std::int64_t sum = gathered_;
    for (const Part& part : parts_) sum += part.kept.load(std::memory_order_relaxed);
    return sum;
  }

  /// Leaves no seat with anything, and gives the sum.
  std::int64_t gather() {
    for (Part& part : parts_) gathered_ += part.kept.exchange(0);
    return gathered_;
  }

  void reset() { gathered_ -= gather(); }

 private:
  static constexpr std::int64_t most_kept = 1 << 17;

  struct alignas(128) Part {
    std::atomic<std::int64_t> kept = 0;
  };

  std::atomic<std::int64_t> gathered_ = 0;
  std::array<Part, seat_count> parts_{};
};

}  // namespace weft
