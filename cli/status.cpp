// `weft devices` and `weft cache`.
#include <filesystem>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "runtime/device.hpp"
#include "runtime/disk_cache.hpp"

namespace weft::cli {

Record describe(Device device) {
  const runtime::DeviceState& state = runtime::state_of(device);
  const Target& target = state.target;
  std::vector<std::string> emulated;
  for (const auto& [native, name] :
       {std::pair(target.f64, "f64"), std::pair(target.i64, "i64"), std::pair(target.half_conversion, "f16 conversion"),
        std::pair(target.shuffles, "shuffles"), std::pair(target.atomic_float_add, "atomic f32 add")}) {
    if (!native) emulated.emplace_back(name);
  }
  Record out{{"spec", device.spec()},
             {"name", device.name()},
             {"memory_bytes", state.memory_bytes},
             {"max_group", target.max_group},
             {"max_subgroup", target.max_subgroup},
             {"max_buffers", target.max_buffers},
             {"local_bytes", target.local_bytes},
             {"64_bit_atomics", target.atomics_64},
             {"emulated", emulated}};
  const runtime::Lock lock = state.lock();
  for (const auto& [name, version] : state.driver().versions()) out.emplace_back(name, version);
  return out;
}

void list_devices(Report& report) {
  auto absent = runtime::absences();
  for (const Device& each : devices()) {
    try {
      report.item("devices", describe(each));
    } catch (const Error& error) {
      absent.emplace_back(each.spec(), error.what());
    }
  }
  for (const auto& [name, reason] : absent) report.row("unavailable", {{"name", name}, {"reason", reason}});
  report.block("weft", {{"version", std::string(WEFT_VERSION)}, {"default_device", default_device().spec()}});
}

void show_cache(Report& report, bool clear) {
  const runtime::DiskCache& cache = runtime::DiskCache::instance();
  std::int64_t removed = 0, entries = 0, bytes = 0;
  for (const runtime::DiskCache::Entry& entry : cache.entries()) {
    std::error_code error;
    if (clear) {
      removed += std::filesystem::remove(entry.path, error) ? 1 : 0;
      if (error) fail<FileError>("cannot remove ", quote(entry.path), ": ", error.message());
    } else {
      ++entries;
      bytes += entry.bytes;
    }
  }
  Record record{{"folder", settings().cache_folder},
                {"in_use", cache.usable()},
                {"entries", entries},
                {"bytes", bytes},
                {"limit_bytes", settings().cache_bytes}};
  if (clear) record.emplace_back("removed", removed);
  report.block("cache", record);
}

}  // namespace weft::cli
