#pragma once

#include <string>

#include "backends/opencl/device.hpp"
#include "backends/source/dialect.hpp"

namespace weft::backends::opencl {

extern const source::Dialect dialect;

class Compiler : public runtime::Compiler {
 public:
  Compiler(const DeviceInfo& device, cl_context context);

  std::string identity() const override { return identity_; }
  std::string source(const ir::Kernel& kernel) const override;
  std::string compile(const ir::Kernel& kernel, const std::string& source) const override;

  /// The program of what `compile` gave. Throws CompileError.
  Module load(const ir::Kernel& kernel, const std::string& binary) const;

 private:
  Module build(const ir::Kernel& kernel, Module module, cl_int status) const;
  Module build_source(const ir::Kernel& kernel, const std::string& source) const;

  cl_device_id device_;
  cl_context context_;
  bool is_pocl_;
  std::string options_;
  std::string identity_;
};

}  // namespace weft::backends::opencl
