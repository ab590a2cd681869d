// The results that are kept on devices with `memory=`. They may take half of it, which leaves the other half for a
// task's inputs and work. Past that, the oldest are spilled to a file.
#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "tiles/result.hpp"

namespace weft::tiles::detail {

class SpillFile;

/// Any thread may use it.
class Store {
 public:
  explicit Store(const std::vector<Device>& devices);

  bool is_limited(Device device) const { return std::ranges::count(shelves_, device, &Shelf::device) > 0; }

  /// Counts the result, if it is on such a device and has not been counted.
  void keep(const std::shared_ptr<Result>& result);

  /// Throws FileError if what does not fit cannot be spilled.
  void make_room(Device device);

 private:
  struct Shelf {
    Device device;
    std::int64_t room;
    /// Shared with the results, which may outlive the store.
    std::shared_ptr<std::atomic<std::int64_t>> bytes = std::make_shared<std::atomic<std::int64_t>>(0);
    std::deque<std::weak_ptr<Result>> results = {};
    std::size_t tidy_at = 0;
  };

  std::mutex mutex_;
  std::vector<Shelf> shelves_;
  std::shared_ptr<SpillFile> file_;
};

}  // namespace weft::tiles::detail
