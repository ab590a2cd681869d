// Stands in for NVIDIA's driver, NVRTC, cuBLAS, cuFFT and cuSOLVER. Their own headers declare what is defined here, so
// a wrong name, argument or number in Weft shows.
#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#if __has_include(<cublas_api.h>)
#include <cublas_v2.h>
#endif
#if __has_include(<cufft.h>)
#include <cufft.h>
#endif
#if __has_include(<cusolverDn.h>)
#include <cusolverDn.h>
#endif

#include <cstdio>
#include <cstring>
#include <map>

#include "gpu.hpp"

// NOLINTBEGIN(performance-no-int-to-ptr): CUDA's addresses are integers
using namespace stand_in;

static_assert(+invalid_value == CUDA_ERROR_INVALID_VALUE && +out_of_memory == CUDA_ERROR_OUT_OF_MEMORY &&
              +invalid_image == CUDA_ERROR_INVALID_IMAGE && +not_found == CUDA_ERROR_NOT_FOUND &&
              +illegal_address == CUDA_ERROR_ILLEGAL_ADDRESS &&
              +out_of_resources == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES &&
              +capture_invalidated == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

namespace {

auto& gpus = *new std::array{Gpu{0, is_counting() ? counted() : "sm_80", 32, 48 << 10}, Gpu{1, "sm_90", 32, 48 << 10}};
bool started = false;
// No destructor, since arrays are freed after a thread's own objects.
thread_local std::array<Gpu*, 8> contexts;
thread_local std::size_t context_count = 0;

Gpu& gpu_of(CUdevice device) {
  require(started, "cuInit comes first");
  return gpus.at(static_cast<std::size_t>(device));
}

Gpu& gpu_of(CUcontext context) { return *reinterpret_cast<Gpu*>(context); }

Gpu& current() {
  require(context_count > 0, "a context is current");
  return *contexts.at(context_count - 1);
}

Stream& own(CUstream handle) {
  require(handle != nullptr, "the default stream is left to the user");
  Stream& stream = *reinterpret_cast<Stream*>(handle);
  require(&stream.gpu == &current(), "a stream is used in its own context");
  return stream;
}

Event& event_of(CUevent handle) { return *reinterpret_cast<Event*>(handle); }
Module& module_of(CUfunction handle) { return *reinterpret_cast<Module*>(handle); }
Compilation& job(nvrtcProgram handle) { return *reinterpret_cast<Compilation*>(handle); }
void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

/// A copy of this library under that name plays a later release.
bool has_dropped_old_gpus() {
  Dl_info own{};
  return dladdr(&started, &own) != 0 && std::string_view(own.dli_fname).ends_with("libnvrtc.so.12");
}

}  // namespace

extern "C" int stand_in_current_cuda() { return context_count > 0 ? current().ordinal : -1; }

#define LOCKED(status) (enter(), static_cast<CUresult>(status))

// clang-format off
CUresult cuDriverGetVersion(int* version) { return LOCKED(give(version, fault("old") ? 10020 : is_counting() ? 13000 : 12040)); }
CUresult cuInit(unsigned flags) {
  const auto lock = enter();
  started = flags == 0 && !fault("start");
  return started ? CUDA_SUCCESS : CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
}
CUresult cuGetErrorName(CUresult error, const char** name) {
  switch (error) {
    case CUDA_ERROR_ILLEGAL_ADDRESS: return LOCKED(give(name, "CUDA_ERROR_ILLEGAL_ADDRESS"));
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES: return LOCKED(give(name, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"));
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: return LOCKED(give(name, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"));
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDeviceGetCount(int* count) { return LOCKED(give(count, gpus.size())); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return LOCKED(give(device, gpu_of(ordinal).ordinal)); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return LOCKED(give(bytes, Gpu::memory_bytes())); }
CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  std::snprintf(name, static_cast<std::size_t>(size), "Stand-in for %s", gpu_of(device).architecture.c_str());
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const Gpu& gpu = gpu_of(device);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return LOCKED(give(value, Gpu::max_group));
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return LOCKED(give(value, gpu.local_bytes));
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return LOCKED(give(value, gpu.lanes));
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return LOCKED(give(value, Gpu::cores()));
    case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT: return LOCKED(give(value, gpu.ordinal == 1));
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: return LOCKED(give(value, 0));
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return LOCKED(give(value, std::stoi(gpu.architecture.substr(3)) / 10));
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return LOCKED(give(value, gpu.architecture.back() - '0'));
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return LOCKED(give(context, reinterpret_cast<CUcontext>(&gpu_of(device))));
}
CUresult cuCtxPushCurrent(CUcontext context) { return LOCKED(give(&contexts.at(context_count++), &gpu_of(context))); }
CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(&current());
  --context_count;
  return CUDA_SUCCESS;
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) { return LOCKED(give(can, device != peer)); }
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  require(&gpu_of(peer) != &current() && flags == 0, "a peer is another context");
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  void* memory = nullptr;
  const CUresult status = LOCKED(allocate(current(), &memory, bytes));
  *address = reinterpret_cast<CUdeviceptr>(memory);
  return status;
}
CUresult cuMemFree(CUdeviceptr address) { return LOCKED(release(current(), pointer(address))); }
CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned flags) {
  require(flags == CU_MEMHOSTALLOC_PORTABLE, "pinned memory serves every context");
  return LOCKED(current().health() != success ? illegal_address : allocate_pinned(memory, bytes));
}
CUresult cuMemFreeHost(void* memory) { return LOCKED(release_pinned(memory)); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return LOCKED(copy_in(own(stream), pointer(to), from, bytes));
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return LOCKED(copy_out(own(stream), to, pointer(from), bytes));
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
                           CUstream stream) {
  return LOCKED(copy_peer(own(stream), pointer(to), gpu_of(to_context), pointer(from), gpu_of(from_context), bytes));
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  require(flags == CU_STREAM_NON_BLOCKING, "a stream does not wait for the default one");
  return LOCKED(give(stream, reinterpret_cast<CUstream>(new Stream{current()})));
}
CUresult cuStreamDestroy(CUstream stream) { delete reinterpret_cast<Stream*>(stream); return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream stream) { return LOCKED(own(stream).run_until(own(stream).pushed())); }
CUresult cuCtxSynchronize() { return LOCKED(wait(current())); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return LOCKED(own(stream).push([now = event_of(event)] { now.wait(); }));
}
CUresult cuEventCreate(CUevent* event, unsigned flags) {
  require(flags == CU_EVENT_DISABLE_TIMING, "an event is not timed");
  return LOCKED(give(event, reinterpret_cast<CUevent>(new Event{current()})));
}
CUresult cuEventDestroy(CUevent event) { delete &event_of(event); return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream stream) { return LOCKED(event_of(event).record(own(stream))); }
CUresult cuEventSynchronize(CUevent event) { return LOCKED(event_of(event).wait()); }

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  Module* module = nullptr;
  const CUresult status = LOCKED(load(current(), &module, image));
  *handle = reinterpret_cast<CUmodule>(module);
  return status;
}
CUresult cuModuleUnload(CUmodule module) { delete reinterpret_cast<Module*>(module); return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = reinterpret_cast<CUfunction>(module);
  return LOCKED(module_of(*function).has(name) ? success : not_found);
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return LOCKED(give(value, module_of(function).max_group()));
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return LOCKED(give(value, module_of(function).registers()));
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return LOCKED(give(value, 0));
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* groups, CUfunction function, int items, size_t) {
  return LOCKED(give(groups, module_of(function).resident_groups(items)));
}
CUresult cuLaunchKernel(CUfunction function, unsigned groups_x, unsigned groups_y, unsigned groups_z, unsigned x,
                        unsigned y, unsigned z, unsigned, CUstream stream, void** parameters, void** extra) {
  require(parameters == nullptr && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER &&
          extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END, "`extra` is well formed");
  return LOCKED(launch(own(stream), module_of(function), {groups_x, groups_y, groups_z}, {x, y, z}, extra[1],
                       *static_cast<size_t*>(extra[3])));
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  require(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "a capture leaves other threads alone");
  return LOCKED(begin_capture(own(stream)));
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return LOCKED(end_capture(own(stream), reinterpret_cast<Graph**>(graph)));
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return LOCKED(give(reinterpret_cast<Graph**>(executable), new Graph{reinterpret_cast<Graph*>(graph)->steps}));
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return LOCKED(launch(own(stream), *reinterpret_cast<Graph*>(executable)));
}
CUresult cuGraphDestroy(CUgraph graph) { return LOCKED(destroy(reinterpret_cast<Graph*>(graph))); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return LOCKED(destroy(reinterpret_cast<Graph*>(executable))); }

nvrtcResult nvrtcVersion(int* major, int* minor) { *major = 12; *minor = 4; return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { *count = 2; return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int* known) { known[0] = has_dropped_old_gpus() ? 89 : 80; known[1] = 90; return NVRTC_SUCCESS; }
nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*,
                               const char* const*) {
  *program = reinterpret_cast<nvrtcProgram>(new Compilation{source});
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { delete &job(*program); return NVRTC_SUCCESS; }
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  const auto lock = enter();
  return job(program).run(Language::cuda, gpus, "--gpu-architecture=", "--fmad=false", {options, options + count})
             ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) { *size = job(program).log.size() + 1; return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::memcpy(log, job(program).log.c_str(), job(program).log.size() + 1);
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { *size = job(program).image.size(); return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) {
  job(program).image.copy(code, std::string::npos);
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* code) { return nvrtcGetCUBIN(program, code); }
// clang-format on

#if __has_include(<cublas_api.h>)

struct cublasContext {
  CUstream stream = nullptr;
};

namespace {

Matrix matrix(const void* address, int leading, long long stride, cublasOperation_t operation = CUBLAS_OP_N) {
  require(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T, "a matrix is plain or transposed");
  return {address, leading, stride, operation == CUBLAS_OP_T};
}

cublasStatus_t blas_status(Status status) {
  return status == success ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* blas) {
  return blas_status(current().health() != success ? illegal_address : give(blas, new cublasContext()));
}
cublasStatus_t cublasDestroy(cublasHandle_t blas) {
  delete blas;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetStream(cublasHandle_t blas, cudaStream_t stream) {
  return blas_status(give(&blas->stream, stream));
}
cublasStatus_t cublasGetVersion(cublasHandle_t, int* version) { return blas_status(give(version, 120400)); }
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t mode) {
  const char* const asked = getenv("WEFT_TF32");  // NOLINT(concurrency-mt-unsafe)
  require(mode == (asked != nullptr && asked[0] == '1' ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
          "TF32 is used just when it is asked for");
  return CUBLAS_STATUS_SUCCESS;
}

#define GEMM(letter, T, element)                                                                                      \
  cublasStatus_t cublas##letter##gemmStridedBatched(                                                                  \
      cublasHandle_t blas, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k, const T* alpha,       \
      const T* a, int lda, long long a_stride, const T* b, int ldb, long long b_stride, const T* beta, T* c, int ldc, \
      long long c_stride, int batch) {                                                                                \
    const auto lock = enter();                                                                                        \
    return blas_status(gemm(own(blas->stream), Element::element, m, n, k, alpha, matrix(a, lda, a_stride, a_op),      \
                            matrix(b, ldb, b_stride, b_op), beta, matrix(c, ldc, c_stride), batch));                  \
  }
GEMM(S, float, f32)
GEMM(D, double, f64)
GEMM(C, cuComplex, c64)
GEMM(Z, cuDoubleComplex, c128)

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t blas, cublasOperation_t a_op, cublasOperation_t b_op, int m,
                                          int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
                                          long long a_stride, const void* b, cudaDataType b_type, int ldb,
                                          long long b_stride, const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_stride, int batch, cublasComputeType_t sums,
                                          cublasGemmAlgo_t algorithm) {
  const auto lock = enter();
  require(a_type == b_type && (a_type == CUDA_R_16F || a_type == CUDA_R_16BF) && c_type == CUDA_R_32F &&
              sums == CUBLAS_COMPUTE_32F && algorithm == CUBLAS_GEMM_DEFAULT,
          "16-bit factors are summed in f32");
  return blas_status(gemm(own(blas->stream), a_type == CUDA_R_16F ? Element::f16 : Element::bf16, m, n, k, alpha,
                          matrix(a, lda, a_stride, a_op), matrix(b, ldb, b_stride, b_op), beta,
                          matrix(c, ldc, c_stride), batch));
}

#endif

#if __has_include(<cufft.h>)

namespace {

struct FftPlan {
  Gpu* gpu;
  bool allocates = true;
  CUstream stream = nullptr;
  void* work_area = nullptr;
  cufftType type = {};
  long long n = 0, batch = 0;
  Lines in = {}, out = {};

  std::size_t work_bytes() const { return n > 64 ? static_cast<std::size_t>(8 * n * batch) : 0; }
};

auto& fft_plans = *new std::map<cufftHandle, FftPlan>();

FftPlan& fft_plan(cufftHandle handle) {
  require(fft_plans.contains(handle) && fft_plans.at(handle).gpu == &current(), "a plan is used in its own context");
  return fft_plans.at(handle);
}

cufftResult fft_status(Status status) { return status == success ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED; }

cufftResult execute(cufftHandle handle, cufftType type, Element element, void* in, void* out, int direction) {
  const auto lock = enter();
  FftPlan& plan = fft_plan(handle);
  require(plan.type == type, "a plan is run on its own type");
  require(direction == CUFFT_FORWARD || direction == CUFFT_INVERSE, "a transform has a direction");
  plan.in.address = in;
  plan.out.address = out;
  return fft_status(fft(own(plan.stream), element, plan.n, plan.batch, plan.in, plan.out,
                        direction == CUFFT_FORWARD ? -1 : 1, plan.work_area, plan.work_bytes()));
}

}  // namespace

cufftResult cufftCreate(cufftHandle* handle) {
  static cufftHandle last = 0;
  const auto lock = enter();
  require(fft_plans.size() < 100, "plans do not pile up");
  fft_plans.emplace(++last, FftPlan{&current()});
  return fft_status(give(handle, last));
}

cufftResult cufftDestroy(cufftHandle handle) {
  const auto lock = enter();
  const FftPlan& plan = fft_plan(handle);
  require(plan.stream == nullptr || own(plan.stream).work.empty(), "a plan outlives its queued work");
  fft_plans.erase(handle);
  return CUFFT_SUCCESS;
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* n, long long* inembed, long long istride,
                                long long idist, long long* onembed, long long ostride, long long odist, cufftType type,
                                long long batch, size_t* workSize) {
  const auto lock = enter();
  FftPlan& plan = fft_plan(handle);
  require(!plan.allocates, "work areas are Weft's");
  require(rank == 1 && inembed != nullptr && onembed != nullptr, "the steps of lines count");
  require(std::min({*n, istride, idist, ostride, odist, batch}) > 0, "sizes and steps are positive");
  if (fault("plan", plan.gpu->ordinal)) return CUFFT_ALLOC_FAILED;
  plan = {plan.gpu, false, plan.stream, nullptr, type, *n, batch, {nullptr, istride, idist}, {nullptr, ostride, odist}};
  return fft_status(give(workSize, plan.work_bytes()));
}

// clang-format off
cufftResult cufftGetVersion(int* version) { return fft_status(give(version, 11200)); }
cufftResult cufftSetAutoAllocation(cufftHandle plan, int on) { return enter(), fft_status(give(&fft_plan(plan).allocates, on)); }
cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) { return enter(), fft_status(give(&fft_plan(plan).stream, stream)); }
cufftResult cufftSetWorkArea(cufftHandle plan, void* area) { return enter(), fft_status(give(&fft_plan(plan).work_area, area)); }
cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* in, cufftComplex* out, int direction) {
  return execute(plan, CUFFT_C2C, Element::c64, in, out, direction);
}
cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* in, cufftDoubleComplex* out, int direction) {
  return execute(plan, CUFFT_Z2Z, Element::c128, in, out, direction);
}
cufftResult cufftExecR2C(cufftHandle plan, cufftReal* in, cufftComplex* out) {
  return execute(plan, CUFFT_R2C, Element::f32, in, out, CUFFT_FORWARD);
}
cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* in, cufftDoubleComplex* out) {
  return execute(plan, CUFFT_D2Z, Element::f64, in, out, CUFFT_FORWARD);
}
// clang-format on

#endif

#if __has_include(<cusolverDn.h>)

struct cusolverDnContext {
  CUstream stream = nullptr;
};

namespace {

using Solver = cusolverDnHandle_t;
constexpr int solver_work = 1000;

cusolverStatus_t solved(Status status) {
  return status == success ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_EXECUTION_FAILED;
}

cusolverStatus_t asked(int* length) { return solved(give(length, solver_work)); }

Stream& ready(Solver solver, const void* work, int length = solver_work,
              cublasFillMode_t fill = CUBLAS_FILL_MODE_LOWER) {
  require(work != nullptr && length == solver_work, "a routine gets the work array that it asked for");
  require(fill == CUBLAS_FILL_MODE_LOWER, "the lower triangle is read");
  require(!own(solver->stream).capture, "cuSOLVER is kept out of graphs");
  return own(solver->stream);
}

}  // namespace

cusolverStatus_t cusolverGetVersion(int* version) { return solved(give(version, 11600)); }
cusolverStatus_t cusolverDnCreate(Solver* solver) { return solved(give(solver, new cusolverDnContext)); }
cusolverStatus_t cusolverDnSetStream(Solver solver, cudaStream_t stream) {
  return solved(give(&solver->stream, stream));
}

// NOLINTBEGIN(bugprone-macro-parentheses): they are types
#define SOLVERS(X, letter, T, Real, forming, spectrum)                                                                \
  cusolverStatus_t cusolverDn##X##potrf_bufferSize(Solver, cublasFillMode_t, int, T*, int, int* length) {             \
    return asked(length);                                                                                             \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##getrf_bufferSize(Solver, int, int, T*, int, int* length) { return asked(length); }  \
  cusolverStatus_t cusolverDn##X##geqrf_bufferSize(Solver, int, int, T*, int, int* length) { return asked(length); }  \
  cusolverStatus_t cusolverDn##X##forming##_bufferSize(Solver, int, int, int, const T*, int, const T*, int* length) { \
    return asked(length);                                                                                             \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##gesvd_bufferSize(Solver, int, int, int* length) { return asked(length); }           \
  cusolverStatus_t cusolverDn##X##spectrum##_bufferSize(Solver, cusolverEigMode_t, cublasFillMode_t, int, const T*,   \
                                                        int, const Real*, int* length) {                              \
    return asked(length);                                                                                             \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##potrf(Solver s, cublasFillMode_t fill, int n, T* a, int lda, T* work, int length,   \
                                        int* info) {                                                                  \
    return enter(), solved(potrf(ready(s, work, length, fill), letter, n, a, lda, info));                             \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##getrf(Solver s, int m, int n, T* a, int lda, T* work, int* pivots, int* info) {     \
    return enter(), solved(getrf(ready(s, work), letter, m, n, a, lda, pivots, info));                                \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##geqrf(Solver s, int m, int n, T* a, int lda, T* tau, T* work, int length,           \
                                        int* info) {                                                                  \
    return enter(), solved(geqrf(ready(s, work, length), letter, m, n, a, lda, tau, info));                           \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##forming(Solver s, int m, int n, int k, T* a, int lda, const T* tau, T* work,        \
                                          int length, int* info) {                                                    \
    return enter(), solved(orgqr(ready(s, work, length), letter, m, n, k, a, lda, tau, info));                        \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##gesvd(Solver s, signed char left, signed char right, int m, int n, T* a, int lda,   \
                                        Real* values, T* u, int ldu, T* vh, int ldvh, T* work, int length, Real*,     \
                                        int* info) {                                                                  \
    return enter(), solved(gesvd(ready(s, work, length), letter, {static_cast<char>(left), static_cast<char>(right)}, \
                                 m, n, {a, lda, 0}, values, {u, ldu, 0}, {vh, ldvh, 0}, info));                       \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##spectrum(Solver s, cusolverEigMode_t job, cublasFillMode_t fill, int n, T* a,       \
                                           int lda, Real* values, T* work, int length, int* info) {                   \
    return enter(), solved(syevd(ready(s, work, length, fill), letter, job == CUSOLVER_EIG_MODE_VECTOR, n, a, lda,    \
                                 values, info));                                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)
SOLVERS(S, 's', float, float, orgqr, syevd)
SOLVERS(D, 'd', double, double, orgqr, syevd)
SOLVERS(C, 'c', cuComplex, float, ungqr, heevd)
SOLVERS(Z, 'z', cuDoubleComplex, double, ungqr, heevd)

#endif
// NOLINTEND(performance-no-int-to-ptr)
