#pragma once

#include <memory>
#include <string>

#include "backends/opencl/api.hpp"
#include "runtime/backend.hpp"

namespace weft::backends::opencl {

/// What a driver says of one device.
struct DeviceInfo {
  DeviceInfo(cl_platform_id its_platform, cl_device_id its_id);

  template <class T>
  T get(cl_device_info key) const {
    T value{};
    check(cl().GetDeviceInfo(id, key, sizeof value, &value, nullptr), "clGetDeviceInfo");
    return value;
  }
  std::string text(cl_device_info key) const { return text_info(cl().GetDeviceInfo, id, key); }
  bool has(std::string_view extension) const;

  Target target() const;

  cl_platform_id platform;
  cl_device_id id;
  std::string name;
  std::string platform_name;
  std::string extensions;
  bool runs_on_cpu;
};

std::unique_ptr<runtime::Driver> open_driver(const DeviceInfo& device);

}  // namespace weft::backends::opencl
