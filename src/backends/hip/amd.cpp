// AMD's names for things: the HIP runtime, hiprtc, rocBLAS, rocFFT and rocSOLVER. The driver that uses them is CUDA's.
#include <algorithm>
#include <array>
#include <filesystem>

#include "backends/backends.hpp"
#include "backends/cuda/vendor.hpp"
#include "backends/source/emit.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::backends {
namespace {

using namespace cuda;

/// The smallest line of the caches of AMD's GPUs.
constexpr std::int64_t sector_bytes = 64;

const source::Dialect& hip_dialect() {
  static const source::Dialect once = [] {
    source::Dialect out = cuda::dialect;
    // HIP's own atomic functions lack signed 64-bit ones before ROCm 5.7, so these are the compiler's.
    out.prelude =
        "#define RELAXED __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT\n"
        "template <class T> static __device__ T compare_exchange(T* at, T expected, T value) {\n"
        "  __hip_atomic_compare_exchange_strong(at, &expected, value, __ATOMIC_RELAXED, RELAXED);\n"
        "  return expected;\n"
        "}\n";
    constexpr std::array atomics{"__hip_atomic_fetch_add($0, $1, RELAXED)", "__hip_atomic_fetch_min($0, $1, RELAXED)",
                                 "__hip_atomic_fetch_max($0, $1, RELAXED)", "__hip_atomic_exchange($0, $1, RELAXED)",
                                 "compare_exchange($0, $2, $1)"};
    for (std::size_t i = 0; i < atomics.size(); ++i) out.atomics[i] = {atomics[i], atomics[i]};
    out.half_prelude = out.tile_prelude = out.local_pool = "";
    out.unpack_half = "(f32)__builtin_bit_cast(_Float16, $0)";
    out.pack_half = "__builtin_bit_cast(u16, (_Float16)$0)";
    out.shuffle = "__shfl($0, $1, $2)";
    return out;
  }();
  return once;
}

std::vector<std::string> rocm_files(const std::string& library, std::initializer_list<int> versions) {
  std::vector<std::string> files;
  if (const std::string root = environment("ROCM_PATH"); !root.empty())
    files.push_back(cat(root, "/lib/lib", library, ".so"));
  for (const int version : versions) files.push_back(cat("lib", library, ".so.", version));
  files.push_back(cat("/opt/rocm/lib/lib", library, ".so"));
  return files;
}

struct Installation {
  VendorLibrary compiler;
  /// Before ROCm 5.3 the compiler is in the runtime's library. Debian's build of that shares LLVM with OpenCL's
  /// drivers, and aborts the process if it meets one, so it is kept apart.
  bool is_old;
};

const Installation& installation() {
  static const Installation once = []() -> Installation {
    try {
      return {{"hiprtc, ROCm's compiler library,", "WEFT_HIPRTC_LIBRARY", rocm_files("hiprtc", {7, 6, 5})}, false};
    } catch (const DeviceError&) {
      if (!environment("WEFT_HIPRTC_LIBRARY").empty()) throw;
      return {{"ROCm", "WEFT_HIPRTC_LIBRARY", {"libamdhip64.so.5"}, os::Library::Isolated::yes}, true};
    }
  }();
  return once;
}

/// The whole number that follows `key` in a code object's notes, which are MessagePack.
std::optional<int> noted_number(std::string_view code, std::string_view key) {
  const std::size_t at = code.find(key);
  if (at == std::string_view::npos || code.size() < at + key.size() + 3) return std::nullopt;
  const auto byte = [&](std::size_t i) { return int{static_cast<unsigned char>(code[at + key.size() + i])}; };
  if (byte(0) < 0x80) return byte(0);
  if (byte(0) == 0xCC) return byte(1);
  return byte(0) == 0xCD ? std::optional(byte(1) << 8 | byte(2)) : std::nullopt;
}

class Hiprtc : public runtime::Compiler {
 public:
  explicit Hiprtc(const std::string& architecture)
      : rtc_(installation().compiler, "hiprtc", "Code"),
        options_{"--offload-arch=" + architecture, "-O3", "-ffp-contract=off", "-w"} {}

  std::string identity() const override {
    return cat(rtc_.name, '\n', options_[0], ' ', options_[1], ' ', options_[2]);
  }
  std::string source(const ir::Kernel& kernel) const override { return source::emit(kernel, hip_dialect()); }

  std::string compile(const ir::Kernel& kernel, const std::string& source) const override {
    static Mutex& one_at_a_time = *new Mutex();  // ROCm 5.2 crashes if a second thread has to wait for its own lock
    std::optional<Lock> lock;
    if (installation().is_old) lock.emplace(one_at_a_time);
    installation().compiler.admit_thread();
    return rtc_.run(kernel, source, options_, rtc_.machine_code).code;
  }

  runtime::Resources measure(const ir::Kernel& kernel, const std::string& source) const override {
    const std::string code = compile(kernel, source);
    runtime::Resources out;
    out.registers = noted_number(code, ".vgpr_count");
    if (const std::optional<int> spilled = noted_number(code, ".vgpr_spill_count")) out.spill_bytes = 4 * *spilled;
    return out;
  }

 private:
  Rtc rtc_;
  std::vector<std::string> options_;
};

VendorLibrary load_runtime() {
  const bool chosen = !environment("WEFT_HIP_LIBRARY").empty();
  // Loading ROCm is slow, and it can do nothing without the kernel's driver, or Windows' under WSL.
  std::error_code ignored;
  if (!chosen && !std::filesystem::exists("/dev/kfd", ignored) && !std::filesystem::exists("/dev/dxg", ignored)) {
    fail<DeviceError>("AMD's kernel driver is not running: there is no /dev/kfd");
  }
  if (!chosen && installation().is_old) return installation().compiler;
  return {"the HIP runtime", "WEFT_HIP_LIBRARY", rocm_files("amdhip64", {7, 6, 5})};
}

/// rocBLAS aborts the process if it finds no kernels for the GPU. The places are those of its tensile_host.cpp.
void check_rocblas_has_kernels(const std::filesystem::path& library, const std::string& processor) {
  std::vector<std::filesystem::path> folders{environment("ROCBLAS_TENSILE_LIBPATH")};
  if (folders[0].empty()) {
    folders.clear();
    for (const char* const place : {"rocblas/library", "library", "../../Tensile/library"})
      folders.insert(folders.end(), {library.parent_path() / place, library.parent_path() / place / processor});
  }
  std::error_code ignored;
  for (const std::filesystem::path& folder : folders) {
    // With one list for all GPUs, it is the code objects that are named for each.
    for (const std::string& file :
         {cat("TensileLibrary_lazy_", processor, ".dat"), cat("TensileLibrary_", processor, ".dat"),
          cat("TensileLibrary_", processor, ".co")}) {
      if (std::filesystem::exists(folder / file, ignored)) return;
    }
  }
  fail<DeviceError>("rocBLAS has no kernels for ", processor, " in ", folders[0].string(),
                    "; ROCBLAS_TENSILE_LIBPATH names another folder");
}

class Amd : public Vendor {
 public:
  Amd() : library_(load_runtime()) {
    library_.bind(api.version, "hipRuntimeGetVersion");
    if (api.version(&version_) != 0 || version_ < 5 * major_unit) {
      fail<DeviceError>("the runtime is ", Amd::version(), ", and Weft needs HIP 5 or later");
    }
    library_.bind(api.init, "hipInit");
    library_.bind(api.device_count, "hipGetDeviceCount");
    library_.bind(api.device_get, "hipDeviceGet");
    library_.bind(api.device_name, "hipDeviceGetName");
    library_.bind(api.device_attribute, "hipDeviceGetAttribute");
    library_.bind(api.device_memory, "hipDeviceTotalMem");
    library_.bind(api.can_access_peer, "hipDeviceCanAccessPeer");
    library_.bind(api.allocate, "hipMalloc");
    library_.bind(api.free, "hipFree");
    library_.bind(api.allocate_host, "hipHostMalloc");
    library_.bind(api.free_host, "hipHostFree");
    library_.bind(api.copy_in, "hipMemcpyHtoDAsync");
    library_.bind(api.copy_out, "hipMemcpyDtoHAsync");
    library_.bind(api.create_stream, "hipStreamCreateWithFlags");
    library_.bind(api.destroy_stream, "hipStreamDestroy");
    library_.bind(api.wait_for_stream, "hipStreamSynchronize");
    library_.bind(api.wait_for_device, "hipDeviceSynchronize");
    library_.bind(api.order_after, "hipStreamWaitEvent");
    library_.bind(api.create_event, "hipEventCreateWithFlags");
    library_.bind(api.destroy_event, "hipEventDestroy");
    library_.bind(api.record, "hipEventRecord");
    library_.bind(api.wait_for_event, "hipEventSynchronize");
    library_.bind(api.load_module, "hipModuleLoadData");
    library_.bind(api.unload_module, "hipModuleUnload");
    library_.bind(api.find_function, "hipModuleGetFunction");
    library_.bind(api.function_attribute, "hipFuncGetAttribute");
    library_.bind(api.resident_groups, "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor");
    library_.bind(api.launch, "hipModuleLaunchKernel");
    if (version_ >= 6 * major_unit) {  // the first whose source was checked to capture a module's launches
      library_.bind(api.begin_capture, "hipStreamBeginCapture");
      library_.bind(api.end_capture, "hipStreamEndCapture");
      library_.bind(api.destroy_graph, "hipGraphDestroy");
      library_.bind(api.instantiate, "hipGraphInstantiateWithFlags");
      library_.bind(api.launch_graph, "hipGraphLaunch");
      library_.bind(api.destroy_executable, "hipGraphExecDestroy");
    }
    library_.bind(error_name_, "hipGetErrorName");
    library_.bind(get_device_, "hipGetDevice");
    library_.bind(set_device_, "hipSetDevice");
    library_.bind(enable_peer_, "hipDeviceEnablePeerAccess");
    library_.bind(copy_peer_, "hipMemcpyPeerAsync");
    if (!library_.bind_if_present(properties_, "hipGetDevicePropertiesR0600")) {
      library_.bind(properties_, "hipGetDeviceProperties");
    }
    api.attributes = {
        .max_group = 56, .local_bytes = 74, .cores = 63, .integrated = 16, .subgroup = 87, .watchdog = 18};
    api.end_of_extra = 3;
  }

  std::string_view name() const override { return "HIP"; }
  std::string version() const override { return cat("HIP ", version_ / major_unit, '.', version_ / 100'000 % 100); }

  std::string describe(Status status) const override {
    const char* const text = error_name_(status);
    return text != nullptr ? text : cat("error ", status);
  }

  Status open(Unit& /*unit*/) const override { return 0; }
  Status enter(const Unit& unit, Unit& outer) const override {
    library_.admit_thread();
    const Status status = get_device_(&outer.device);
    return status != 0 ? status : set_device_(unit.device);
  }
  void leave(const Unit& outer) const override { static_cast<void>(set_device_(outer.device)); }

  Status enable_peer(const Unit& peer) const override { return enable_peer_(peer.device, 0); }
  Status copy_peer(Handle to, const Unit& to_unit, Handle from, const Unit& from_unit, std::size_t bytes,
                   Handle stream) const override {
    return copy_peer_(to, to_unit.device, from, from_unit.device, bytes, stream);
  }

  /// The properties move between releases, but the architecture is always the only text after the device's name.
  std::string architecture(int device) const override {
    constexpr std::size_t name_bytes = 256;
    alignas(16) std::array<char, 8192> properties{};
    library_.admit_thread();
    check(properties_(properties.data(), device), "reading the device's properties");
    const std::size_t at = std::string_view(properties.data(), properties.size()).find("gfx", name_bytes);
    if (at == std::string_view::npos) fail<DeviceError>("HIP does not name the architecture of device ", device);
    return &properties[at];
  }

  std::unique_ptr<runtime::Compiler> compiler(const std::string& architecture) const override {
    return std::make_unique<Hiprtc>(architecture);
  }

  Blas blas(Handle stream, const std::string& architecture) const override {
    if (version_ < 5 * major_unit + 300'000) fail<DeviceError>("rocBLAS is used with ROCm 5.3 and later");
    const VendorLibrary library("rocBLAS", "WEFT_ROCBLAS_LIBRARY", rocm_files("rocblas", {5, 4, 3, 0}));
    Status (*create)(Handle*) = nullptr, (*destroy)(Handle) = nullptr;
    Status (*allow_atomics)(Handle, int) = nullptr;
    Blas out;
    library.bind(create, "rocblas_create_handle");
    library.bind(destroy, "rocblas_destroy_handle");
    library.bind(out.set_stream, "rocblas_set_stream");
    library.bind(allow_atomics, "rocblas_set_atomics_mode");  // they would make sums vary between runs
    library.bind(out.for_f32, "rocblas_sgemm_strided_batched");
    library.bind(out.for_f64, "rocblas_dgemm_strided_batched");
    library.bind(out.for_c64, "rocblas_cgemm_strided_batched");
    library.bind(out.for_c128, "rocblas_zgemm_strided_batched");
    out.for_halves = [library](Handle blas, int a_operation, int b_operation, const BlasCall& call) {
      const auto code = [](DType type) { return type == f16 ? 150 : type == bf16 ? 168 : 151; };
      constexpr int standard_algorithm = 0, any_solution = 0;
      constexpr std::uint32_t no_flags = 0;
      const BlasCall::Matrix &a = call.a, &b = call.b, &c = call.c;
      const int type = code(call.type), result = code(call.result);
      return library.call("rocblas_gemm_strided_batched_ex", blas, a_operation, b_operation, call.m, call.n, call.k,
                          call.factor(0), a.start, type, a.leading, a.stride, b.start, type, b.leading, b.stride,
                          call.factor(1), c.start, result, c.leading, c.stride, c.start, result, c.leading, c.stride,
                          call.batch, code(f32), standard_algorithm, any_solution, no_flags);
    };
    const std::string file = os::file_holding(reinterpret_cast<void*>(create));
    check_rocblas_has_kernels(file, architecture.substr(0, architecture.find(':')));
    Handle handle = nullptr;
    if (create(&handle) == 0) out.handle = {handle, destroy};
    if (!out.handle || out.set_stream(handle, stream) != 0 || allow_atomics(handle, 0) != 0) {
      fail<DeviceError>("rocBLAS did not start");
    }
    out.name = cat("rocBLAS (", file, ')');
    out.plain = 111;
    out.transposed = 112;
    return out;
  }

  std::unique_ptr<runtime::SolverLibrary> solvers(Handle /*stream*/, const Blas& blas) const override {
    if (!blas.handle) fail<DeviceError>("rocSOLVER needs rocBLAS");
    return open_rocsolver({"rocSOLVER", "WEFT_ROCSOLVER_LIBRARY", rocm_files("rocsolver", {0})}, blas.handle.get());
  }

  FftApi fft(const Gpu& gpu) const override {
    if (!is_enabled(Feature::rocfft)) fail<DeviceError>("WEFT_DISABLE names rocfft");
    if (version_ < 5 * major_unit + 300'000) fail<DeviceError>("rocFFT is used with ROCm 5.3 and later");
    return open_rocfft({"rocFFT", "WEFT_ROCFFT_LIBRARY", rocm_files("rocfft", {0})}, gpu);
  }

  void describe_features(Target& target, int /*device*/) const override { target.sector_bytes = sector_bytes; }

 private:
  static constexpr int major_unit = 10'000'000;

  VendorLibrary library_;
  int version_ = 0;
  const char* (*error_name_)(Status status) = nullptr;
  Status (*get_device_)(int* device) = nullptr;
  Status (*set_device_)(int device) = nullptr;
  Status (*properties_)(void* properties, int device) = nullptr;
  Status (*enable_peer_)(int peer, unsigned flags) = nullptr;
  Status (*copy_peer_)(Handle to, int to_device, Handle from, int from_device, std::size_t bytes,
                       Handle stream) = nullptr;
};

}  // namespace

std::unique_ptr<runtime::Backend> create_hip() { return create_backend(std::make_unique<Amd>()); }

runtime::Architecture hip_architecture(std::string_view name) {
  // hiprtc may crash on a name that it does not know, so none reaches it unchecked.
  constexpr std::string_view older =
      "gfx803 gfx900 gfx906 gfx908 gfx90a gfx1010 gfx1011 gfx1012 gfx1030 gfx1031 gfx1032";
  constexpr std::string_view newer = "gfx942 gfx950 gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1200 gfx1201";
  const auto among = [&](std::string_view names) {
    return name.find(' ') == std::string_view::npos &&
           cat(' ', names, ' ').find(cat(' ', name, ' ')) != std::string::npos;
  };
  if (!among(older) && !among(newer)) {
    fail<DeviceError>(quote(name), " is not an AMD architecture that Weft knows; there are ", older, ' ', newer);
  }
  runtime::Architecture out{common_target(name.starts_with("gfx1") ? 32 : 64, 64 << 10, 60), nullptr};
  out.target.sector_bytes = sector_bytes;
  try {
    if (installation().is_old && !among(older)) fail<DeviceError>("it needs a newer ROCm");
    out.compiler = std::make_unique<Hiprtc>(std::string(name));
  } catch (const DeviceError& error) {
    out.compiler = std::make_unique<source::SourceOnly>(hip_dialect(), error.what());
  }
  return out;
}

}  // namespace weft::backends
