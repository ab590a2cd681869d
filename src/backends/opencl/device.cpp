// Finding OpenCL's devices, and what each can do.
#include "backends/opencl/device.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "backends/backends.hpp"
#include "backends/opencl/compiler.hpp"
#include "base/settings.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace weft::backends {
namespace opencl {
namespace {

/// A driver for the CPU may claim fma and then call a library for it.
bool host_has_fma() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("fma");
#else
  return true;
#endif
}

bool is_usable(const DeviceInfo& device) {
  const std::string version = device.text(CL_DEVICE_VERSION);
  return !version.starts_with("OpenCL 1.0") && !version.starts_with("OpenCL 1.1") &&
         device.get<cl_bool>(CL_DEVICE_AVAILABLE) != 0 && device.get<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE) != 0 &&
         device.get<cl_bool>(CL_DEVICE_ENDIAN_LITTLE) != 0;
}

/// Intel's extensions alone let a kernel fix the width of its subgroups, which Weft's shuffles depend on.
bool has_subgroups_of(const DeviceInfo& device, std::size_t width) {
  constexpr cl_device_info sub_group_sizes = 0x4108;
  std::array<std::size_t, 16> sizes{};
  return device.has("cl_intel_subgroups") && device.has("cl_intel_required_subgroup_size") &&
         cl().GetDeviceInfo(device.id, sub_group_sizes, sizeof sizes, sizes.data(), nullptr) == CL_SUCCESS &&
         std::ranges::count(sizes, width) > 0;
}

std::int64_t preference(const DeviceInfo& device) {
  if (device.runs_on_cpu || (device.get<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) == 0) return 0;
  return device.get<cl_bool>(CL_DEVICE_HOST_UNIFIED_MEMORY) != 0 ? runtime::FoundDevice::portable_integrated
                                                                 : runtime::FoundDevice::portable_discrete;
}

class OpenClBackend : public runtime::Backend {
 public:
  std::vector<runtime::FoundDevice> find_devices() override {
    cl_uint count = 0;
    if (cl().GetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) {
      fail<DeviceError>("no OpenCL driver is installed");
    }
    std::vector<cl_platform_id> platforms(count);
    check(cl().GetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");
    std::string reason = "no OpenCL driver has a device with OpenCL 1.2 and a compiler";
    for (cl_platform_id platform : platforms) {
      try {
        add_devices(platform);
      } catch (const Error& error) {  // one broken driver must not hide the others
        reason = error.what();
      }
    }
    if (devices_.empty()) fail<DeviceError>(reason);

    // The loader's order is that of a folder's listing. This one is the same on every run, with the ablest first.
    std::ranges::stable_sort(devices_, {}, [](const Entry& each) {
      return std::tuple(-each.preference, !each.info.has("cl_khr_fp64"), each.info.platform_name);
    });
    std::vector<runtime::FoundDevice> found;
    found.reserve(devices_.size());
    for (const Entry& each : devices_) found.push_back({each.preference});
    return found;
  }

  std::unique_ptr<runtime::Driver> open(std::size_t index) override { return open_driver(devices_[index].info); }

 private:
  struct Entry {
    DeviceInfo info;
    std::int64_t preference;
  };

  void add_devices(cl_platform_id platform) {
    cl_uint count = 0;
    const cl_int status = cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
    if (status == CL_DEVICE_NOT_FOUND || (status == CL_SUCCESS && count == 0)) return;
    check(status, "clGetDeviceIDs");
    std::vector<cl_device_id> ids(count);
    check(cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr), "clGetDeviceIDs");
    for (cl_device_id id : ids) {
      const DeviceInfo info(platform, id);
      if (is_usable(info)) devices_.push_back({info, preference(info)});
    }
  }

  std::vector<Entry> devices_;
};

}  // namespace

DeviceInfo::DeviceInfo(cl_platform_id its_platform, cl_device_id its_id)
    : platform(its_platform),
      id(its_id),
      name(text(CL_DEVICE_NAME)),
      platform_name(text_info(cl().GetPlatformInfo, platform, cl_platform_info{CL_PLATFORM_NAME})),
      extensions(" " + text(CL_DEVICE_EXTENSIONS) + " "),
      runs_on_cpu((get<cl_device_type>(CL_DEVICE_TYPE) & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU)) ==
                  CL_DEVICE_TYPE_CPU) {
  // A simulator claims to be every type of device, and gets a GPU's code.
  // But layers over a software renderer also call themselves GPUs.
  for (const char* renderer : {"llvmpipe", "SwiftShader", "Basic Render Driver"}) {
    runs_on_cpu = runs_on_cpu || name.find(renderer) != std::string::npos;
  }
}

bool DeviceInfo::has(std::string_view extension) const {
  return extensions.find(cat(' ', extension, ' ')) != std::string::npos;
}

Target DeviceInfo::target() const {
  std::vector<std::size_t> extents(std::max(get<cl_uint>(CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS), 3U));
  check(cl().GetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, extents.size() * sizeof extents[0], extents.data(),
                           nullptr),
        "clGetDeviceInfo");
  const std::size_t group =
      std::min({get<std::size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE), extents[0], extents[1], std::size_t{1024}});
  const std::size_t parameter_bytes = std::max<std::size_t>(get<std::size_t>(CL_DEVICE_MAX_PARAMETER_SIZE), 1024);

  Target out;
  out.f64 = has("cl_khr_fp64");
  out.i64 = text(CL_DEVICE_PROFILE) == "FULL_PROFILE" || has("cles_khr_int64");
  out.half_conversion = !runs_on_cpu;
  out.rsqrt = !runs_on_cpu;
  out.loops_over_items = runs_on_cpu;
  constexpr std::int64_t width = 16;  // which the dialect asks for
  out.shuffles = !runs_on_cpu && is_enabled(Feature::opencl_subgroups) && has_subgroups_of(*this, width);
  if (out.shuffles) out.max_subgroup = width;
  out.has_watchdog = true;  // OpenCL has no way to ask
  out.flushes_subnormals = (get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_DENORM) == 0;
  out.fast_fma =
      (get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_FMA) != 0 && (!runs_on_cpu || host_has_fma());
  out.atomics_64 = has("cl_khr_int64_base_atomics") && has("cl_khr_int64_extended_atomics");
  out.max_group = static_cast<std::int64_t>(std::bit_floor(group));
  out.max_buffers =
      static_cast<std::int64_t>(std::min<std::size_t>((parameter_bytes - dialect.most_number_bytes) / 8, 128));
  out.local_bytes = static_cast<std::int64_t>(get<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE));
  out.number_bytes = 32 << 10;
  out.cores = get<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS);
  // PoCL keeps a whole group's private memory on one thread's stack, and crashes if it does not fit.
  if (runs_on_cpu) out.private_bytes = os::thread_stack_bytes() / 4;
  return out;
}

}  // namespace opencl

std::unique_ptr<runtime::Backend> create_opencl() { return std::make_unique<opencl::OpenClBackend>(); }

}  // namespace weft::backends
