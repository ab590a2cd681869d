// Keeps freed blocks for the next request. Since the queue runs in order, a block may be given out again as soon as
// its last use is queued.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "runtime/backend.hpp"

namespace weft::runtime {

class CachingAllocator {
 public:
  explicit CachingAllocator(Driver& driver);

  /// A block of at least `bytes`, or one with a null handle if there is none even once the cache is emptied.
  Block take(std::size_t bytes);
  void give_back(const Block& block) noexcept;

 private:
  struct Spare {
    void* handle;
    std::uint64_t freed_at;
  };

  /// Sizes go up in eighths of a power of two, so a block wastes an eighth of itself at most.
  static constexpr std::size_t size_classes = std::size_t{64} * 8;

  /// Frees the blocks that have waited longest until at most `bytes` are kept.
  void trim(std::size_t bytes) noexcept;

  Driver& driver_;
  std::size_t capacity_;
  std::array<std::vector<Spare>, size_classes> spares_;
  std::size_t spare_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t most_used_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace weft::runtime
