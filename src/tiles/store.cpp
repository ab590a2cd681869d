#include "tiles/store.hpp"

#include "tiles/spill_file.hpp"

namespace weft::tiles::detail {

Store::Store(const std::vector<Device>& devices) {
  for (const Device& device : devices) {
    if (device.spec().find("memory=") != std::string::npos)
      shelves_.push_back({device, device.capabilities().memory_bytes / 2});
  }
}

void Store::keep(const std::shared_ptr<Result>& result) {
  if (shelves_.empty()) return;
  const Array value = result->resident();
  if (!value.has_value() || !value.writable()) return;  // a broadcast takes no room
  const auto shelf = std::ranges::find(shelves_, value.device(), &Shelf::device);
  if (shelf == shelves_.end()) return;
  const std::lock_guard lock(mutex_);
  const std::int64_t bytes = result->bytes();
  *shelf->bytes += bytes;
  if (!result->charge({shelf->bytes.get(), [total = shelf->bytes, bytes](void*) { *total -= bytes; }})) return;
  shelf->results.push_back(result);
  if (shelf->results.size() < shelf->tidy_at) return;
  std::erase_if(shelf->results, [](const std::weak_ptr<Result>& each) { return each.expired(); });
  shelf->tidy_at = 2 * shelf->results.size() + 64;
}

void Store::make_room(Device device) {
  const auto shelf = std::ranges::find(shelves_, device, &Shelf::device);
  if (shelf == shelves_.end()) return;
  const std::lock_guard lock(mutex_);
  for (; *shelf->bytes > shelf->room && !shelf->results.empty(); shelf->results.pop_front()) {
    const std::shared_ptr<Result> oldest = shelf->results.front().lock();
    if (!oldest) continue;
    if (!file_) file_ = std::make_shared<SpillFile>();
    oldest->evict([&](const Array& value) { return file_->write(value); });
  }
}

}  // namespace weft::tiles::detail
