// Makes the machine's OpenCL drivers act as a GPU's do. It is linked to the loader, which serves the other functions.
//
// Its devices say that they are GPUs, so they get the kernels of one. They have 64 MiB, which a buffer claims only when
// it is first used. The sources are kept in the folder WEFT_STAND_IN_SOURCES, if that is set.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <fstream>
#include <map>

#include "simulator.hpp"

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

struct Buffer {
  std::size_t bytes;
  bool is_claimed = false;
};

auto& buffers = *new std::map<cl_mem, Buffer>();

bool claim(cl_mem memory) {
  const auto lock = stand_in::enter();
  const auto found = buffers.find(memory);
  if (found == buffers.end() || found->second.is_claimed) return true;
  std::size_t claimed = found->second.bytes;
  for (const auto& [handle, buffer] : buffers) claimed += buffer.is_claimed ? buffer.bytes : 0;
  return found->second.is_claimed = claimed <= 64 << 20;
}

}  // namespace

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value, size_t* written) {
  const cl_int status = REAL(clGetDeviceInfo)(device, name, size, value, written);
  if (name == CL_DEVICE_TYPE && value != nullptr) *static_cast<cl_device_type*>(value) = CL_DEVICE_TYPE_GPU;
  if (name == CL_DEVICE_LOCAL_MEM_SIZE && value != nullptr) *static_cast<cl_ulong*>(value) = 64 << 10;
  return status;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host, cl_int* status) {
  cl_mem memory = REAL(clCreateBuffer)(context, flags, bytes, host, status);
  const auto lock = stand_in::enter();
  if (memory != nullptr) buffers[memory] = {bytes};
  return memory;
}

cl_int clReleaseMemObject(cl_mem memory) {
  const auto lock = stand_in::enter();
  buffers.erase(memory);
  return REAL(clReleaseMemObject)(memory);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem memory, cl_bool waits, size_t offset, size_t bytes,
                            const void* host, cl_uint count, const cl_event* earlier, cl_event* event) {
  if (!claim(memory)) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return REAL(clEnqueueWriteBuffer)(queue, memory, waits, offset, bytes, host, count, earlier, event);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint position, size_t bytes, const void* value) {
  if (bytes == sizeof(cl_mem) && !claim(*static_cast<const cl_mem*>(value))) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return REAL(clSetKernelArg)(kernel, position, bytes, value);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts, const size_t* lengths,
                                     cl_int* status) {
  if (const std::string folder = stand_in::variable("WEFT_STAND_IN_SOURCES"); !folder.empty()) {
    const std::string source = lengths != nullptr ? std::string(*texts, *lengths) : *texts;
    std::ofstream(folder + '/' + std::to_string(std::hash<std::string>()(source)) + ".cl") << source;
  }
  return REAL(clCreateProgramWithSource)(context, count, texts, lengths, status);
}
