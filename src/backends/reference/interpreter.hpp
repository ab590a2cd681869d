#pragma once

#include <vector>

#include "runtime/backend.hpp"

namespace weft::backends {

/// Runs a lowered kernel one work item at a time, each up to its next barrier, and checks every access.
class Interpreter : public runtime::Program {
 public:
  explicit Interpreter(const ir::Kernel& kernel);

  /// Throws IndexError for an access outside a memory.
  void run(const runtime::Arguments& arguments) const;

  /// An instruction with all that running it needs at hand.
  struct Step {
    ir::Op op;
    DType type;
    DType operand_type;
    std::array<ir::Id, 3> args;  // 0 where there is none
    ir::Id condition;
    ir::Id jump;  // the instruction after which to go on, if a marker or a test jumps
    std::uint32_t memory;
    std::uint64_t imm;
  };

 private:
  class Group;

  ir::Kernel kernel_;
  std::vector<std::vector<Step>> steps_;  // of each function, and last of the kernel's body
};

}  // namespace weft::backends
