// From a traced kernel to one that a device can run.
#pragma once

#include <string>

#include "base/function_ref.hpp"
#include "passes/passes.hpp"
#include "runtime/device.hpp"

namespace weft::runtime {

/// The form of a kernel that a target's compiler accepted.
struct Compiled {
  passes::Lowered lowered;
  std::string source;
  std::shared_ptr<const Program> program = nullptr;
};

/// Gives the program for a lowered kernel and its source, or null where there is no compiler to ask.
/// Throws CompileError, with the log, to refuse it.
using Build = FunctionRef<std::shared_ptr<const Program>(const ir::Kernel& lowered, const std::string& source)>;

/// Lowers and builds the kernel, for a target that need not be present. What is refused is tried again with fewer
/// registers, or in a smaller group if the geometry allows that. The last CompileError says all that is known.
Compiled compile_for(const Target& target, const Compiler& compiler, Build build, const ir::Kernel& kernel,
                     const passes::Geometry& geometry);

/// The same with the program from memory, from the disk cache or from the device's compiler.
/// The caller holds no lock, or is away from it.
Compiled compile_for(DeviceState& device, const ir::Kernel& kernel, const passes::Geometry& geometry);

/// Traces and compiles the kernel, and keeps what a launch needs of it under `key`. The caller holds the device's lock,
/// and is away from it meanwhile. The result lasts until it is next away.
const Executable& compile(DeviceState& device, const Hash& key, FunctionRef<ir::Kernel()> trace,
                          const passes::Geometry& geometry);

}  // namespace weft::runtime
