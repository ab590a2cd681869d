// Keeps freed blocks for the next request. Since the queue runs in order, a block may be given out again as soon as
// its last use is queued.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "runtime/backend.hpp"

namespace weft::runtime {

/// The caller of each member holds `mutex`, or to take and give back blocks a share of it.
class CachingAllocator {
 public:
  CachingAllocator(Driver& driver, Mutex& mutex);

  /// A block of at least `bytes`, or one with a null handle if there is none even once the cache is emptied. Where it
  /// is a new one, it and the cache together take no more than `room`, which is at least `bytes`.
  Block take(std::size_t bytes, std::size_t room = std::numeric_limits<std::size_t>::max());

  void give_back(const Block& block) noexcept;

  /// The same through a few small blocks that the thread's seat keeps to itself. `take_own` may have none.
  Block take_own(std::size_t bytes, std::size_t seat);
  void keep_own(const Block& block, std::size_t seat) noexcept;

  /// Gives all spare blocks back to the system.
  void empty_cache() noexcept;

  std::size_t cached_bytes() const;

 private:
  struct Spare {
    void* handle;
    std::uint64_t freed_at;
  };

  /// The last to be freed comes last.
  struct alignas(128) Own {
    std::array<Block, 32> blocks;
    std::size_t count = 0;
  };

  /// Sizes go up in eighths of a power of two, so a block wastes an eighth of itself at most.
  static constexpr std::size_t size_classes = std::size_t{64} * 8;

  void release(const Block& block) noexcept;

  /// Frees the blocks that have waited longest until at most `bytes` are kept, and none that was freed by `time`.
  void trim(std::size_t bytes, std::uint64_t time = 0) noexcept;

  /// A thread gives idle blocks back for as long as the cache is large.
  void start_sweeper() noexcept;
  void sweep();

  Driver& driver_;
  Mutex& mutex_;
  std::array<Own, seat_count> own_{};  // which count as used
  std::mutex among_shares_;            // guards what follows
  std::size_t capacity_;
  std::array<std::vector<Spare>, size_classes> spares_;
  std::size_t spare_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t most_used_ = 0;
  std::uint64_t clock_ = 0;      // counts the blocks that are given back
  int sweeps_after_forks_ = -1;  // the `fork_count` of the process that has the thread, if one has
};

}  // namespace weft::runtime
