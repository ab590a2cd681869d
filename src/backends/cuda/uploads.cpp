// Ordinary memory is first copied to a ring of pinned pieces, so the host waits for neither the queue nor the bus.
//
// Pinned memory crosses the bus on a stream of its own, beside the kernels. Those may still be using the block that it
// is for, since the allocator gives a block out again as soon as its last use is queued. So it lands in a ring on the
// device, from where the main stream takes it, at many times the speed of the bus.
#include "backends/cuda/uploads.hpp"

#include <algorithm>
#include <cstring>

#include "base/settings.hpp"

namespace weft::backends::cuda {
namespace {

constexpr unsigned portable_memory = 1;
constexpr std::string_view a_copy = "a copy to the device", earlier_work = "a kernel or a copy to the device";

/// The host copies less than this sooner than it makes the calls for a second stream.
constexpr std::size_t least_direct_bytes = 64 << 10;

}  // namespace

void* Uploads::allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  if (gpu_.api.allocate_host(&memory, bytes, portable_memory) != 0) return nullptr;
  pinned_[static_cast<const std::byte*>(memory)] = bytes;
  return memory;
}

// The main stream waits for every upload.
void Uploads::release_pinned(void* memory) noexcept {
  pinned_.erase(static_cast<const std::byte*>(memory));
  gpu_.when_idle([&] { static_cast<void>(gpu_.api.free_host(memory)); });
}

bool Uploads::is_pinned(const void* host) const {
  const auto* const start = static_cast<const std::byte*>(host);
  const auto after = pinned_.upper_bound(start);
  return after != pinned_.begin() && start < std::prev(after)->first + std::prev(after)->second;
}

void Uploads::through(Ring& ring, std::size_t bytes, Send send) const {
  while (ring.emptied.size() < ring.pieces) ring.emptied.push_back(gpu_.make_event());
  for (std::size_t done = 0; done < bytes; done += ring.piece_bytes) {
    const std::size_t piece = ring.turns++ % ring.pieces;
    send(ring.memory + piece * ring.piece_bytes, ring.emptied[piece].get(), done,
         std::min(ring.piece_bytes, bytes - done));
    gpu_.check(gpu_.api.record(ring.emptied[piece].get(), gpu_.stream()), a_copy);
  }
}

bool Uploads::has_landing() {
  if (landing_.memory != nullptr) return true;
  if (!stream_) stream_ = gpu_.make_stream();
  if (!landed_) landed_ = gpu_.make_event();
  Handle memory = nullptr;
  if (gpu_.api.allocate(&memory, landing_.pieces * landing_.piece_bytes) != 0) return false;
  landing_.memory = static_cast<std::byte*>(memory);
  return true;
}

runtime::FencePtr Uploads::queue(Handle to, const void* host, std::size_t bytes) {
  const DriverApi& api = gpu_.api;
  auto* const target = static_cast<std::byte*>(to);
  const auto* const source = static_cast<const std::byte*>(host);
  const bool is_direct = bytes >= least_direct_bytes && is_pinned(host);
  if (is_direct && is_enabled(Feature::overlap) && has_landing()) {
    through(landing_, bytes, [&](std::byte* piece, Handle emptied, std::size_t done, std::size_t size) {
      gpu_.check(api.order_after(stream_.get(), emptied, 0), a_copy);
      gpu_.check(api.copy_in(piece, source + done, size, stream_.get()), a_copy);
      gpu_.check(api.record(landed_.get(), stream_.get()), a_copy);
      gpu_.check(api.order_after(gpu_.stream(), landed_.get(), 0), a_copy);
      gpu_.copy(target + done, piece, size);
    });
    return gpu_.fence_on(stream_.get());
  }
  if (!is_direct && staging_.memory == nullptr)
    staging_.memory = static_cast<std::byte*>(allocate_pinned(staging_.pieces * staging_.piece_bytes));
  if (is_direct || staging_.memory == nullptr) {
    gpu_.check(api.copy_in(to, host, bytes, gpu_.stream()), a_copy);
    gpu_.check(api.wait_for_stream(gpu_.stream()), earlier_work);
    return nullptr;
  }
  through(staging_, bytes, [&](std::byte* piece, Handle emptied, std::size_t done, std::size_t size) {
    gpu_.check(api.wait_for_event(emptied), earlier_work);
    std::memcpy(piece, source + done, size);
    gpu_.check(api.copy_in(target + done, piece, size, gpu_.stream()), a_copy);
  });
  return nullptr;
}

}  // namespace weft::backends::cuda
