// Sequences of launches that come again and again, kept as the driver's graphs, each of which is queued in one call.
//
// A graph holds addresses, so there is one for each set of blocks that a sequence runs on. A loop cycles through few.
#pragma once

#include "backends/cuda/vendor.hpp"
#include "base/lru_cache.hpp"

namespace weft::backends::cuda {

/// The device is current during each call.
class Graphs {
 public:
  /// `work` queues on the stream that it is given.
  using Work = FunctionRef<void(Handle stream)>;

  /// Graphs run on `stream`, and are captured on `spare`, which nobody else can reach.
  Graphs(const DriverApi& api, Handle stream, Owner spare) : api_(api), stream_(stream), spare_(std::move(spare)) {}

  /// Null the first time that a key is seen, since many never come again, and where the driver refuses the work.
  Handle find(const Hash& key, Work work);

 private:
  struct Kept {
    Owner graph{nullptr, nullptr};
    bool was_captured = false;
  };

  Owner capture(Work work) const;

  const DriverApi& api_;
  Handle stream_;
  Owner spare_;
  LruCache<Hash, Kept> kept_;
};

}  // namespace weft::backends::cuda
