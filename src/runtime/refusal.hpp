// Telling the user why a device would not take a kernel.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ir/ir.hpp"
#include "passes/target.hpp"

namespace weft::runtime {

struct Refusal {
  ir::Kernel lowered;
  std::string source;
  std::string log;
  /// Set if the kernel was compiled, but only for groups of at most this many items.
  std::optional<std::int64_t> max_group;
};

/// Saves the source and throws CompileError. `attempts` counts the forms of the kernel that were refused.
[[noreturn]] void report(const Refusal& refusal, const Target& target, int attempts);

}  // namespace weft::runtime
