#pragma once

#include <vector>

#include "backends/cpu/llvm_text.hpp"
#include "ir/divergence.hpp"

namespace weft::backends::cpu {

/// What stands for an instruction in a packet's code.
struct Widened {
  Operand value;                // a scalar if it is uniform; for a variable, its stack slot
  Operand first;                // the first lane's, if it has a stride
  std::vector<Bits> known;      // each lane's, or the one, if it depends on nothing but the lane
  std::int64_t mask_lanes = 0;  // of a mask that comparisons have made: the lanes in each of its mask registers
};

/// Those of one function's instructions, as far as they are written.
class WidenedValues {
 public:
  WidenedValues(const ir::Function& function, const ir::Divergence& divergence)
      : divergence_(divergence), values_(function.size()) {}

  Widened& operator[](ir::Id id) { return values_[id]; }

  /// The first lane of a value that is uniform or has a stride.
  const Operand& first(ir::Id id) const { return divergence_.uniform(id) ? values_[id].value : values_[id].first; }

 private:
  const ir::Divergence& divergence_;
  std::vector<Widened> values_;
};

}  // namespace weft::backends::cpu
