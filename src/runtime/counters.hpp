// The process's totals, which `stats()` shows.
#pragma once

#include <atomic>
#include <cstdint>

namespace weft::runtime {

struct Counters {
  std::atomic<std::int64_t> launches, emulated_launches, compiles, bytes_to_device, bytes_to_host, live_bytes,
      peak_bytes;

  void add_live(std::int64_t bytes) {
    const std::int64_t live = live_bytes += bytes;
    std::int64_t peak = peak_bytes.load(std::memory_order_relaxed);
    while (live > peak && !peak_bytes.compare_exchange_weak(peak, live)) {
    }
  }
};

extern Counters counters;

}  // namespace weft::runtime
