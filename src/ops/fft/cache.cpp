#include "ops/fft/cache.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/float_mode.hpp"
#include "base/lru_cache.hpp"

namespace weft::ops::fourier {
namespace {

struct Cache {
  LruCache<std::tuple<DType, Transform, Style>, std::shared_ptr<const Plan>> plans;
  LruCache<runtime::FftLayout, std::unique_ptr<runtime::FftPlan>> vendor_plans;
  std::array<Array, 4> workspaces;
};

/// Like its device it is never destroyed, and the device's lock guards it.
Cache& cache_of(const DeviceState& device) {
  static auto* const mutex = new Mutex();
  static auto* const all = new std::map<const DeviceState*, Cache>();
  const Lock lock(*mutex);
  return (*all)[&device];
}

constexpr std::size_t most_plans = 256, most_vendor_plans = 32;

std::int64_t most_plan_bytes(const DeviceState& device) {
  return std::min(std::int64_t{256} << 20, device.memory_bytes / 16);
}

}  // namespace

std::shared_ptr<const Plan> cached_plan(DeviceState& device, DType real, const Transform& transform, Style style) {
  auto& plans = cache_of(device).plans;
  const std::tuple key(real, transform, style);
  if (const auto* const found = plans.find(key)) return *found;
  const DefaultFloatMode mode;  // in which its tables are computed
  auto plan = std::make_shared<const Plan>(make_plan(device, real, transform, style));
  const std::int64_t bytes = plan->numbers.size() * itemsize(real) + plan->indices.size() * itemsize(i32);
  if (bytes > most_plan_bytes(device)) return plan;
  plans.make_room(most_plans, most_plan_bytes(device) - bytes);
  return plans.add(key, std::move(plan), bytes);
}

const runtime::FftPlan* cached_vendor_plan(DeviceState& device, runtime::FftLibrary& library,
                                           const runtime::FftLayout& layout) {
  auto& plans = cache_of(device).vendor_plans;
  if (const auto* const found = plans.find(layout)) return found->get();
  // The library does not tell how large its tables are. They are counted as one line.
  const std::int64_t bytes = layout.n * itemsize(layout.input);
  plans.make_room(most_vendor_plans, most_plan_bytes(device) - bytes);
  return plans.add(layout, library.plan_fft(layout), bytes).get();
}

std::int64_t kept_workspace_limit(const DeviceState& device) { return most_plan_bytes(device) / 8; }

Array workspace(DeviceState& device, Workspace which, std::int64_t bytes) {
  if (bytes > kept_workspace_limit(device)) return array::allocate("fft", {bytes}, u8, device);
  Array& kept = cache_of(device).workspaces[static_cast<std::size_t>(which)];
  // Another thread may be in the middle of a transform, while one of its kernels compiles.
  if (!kept.has_value() || kept.size() < bytes || !array::is_sole_handle(kept)) {
    kept = Array();
    kept = array::allocate("fft", {bytes}, u8, device);
  }
  return kept;
}

}  // namespace weft::ops::fourier
