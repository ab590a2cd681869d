// One file for all the tiles that a rank spills. It has no name, so it goes with the process however that ends.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>

#include "tiles/result.hpp"

namespace weft::tiles::detail {

/// Any thread may use it. It throws FileError.
class SpillFile : public std::enable_shared_from_this<SpillFile> {
 public:
  /// In $WEFT_SPILL_DIR, or else the folder for temporary files.
  SpillFile();
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  /// The value's place in the file serves another once the source is gone.
  Source write(const Array& value);

 private:
  struct Extent;

  [[noreturn]] void fail(const char* what) const;
  template <class Move>
  void move_all(const Extent& extent, std::vector<char>& bytes, Move move, const char* what) const;

  std::filesystem::path folder_;
  int descriptor_ = -1;
  std::mutex mutex_;
  std::int64_t end_ = 0;
  std::multimap<std::int64_t, std::int64_t> free_;  // the offsets, by size
};

}  // namespace weft::tiles::detail
