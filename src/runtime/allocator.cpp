#include "runtime/allocator.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <deque>
#include <new>
#include <thread>

#include "base/system.hpp"
#include "runtime/compiler_call.hpp"

namespace weft::runtime {
namespace {

constexpr std::size_t granule = 64, most_own_bytes = 16 << 10;

/// A smaller cache does not repay a thread.
constexpr std::size_t kept_when_idle = std::size_t{32} << 20;

/// All blocks go once the device has freed nothing for a second, and any block that has not been used for ten.
constexpr std::chrono::milliseconds sweep_period{250};
constexpr std::size_t idle_rounds = 4, stale_rounds = 40;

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

CachingAllocator::CachingAllocator(Driver& driver, Mutex& mutex)
    : driver_(driver), mutex_(mutex), capacity_(static_cast<std::size_t>(driver.memory_bytes())) {}

Block CachingAllocator::take(std::size_t bytes, std::size_t room) {
  const std::lock_guard lock(among_shares_);
  const std::size_t size_class = class_of(bytes);
  Block block{nullptr, bytes_of(size_class)};
  if (std::vector<Spare>& spares = spares_[size_class]; !spares.empty()) {
    block.handle = spares.back().handle;
    spares.pop_back();
    spare_bytes_ -= block.bytes;
  } else {
    // A host that overcommits would grant more than it has, and kill the process when it is touched.
    if (used_bytes_ + bytes > capacity_ || driver_.is_lost()) return {};
    if (block.bytes <= room) {
      // The cache may hold as much as the program has ever used, so that memory stays flat as sizes drift.
      constexpr std::size_t always_kept = std::size_t{64} << 20;
      trim(std::min({std::max(most_used_, always_kept), (capacity_ - used_bytes_ - bytes) / 2, room - block.bytes}));
      block.handle = driver_.allocate(block.bytes);
    }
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

Block CachingAllocator::take_own(std::size_t bytes, std::size_t seat) {
  if (bytes > most_own_bytes) return {};
  const std::size_t size = bytes_of(class_of(bytes));
  auto& [blocks, count] = own_[seat];
  for (std::size_t i = count; i-- > 0;) {
    if (blocks[i].bytes != size) continue;
    const Block found = blocks[i];
    for (--count; i < count; ++i) blocks[i] = blocks[i + 1];
    return found;
  }
  return {};
}

void CachingAllocator::keep_own(const Block& block, std::size_t seat) noexcept {
  if (block.bytes > most_own_bytes) return give_back(block);
  auto& [blocks, count] = own_[seat];
  if (count == blocks.size()) {
    count /= 2;
    for (std::size_t i = 0; i < count; ++i) give_back(std::exchange(blocks[i], blocks[count + i]));
  }
  blocks[count++] = block;
}

std::size_t CachingAllocator::cached_bytes() const {
  std::size_t bytes = spare_bytes_;
  for (const auto& [blocks, count] : own_) {
    for (std::size_t i = 0; i < count; ++i) bytes += blocks[i].bytes;
  }
  return bytes;
}

void CachingAllocator::give_back(const Block& block) noexcept {
  const std::lock_guard lock(among_shares_);
  used_bytes_ -= block.bytes;
  const std::size_t size_class = class_of(block.bytes);
  if (bytes_of(size_class) != block.bytes) return release(block);
  try {
    spares_[size_class].push_back({block.handle, ++clock_});
    spare_bytes_ += block.bytes;
  } catch (const std::bad_alloc&) {
    release(block);
  }
  if (spare_bytes_ > kept_when_idle && sweeps_after_forks_ != fork_count()) start_sweeper();
}

void CachingAllocator::empty_cache() noexcept {
  for (auto& [blocks, count] : own_) {
    while (count > 0) give_back(blocks[--count]);
  }
  trim(0);
  most_used_ = used_bytes_;
  if (driver_.is_host()) os::trim_heap();
}

void CachingAllocator::release(const Block& block) noexcept {
  if (!driver_.is_lost()) driver_.release(block);
}

void CachingAllocator::trim(std::size_t bytes, std::uint64_t time) noexcept {
  const auto age = [](const std::vector<Spare>& spares) {
    return spares.empty() ? ~std::uint64_t{0} : spares[0].freed_at;
  };
  while (spare_bytes_ > bytes || time > 0) {
    auto* const oldest = std::ranges::min_element(spares_, {}, age);
    const std::size_t size = bytes_of(static_cast<std::size_t>(oldest - spares_.begin()));
    auto end = oldest->begin();
    for (; end != oldest->end() && (spare_bytes_ > bytes || end->freed_at <= time); ++end, spare_bytes_ -= size)
      release({end->handle, size});
    if (end == oldest->begin()) return;
    oldest->erase(oldest->begin(), end);
  }
}

void CachingAllocator::start_sweeper() noexcept {
  sweeps_after_forks_ = fork_count();
  try {
    os::start_thread([this] { sweep(); }).detach();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): with no thread to be had, the cache stays
  }
}

void CachingAllocator::sweep() {
  std::deque<std::uint64_t> times;  // the clock at the last rounds, the latest first
  for (;; std::this_thread::sleep_for(sweep_period)) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || mutex_.threads_away() > 0) continue;  // the device is at work
    if (is_exiting()) return;
    times.push_front(clock_);
    if (times.size() > idle_rounds && times[idle_rounds] == clock_) {
      empty_cache();
    } else if (times.size() > stale_rounds) {
      trim(spare_bytes_, times.back());
      times.pop_back();
    }
    if (spare_bytes_ > kept_when_idle) continue;
    sweeps_after_forks_ = -1;
    return;
  }
}

}  // namespace weft::runtime
