// Stands in for the HIP runtime and hiprtc, whose own headers declare what is defined here, and for ROCm's libraries.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include <cstdio>
#include <filesystem>
#include <map>

#include "gpu.hpp"

using namespace stand_in;

static_assert(+invalid_value == hipErrorInvalidValue && +out_of_memory == hipErrorOutOfMemory &&
              +invalid_image == hipErrorInvalidImage && +not_found == hipErrorNotFound &&
              +illegal_address == hipErrorIllegalAddress && +out_of_resources == hipErrorLaunchOutOfResources &&
              +capture_invalidated == hipErrorStreamCaptureInvalidated);

struct ihipStream_t : Stream {
  using Stream::Stream;
};
struct ihipEvent_t : Event {};

namespace {

auto& gpus = *new std::array{
    Gpu{0, is_counting() ? counted() : "gfx90a:sramecc+:xnack-", counted().starts_with("gfx1") ? 32U : 64U, 64 << 10},
    Gpu{1, "gfx1010", 32, 64 << 10}};
thread_local int current_device = 0;

Gpu& gpu_of(int device) { return gpus.at(static_cast<std::size_t>(device)); }
Gpu& current() { return gpu_of(current_device); }

Stream& own(hipStream_t stream) {
  require(stream != nullptr && &stream->gpu == &current(), "a stream is used while its device is current");
  return *stream;
}

Module& module_of(hipFunction_t handle) { return *reinterpret_cast<Module*>(handle); }
Compilation& job(hiprtcProgram handle) { return *reinterpret_cast<Compilation*>(handle); }

// Later releases made these pointers const.
template <class Result, class A, class B, class C, class... Rest>
B second_parameter(Result (*)(A, B, C, Rest...));
template <class Result, class A, class B, class C>
C third_parameter(Result (*)(A, B, C));
template <class Result, class A, class B, class C, class D, class E, class F>
F last_parameter(Result (*)(A, B, C, D, E, F));
using HostSource = decltype(second_parameter(hipMemcpyHtoDAsync));
using Options = decltype(third_parameter(hiprtcCompileProgram));
using Headers = decltype(last_parameter(hiprtcCreateProgram));

}  // namespace

extern "C" int stand_in_current_hip() { return current_device; }

#define LOCKED(status) (enter(), static_cast<hipError_t>(status))

// clang-format off
hipError_t hipRuntimeGetVersion(int* version) { return LOCKED(give(version, fault("old") ? 40500000 : 60300000)); }
hipError_t hipInit(unsigned flags) { return flags == 0 && !fault("start") ? hipSuccess : hipErrorInsufficientDriver; }
const char* hipGetErrorName(hipError_t error) {
  switch (error) {
    case hipErrorIllegalAddress: return "hipErrorIllegalAddress";
    case hipErrorLaunchOutOfResources: return "hipErrorLaunchOutOfResources";
    case hipErrorInsufficientDriver: return "hipErrorInsufficientDriver";
    default: return "hipErrorUnknown";
  }
}

hipError_t hipGetDeviceCount(int* count) { return LOCKED(give(count, gpus.size())); }
hipError_t hipDeviceGet(hipDevice_t* device, int ordinal) { return LOCKED(give(device, gpu_of(ordinal).ordinal)); }
hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t) { return LOCKED(give(bytes, Gpu::memory_bytes())); }
hipError_t hipDeviceGetName(char* name, int size, hipDevice_t device) {
  std::snprintf(name, static_cast<std::size_t>(size), "Stand-in for %s", gpu_of(device).architecture.c_str());
  return hipSuccess;
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  *properties = {};
  gpu_of(device).architecture.copy(properties->gcnArchName, std::string::npos);
  return hipDeviceGetName(properties->name, sizeof properties->name, device);
}
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  switch (attribute) {
    case hipDeviceAttributeMaxThreadsPerBlock: return LOCKED(give(value, Gpu::max_group));
    case hipDeviceAttributeMaxSharedMemoryPerBlock: return LOCKED(give(value, gpu_of(device).local_bytes));
    case hipDeviceAttributeWarpSize: return LOCKED(give(value, gpu_of(device).lanes));
    case hipDeviceAttributeMultiprocessorCount: return LOCKED(give(value, Gpu::cores()));
    case hipDeviceAttributeKernelExecTimeout: return LOCKED(give(value, device == 1));
    case hipDeviceAttributeIntegrated: return LOCKED(give(value, 0));
    default: return hipErrorInvalidValue;
  }
}

hipError_t hipGetDevice(int* device) { return LOCKED(give(device, current_device)); }
hipError_t hipSetDevice(int device) { return LOCKED(give(&current_device, gpu_of(device).ordinal)); }
hipError_t hipDeviceCanAccessPeer(int* can, int device, int peer) { return LOCKED(give(can, device != peer)); }
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  require(peer != current_device && flags == 0, "a peer is another device");
  return hipSuccess;
}

hipError_t hipMalloc(void** address, size_t bytes) { return LOCKED(allocate(current(), address, bytes)); }
hipError_t hipFree(void* address) { return LOCKED(release(current(), address)); }
hipError_t hipHostMalloc(void** memory, size_t bytes, unsigned flags) {
  require(flags == hipHostMallocPortable, "pinned memory serves every device");
  return LOCKED(allocate_pinned(memory, bytes));
}
hipError_t hipHostFree(void* memory) { return LOCKED(release_pinned(memory)); }
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, HostSource from, size_t bytes, hipStream_t stream) {
  return LOCKED(copy_in(own(stream), to, from, bytes));
}
hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
  return LOCKED(copy_out(own(stream), to, from, bytes));
}
hipError_t hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t bytes, hipStream_t stream) {
  return LOCKED(copy_peer(own(stream), to, gpu_of(to_device), from, gpu_of(from_device), bytes));
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  require(flags == hipStreamNonBlocking, "a stream does not wait for the default one");
  return LOCKED(give(stream, new ihipStream_t(current())));
}
hipError_t hipStreamDestroy(hipStream_t stream) { delete stream; return hipSuccess; }
hipError_t hipStreamSynchronize(hipStream_t stream) { return LOCKED(own(stream).synchronize()); }
hipError_t hipDeviceSynchronize() { return LOCKED(wait(current())); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) {
  return LOCKED(own(stream).push([now = *event] { now.wait(); }));
}
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  require(flags == hipEventDisableTiming, "an event is not timed");
  return LOCKED(give(event, new ihipEvent_t{{current()}}));
}
hipError_t hipEventDestroy(hipEvent_t event) { delete event; return hipSuccess; }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return LOCKED(event->record(own(stream))); }
hipError_t hipEventSynchronize(hipEvent_t event) { return LOCKED(event->wait()); }

hipError_t hipModuleLoadData(hipModule_t* handle, const void* image) {
  Module* module = nullptr;
  const hipError_t status = LOCKED(load(current(), &module, image));
  *handle = reinterpret_cast<hipModule_t>(module);
  return status;
}
hipError_t hipModuleUnload(hipModule_t module) { delete reinterpret_cast<Module*>(module); return hipSuccess; }
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  *function = reinterpret_cast<hipFunction_t>(module);
  return LOCKED(module_of(*function).has(name) ? success : not_found);
}
hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute, hipFunction_t function) {
  switch (attribute) {
    case HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return LOCKED(give(value, module_of(function).max_group()));
    case HIP_FUNC_ATTRIBUTE_NUM_REGS: return LOCKED(give(value, module_of(function).registers()));
    case HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return LOCKED(give(value, 0));
    default: return hipErrorInvalidValue;
  }
}
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* groups, hipFunction_t function, int items, size_t) {
  return LOCKED(give(groups, module_of(function).resident_groups(items)));
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned groups_x, unsigned groups_y, unsigned groups_z,
                                 unsigned x, unsigned y, unsigned z, unsigned pool_bytes, hipStream_t stream, void** parameters,
                                 void** extra) {
  // NOLINTBEGIN(performance-no-int-to-ptr)
  require(parameters == nullptr && extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER &&
          extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == HIP_LAUNCH_PARAM_END, "`extra` is well formed");
  // NOLINTEND(performance-no-int-to-ptr)
  return LOCKED(launch(own(stream), module_of(function), {groups_x, groups_y, groups_z}, {x, y, z}, extra[1],
                       *static_cast<size_t*>(extra[3]), pool_bytes));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  require(mode == hipStreamCaptureModeThreadLocal, "a capture leaves other threads alone");
  return LOCKED(begin_capture(own(stream)));
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return LOCKED(end_capture(own(stream), reinterpret_cast<Graph**>(graph)));
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t graph, unsigned long long) {
  return LOCKED(give(reinterpret_cast<Graph**>(executable), new Graph{reinterpret_cast<Graph*>(graph)->steps}));
}
hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
  return LOCKED(launch(own(stream), *reinterpret_cast<Graph*>(executable)));
}
hipError_t hipGraphDestroy(hipGraph_t graph) { return LOCKED(destroy(reinterpret_cast<Graph*>(graph))); }
hipError_t hipGraphExecDestroy(hipGraphExec_t executable) { return LOCKED(destroy(reinterpret_cast<Graph*>(executable))); }

hiprtcResult hiprtcVersion(int* major, int* minor) { *major = 9; *minor = 0; return HIPRTC_SUCCESS; }
hiprtcResult hiprtcCreateProgram(hiprtcProgram* program, const char* source, const char*, int, Headers, Headers) {
  *program = reinterpret_cast<hiprtcProgram>(new Compilation{source});
  return HIPRTC_SUCCESS;
}
hiprtcResult hiprtcDestroyProgram(hiprtcProgram* program) { delete &job(*program); return HIPRTC_SUCCESS; }
hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, Options options) {
  const auto lock = enter();
  return job(program).run(Language::hip, gpus, "--offload-arch=", "-ffp-contract=off", {options, options + count})
             ? HIPRTC_SUCCESS : HIPRTC_ERROR_COMPILATION;
}
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t* size) { *size = job(program).log.size(); return HIPRTC_SUCCESS; }
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char* log) {
  job(program).log.copy(log, std::string::npos);
  return HIPRTC_SUCCESS;
}
hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t* size) { *size = job(program).image.size(); return HIPRTC_SUCCESS; }
hiprtcResult hiprtcGetCode(hiprtcProgram program, char* code) {
  job(program).image.copy(code, std::string::npos);
  return HIPRTC_SUCCESS;
}

// Debian has none of rocBLAS, rocFFT and rocSOLVER, so these follow their published headers.
extern "C" {

int rocblas_create_handle(hipStream_t** blas) {
  const char* const folder = getenv("ROCBLAS_TENSILE_LIBPATH");  // NOLINT(concurrency-mt-unsafe)
  const std::string processor = current().architecture.substr(0, current().architecture.find(':'));
  require(folder != nullptr && std::filesystem::exists(folder + ("/TensileLibrary_lazy_" + processor) + ".dat"),
          "rocBLAS has kernels for the GPU");
  return give(blas, new hipStream_t());
}
int rocblas_destroy_handle(hipStream_t* blas) { delete blas; return 0; }
int rocblas_set_stream(hipStream_t* blas, hipStream_t stream) { return give(blas, stream); }
int rocblas_set_atomics_mode(hipStream_t*, int) { return 0; }
// clang-format on

#define GEMM(letter, element)                                                                                          \
  int rocblas_##letter##gemm_strided_batched(hipStream_t* blas, int a_op, int b_op, int m, int n, int k,               \
                                             const void* alpha, const void* a, int lda, std::int64_t a_stride,         \
                                             const void* b, int ldb, std::int64_t b_stride, const void* beta, void* c, \
                                             int ldc, std::int64_t c_stride, int batch) {                              \
    const auto lock = enter();                                                                                         \
    require(!own(*blas).capture, "rocBLAS is kept out of graphs, for which its support is a trial");                   \
    require(std::min(a_op, b_op) >= 111 && std::max(a_op, b_op) <= 112, "a matrix is plain or transposed");            \
    return gemm(own(*blas), Element::element, m, n, k, alpha, {a, lda, a_stride, a_op == 112},                         \
                {b, ldb, b_stride, b_op == 112}, beta, {c, ldc, c_stride}, batch, {Element::element});                 \
  }
GEMM(s, f32)
GEMM(d, f64)
GEMM(c, c64)
GEMM(z, c128)

int rocblas_gemm_strided_batched_ex(hipStream_t* blas, int a_op, int b_op, int m, int n, int k, const void* alpha,
                                    const void* a, int a_type, int lda, std::int64_t a_stride, const void* b,
                                    int b_type, int ldb, std::int64_t b_stride, const void* beta, const void* c,
                                    int c_type, int ldc, std::int64_t c_stride, void* d, int d_type, int ldd,
                                    std::int64_t d_stride, int batch, int sums, int algorithm, std::int32_t solution,
                                    std::uint32_t flags) {
  const auto lock = enter();
  const std::map<int, Element> types{{150, Element::f16}, {151, Element::f32}, {168, Element::bf16}};
  require(!own(*blas).capture, "rocBLAS is kept out of graphs, for which its support is a trial");
  require(a_type == b_type && types.at(sums) == Element::f32 && algorithm == 0 && solution == 0 && flags == 0,
          "16-bit factors are summed in f32");
  require(c == d && c_type == d_type && ldc == ldd && c_stride == d_stride, "a result in place has one layout");
  return gemm(own(*blas), types.at(a_type), m, n, k, alpha, {a, lda, a_stride, a_op == 112},
              {b, ldb, b_stride, b_op == 112}, beta, {d, ldd, d_stride}, batch, {types.at(d_type)});
}

struct FftPlan {
  int in_type, out_type;
  Lines in, out;
  Transform transform = {};

  std::size_t work_bytes() const { return transform.extents[0] > 64 ? 8 * transform.extents[0] * transform.batch : 0; }
};
struct FftExecution {
  hipStream_t stream = nullptr;
  void* work = nullptr;
  std::size_t work_bytes = 0;
};

// clang-format off
int rocfft_setup() { return 0; }
int rocfft_get_version_string(char* text, std::size_t size) { return std::snprintf(text, size, "1.0.31") < 0 || size < 30 ? 1 : 0; }
int rocfft_plan_description_create(FftPlan** description) { return give(description, new FftPlan()); }
int rocfft_plan_description_destroy(FftPlan* description) { delete description; return 0; }
int rocfft_plan_destroy(FftPlan* plan) { delete plan; return 0; }
int rocfft_plan_get_work_buffer_size(const FftPlan* plan, std::size_t* bytes) { return give(bytes, plan->work_bytes()); }
int rocfft_execution_info_create(FftExecution** execution) { return give(execution, new FftExecution()); }
int rocfft_execution_info_destroy(FftExecution* execution) { delete execution; return 0; }
int rocfft_execution_info_set_stream(FftExecution* execution, hipStream_t stream) { return give(&execution->stream, stream); }
int rocfft_execution_info_set_work_buffer(FftExecution* execution, void* work, std::size_t bytes) {
  execution->work_bytes = bytes;
  return give(&execution->work, work);
}
// clang-format on

int rocfft_plan_description_set_data_layout(FftPlan* description, int in_type, int out_type,
                                            const std::size_t* in_offsets, const std::size_t* out_offsets,
                                            std::size_t in_rank, const std::size_t* in_steps, std::size_t in_distance,
                                            std::size_t out_rank, const std::size_t* out_steps,
                                            std::size_t out_distance) {
  require(in_offsets == nullptr && out_offsets == nullptr, "a transform starts at its addresses");
  *description = {in_type,
                  out_type,
                  {nullptr, {in_steps, in_steps + in_rank}, static_cast<long long>(in_distance)},
                  {nullptr, {out_steps, out_steps + out_rank}, static_cast<long long>(out_distance)}};
  return 0;
}

int rocfft_plan_create(FftPlan** plan, int placement, int kind, int precision, std::size_t rank,
                       const std::size_t* lengths, std::size_t batch, const FftPlan* description) {
  const auto lock = enter();
  const bool is_real = kind == 2;
  require(kind >= 0 && kind <= 2 &&
              std::pair(description->in_type, description->out_type) == (is_real ? std::pair(2, 3) : std::pair(0, 0)),
          "the arrays' types suit the transform");
  require(rank <= 3 && description->in.steps.size() == rank && description->out.steps.size() == rank,
          "each axis has its steps");
  if (fault("plan", current_device)) return 1;
  *plan = new FftPlan(*description);
  const auto types = is_real ? std::array{Element::f32, Element::f64} : std::array{Element::c64, Element::c128};
  (*plan)->transform = {types.at(precision),
                        {lengths, lengths + rank},
                        static_cast<long long>(batch),
                        kind == 1 ? 1 : -1,
                        placement == 1};
  return 0;
}

int rocfft_execute(FftPlan* plan, void** in, void** out, const FftExecution* execution) {
  const auto lock = enter();
  require(execution->work_bytes >= plan->work_bytes(), "a plan has its work area");
  plan->in.address = in[0];
  plan->out.address = plan->transform.spoils_input ? out[0] : in[0];
  return fft(own(execution->stream), plan->transform, plan->in, plan->out, execution->work, plan->work_bytes());
}

#define SOLVERS(X, forming, spectrum)                                                                                \
  int rocsolver_##X##potrf(hipStream_t* blas, int fill, int n, void* a, int lda, int* info) {                        \
    require(fill == 122, "the lower triangle is read");                                                              \
    return enter(), potrf(own(*blas), *#X, n, a, lda, info);                                                         \
  }                                                                                                                  \
  int rocsolver_##X##getrf(hipStream_t* blas, int m, int n, void* a, int lda, int* pivots, int* info) {              \
    return enter(), getrf(own(*blas), *#X, m, n, a, lda, pivots, info);                                              \
  }                                                                                                                  \
  int rocsolver_##X##geqrf(hipStream_t* blas, int m, int n, void* a, int lda, void* tau) {                           \
    return enter(), geqrf(own(*blas), *#X, m, n, a, lda, tau, nullptr);                                              \
  }                                                                                                                  \
  int rocsolver_##X##forming(hipStream_t* blas, int m, int n, int k, void* a, int lda, void* tau) {                  \
    return enter(), orgqr(own(*blas), *#X, m, n, k, a, lda, tau, nullptr);                                           \
  }                                                                                                                  \
  int rocsolver_##X##gesvd(hipStream_t* blas, int left, int right, int m, int n, void* a, int lda, void* s, void* u, \
                           int ldu, void* vh, int ldvh, void* off_diagonal, int mode, int* info) {                   \
    require(off_diagonal != nullptr && mode == 201, "it may work out of place");                                     \
    const std::string jobs = "ASON";                                                                                 \
    return enter(), gesvd(own(*blas), *#X, {jobs.at(left - 191), jobs.at(right - 191)}, m, n, {a, lda, 0}, s,        \
                          {u, ldu, 0}, {vh, ldvh, 0}, info);                                                         \
  }                                                                                                                  \
  int rocsolver_##X##spectrum(hipStream_t* blas, int job, int fill, int n, void* a, int lda, void* values,           \
                              void* off_diagonal, int* info) {                                                       \
    require(off_diagonal != nullptr && fill == 122 && (job == 211 || job == 213), "the options are rocSOLVER's");    \
    return enter(), syevd(own(*blas), *#X, job == 211, n, a, lda, values, info);                                     \
  }
SOLVERS(s, orgqr, syevd)
SOLVERS(d, orgqr, syevd)
SOLVERS(c, ungqr, heevd)
SOLVERS(z, ungqr, heevd)
}
