// Settings from the environment, read once. docs/devices.md lists them.
#pragma once

#include <cstdint>
#include <string>

namespace weft {

/// A path that WEFT_DISABLE can turn off. docs/gpus.md describes each.
enum class Feature : std::uint8_t {
  matrix_tiles,
  large_local_memory,
  f64_atomics,
  rsqrt,
  opencl_subgroups,
  single_pass_scans,
  counted_sorts,
  recurrence_bands,
  half_results,
  cublaslt,
  fft_axes,
  rocfft,
  overlap,
  count
};

struct Settings {
  std::string device;    // WEFT_DEVICE
  int threads = 0;       // WEFT_THREADS; 0 is one for each core that the process may use
  bool check = false;    // WEFT_CHECK
  int profile = 0;       // WEFT_PROFILE: 1 for totals at exit, 2 for each event too
  bool dump_ir = false;  // WEFT_DUMP
  bool dump_lowered = false;
  bool dump_source = false;
  bool dump_assembly = false;
  bool tf32 = false;         // WEFT_TF32: cuBLAS may round f32 factors to 10 bits
  std::string cache_folder;  // WEFT_CACHE_DIR, else the user's cache folder; empty if there is none
  std::int64_t cache_bytes = std::int64_t{1} << 30;  // WEFT_CACHE_BYTES; 0 turns the disk cache off
  std::string cpu_model;                             // WEFT_CPU: compile for this processor and not the host's
  std::size_t cache_kernels = 1024;                  // WEFT_CACHE_KERNELS: how many a device keeps in memory
  bool retrace = false;                              // WEFT_RETRACE: each hit among those is traced again, and compared
  std::uint32_t disabled = 0;                        // WEFT_DISABLE: a bit for each Feature
};

/// Throws ValueError, naming the variable, for a value that makes no sense.
Settings read_settings();

/// What that gave when it was first asked.
const Settings& settings();

inline bool is_enabled(Feature feature) { return (settings().disabled >> static_cast<int>(feature) & 1) == 0; }

/// The environment variable's value, or "" if it is not set.
std::string environment(const char* name);

}  // namespace weft
