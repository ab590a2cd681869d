#include "backends/opencl/api.hpp"

#include "backends/vendor_library.hpp"
#include "base/text.hpp"

namespace weft::backends::opencl {

const Api& cl() {
  static const Api once = [] {
    const VendorLibrary library(
        "the OpenCL loader", "WEFT_OPENCL_LIBRARY",
        {"libOpenCL.so.1", "libOpenCL.so", "/System/Library/Frameworks/OpenCL.framework/OpenCL"});
    Api api{};
#define WEFT_BIND(name) library.bind(api.name, "cl" #name);
    WEFT_OPENCL_FUNCTIONS(WEFT_BIND)
#undef WEFT_BIND
    return api;
  }();
  return once;
}

bool is_out_of_memory(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
}

std::string describe(cl_int status) {
  switch (status) {
#define WEFT_CASE(name) \
  case name:            \
    return #name;
    WEFT_CASE(CL_DEVICE_NOT_AVAILABLE)
    WEFT_CASE(CL_COMPILER_NOT_AVAILABLE)
    WEFT_CASE(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    WEFT_CASE(CL_OUT_OF_RESOURCES)
    WEFT_CASE(CL_OUT_OF_HOST_MEMORY)
    WEFT_CASE(CL_BUILD_PROGRAM_FAILURE)
    WEFT_CASE(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    WEFT_CASE(CL_INVALID_VALUE)
    WEFT_CASE(CL_INVALID_COMMAND_QUEUE)
    WEFT_CASE(CL_INVALID_MEM_OBJECT)
    WEFT_CASE(CL_INVALID_BINARY)
    WEFT_CASE(CL_INVALID_BUILD_OPTIONS)
    WEFT_CASE(CL_INVALID_ARG_SIZE)
    WEFT_CASE(CL_INVALID_WORK_GROUP_SIZE)
    WEFT_CASE(CL_INVALID_WORK_ITEM_SIZE)
    WEFT_CASE(CL_INVALID_GLOBAL_WORK_SIZE)
#undef WEFT_CASE
    default:
      return cat("error ", status);
  }
}

void check(cl_int status, std::string_view call) {
  if (status == CL_SUCCESS) return;
  if (is_out_of_memory(status)) fail<OutOfMemory>("OpenCL ran out of memory in ", call, ": ", describe(status));
  fail<DeviceError>("OpenCL failed in ", call, ": ", describe(status));
}

}  // namespace weft::backends::opencl
