#pragma once

#include <string>
#include <utility>
#include <weft/error.hpp>

#include "backends/source/dialect.hpp"
#include "runtime/backend.hpp"

namespace weft::backends::source {

/// The source of a lowered kernel, which is called as its Signature says.
std::string emit(const ir::Kernel& kernel, const Dialect& dialect);

/// Stands for a vendor's compiler that is absent, for `reason`.
class SourceOnly : public runtime::Compiler {
 public:
  SourceOnly(const Dialect& dialect, std::string reason) : dialect_(dialect), reason_(std::move(reason)) {}

  std::string identity() const override { return reason_; }
  std::string source(const ir::Kernel& kernel) const override { return emit(kernel, dialect_); }
  std::string compile(const ir::Kernel& /*kernel*/, const std::string& /*source*/) const override {
    throw CompileError(reason_);
  }

 private:
  const Dialect& dialect_;
  std::string reason_;
};

}  // namespace weft::backends::source
