// Compiled kernels between runs. Any failure is a miss, so the folder may be full, shared, damaged or deleted.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.hpp"

namespace weft::runtime {

class DiskCache {
 public:
  /// It stores nothing if `capacity` is 0, or if the folder is not this user's alone: its entries are run as code.
  DiskCache(std::string folder, std::int64_t capacity);

  /// The cache that the settings name.
  static DiskCache& instance();

  std::optional<std::string> find(const Hash& key) const;
  void store(const Hash& key, std::string_view binary) const;

  /// A name for a lock on `key` among the processes that share the folder. It is empty if the cache is not usable.
  std::string lock_file(const Hash& key) const { return usable_ ? path(key) + ".lock" : ""; }

  bool usable() const { return usable_; }

  struct Entry {
    std::int64_t used;  // in the ticks of the file system's clock
    std::int64_t bytes;
    std::string path;
  };
  /// The files in the folder that are Weft's: it may hold the user's own too.
  std::vector<Entry> entries() const;

 private:
  std::string path(const Hash& key) const { return folder_ + '/' + key.hex() + ".kernel"; }
  void evict() const;

  std::string folder_;
  std::int64_t capacity_;
  bool usable_;
};

}  // namespace weft::runtime
