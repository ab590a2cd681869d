#include "tiles/spill_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <weft/creation.hpp>

#include "tiles/text.hpp"

namespace weft::tiles::detail {

struct SpillFile::Extent {
  Extent(std::shared_ptr<SpillFile> of, std::int64_t least) : file(std::move(of)), size(least) {
    const std::lock_guard lock(file->mutex_);
    const auto fit = file->free_.lower_bound(least);
    if (fit == file->free_.end() || fit->first > 2 * least) {
      offset = std::exchange(file->end_, file->end_ + least);
      return;
    }
    std::tie(size, offset) = *fit;
    file->free_.erase(fit);
  }
  Extent(const Extent&) = delete;
  Extent& operator=(const Extent&) = delete;
  ~Extent() {
    const std::lock_guard lock(file->mutex_);
    file->free_.emplace(size, offset);
  }

  std::shared_ptr<SpillFile> file;
  std::int64_t size, offset = 0;
};

SpillFile::SpillFile() {
  const char* const chosen = std::getenv("WEFT_SPILL_DIR");  // NOLINT(concurrency-mt-unsafe): only read
  folder_ = chosen != nullptr && *chosen != 0 ? chosen : std::filesystem::temp_directory_path();
  std::string name = folder_ / "weft-spill-XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail("spill a tile to");
  unlink(name.c_str());
}

SpillFile::~SpillFile() { close(descriptor_); }

void SpillFile::fail(const char* what) const {
  const std::string cause = std::generic_category().message(errno);
  throw FileError(cat("cannot ", what, " the folder ", folder_, ": ", cause, "; WEFT_SPILL_DIR names another"));
}

template <class Move>
void SpillFile::move_all(const Extent& extent, std::vector<char>& bytes, Move move, const char* what) const {
  constexpr std::int64_t most = 1 << 30;
  for (std::int64_t done = 0, size = std::ssize(bytes); done < size;) {
    errno = EIO;  // for a file that ends early
    const auto moved = move(descriptor_, &bytes[done], std::min(size - done, most), extent.offset + done);
    if (moved <= 0 && errno != EINTR) fail(what);
    done += std::max<std::int64_t>(moved, 0);
  }
}

Source SpillFile::write(const Array& value) {
  std::vector<char> bytes(bytes_of(value));
  to_bytes(value, bytes.data(), bytes.size());
  const auto extent = std::make_shared<const Extent>(shared_from_this(), std::ssize(bytes));
  move_all(*extent, bytes, pwrite, "spill a tile to");
  return [extent, size = bytes.size(), shape = value.shape(), type = value.dtype()](Device device) {
    std::vector<char> read(size);
    extent->file->move_all(*extent, read, pread, "read a spilled tile from");
    return from_bytes(read.data(), size, shape, type, device);
  };
}

}  // namespace weft::tiles::detail
