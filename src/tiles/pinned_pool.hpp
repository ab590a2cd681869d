#pragma once

#include <map>
#include <mutex>
#include <vector>
#include <weft/array.hpp>

namespace weft::tiles::detail {

/// While it lives, StarPU takes the memory of large messages from here. That is pinned for the rank's first CUDA or HIP
/// device, so a tile crosses the bus in one copy, beside the kernels. Pinning is slow, so blocks are used again.
class PinnedPool {
 public:
  /// Null if none of the devices has pinned memory. It must outlive StarPU, and be made before it.
  static std::unique_ptr<PinnedPool> for_devices(const std::vector<Device>& devices);

  explicit PinnedPool(Device gpu);
  PinnedPool(const PinnedPool&) = delete;
  PinnedPool& operator=(const PinnedPool&) = delete;
  ~PinnedPool();

 private:
  struct Block {
    Array memory;
    bool is_taken;
  };

  /// Null if ordinary memory is to serve.
  void* take(std::size_t bytes) noexcept;
  /// False if the memory is not the pool's.
  bool give_back(void* memory) noexcept;

  Device gpu_;
  std::mutex mutex_;
  std::map<void*, Block> blocks_;
  std::int64_t bytes_ = 0;
};

}  // namespace weft::tiles::detail
