// Stands in for NVIDIA's driver and NVRTC. Their own headers declare what is defined here, so
// a wrong name, argument or number in Weft shows.
#include "cuda.hpp"

#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstring>

// NOLINTBEGIN(performance-no-int-to-ptr): CUDA's addresses are integers
using namespace stand_in;
using namespace stand_in::cuda;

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

namespace stand_in::cuda {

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

}  // namespace stand_in::cuda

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
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return LOCKED(give(value, gpu.core_local_bytes()));
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return LOCKED(give(value, gpu.core_local_bytes() - 1024));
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
CUresult cuStreamSynchronize(CUstream stream) { return LOCKED(own(stream).synchronize()); }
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
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > current().core_local_bytes() - 1024) return CUDA_ERROR_INVALID_VALUE;
  return LOCKED(give(&module_of(function).most_pool_bytes, value));
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* groups, CUfunction function, int items, size_t) {
  return LOCKED(give(groups, module_of(function).resident_groups(items)));
}
CUresult cuLaunchKernel(CUfunction function, unsigned groups_x, unsigned groups_y, unsigned groups_z, unsigned x,
                        unsigned y, unsigned z, unsigned pool_bytes, CUstream stream, void** parameters, void** extra) {
  require(parameters == nullptr && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER &&
          extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END, "`extra` is well formed");
  return LOCKED(launch(own(stream), module_of(function), {groups_x, groups_y, groups_z}, {x, y, z}, extra[1],
                       *static_cast<size_t*>(extra[3]), pool_bytes));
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

// NOLINTEND(performance-no-int-to-ptr)
