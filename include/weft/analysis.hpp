// What a kernel would cost on a GPU, counted on a machine that need not have one. `Kernel::analyze` makes it.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace weft {

/// What one line of a kernel does to one kind of memory, or how it branches. A warp is the items that run in step.
struct LineCost {
  enum class Kind : std::uint8_t { global_load, global_store, local_load, local_store, branch };

  std::string line;  ///< such as "model.cpp:14"
  Kind kind = Kind::branch;
  /// How often a warp ran it.
  std::int64_t requests = 0;
  /// Of global memory: the sectors that the wanted bytes would fill, and those that hold them and must be moved.
  std::int64_t sectors_used = 0, sectors_fetched = 0;
  /// Of local memory: the most words that a request wanted from one bank, which serves them in turn. 1 is no conflict.
  std::int64_t conflict_ways = 0;
  /// Of a branch or a loop: the requests in which the warp's items went different ways.
  std::int64_t divergent = 0;
};

struct KernelAnalysis {
  std::string target;
  std::int64_t warp = 0, sector_bytes = 0, banks = 0;
  /// How many work items were run. Of a large grid these are the first.
  std::int64_t items = 0;
  std::vector<LineCost> lines = {};

  /// The sectors used over those fetched, on all lines together. 1 wastes nothing.
  double sector_efficiency() const;
  /// The largest `conflict_ways`, and at least 1.
  std::int64_t worst_conflict() const;
};

/// A table with a row for each of the `lines`.
std::ostream& operator<<(std::ostream& out, const KernelAnalysis& analysis);

}  // namespace weft
