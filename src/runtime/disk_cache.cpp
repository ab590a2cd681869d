#include "runtime/disk_cache.hpp"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <vector>

#include "base/settings.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace weft::runtime {
namespace {

namespace fs = std::filesystem;

/// An entry is this checksum and then the binary. It covers the key too, so an entry under another's name is a miss.
std::string checksum(const Hash& key, std::string_view binary) {
  return hash_text(key.hex() + hash_text(binary).hex()).hex();
}

constexpr std::size_t checksum_bytes = 32;

}  // namespace

DiskCache::DiskCache(std::string folder, std::int64_t capacity)
    : folder_(std::move(folder)),
      capacity_(capacity),
      usable_(capacity > 0 && !folder_.empty() && os::make_private_folder(folder_)) {}

DiskCache& DiskCache::instance() {
  static auto* const once = new DiskCache(settings().cache_folder, settings().cache_bytes);
  return *once;
}

std::optional<std::string> DiskCache::find(const Hash& key) const {
  if (!usable_) return std::nullopt;
  std::error_code error;
  const std::string name = path(key);
  const std::uintmax_t size = fs::file_size(name, error);  // fails for anything but a plain file
  if (error || size < checksum_bytes || size > static_cast<std::uintmax_t>(capacity_)) return std::nullopt;
  std::string entry(size, '\0');
  if (!std::ifstream(name, std::ios::binary).read(entry.data(), static_cast<std::streamsize>(size)))
    return std::nullopt;
  std::string binary = entry.substr(checksum_bytes);
  if (!entry.starts_with(checksum(key, binary))) return std::nullopt;
  fs::last_write_time(name, fs::file_time_type::clock::now(), error);  // eviction takes the least recently used
  return binary;
}

void DiskCache::store(const Hash& key, std::string_view binary) const {
  if (!usable_) return;
  static std::atomic<int> count{0};
  const std::string temporary = cat(path(key), '.', os::process_id(), '.', ++count);
  std::ofstream file(temporary, std::ios::binary);
  file << checksum(key, binary) << binary;
  file.close();
  std::error_code error;
  if (file) fs::rename(temporary, path(key), error);
  if (!file || error) fs::remove(temporary, error);

  // Measuring a large folder takes a second, and no process knows what the others have stored. So the key draws a lot,
  // which comes up ten times on average while the quarter that an eviction frees is filled again.
  const auto period = static_cast<std::uint64_t>(capacity_ / 40 + 1);
  if (key.high % period < binary.size() + checksum_bytes) evict();
}

std::vector<DiskCache::Entry> DiskCache::entries() const {
  std::vector<Entry> found;
  std::error_code error, ignored;
  for (fs::directory_iterator file(folder_, error); !error && file != fs::directory_iterator(); file.increment(error)) {
    if (file->path().filename().string().find(".kernel") != checksum_bytes) continue;
    const auto bytes = static_cast<std::int64_t>(file->file_size(ignored));
    if (ignored) continue;
    found.push_back(
        {static_cast<std::int64_t>(file->last_write_time(ignored).time_since_epoch().count()), bytes, file->path()});
  }
  return found;
}

void DiskCache::evict() const {
  std::vector<Entry> all = entries();
  std::ranges::sort(all, std::greater(), &Entry::used);
  std::int64_t kept = 0;
  std::error_code ignored;
  for (const Entry& entry : all) {
    kept += entry.bytes;
    if (kept > capacity_ - capacity_ / 4) fs::remove(entry.path, ignored);
  }
}

}  // namespace weft::runtime
