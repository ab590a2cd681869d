// The part of OpenCL 1.2 that Weft calls, from the ICD loader.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace weft::backends::opencl {

// clang-format off
#define WEFT_OPENCL_FUNCTIONS(X)                                                                              \
  X(GetPlatformIDs) X(GetPlatformInfo) X(GetDeviceIDs) X(GetDeviceInfo) X(CreateContext) X(ReleaseContext)    \
  X(CreateCommandQueue) X(ReleaseCommandQueue) X(CreateBuffer) X(ReleaseMemObject) X(EnqueueReadBuffer)       \
  X(EnqueueWriteBuffer) X(CreateProgramWithSource) X(CreateProgramWithBinary) X(BuildProgram)                 \
  X(GetProgramInfo) X(GetProgramBuildInfo) X(ReleaseProgram) X(CreateKernel) X(GetKernelWorkGroupInfo)        \
  X(SetKernelArg) X(ReleaseKernel) X(EnqueueNDRangeKernel) X(WaitForEvents) X(ReleaseEvent) X(Flush) X(Finish) \
  X(EnqueueCopyBuffer)
// clang-format on

struct Api {
#define WEFT_MEMBER(name) decltype(&cl##name) name;
  WEFT_OPENCL_FUNCTIONS(WEFT_MEMBER)
#undef WEFT_MEMBER
};

/// Throws DeviceError if there is no loader.
const Api& cl();

bool is_out_of_memory(cl_int status);

/// The status's name.
std::string describe(cl_int status);

/// Throws OutOfMemory or DeviceError, naming `call`, unless it succeeded.
void check(cl_int status, std::string_view call);

template <auto Api::* Release>
struct Releaser {
  void operator()(auto* handle) const { (cl().*Release)(handle); }
};

template <class Handle, auto Api::* Release>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Release>>;

using Context = Owner<cl_context, &Api::ReleaseContext>;
using Queue = Owner<cl_command_queue, &Api::ReleaseCommandQueue>;
using Memory = Owner<cl_mem, &Api::ReleaseMemObject>;
using Module = Owner<cl_program, &Api::ReleaseProgram>;
using Function = Owner<cl_kernel, &Api::ReleaseKernel>;
using Event = Owner<cl_event, &Api::ReleaseEvent>;

/// The text that one of the clGet...Info functions gives for `keys`.
template <class Get, class... Keys>
std::string text_info(Get get, Keys... keys) {
  std::size_t size = 0;
  check(get(keys..., 0, nullptr, &size), "a query");
  std::string text(size, '\0');
  if (size > 0) check(get(keys..., size, text.data(), nullptr), "a query");
  text.erase(text.find_last_not_of(std::string_view("\0 \n", 3)) + 1);
  return text;
}

}  // namespace weft::backends::opencl
