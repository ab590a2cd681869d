// NVIDIA's names for things: the CUDA driver, its architectures and cuBLAS.
#include <algorithm>
#include <map>

#include "backends/backends.hpp"
#include "backends/cuda/toolkit.hpp"
#include "backends/cuda/vendor.hpp"
#include "backends/source/emit.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::backends {

namespace {

using namespace cuda;

constexpr int oldest_driver = 11020;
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
