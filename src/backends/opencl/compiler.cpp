#include "backends/opencl/compiler.hpp"

#include "backends/source/emit.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "runtime/disk_cache.hpp"

namespace weft::backends::opencl {

constexpr source::Dialect dialect{
    .prelude = "#pragma OPENCL FP_CONTRACT OFF\n",
    .f64_prelude = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
    .atomic_64_prelude =
        "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n"
        "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable\n",
    .half_prelude =
        "static f32 unpack_half(u16 bits) { return vload_half(0, (const half*)&bits); }\n"
        "static u16 pack_half(f32 x) { u16 bits; vstore_half_rte(x, 0, (half*)&bits); return bits; }\n",
    .shuffle_prelude = "#pragma OPENCL EXTENSION cl_intel_subgroups : enable\n",
    .integers = {"char", "short", "int", "long", "uchar", "ushort", "uint", "ulong"},
    .u64_suffix = "ul",
    .kernel = "__kernel __attribute__((reqd_work_group_size($1, $2, $3))) void $0",
    .function = "static ",
    .no_inline = "__attribute__((noinline)) ",
    .buffer_parameter = "$0",
    .numbers_parameter = "const Numbers numbers",
    .numbers_pointer = "__constant Numbers* numbers",
    .most_number_bytes = 512,  // half of the least that a device must allow for all parameters
    .pointer_spaces = {"__global ", "__local ", "__private "},
    .local_array = "__local ",
    .float_from_bits = {"as_float($0)", "as_double($0)"},
    .bits_from_float = {"as_uint($0)", "as_ulong($0)"},
    .unpack_half = "unpack_half($0)",
    .pack_half = "pack_half($0)",
    .local_id = "(u32)get_local_id($0)",
    .group_id = "(u32)get_group_id($0)",
    .mul_high = "mul_hi($0, $1)",
    .clz = {"clz($0)", "clz($0)"},
    .popcount = {"popcount($0)", "popcount($0)"},
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    .shuffle = "intel_sub_group_shuffle($0, get_sub_group_local_id() / $2u * $2u + (u32)$1)",
    // OpenCL does not say which items make a subgroup, so they take their positions from it.
    .shuffling_kernel =
        "__kernel __attribute__((reqd_work_group_size($1, $2, $3))) __attribute__((intel_reqd_sub_group_size(16))) "
        "void $0",
    .shuffling_item = "(get_sub_group_id() * 16u + get_sub_group_local_id())",
    .atomics = {{{"atomic_add($0, $1)", "atom_add($0, $1)"},
                 {"atomic_min($0, $1)", "atom_min($0, $1)"},
                 {"atomic_max($0, $1)", "atom_max($0, $1)"},
                 {"atomic_xchg($0, $1)", "atom_xchg($0, $1)"},
                 {"atomic_cmpxchg($0, $2, $1)", "atom_cmpxchg($0, $2, $1)"}}},
};

Compiler::Compiler(const DeviceInfo& device, cl_context context)
    : device_(device.id),
      context_(context),
      is_pocl_(device.platform_name == "Portable Computing Language"),
      options_("-cl-std=CL1.2 -w") {
  if ((device.get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
    options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }
  identity_ =
      cat("opencl\n", text_info(cl().GetPlatformInfo, device.platform, cl_platform_info{CL_PLATFORM_VERSION}), '\n',
          device.name, '\n', device.text(CL_DEVICE_VERSION), '\n', device.text(CL_DRIVER_VERSION), '\n', options_);
}

std::string Compiler::source(const ir::Kernel& kernel) const { return source::emit(kernel, dialect); }

Module Compiler::build(const ir::Kernel& kernel, Module module, cl_int status) const {
  const bool created = status == CL_SUCCESS;
  if (created) status = cl().BuildProgram(module.get(), 1, &device_, options_.c_str(), nullptr, nullptr);
  if (status == CL_SUCCESS) return module;
  fail<CompileError>(
      "the OpenCL driver refused kernel ", quote(kernel.name), ": ", describe(status), '\n',
      created ? text_info(cl().GetProgramBuildInfo, module.get(), device_, cl_program_build_info{CL_PROGRAM_BUILD_LOG})
              : "");
}

Module Compiler::build_source(const ir::Kernel& kernel, const std::string& source) const {
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  Module module(cl().CreateProgramWithSource(context_, 1, &text, nullptr, &status));
  return build(kernel, std::move(module), status);
}

std::string Compiler::compile(const ir::Kernel& kernel, const std::string& source) const {
  // PoCL makes a binary by packing a folder of its own cache, and aborts on it if another process wrote there
  // meanwhile. In that cache it finds a source in some 25 ms.
  if (is_pocl_) return source;
  const Module module = build_source(kernel, source);
  std::size_t size = 0;
  check(cl().GetProgramInfo(module.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr), "clGetProgramInfo");
  std::string binary(size, '\0');
  char* start = binary.data();
  check(cl().GetProgramInfo(module.get(), CL_PROGRAM_BINARIES, sizeof start, static_cast<void*>(&start), nullptr),
        "clGetProgramInfo");
  return binary;
}

Module Compiler::load(const ir::Kernel& kernel, const std::string& binary) const {
  if (binary.starts_with(dialect.prelude)) {
    // PoCL removes a file of its cache before it writes it again (pocl_write_file, in 3.1). If several processes bring
    // it the same new source at once, one of them can find the file gone, and fail or abort.
    const os::FirstGoesAlone turn(runtime::DiskCache::instance().lock_file(hash_text(binary)), std::chrono::minutes(1));
    return build_source(kernel, binary);
  }
  const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
  const std::size_t size = binary.size();
  cl_int status = CL_SUCCESS;
  Module module(cl().CreateProgramWithBinary(context_, 1, &device_, &size, &start, nullptr, &status));
  return build(kernel, std::move(module), status);
}

}  // namespace weft::backends::opencl
