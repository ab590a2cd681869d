// Groups of a CPU's kernel that go through phases together.
#pragma once

#include "schedule/indexing.hpp"

namespace weft::transforms::fused {

/// In a kernel: one member of a team. Each phase has a part for each member, and all its parts are done before any of
/// the next. Nothing promises that groups run at the same time, so a member that has waited for a while claims the
/// parts that nobody has begun. It thus waits only for work that is under way.
class PhaseBarrier {
 public:
  /// How many i64, at first 0, a team of this size needs.
  static std::int64_t counters(std::int64_t size) { return (size + 1) * counter_pitch; }

  /// `memory` has the counters of one team after another.
  PhaseBarrier(const trace::Memory& memory, const Value& team, const Value& size, const Value& member);

  /// Returns when each part of the next phase has been done, here or by another member.
  void share(FunctionRef<void(const Value& part)> work);

 private:
  static constexpr std::int64_t counter_pitch = 16;  // which keeps them in different lines

  trace::Memory memory_;
  Value first_, size_, member_;
  Value phase_, done_, patience_;
};

}  // namespace weft::transforms::fused
