#include "runtime/allocator.hpp"

#include <algorithm>
#include <bit>
#include <new>

namespace weft::runtime {
namespace {

constexpr std::size_t granule = 64;

std::size_t class_of(std::size_t bytes) {
  const std::size_t granules = (std::max(bytes, granule) - 1) / granule;  // less one
  const int shift = std::max(0, static_cast<int>(std::bit_width(granules)) - 4);
  return static_cast<std::size_t>(shift) * 8 + (granules >> shift);
}

std::size_t bytes_of(std::size_t size_class) {
  const std::size_t shift = std::max<std::size_t>(size_class / 8, 1) - 1;
  return ((size_class - shift * 8 + 1) << shift) * granule;
}

}  // namespace

CachingAllocator::CachingAllocator(Driver& driver)
    : driver_(driver), capacity_(static_cast<std::size_t>(driver.memory_bytes())) {}

Block CachingAllocator::take(std::size_t bytes) {
  const std::size_t size_class = class_of(bytes);
  Block block{nullptr, bytes_of(size_class)};
  if (std::vector<Spare>& spares = spares_[size_class]; !spares.empty()) {
    block.handle = spares.back().handle;
    spares.pop_back();
    spare_bytes_ -= block.bytes;
  } else {
    // A host that overcommits would grant more than it has, and kill the process when it is touched.
    if (used_bytes_ + bytes > capacity_) return {};
    // The cache may hold as much as the program has ever used, so that memory stays flat as sizes drift.
    constexpr std::size_t always_kept = std::size_t{64} << 20;
    trim(std::min(std::max(most_used_, always_kept), (capacity_ - used_bytes_ - bytes) / 2));
    block.handle = driver_.allocate(block.bytes);
    if (block.handle == nullptr) {
      trim(0);
      driver_.wait();
      block.bytes = (bytes + granule) / granule * granule;  // without the rounding, which may be what does not fit
      block.handle = driver_.allocate(block.bytes);
    }
    if (block.handle == nullptr) return {};
  }
  used_bytes_ += block.bytes;
  most_used_ = std::max(most_used_, used_bytes_);
  return block;
}

void CachingAllocator::give_back(const Block& block) noexcept {
  used_bytes_ -= block.bytes;
  const std::size_t size_class = class_of(block.bytes);
  if (bytes_of(size_class) != block.bytes) {
    driver_.release(block);
    return;
  }
  try {
    spares_[size_class].push_back({block.handle, ++clock_});
    spare_bytes_ += block.bytes;
  } catch (const std::bad_alloc&) {
    driver_.release(block);
  }
}

void CachingAllocator::trim(std::size_t bytes) noexcept {
  while (spare_bytes_ > bytes) {
    const auto age = [](const std::vector<Spare>& spares) {
      return spares.empty() ? ~std::uint64_t{0} : spares[0].freed_at;
    };
    auto* const oldest = std::ranges::min_element(spares_, {}, age);
    const std::size_t size = bytes_of(static_cast<std::size_t>(oldest - spares_.begin()));
    auto end = oldest->begin();
    for (; end != oldest->end() && spare_bytes_ > bytes; ++end, spare_bytes_ -= size)
      driver_.release({end->handle, size});
    oldest->erase(oldest->begin(), end);
  }
}

}  // namespace weft::runtime
