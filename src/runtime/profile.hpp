// WEFT_PROFILE: the time of each kernel and each transfer, printed when the program ends.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/function_ref.hpp"
#include "base/settings.hpp"
#include "runtime/device.hpp"

namespace weft::runtime {

struct Event {
  enum Kind : std::uint8_t { launch, compile, transfer };

  static Event of_transfer(std::string_view direction, std::int64_t bytes) { return {transfer, direction, {}, bytes}; }

  Kind kind;
  std::string_view name;  // a kernel's, or a transfer's direction
  Hash variant = {};      // tells kernels of one name apart
  std::int64_t bytes = 0;
  std::string_view detail = {};  // a launch's shapes and operations
  std::string_view region = {};  // within the thread's present one
};

inline bool is_profiling() {
  static const bool wanted = settings().profile > 0;
  return wanted;
}

/// The labels of this thread's ProfileRegions, joined by slashes. Empty unless there is a profile.
std::string current_region();
/// Those of them that have begun since the labels were `outer`.
std::string region_within(std::string_view outer);

/// Times `work` alone, by draining the device's queue before and after it. Nothing is noted if it returns false.
bool time_event(DeviceState& device, const Event& event, FunctionRef<bool()> work);

/// Calls `work`, which may decline by returning false. The caller holds the device's lock.
template <class Work>
bool profiled_attempt(DeviceState& device, const Event& event, Work work) {
  return is_profiling() ? time_event(device, event, work) : work();
}

template <class Work>
void profiled(DeviceState& device, const Event& event, Work work) {
  profiled_attempt(device, event, [&] {
    work();
    return true;
  });
}

}  // namespace weft::runtime
