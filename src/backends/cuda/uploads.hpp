// Copies from the host to a GPU, and the pinned memory that they are fastest from.
#pragma once

#include <map>

#include "backends/cuda/gpu.hpp"

namespace weft::backends::cuda {

/// The device is current during each call but `release_pinned`.
class Uploads {
 public:
  explicit Uploads(const Gpu& gpu) : gpu_(gpu) {}

  /// Null if there is none.
  void* allocate_pinned(std::size_t bytes);
  void release_pinned(void* memory) noexcept;
  bool is_pinned(const void* host) const;

  /// Later work on the main stream sees the bytes. Pinned memory may be read until the fence.
  runtime::FencePtr queue(Handle to, const void* host, std::size_t bytes);

 private:
  /// Pieces of memory that are used in turn.
  struct Ring {
    std::size_t piece_bytes, pieces;
    std::byte* memory = nullptr;
    std::vector<Owner> emptied = {};  // for each piece, on the main stream
    std::size_t turns = 0;
  };
  using Send = FunctionRef<void(std::byte* piece, Handle emptied, std::size_t done, std::size_t size)>;

  void through(Ring& ring, std::size_t bytes, Send send) const;
  bool has_landing();

  const Gpu& gpu_;
  std::map<const std::byte*, std::size_t> pinned_;
  Ring staging_{1 << 20, 16};  // on the host
  Ring landing_{8 << 20, 8};   // on the device
  Owner stream_{nullptr, nullptr}, landed_{nullptr, nullptr};
};

}  // namespace weft::backends::cuda
