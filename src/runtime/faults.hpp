// Faults that kernels meet, such as a bad index or a singular matrix. A kernel leaves a record and goes on, and the
// thread that launched it gets an error, once, when it next reads an array or synchronises.
#pragma once

#include <string>

#include "runtime/device.hpp"
#include "trace/trace.hpp"

namespace weft::runtime {

/// What a kernel gave `report_fault`, as text.
struct Fault {
  std::string site, index, extent, item, device;
};

[[noreturn]] void throw_index_error(const Fault& fault);

/// A place that makes a check, described as in `take: along axis 1`, and what throws its error. The same words give the
/// same number.
std::uint32_t fault_site(const std::string& description, void (*raise)(const Fault&) = throw_index_error);

/// This thread's record on the device, for a kernel that is about to be launched. The caller holds the device's lock.
Block fault_record(DeviceState& device);

/// In a kernel: fills the record, a memory of u32, unless an earlier fault has. `item` holds the work item's ids, if
/// they would mean anything to the user.
void report_fault(const trace::Memory& record, const Value& site, const Value& index, const Value& extent,
                  const Values& item = {});

/// Throws the error of the first fault that this thread's kernels have left, waiting for them if need be.
void throw_pending_faults();

/// The same for one device, and only where that costs no wait. So on the host a call throws the fault that it meets.
void throw_known_faults(DeviceState& device);

}  // namespace weft::runtime
