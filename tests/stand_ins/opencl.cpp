// Makes the machine's OpenCL drivers act as a GPU's do. It is linked to the loader, which serves the other functions.
//
// Its devices say that they are GPUs, so they get the kernels of one. They have 64 MiB, which a buffer claims only when
// it is first used. The sources are kept in the folder WEFT_STAND_IN_SOURCES, if that is set. With
// WEFT_STAND_IN_SUBGROUPS they also have Intel's subgroups, made of local memory and barriers.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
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

bool has_subgroups() { return !stand_in::variable("WEFT_STAND_IN_SUBGROUPS").empty(); }

/// The items go to the subgroups from the last to the first, since no order is promised.
std::string with_subgroups(std::string source) {
  const std::size_t entry = source.find("intel_reqd_sub_group_size(16)");
  if (entry == std::string::npos) return source;
  source.insert(source.find(") {\n", entry) + 4, "  __local uint exchange[1024];\n");
  return R"(
#define ITEM (uint)(get_local_size(0) - 1 - get_local_id(0))
#define get_sub_group_id() (ITEM / 16)
#define get_sub_group_local_id() (ITEM % 16)
#define intel_sub_group_shuffle(value, lane) shuffled(exchange, value, lane)
static uint shuffled(__local uint* exchange, uint value, uint lane) {
  exchange[ITEM] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  value = exchange[ITEM / 16 * 16 + lane];
  barrier(CLK_LOCAL_MEM_FENCE);
  return value;
}
)" + source;
}

cl_int give(std::string_view bytes, size_t size, void* value, size_t* written) {
  if (written != nullptr) *written = bytes.size();
  if (value != nullptr) bytes.copy(static_cast<char*>(value), size);
  return value != nullptr && size < bytes.size() ? CL_INVALID_VALUE : CL_SUCCESS;
}

}  // namespace

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value, size_t* written) {
  if (has_subgroups() && name == CL_DEVICE_SUB_GROUP_SIZES_INTEL) {
    constexpr std::array<std::size_t, 3> sizes{8, 16, 32};
    return give({reinterpret_cast<const char*>(sizes.data()), sizeof sizes}, size, value, written);
  }
  if (has_subgroups() && name == CL_DEVICE_EXTENSIONS) {
    std::array<char, 8192> own{};
    REAL(clGetDeviceInfo)(device, name, own.size(), own.data(), nullptr);
    return give(own.data() + std::string(" cl_intel_subgroups cl_intel_required_subgroup_size") + '\0', size, value,
                written);
  }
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
  stand_in::require(count == 1, "a program is one text");
  const std::string source = lengths != nullptr ? std::string(*texts, *lengths) : *texts;
  if (const std::string folder = stand_in::variable("WEFT_STAND_IN_SOURCES"); !folder.empty())
    std::ofstream(folder + '/' + std::to_string(std::hash<std::string>()(source)) + ".cl") << source;
  const std::string completed = with_subgroups(source);
  const char* text = completed.c_str();
  return REAL(clCreateProgramWithSource)(context, 1, &text, nullptr, status);
}
