// Bad indices that kernels meet. A kernel skips the access and leaves a record, and the thread that launched it gets
// an IndexError, once, when it next reads an array or synchronises.
#pragma once

#include <string>

#include "runtime/device.hpp"
#include "trace/trace.hpp"

namespace weft::runtime {

/// A place that checks an index, described as in `take: along axis 1`. The same words give the same number.
std::uint32_t fault_site(const std::string& description);

/// This thread's record on the device, for a kernel that is about to be launched. The caller holds the device's lock.
Block fault_record(DeviceState& device);

/// In a kernel: fills the record, a memory of u32, unless an earlier fault has. `item` holds the work item's ids, if
/// they would mean anything to the user.
void report_fault(const trace::Memory& record, const Value& site, const Value& index, const Value& extent,
                  const Values& item = {});

/// Throws IndexError for the first fault that this thread's kernels have left, waiting for them if need be.
void throw_pending_faults();

}  // namespace weft::runtime
