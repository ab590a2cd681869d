// What the stand-in drivers share. They take the place of the vendors' libraries, compile the source that Weft emits
// for the host, and run it. Work is put off for as long as the rules allow, so that a missing wait shows.
//
// They read three variables at each call:
//   WEFT_STAND_IN_FAULT    "old", "start" or "drop_nans", or "allocate", "compile", "launch", "capture", "lose",
//                          "watchdog", "crowd" or "corrupt" with ":N" for the device that it strikes
//   WEFT_STAND_IN_SOURCES  a folder in which to keep each source that is compiled
//   WEFT_STAND_IN_COUNTS   an architecture. The first CUDA or HIP device is then a counting driver: it has that
//                          architecture and an H100's size, takes the vendor's own binaries, runs nothing, and gives
//                          zeros
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "counts.hpp"
#include "include/item.h"

namespace stand_in {

/// Ends the process: Weft has broken one of the vendor's documented rules, and must not be able to hide that.
void require(bool holds, std::string_view rule);

bool fault(std::string_view kind);
bool fault(std::string_view kind, int device);

/// The environment variable's value, or nothing.
std::string variable(const char* name);

Counts& counts();

/// Every entry point holds this.
std::unique_lock<std::recursive_mutex> enter();

/// Memory that is full of junk at first, and that ends at a page which cannot be touched.
class Pages {
 public:
  explicit Pages(std::size_t bytes);
  Pages(const Pages&) = delete;
  ~Pages();

  std::byte* data() const { return data_; }
  std::size_t size() const { return bytes_; }

 private:
  std::size_t bytes_, mapped_bytes_;
  void* mapped_;
  std::byte* data_;
};

enum class Language : std::uint8_t { cuda, hip, metal };

/// Gives an image that says how long it is, or nothing and the log. `flags` are clang's.
std::optional<std::string> compile(const std::string& source, Language language, const std::string& flags,
                                   std::string& log);

using Extents = std::array<std::int64_t, 3>;

class Kernel {
 public:
  /// Null unless `compile` made the image.
  static std::shared_ptr<const Kernel> load(const void* image, bool flushes = false);

  void run(const Extents& groups, const Extents& group, unsigned lanes, const std::vector<void*>& buffers,
           const std::vector<std::byte>& numbers, std::size_t pool_bytes = 0) const;

  struct Facts {
    char name[64];
    unsigned long buffers, number_bytes, max_group, local_bytes, private_bytes, synchronises;
  };
  Facts facts{};
  /// Whether it runs with f32 subnormals flushed to 0.
  bool flushes = false;

 private:
  std::shared_ptr<void> library_;
  void (*entry_)(const StandInItem*) = nullptr;
};

}  // namespace stand_in
