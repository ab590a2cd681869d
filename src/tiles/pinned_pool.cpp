#include "tiles/pinned_pool.hpp"

#include <starpu.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <weft/native.hpp>

namespace weft::tiles::detail {
namespace {

/// The system cannot page pinned memory out, so there is a limit to it.
constexpr std::int64_t least_bytes = 64 << 10, most_pinned_bytes = std::int64_t{1} << 30;

/// StarPU's hooks carry no pointer.
PinnedPool* the_pool = nullptr;

}  // namespace

std::unique_ptr<PinnedPool> PinnedPool::for_devices(const std::vector<Device>& devices) {
  const auto gpu = std::ranges::find_if(
      devices, [](Device each) { return each.spec().starts_with("cuda") || each.spec().starts_with("hip"); });
  return gpu == devices.end() || starpu_is_initialized() != 0 ? nullptr : std::make_unique<PinnedPool>(*gpu);
}

PinnedPool::PinnedPool(Device gpu) : gpu_(gpu) {
  the_pool = this;
  // NOLINTBEGIN(cppcoreguidelines-no-malloc): StarPU's own allocator does the same
  starpu_malloc_set_hooks(
      [](unsigned /*node*/, void** memory, std::size_t bytes, int /*flags*/) {
        *memory = the_pool->take(bytes);
        if (*memory == nullptr) *memory = std::malloc(bytes);
        return *memory != nullptr ? 0 : -ENOMEM;
      },
      [](unsigned /*node*/, void* memory, std::size_t /*bytes*/, int /*flags*/) {
        if (!the_pool->give_back(memory)) std::free(memory);
        return 0;
      });
  // NOLINTEND(cppcoreguidelines-no-malloc)
}

PinnedPool::~PinnedPool() { starpu_malloc_set_hooks(nullptr, nullptr); }

void* PinnedPool::take(std::size_t bytes) noexcept {
  if (bytes < least_bytes) return nullptr;
  // Sizes go up in eighths of a power of two, so that tiles of nearly one size share blocks.
  const std::size_t step = std::bit_floor(bytes) / 8;
  const auto size = static_cast<std::int64_t>((bytes + step - 1) / step * step);
  try {
    {
      const std::lock_guard lock(mutex_);
      for (auto& [address, block] : blocks_) {
        if (block.memory.size() == size && !std::exchange(block.is_taken, true)) return address;
      }
      if (bytes_ + size > most_pinned_bytes) return nullptr;
      bytes_ += size;
    }
    const Array memory = empty_pinned({size}, u8, gpu_);
    void* const address = native_buffer(memory).handle;
    const std::lock_guard lock(mutex_);
    blocks_.emplace(address, Block{memory, true});
    return address;
  } catch (const std::exception&) {
    return nullptr;
  }
}

bool PinnedPool::give_back(void* memory) noexcept {
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.find(memory);
  if (found != blocks_.end()) found->second.is_taken = false;
  return found != blocks_.end();
}

}  // namespace weft::tiles::detail
