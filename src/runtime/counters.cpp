#include "runtime/counters.hpp"

#include <algorithm>
#include <weft/device.hpp>

namespace weft {

constinit runtime::Counters runtime::counters{};

Stats stats() {
  const runtime::Counters& c = runtime::counters;
  const std::int64_t live = c.live_bytes.total();
  return {c.launches.total(),
          c.emulated_launches.total(),
          c.compiles,
          c.bytes_to_device.total(),
          c.bytes_to_host.total(),
          live,
          std::max(c.peak_bytes.load(), live)};
}

void reset_stats() {
  runtime::Counters& c = runtime::counters;
  for (Tally* each : {&c.launches, &c.emulated_launches, &c.bytes_to_device, &c.bytes_to_host}) each->reset();
  c.compiles = 0;
  c.peak_bytes = c.live_bytes.gather();
}

}  // namespace weft
