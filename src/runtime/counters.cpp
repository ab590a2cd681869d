#include "runtime/counters.hpp"

#include <weft/device.hpp>

namespace weft {

constinit runtime::Counters runtime::counters{};

Stats stats() {
  const runtime::Counters& c = runtime::counters;
  return {c.launches, c.emulated_launches, c.compiles, c.bytes_to_device, c.bytes_to_host, c.live_bytes, c.peak_bytes};
}

void reset_stats() {
  runtime::Counters& c = runtime::counters;
  c.launches = c.emulated_launches = c.compiles = c.bytes_to_device = c.bytes_to_host = 0;
  c.peak_bytes = c.live_bytes.load();
}

}  // namespace weft
