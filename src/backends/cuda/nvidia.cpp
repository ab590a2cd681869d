// NVIDIA's names for things: the CUDA driver, NVRTC, cuBLAS, cuBLASLt, cuFFT and cuSOLVER.
#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>

#include "backends/backends.hpp"
#include "backends/cuda/vendor.hpp"
#include "backends/source/emit.hpp"
#include "base/settings.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace weft::backends {

constexpr source::Dialect cuda::dialect{
    .prelude = "",
    .half_prelude =
        "extern \"C\" __device__ float __nv_half2float(unsigned short);\n"
        "extern \"C\" __device__ unsigned short __nv_float2half_rn(float);\n",
    // These are the built-in functions behind the toolkit's mma.h, which NVRTC cannot be relied on to find.
    .tile_prelude = R"(#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); ++i)
#define INLINE __device__ __attribute__((always_inline))
template <bool IS_BF16> struct Unit;
#define UNIT(is_bf16, words, prefix, sum) template <> struct Unit<is_bf16> { \
  struct __attribute__((aligned(8))) Part { int x[words]; }; \
  template <int T> static INLINE void left(Part& p, const u16* at, u32 pitch) { prefix##_ld_a(p.x, (const int*)at, pitch, T); } \
  template <int T> static INLINE void right(Part& p, const u16* at, u32 pitch) { prefix##_ld_b(p.x, (const int*)at, pitch, T); } \
  template <int T> static INLINE void add(f32* c, const Part& a, const Part& b) { prefix##sum(c, a.x, b.x, c, T, 0); } };
UNIT(false, 8, __hmma_m16n16k16, _mma_f32f32)
#if __CUDA_ARCH__ >= 800
UNIT(true, 4, __mma_bf16_m16n16k16, _mma_f32)
#endif
template <int ROWS, int COLUMNS, bool IS_BF16> struct Tile {
  typedef Unit<IS_BF16> U;
  __attribute__((aligned(8))) f32 sums[ROWS / 16][COLUMNS / 16][8];
  INLINE void clear() { EACH(i, ROWS / 16) EACH(j, COLUMNS / 16) EACH(k, 8) sums[i][j][k] = 0.0f; }
  template <int AT, int BT, int AP, int BP> INLINE void multiply(const u16* a, const u16* b) {
    typename U::Part left[ROWS / 16], right;
    EACH(i, ROWS / 16) U::template left<AT>(left[i], a + 16 * i * (AT ? 1 : AP), AP);
    EACH(j, COLUMNS / 16) {
      U::template right<BT>(right, b + 16 * j * (BT ? BP : 1), BP);
      EACH(i, ROWS / 16) U::template add<2 * AT + BT>(sums[i][j], left[i], right);
    }
  }
  template <int STRIP, int PITCH> INLINE void store(f32* to) {
    EACH(j, COLUMNS / 16) __hmma_m16n16k16_st_c_f32(to + 16 * j, sums[STRIP][j], PITCH, 0);
  }
};
)",
    .integers = {"signed char", "short", "int", "long long", "unsigned char", "unsigned short", "unsigned int",
                 "unsigned long long"},
    .u64_suffix = "ull",
    .kernel = "extern \"C\" __global__ void __launch_bounds__($4) $0",
    .function = "static __device__ ",
    .no_inline = "__attribute__((noinline)) ",
    .buffer_parameter = "$0",
    .numbers_parameter = "const Numbers numbers",
    .local_array = "__shared__ ",
    .local_pool = "extern __shared__ __attribute__((aligned(32))) unsigned char pool[];",
    .aligned_buffer = "$0 = ($1)__builtin_assume_aligned($0, 16);",  // so that neighbouring accesses become one
    .float_from_bits = {"__uint_as_float($0)", "__longlong_as_double((long long)$0)"},
    .bits_from_float = {"__float_as_uint($0)", "(u64)__double_as_longlong($0)"},
    .unpack_half = "__nv_half2float($0)",
    .pack_half = "__nv_float2half_rn($0)",
    .local_id = "(u32)threadIdx.$1",
    .group_id = "(u32)blockIdx.$1",
    .float_suffix = {"f", ""},
    .mul_high = "__umulhi($0, $1)",
    .clz = {"__clz((int)$0)", "__clzll((long long)$0)"},
    .popcount = {"__popc($0)", "__popcll($0)"},
    .barrier = "__syncthreads()",
    .shuffle = "__shfl_sync(0xffffffffu, $0, $1, $2)",
    .atomics = {{{"atomicAdd($0, $1)", "atomicAdd($0, $1)"},
                 {"atomicMin($0, $1)", "atomicMin($0, $1)"},
                 {"atomicMax($0, $1)", "atomicMax($0, $1)"},
                 {"atomicExch($0, $1)", "atomicExch($0, $1)"},
                 {"atomicCAS($0, $2, $1)", "atomicCAS($0, $2, $1)"}}},
};

namespace {

using namespace cuda;

constexpr int oldest_driver = 11020, oldest_toolkit = 11, newest_toolkit = 14;
/// It added cuGraphInstantiateWithFlags.
constexpr int oldest_with_graphs = 11040;

/// What a GPU of this compute capability has, if a core has `core_bytes` of local memory and a group may ask for
/// `group_bytes`. From the CUDA C++ Programming Guide, "Compute Capabilities".
void add_features(Target& target, int capability, std::int64_t core_bytes, std::int64_t group_bytes) {
  constexpr std::int64_t for_alignment = 1024;
  target.atomic_double_add = capability >= 60;
  target.groups_progress = target.f16_tiles = capability >= 70;
  target.bf16_tiles = capability >= 80;
  target.core_local_bytes = core_bytes;
  if (is_enabled(Feature::large_local_memory))
    target.local_bytes = std::max(target.local_bytes, group_bytes - for_alignment);
}

/// The files that may hold a toolkit's library, newest first. A driver runs nothing from a newer major release.
std::vector<std::string> toolkit_files(const std::string& library, int driver_major) {
  std::vector<std::string> folders{""}, files;
  for (const std::string& root : {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!root.empty()) folders.push_back(root + "/lib64/");
  }
  // NVIDIA's wheels lie beside Weft's. Until CUDA 13 each had a folder of its own.
  const std::size_t of_toolkits = folders.size();
  const std::string wheels = os::library_folder() + "/../../nvidia/";
  const std::string package = library == "nvrtc" ? "cuda_nvrtc" : library == "cublasLt" ? "cublas" : library;
  for (int major = std::min(driver_major, newest_toolkit); major >= oldest_toolkit; --major) {
    folders.resize(of_toolkits);
    folders.push_back(cat(wheels, major >= 13 ? cat("cu", major) : package, "/lib/"));
    for (const std::string& folder : folders) {
      const int own = library == "cufft"      ? major - 1  // these two lag behind the toolkit
                      : library == "cusolver" ? std::max(major - 1, 11)
                                              : major;
      files.push_back(cat(folder, "lib", library, ".so.", own, major == 11 && library == "nvrtc" ? ".2" : ""));
    }
  }
  return files;
}

/// The number that starts the text, if one does.
std::optional<int> leading_number(std::string_view text) {
  int number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

/// The numbers that precede `words` in ptxas's report.
std::vector<int> numbers_before(std::string_view log, std::string_view words) {
  std::vector<int> out;
  for (std::size_t at = log.find(words); at != std::string_view::npos && at > 0; at = log.find(words, at + 1)) {
    if (const auto number = leading_number(log.substr(log.find_last_not_of("0123456789", at - 1) + 1))) {
      out.push_back(*number);
    }
  }
  return out;
}

runtime::Resources resources_in(std::string_view log) {
  runtime::Resources out;
  for (const int count : numbers_before(log, " registers")) out.registers = std::max(out.registers.value_or(0), count);
  for (const int bytes : numbers_before(log, " bytes spill stores"))
    out.spill_bytes = out.spill_bytes.value_or(0) + bytes;
  return out;
}

/// NVRTC opens this by its bare name, which the loader finds only on its own paths, or if it is loaded already.
void load_builtins(const VendorLibrary& library) {
  Status (*version)(int* major, int* minor) = nullptr;
  library.bind(version, "nvrtcVersion");
  int major = 0, minor = 0;
  if (version(&major, &minor) != 0) return;
  const std::filesystem::path own = os::file_holding(reinterpret_cast<void*>(version));
  const os::Library stays_loaded(own.parent_path() / cat("libnvrtc-builtins.so.", major, '.', minor));
}

class Nvrtc : public runtime::Compiler {
 public:
  /// For a GPU that is newer than NVRTC, `portable` allows PTX, which the driver then compiles.
  Nvrtc(const VendorLibrary& library, int capability, bool portable) : rtc_(library, "nvrtc", "CUBIN") {
    load_builtins(library);
    library.bind(ptx_.size, "nvrtcGetPTXSize");
    library.bind(ptx_.get, "nvrtcGetPTX");
    Status (*count_known)(int*) = nullptr, (*list_known)(int*) = nullptr;
    library.bind(count_known, "nvrtcGetNumSupportedArchs");
    library.bind(list_known, "nvrtcGetSupportedArchs");
    int count = 0, best = 0;
    std::vector<int> known(count_known(&count) == 0 ? count : 0);
    if (known.empty() || list_known(known.data()) != 0) fail<DeviceError>(rtc_.name, " lists no architecture");
    for (const int each : known) best = each <= capability ? std::max(best, each) : best;
    native_ = best == capability;
    if (!native_ && (best == 0 || !portable)) {
      std::string names;
      for (const int each : known) names += cat(" sm_", each);
      fail<DeviceError>(rtc_.name, " does not compile for sm_", capability, "; it knows", names);
    }
    options_ = {cat("--gpu-architecture=", native_ ? "sm_" : "compute_", best), "--fmad=false", "-w"};
  }

  std::string identity() const override { return cat(rtc_.name, '\n', options_[0], ' ', options_[1]); }
  std::string source(const ir::Kernel& kernel) const override { return source::emit(kernel, dialect); }

  std::string compile(const ir::Kernel& kernel, const std::string& source) const override {
    return (native_ ? assemble(kernel, source) : rtc_.run(kernel, source, options_, ptx_)).code;
  }

  std::string assembly(const ir::Kernel& kernel, const std::string& source) const override {
    std::string text = rtc_.run(kernel, source, options_, ptx_).code;
    std::erase(text, '\0');
    return text;
  }

  runtime::Resources measure(const ir::Kernel& kernel, const std::string& source) const override {
    return resources_in(assemble(kernel, source).log);
  }

 private:
  /// ptxas may spill a little so that more groups fit on a core. It is then told that one group is enough.
  Rtc::Output assemble(const ir::Kernel& kernel, const std::string& source) const {
    constexpr int most_registers = 255;
    std::vector<std::string> options = options_;
    options.emplace_back("--ptxas-options=-v");
    Rtc::Output output = rtc_.run(kernel, source, options, rtc_.machine_code);
    const runtime::Resources used = resources_in(output.log);
    if (used.spill_bytes.value_or(0) == 0 || used.registers >= most_registers) return output;
    options.emplace_back("--ptxas-options=--minnctapersm=1");
    return rtc_.run(kernel, source, options, rtc_.machine_code);
  }

  Rtc rtc_;
  Rtc::Getter ptx_;
  bool native_ = false;
  std::vector<std::string> options_;
};

VendorLibrary load_nvrtc(int newest_major) {
  return {"NVRTC, the CUDA toolkit's compiler library,", "WEFT_NVRTC_LIBRARY", toolkit_files("nvrtc", newest_major)};
}

/// The newest that compiles for the GPU. Each major release drops the oldest GPUs, as 13 does the V100.
std::unique_ptr<Nvrtc> nvrtc_for(int capability, int newest_major, bool portable) {
  std::exception_ptr first_failure;
  for (int major = std::min(newest_major, newest_toolkit); major >= oldest_toolkit; --major) {
    try {
      return std::make_unique<Nvrtc>(load_nvrtc(major), capability, portable);
    } catch (const DeviceError&) {
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  std::rethrow_exception(first_failure);
}

class Nvidia : public Vendor {
 public:
  Nvidia() {
    const VendorLibrary library("NVIDIA's driver", "WEFT_CUDA_LIBRARY", {"libcuda.so.1"});
    library.bind(api.version, "cuDriverGetVersion");
    if (api.version(&version_) != 0 || version_ < oldest_driver) {
      fail<DeviceError>("NVIDIA's driver is for ", Nvidia::version(), ", and Weft needs CUDA 11.2 or later");
    }
    library.bind(api.init, "cuInit");
    library.bind(api.device_count, "cuDeviceGetCount");
    library.bind(api.device_get, "cuDeviceGet");
    library.bind(api.device_name, "cuDeviceGetName");
    library.bind(api.device_attribute, "cuDeviceGetAttribute");
    library.bind(api.device_memory, "cuDeviceTotalMem_v2");
    library.bind(api.can_access_peer, "cuDeviceCanAccessPeer");
    library.bind(api.allocate, "cuMemAlloc_v2");
    library.bind(api.free, "cuMemFree_v2");
    library.bind(api.allocate_host, "cuMemHostAlloc");
    library.bind(api.free_host, "cuMemFreeHost");
    library.bind(api.copy_in, "cuMemcpyHtoDAsync_v2");
    library.bind(api.copy_out, "cuMemcpyDtoHAsync_v2");
    library.bind(api.create_stream, "cuStreamCreate");
    library.bind(api.destroy_stream, "cuStreamDestroy_v2");
    library.bind(api.wait_for_stream, "cuStreamSynchronize");
    library.bind(api.wait_for_device, "cuCtxSynchronize");
    library.bind(api.order_after, "cuStreamWaitEvent");
    library.bind(api.create_event, "cuEventCreate");
    library.bind(api.destroy_event, "cuEventDestroy_v2");
    library.bind(api.record, "cuEventRecord");
    library.bind(api.wait_for_event, "cuEventSynchronize");
    library.bind(api.load_module, "cuModuleLoadData");
    library.bind(api.unload_module, "cuModuleUnload");
    library.bind(api.find_function, "cuModuleGetFunction");
    library.bind(api.function_attribute, "cuFuncGetAttribute");
    library.bind(api.set_function_attribute, "cuFuncSetAttribute");
    library.bind(api.resident_groups, "cuOccupancyMaxActiveBlocksPerMultiprocessor");
    library.bind(api.launch, "cuLaunchKernel");
    if (version_ >= oldest_with_graphs) {
      library.bind(api.begin_capture, "cuStreamBeginCapture_v2");
      library.bind(api.end_capture, "cuStreamEndCapture");
      library.bind(api.destroy_graph, "cuGraphDestroy");
      library.bind(api.instantiate, "cuGraphInstantiateWithFlags");
      library.bind(api.launch_graph, "cuGraphLaunch");
      library.bind(api.destroy_executable, "cuGraphExecDestroy");
    }
    library.bind(error_name_, "cuGetErrorName");
    library.bind(retain_context_, "cuDevicePrimaryCtxRetain");
    library.bind(push_context_, "cuCtxPushCurrent_v2");
    library.bind(pop_context_, "cuCtxPopCurrent_v2");
    library.bind(enable_peer_, "cuCtxEnablePeerAccess");
    library.bind(copy_peer_, "cuMemcpyPeerAsync");
    api.attributes = {.max_group = 1, .local_bytes = 8, .cores = 16, .integrated = 18, .subgroup = 10, .watchdog = 17};
    api.end_of_extra = 0;
  }

  std::string_view name() const override { return "CUDA"; }
  std::string version() const override { return cat("CUDA ", version_ / 1000, '.', version_ % 1000 / 10); }

  std::string describe(Status status) const override {
    const char* text = nullptr;
    return error_name_(status, &text) == 0 && text != nullptr ? text : cat("error ", status);
  }

  // The primary context is the one that CUDA's runtime uses, so addresses and streams can be shared with users' code.
  Status open(Unit& unit) const override { return retain_context_(&unit.context, unit.device); }
  Status enter(const Unit& unit, Unit& /*outer*/) const override { return push_context_(unit.context); }
  void leave(const Unit& /*outer*/) const override {
    Handle popped = nullptr;
    static_cast<void>(pop_context_(&popped));
  }

  Status enable_peer(const Unit& peer) const override { return enable_peer_(peer.context, 0); }
  Status copy_peer(Handle to, const Unit& to_unit, Handle from, const Unit& from_unit, std::size_t bytes,
                   Handle stream) const override {
    return copy_peer_(to, to_unit.context, from, from_unit.context, bytes, stream);
  }

  std::string architecture(int device) const override {
    constexpr int major = 75, minor = 76;
    return cat("sm_", attribute(major, device), attribute(minor, device));
  }

  void describe_features(Target& target, int device) const override {
    constexpr int core_bytes = 81, group_bytes = 97;
    add_features(target, *leading_number(architecture(device).substr(3)), attribute(core_bytes, device),
                 attribute(group_bytes, device));
  }

  std::unique_ptr<runtime::Compiler> compiler(const std::string& architecture) const override {
    return nvrtc_for(*leading_number(architecture.substr(3)), version_ / 1000, true);
  }

  Blas blas(Handle stream, const std::string& /*architecture*/) const override {
    const VendorLibrary library("cuBLAS", "WEFT_CUBLAS_LIBRARY", toolkit_files("cublas", version_ / 1000));
    Status (*create)(Handle*) = nullptr, (*destroy)(Handle) = nullptr;
    Status (*set_mode)(Handle, int) = nullptr, (*get_version)(Handle, int*) = nullptr;
    Blas out;
    library.bind(create, "cublasCreate_v2");
    library.bind(destroy, "cublasDestroy_v2");
    library.bind(out.set_stream, "cublasSetStream_v2");
    library.bind(set_mode, "cublasSetMathMode");
    library.bind(get_version, "cublasGetVersion_v2");
    library.bind(out.for_f32, "cublasSgemmStridedBatched");
    library.bind(out.for_f64, "cublasDgemmStridedBatched");
    library.bind(out.for_c64, "cublasCgemmStridedBatched");
    library.bind(out.for_c128, "cublasZgemmStridedBatched");
    out.for_halves = [library](Handle blas, int a_operation, int b_operation, const BlasCall& call) {
      constexpr int compute_32f = 68, default_algorithm = -1;
      const BlasCall::Matrix &a = call.a, &b = call.b, &c = call.c;
      const int type = cuda_data_type(call.type);
      return library.call("cublasGemmStridedBatchedEx", blas, a_operation, b_operation, call.m, call.n, call.k,
                          call.factor(0), a.start, type, a.leading, a.stride, b.start, type, b.leading, b.stride,
                          call.factor(1), c.start, cuda_data_type(call.result), c.leading, c.stride, call.batch,
                          compute_32f, default_algorithm);
    };
    constexpr int tf32_math = 3, partial_sums_stay_f32 = 16;
    Handle handle = nullptr;
    int number = 0;
    if (create(&handle) == 0) out.handle = {handle, destroy};
    if (!out.handle || out.set_stream(handle, stream) != 0 || get_version(handle, &number) != 0 ||
        set_mode(handle, (settings().tf32 ? tf32_math : 0) | partial_sums_stay_f32) != 0) {
      fail<DeviceError>("cuBLAS did not start");
    }
    out.name = cat("cuBLAS ", number, settings().tf32 ? " with TF32" : "");
    out.transposed = 1;
    return out;
  }

  std::unique_ptr<runtime::SolverLibrary> solvers(Handle stream, const Blas& /*blas*/) const override {
    return open_cusolver({"cuSOLVER", "WEFT_CUSOLVER_LIBRARY", toolkit_files("cusolver", version_ / 1000)}, stream);
  }

  bool captures_blas() const override { return true; }

  BlasWithEpilogue blas_with_epilogue(const Gpu& gpu) const override {
    if (!is_enabled(Feature::cublaslt)) fail<DeviceError>("WEFT_DISABLE names cublaslt");
    return open_cublaslt({"cuBLASLt", "WEFT_CUBLASLT_LIBRARY", toolkit_files("cublasLt", version_ / 1000)}, gpu);
  }

  FftApi fft(const Gpu& gpu) const override {
    return open_cufft({"cuFFT", "WEFT_CUFFT_LIBRARY", toolkit_files("cufft", version_ / 1000)}, gpu);
  }

 private:
  int version_ = 0;
  Status (*error_name_)(Status status, const char** name) = nullptr;
  Status (*retain_context_)(Handle* context, int device) = nullptr;
  Status (*push_context_)(Handle context) = nullptr;
  Status (*pop_context_)(Handle* context) = nullptr;
  Status (*enable_peer_)(Handle peer, unsigned flags) = nullptr;
  Status (*copy_peer_)(Handle to, Handle to_context, Handle from, Handle from_context, std::size_t bytes,
                       Handle stream) = nullptr;
};

}  // namespace

std::unique_ptr<runtime::Backend> create_cuda() { return create_backend(std::make_unique<Nvidia>()); }

runtime::Architecture cuda_architecture(std::string_view name) {
  const std::optional<int> capability = name.starts_with("sm_") ? leading_number(name.substr(3)) : std::nullopt;
  if (!capability || name != cat("sm_", *capability) || *capability < 50) {
    fail<DeviceError>(quote(name), " is not a CUDA architecture; they are named like sm_80 and sm_90");
  }
  runtime::Architecture out{common_target(32, 48 << 10, 108), nullptr};
  const std::map<int, std::int64_t> kibibytes{{70, 96},  {72, 96},  {75, 64},  {80, 164},  {86, 100},
                                              {87, 164}, {89, 100}, {90, 228}, {100, 228}, {120, 100}};
  const auto known = kibibytes.find(*capability);
  const std::int64_t core_bytes = (known != kibibytes.end() ? known->second : 64) << 10;
  const std::int64_t reserved = *capability >= 80 ? 1024 : 0;
  add_features(out.target, *capability, core_bytes, *capability >= 70 ? core_bytes - reserved : 0);
  try {
    load_nvrtc(newest_toolkit);
  } catch (const DeviceError& error) {
    out.compiler = std::make_unique<source::SourceOnly>(dialect, error.what());
    return out;
  }
  out.compiler = nvrtc_for(*capability, newest_toolkit, false);
  return out;
}

}  // namespace weft::backends
