#pragma once

#include "backends/cpu/entry.hpp"
#include "backends/cpu/plugin.hpp"
#include "backends/cpu/widen.hpp"
#include "runtime/backend.hpp"

namespace weft::backends::cpu {

/// Null if the plug-in or its LLVM is missing, and then `llvm_absence` says why.
const WeftLlvmPlugin* llvm();
const std::string& llvm_absence();

/// Widens kernels for one processor, and has LLVM compile them.
class LlvmCompiler : public runtime::Compiler {
 public:
  explicit LlvmCompiler(Processor processor) : processor_(std::move(processor)), target_(processor_.target(1)) {}

  std::string identity() const override;
  std::string source(const ir::Kernel& kernel) const override;
  std::string compile(const ir::Kernel& kernel, const std::string& source) const override;
  std::string assembly(const ir::Kernel& kernel, const std::string& source) const override;
  runtime::Resources measure(const ir::Kernel& kernel, const std::string& source) const override;

 private:
  std::string run(const ir::Kernel& kernel, const std::string& source, bool assembly) const;

  Processor processor_;
  Target target_;
};

/// What `compile` gave, linked into the process while this lives.
class Linked {
 public:
  /// Throws CompileError.
  explicit Linked(const std::string& binary);
  Linked(const Linked&) = delete;
  Linked& operator=(const Linked&) = delete;
  ~Linked();

  const Entry& entry() const { return *entry_; }

 private:
  std::string symbol_;
  const Entry* entry_;
};

}  // namespace weft::backends::cpu
