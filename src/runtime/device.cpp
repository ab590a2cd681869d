// Finding devices by their specs.
#include "runtime/device.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <map>
#include <ostream>
#include <utility>

#include "base/launcher.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "runtime/compiler_call.hpp"
#include "runtime/faults.hpp"

namespace weft {
namespace {

using detail::Access;
using detail::DeviceState;
using runtime::BackendEntry;

class Registry {
 public:
  static Registry& instance() {
    static auto* const once = new Registry();
    return *once;
  }

  DeviceState& find(std::string_view text) {
    const runtime::Spec spec = runtime::parse_spec(text);
    const std::span<const BackendEntry> table = runtime::backend_table();
    const auto entry = std::ranges::find(table, spec.backend, &BackendEntry::name);
    if (entry == table.end()) {
      std::string names;
      for (const BackendEntry& each : table) names += cat(names.empty() ? "" : ", ", each.name);
      fail<DeviceError>("device ", quote(text), ": there is no back end ", quote(spec.backend), "; there are ", names);
    }
    std::size_t index = 0;
    const char* const last = spec.unit.data() + spec.unit.size();
    const auto [end, error] = std::from_chars(spec.unit.data(), last, index);
    if (!spec.unit.empty() && (error != std::errc() || end != last)) {
      fail<DeviceError>("device ", quote(text), ": ", quote(spec.unit), " is not a device's number");
    }

    const Lock lock(mutex_);
    Family& family = probe(*entry);
    if (!family.absence.empty()) fail<DeviceError>("device ", quote(text), " is unavailable: ", family.absence);
    if (index >= family.found.size()) {
      fail<DeviceError>("device ", quote(text), " does not exist: ", entry->name, " has ", family.found.size(),
                        family.found.size() == 1 ? " device" : " devices", ", numbered from 0");
    }
    if (!family.opened[index]) {
      if (entry->numbered && family.probed_after_forks != fork_count()) runtime::fail_after_fork(text);
      runtime::call_compiler(
          [&] { family.opened[index] = std::make_unique<runtime::Hardware>(family.backend->open(index)); });
    }
    const std::string name = unit_name(*entry, index) + spec.restrictions.text();
    return devices_.try_emplace(name, *family.opened[index], name, spec.restrictions).first->second;
  }

  /// The spec and the preference of every device of a back end.
  std::vector<std::pair<std::string, std::int64_t>> list(const BackendEntry& entry) {
    const Lock lock(mutex_);
    std::vector<std::pair<std::string, std::int64_t>> all;
    for (const runtime::FoundDevice& found : probe(entry).found)
      all.emplace_back(unit_name(entry, all.size()), found.preference);
    return all;
  }

  std::vector<std::pair<std::string, std::string>> absent_families() {
    const Lock lock(mutex_);
    std::vector<std::pair<std::string, std::string>> all;
    for (const BackendEntry& entry : runtime::backend_table()) {
      if (const Family& family = probe(entry); !family.absence.empty()) all.emplace_back(entry.name, family.absence);
    }
    return all;
  }

  /// What `choose` gave, or now gives. A static would do, but a fork could leave its guard locked in the child.
  Device once(std::atomic<DeviceState*>& chosen, Device (*choose)()) {
    if (chosen == nullptr) {
      const Lock lock(mutex_);
      if (chosen == nullptr) chosen = &Access::state(choose());
    }
    return Access::device(*chosen);
  }

 private:
  struct Family {
    std::unique_ptr<runtime::Backend> backend;
    std::vector<runtime::FoundDevice> found;
    std::vector<std::unique_ptr<runtime::Hardware>> opened;
    std::string absence;  // why it has no devices
    int probed_after_forks = fork_count();
  };

  static std::string unit_name(const BackendEntry& entry, std::size_t index) {
    return entry.numbered ? cat(entry.name, ':', index) : std::string(entry.name);
  }

  Family& probe(const BackendEntry& entry) {
    Family& family = families_[entry.name];
    if (family.backend || !family.absence.empty()) return family;
    try {
      runtime::call_compiler([&] {
        family.backend = entry.create();
        family.found = family.backend->find_devices();
      });
      family.opened.resize(family.found.size());
    } catch (const Error& error) {
      family.found.clear();
      family.absence = error.what();
    }
    return family;
  }

  Mutex mutex_;
  std::map<std::string_view, Family> families_;
  std::map<std::string, DeviceState> devices_;
};

thread_local DeviceState* scoped_device = nullptr;

std::vector<std::string> all_specs() {
  std::vector<std::string> specs;
  for (const BackendEntry& entry : runtime::backend_table()) {
    for (const auto& [spec, preference] : Registry::instance().list(entry)) specs.push_back(spec);
  }
  return specs;
}

/// The first `most` of these that open.
std::vector<Device> open_devices(const std::vector<std::string>& specs, std::size_t most) {
  std::vector<Device> opened;
  for (std::size_t i = 0; i < specs.size() && opened.size() < most; ++i) {
    try {
      opened.push_back(device(specs[i]));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): asking for it by name gives the reason
    }
  }
  return opened;
}

/// It opens no device of another rank's share, since an open GPU takes memory from the process whose it is.
std::vector<Device> choose_defaults(std::size_t most) {
  if (const std::string& spec = settings().device; !spec.empty()) {
    try {
      return {device(spec)};
    } catch (const DeviceError& error) {
      fail<DeviceError>("WEFT_DEVICE: ", error.what());
    }
  }
  // Taken back end by back end, so that one need not be loaded once a device has opened that it could not beat.
  std::vector<Device> best;
  std::int64_t best_preference = 0;
  for (const BackendEntry& entry : runtime::backend_table()) {
    if (entry.may_improve_on != nullptr && !entry.may_improve_on(best_preference)) continue;
    std::map<std::int64_t, std::vector<std::string>, std::greater<>> by_preference;
    for (const auto& [spec, preference] : Registry::instance().list(entry)) by_preference[preference].push_back(spec);
    for (const auto& [preference, equals] : by_preference) {
      if (preference <= best_preference) break;
      std::vector<std::string> own;
      for (const std::size_t index : share_of(equals.size(), local_rank().value_or(LocalRank{0, 1})))
        own.push_back(equals[index]);
      if (std::vector<Device> opened = open_devices(own, most); !opened.empty()) {
        best = std::move(opened);
        best_preference = preference;
      }
    }
  }
  return best.empty() ? std::vector{cpu()} : best;
}

Target named_target(Target target, const std::string& name) {
  target.name = name;
  return target;
}

}  // namespace

DeviceState::DeviceState(runtime::Hardware& shared, const std::string& name, const runtime::Restrictions& restrictions)
    : hardware(shared),
      target(named_target(restrictions.applied_to(driver().target()), name)),
      memory_bytes(std::min(driver().memory_bytes(), restrictions.memory.value_or(driver().memory_bytes()))),
      is_shared(driver().serves_shares() && !restrictions.memory) {}

std::string Device::spec() const { return state_->spec(); }

std::string Device::name() const { return state_->hardware.driver->name(); }

Capabilities Device::capabilities() const {
  const Target& t = state_->target;
  return {t.f64,           t.i64,         t.half_conversion,    t.max_group, t.max_buffers,
          t.max_registers, t.local_bytes, state_->memory_bytes, t.cores,     t.has_watchdog};
}

void Device::synchronize() const {
  {
    const Mutex::Share share = state_->share();
    state_->driver().wait();
  }
  runtime::throw_pending_faults();
}

std::int64_t Device::cached_bytes() const {
  const runtime::Lock lock = state_->lock();
  return static_cast<std::int64_t>(state_->hardware.allocator.cached_bytes());
}

void Device::empty_cache() const {
  const runtime::Lock lock = state_->lock();
  state_->hardware.allocator.empty_cache();
}

void runtime::fail_after_fork(std::string_view spec) {
  fail<DeviceError>("device ", quote(spec),
                    " cannot be used after a fork, since its driver was started in the parent; ",
                    "use cpu here, or fork before the first use of Weft");
}

std::ostream& operator<<(std::ostream& out, const Device& device) { return out << device.spec(); }

Device device(std::string_view spec) { return Access::device(Registry::instance().find(spec)); }

Device cpu() {
  static constinit std::atomic<DeviceState*> chosen = nullptr;
  return Registry::instance().once(chosen, [] { return device("cpu"); });
}

Device default_device() {
  if (scoped_device != nullptr) return Access::device(*scoped_device);
  static constinit std::atomic<DeviceState*> chosen = nullptr;
  return Registry::instance().once(chosen, [] { return choose_defaults(1)[0]; });
}

std::vector<Device> default_devices() { return choose_defaults(SIZE_MAX); }

std::vector<Device> devices() {
  const std::vector<std::string> specs = all_specs();
  return open_devices(specs, specs.size());
}

std::vector<std::pair<std::string, std::string>> runtime::absences() {
  std::vector<std::pair<std::string, std::string>> out = Registry::instance().absent_families();
  for (const std::string& spec : all_specs()) {
    try {
      device(spec);
    } catch (const Error& error) {
      out.emplace_back(spec, error.what());
    }
  }
  return out;
}

DeviceScope::DeviceScope(Device device) : outer_(std::exchange(scoped_device, &Access::state(device))) {}

DeviceScope::~DeviceScope() { scoped_device = outer_; }

}  // namespace weft
