#include "runtime/faults.hpp"

#include <algorithm>
#include <map>

#include "base/per_thread.hpp"
#include "base/text.hpp"
#include "runtime/buffer.hpp"
#include "runtime/locks.hpp"
#include "runtime/recording.hpp"

namespace weft::runtime {
namespace {

struct Record {
  std::uint32_t site;  // 0 while there is no fault
  std::uint32_t index_is_signed;
  std::uint64_t index;
  std::uint64_t extent;
  std::uint32_t item_axes;
  std::array<std::uint32_t, 3> item;
};

struct Site {
  std::string description;
  void (*raise)(const Fault&);
};

class Sites {
 public:
  static Sites& instance() {
    static auto* const once = new Sites();
    return *once;
  }

  std::uint32_t number(const Site& site) {
    const Lock lock(mutex_);
    const auto [entry, is_new] = numbers_.try_emplace(site.description, sites_.size() + 1);
    if (is_new) sites_.push_back(site);
    return entry->second;
  }

  Site at(std::uint32_t number) {
    const Lock lock(mutex_);
    return sites_.at(number - 1);
  }

 private:
  Mutex mutex_;
  std::map<std::string, std::uint32_t> numbers_;
  std::vector<Site> sites_;
};

/// The records that this thread has yet to read. They are the runtime's own, so no counter or limit includes them.
struct Unread {
  Unread() = default;
  Unread(const Unread&) = delete;
  Unread& operator=(const Unread&) = delete;
  ~Unread() {
    for (const auto& [device, block] : records) {
      const Lock lock = device->lock();
      device->hardware.allocator.give_back(block);
    }
  }

  std::vector<std::pair<DeviceState*, Block>> records;
};

Record collect(DeviceState& device, const Block& block) {
  const Mutex::Share share = device.share();
  Record record{};
  device.driver().copy_out(&record, block, 0, sizeof record);
  device.hardware.allocator.give_back(block);
  return record;
}

void raise(const DeviceState& device, const Record& record) {
  if (record.site == 0) return;
  std::string item;
  for (std::uint32_t axis = 0; axis < record.item_axes; ++axis)
    item += cat(axis == 0 ? "" : ", ", record.item.at(axis));
  const Site site = Sites::instance().at(record.site);
  const std::string index =
      record.index_is_signed != 0 ? cat(static_cast<std::int64_t>(record.index)) : cat(record.index);
  site.raise({site.description, index, cat(record.extent), item, device.spec()});
}

void store_wide(const trace::Memory& record, std::size_t offset, const Value& number) {
  const bool wide = itemsize(number.dtype()) == 8;
  record.store(offset / 4, number.astype(u32));
  record.store(offset / 4 + 1, wide ? (number >> 32).astype(u32) : where(number < 0, 0xFFFFFFFFU, Value(0, u32)));
}

}  // namespace

void throw_index_error(const Fault& fault) {
  fail<IndexError>(fault.site, ", index ", fault.index, " is out of range for the extent ", fault.extent,
                   fault.item.empty() ? "" : " in work item (" + fault.item + ")", " on ", fault.device);
}

std::uint32_t fault_site(const std::string& description, void (*raise)(const Fault&)) {
  return Sites::instance().number({description, raise});
}

Block fault_record(DeviceState& device) {
  if (Recording* const recording = Recording::on(device)) return recording->fault_record();
  Unread* const unread = &PerThread<Unread>::get();
  for (const auto& [owner, block] : unread->records) {
    if (owner == &device) return block;
  }
  const Block block = device.hardware.allocator.take(sizeof(Record));
  if (block.handle == nullptr) fail<OutOfMemory>("cannot allocate a record of faults on ", device.spec());
  const Record clean{};
  device.driver().copy_in(block, 0, &clean, sizeof clean);
  return unread->records.emplace_back(&device, block).second;
}

void report_fault(const trace::Memory& record, const Value& site, const Value& index, const Value& extent,
                  const Values& item) {
  if_(record.compare_exchange(0, 0, site) == 0, [&] {
    record.store(offsetof(Record, index_is_signed) / 4, is_signed(index.dtype()));
    store_wide(record, offsetof(Record, index), trace::typed(index));
    store_wide(record, offsetof(Record, extent), trace::typed(extent));
    record.store(offsetof(Record, item_axes) / 4, item.size());
    for (std::size_t axis = 0; axis < item.size(); ++axis) record.store(offsetof(Record, item) / 4 + axis, item[axis]);
  });
}

void throw_pending_faults() {
  throw_if_locks_stuck();
  Unread* const unread = PerThread<Unread>::find();
  while (unread != nullptr && !unread->records.empty()) {
    const auto [device, block] = unread->records.back();
    unread->records.pop_back();
    if (!device->hardware.driver->is_lost())
      raise(*device, collect(*device, block));  // else the parent will hear of it
  }
}

void throw_known_faults(DeviceState& device) {
  if (!device.driver().is_host()) return;
  const Mutex::Share share = device.share();
  if (Recording* const recording = Recording::on(device)) return recording->throw_fault();
  std::vector<std::pair<DeviceState*, Block>>& records = PerThread<Unread>::get().records;
  const auto own = std::ranges::find(records, &device, &std::pair<DeviceState*, Block>::first);
  if (own == records.end()) return;
  const Block block = own->second;
  records.erase(own);
  raise(device, collect(device, block));
}

}  // namespace weft::runtime
