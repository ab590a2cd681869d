// A kernel prints by appending records of raw words to a buffer, which the host formats after the launch. That works
// the same on every device, and for emulated types.
#pragma once

#include <string>
#include <vector>

#include "runtime/buffer.hpp"

namespace weft::kernel {

struct PrintFormat {
  std::vector<std::string> pieces;  // the text before, between and after the values
  std::vector<DType> types;
};

/// An empty buffer of records. The caller of both functions holds the device's lock.
runtime::Buffer make_print_buffer(runtime::DeviceState& device);

/// Waits for the kernel, and gives its lines in the order of the work items.
std::string printed_text(const runtime::Buffer& records, const std::vector<PrintFormat>& formats);

}  // namespace weft::kernel
