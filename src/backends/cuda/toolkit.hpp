// The CUDA toolkit: where its libraries lie, and its compiler, NVRTC.
#pragma once

#include "backends/cuda/vendor.hpp"

namespace weft::backends::cuda {

inline constexpr int oldest_toolkit = 11, newest_toolkit = 14;

/// The files that may hold a toolkit's library, newest first. A driver runs nothing from a newer major release.
std::vector<std::string> toolkit_files(const std::string& library, int driver_major);

/// Throws DeviceError if there is none.
VendorLibrary load_nvrtc(int newest_major);

/// The newest that compiles for the GPU. Each major release drops the oldest GPUs, as 13 does the V100.
/// For a GPU that is newer than NVRTC, `portable` allows PTX, which the driver then compiles.
std::unique_ptr<runtime::Compiler> nvrtc_for(int capability, int newest_major, bool portable);

/// The number that starts the text, if one does.
std::optional<int> leading_number(std::string_view text);

}  // namespace weft::backends::cuda
