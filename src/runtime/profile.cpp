#include "runtime/profile.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iomanip>
#include <map>
#include <tuple>
#include <weft/profile.hpp>

#include "base/per_thread.hpp"
#include "base/text.hpp"

namespace weft::runtime {
namespace {

void print(const std::string& text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

struct Total {
  std::int64_t count = 0;
  double seconds = 0;
};

/// A kernel on a device, or its transfers of one size in one direction.
struct Row {
  std::string label;
  std::int64_t bytes = 0;
  Total runs, compiles;
};

template <class... Cells>
std::string line(const std::string& label, const Cells&... cells) {
  return cat(cat(std::fixed, std::setprecision(3), std::setw(13), cells)..., "  ", label, '\n');
}

class Profile {
 public:
  static Profile& instance() {
    static Profile* const once = [] {
      static_cast<void>(std::atexit([] { instance().report(); }));
      return new Profile();
    }();
    return *once;
  }

  void add(const std::string& device, const Event& event, double seconds) {
    const Lock lock(mutex_);
    std::string region = current_region();
    region += cat(region.empty() || event.region.empty() ? "" : "/", event.region);
    const std::string about = cat(event.detail.empty() ? "" : ": ", event.detail, region.empty() ? "" : " in ", region);
    Row& row = rows_[{device, std::string(event.name), event.variant.hex() + about, event.bytes}];
    if (row.label.empty()) {
      const bool is_kernel = event.kind != Event::transfer;
      row.label = cat(device, ' ', is_kernel ? quote(event.name) : std::string(event.name));
      std::map<std::string, std::size_t>& known = variants_[row.label];
      const std::size_t variant = known.try_emplace(event.variant.hex(), known.size() + 1).first->second;
      row.label += cat(variant > 1 ? cat(" #", variant) : "", about);
      row.bytes = event.bytes;
    }
    Total& total = event.kind == Event::compile ? row.compiles : row.runs;
    ++total.count;
    total.seconds += seconds;
    if (settings().profile < 2) return;
    constexpr std::array verbs{"launch ", "compile ", "copy "};
    print(line(cat(verbs[event.kind], row.label, row.bytes > 0 ? cat(", ", row.bytes, " bytes") : ""), 1e3 * seconds));
  }

 private:
  void report() {
    const Lock lock(mutex_);
    std::vector<Row> rows;
    rows.reserve(rows_.size());
    for (const auto& [key, row] : rows_) rows.push_back(row);
    std::ranges::stable_sort(rows, std::greater(), [](const Row& row) { return row.runs.seconds; });
    std::string kernels = line("kernel", "launches", "total ms", "each us", "compile ms");
    std::string transfers = line("transfer", "copies", "total ms", "bytes each", "GB/s");
    for (const auto& [label, bytes, runs, compiles] : rows) {
      const double each = runs.seconds / static_cast<double>(std::max<std::int64_t>(runs.count, 1));
      if (bytes == 0) {
        kernels += line(label, runs.count, 1e3 * runs.seconds, 1e6 * each, 1e3 * compiles.seconds);
      } else {
        const double rate =
            each > 0 ? 1e-9 * static_cast<double>(bytes) / each : 0;  // a coarse clock may see no time pass
        transfers += line(label, runs.count, 1e3 * runs.seconds, bytes, rate);
      }
    }
    print("---- Weft's profile\n" + kernels + transfers);
  }

  Mutex mutex_;
  std::map<std::tuple<std::string, std::string, std::string, std::int64_t>, Row> rows_;
  std::map<std::string, std::map<std::string, std::size_t>> variants_;  // the number of each kernel of one name
};

struct Region {
  std::string labels;
};

}  // namespace

std::string current_region() { return is_profiling() ? PerThread<Region>::get().labels : std::string(); }

std::string region_within(std::string_view outer) {
  return current_region().erase(0, outer.empty() ? 0 : outer.size() + 1);
}

bool time_event(DeviceState& device, const Event& event, FunctionRef<bool()> work) {
  device.driver().wait();
  const auto start = std::chrono::steady_clock::now();
  if (!work()) return false;
  device.driver().wait();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  Profile::instance().add(device.spec(), event, taken.count());
  return true;
}

}  // namespace weft::runtime

weft::ProfileRegion::ProfileRegion(std::string_view label) {
  if (!runtime::is_profiling()) return;
  std::string& labels = PerThread<runtime::Region>::get().labels;
  outer_length_ = labels.size();
  labels += cat(labels.empty() || label.empty() ? "" : "/", label);
}

weft::ProfileRegion::~ProfileRegion() {
  if (runtime::is_profiling()) PerThread<runtime::Region>::get().labels.erase(outer_length_);
}
