// Which values differ between work items that run together, and how.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/ir.hpp"

namespace weft::ir {

class Divergence {
 public:
  /// The items that are compared: a whole group, or the neighbours along axis 0 that fill a vector's lanes.
  enum class Across : std::uint8_t { group, lanes };

  /// A function's arguments count as different in every item.
  Divergence(const Kernel& kernel, const Function& function, Across across);

  /// The difference between the values of neighbouring lanes, if it is a known constant: 0 for a uniform value and 1
  /// for a consecutive one. It assumes that integers do not wrap between lanes, and so serves for addresses alone.
  std::optional<std::int64_t> stride(Id id) const;
  bool uniform(Id id) const { return strides_[id] == 0; }

  /// Whether items may part at this if_ or loop.
  bool diverges(Id block) const { return diverges_[block]; }

  /// Whether the instruction lies inside such a block.
  bool under_divergence(Id id) const;

  /// Whether some items that can still read the variable may skip this write to it.
  bool partial_write(Id write) const;

  /// Whether every item holds the same in this private memory.
  bool uniform_memory(std::uint32_t memory) const { return !varying_memory_[memory]; }

  const Structure& structure() const { return structure_; }

 private:
  bool update(Id id);
  std::int64_t compute(Id id) const;
  std::int64_t arithmetic_stride(const Inst& inst) const;
  bool uniform_operands(const Inst& inst) const;

  const Kernel& kernel_;
  const Function& function_;
  Across across_;
  Structure structure_;
  std::vector<std::int64_t> strides_;
  std::vector<Id> last_read_;  // of each variable
  std::vector<bool> diverges_;
  std::vector<bool> varying_memory_;
};

}  // namespace weft::ir
