// What the stand-in drivers have been asked to do. Tests get it from their function `stand_in_counts`.
#pragma once

#include <cstdint>
#include <limits>

namespace stand_in {

struct Counts {
  /// The launches, products, transforms, graphs and command buffers that queues were handed.
  std::int64_t submissions = 0;

  // Of CUDA and HIP. What a graph holds counts once, when it is captured.
  std::int64_t launches = 0;
  std::int64_t products = 0, transforms = 0, factorisations = 0;  // by the vendor's libraries
  std::int64_t waits = 0;                                         // of the host, for work that was not yet done
  std::int64_t stream_waits = 0;                                  // those for all of a stream, and not for an event
  std::int64_t pinned_downloads = 0;                              // bytes that crossed the bus to pinned memory
  std::int64_t side_uploads = 0;  // bytes that came from pinned memory on a stream with no kernels
  std::int64_t fewest_groups = std::numeric_limits<std::int64_t>::max(), most_groups = 0;  // in one launch
};

}  // namespace stand_in
