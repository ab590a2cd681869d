// The process's totals, which `stats()` shows.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/tally.hpp"

namespace weft::runtime {

struct Counters {
  Tally launches, emulated_launches, bytes_to_device, bytes_to_host, live_bytes;
  std::atomic<std::int64_t> compiles, peak_bytes;

  void add_live(std::int64_t bytes, std::size_t seat) {
    const std::int64_t live = live_bytes.add(bytes, seat);
    std::int64_t peak = peak_bytes.load(std::memory_order_relaxed);
    while (live > peak && !peak_bytes.compare_exchange_weak(peak, live)) {
    }
  }
};

extern Counters counters;

}  // namespace weft::runtime
