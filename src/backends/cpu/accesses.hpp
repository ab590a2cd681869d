// Where a kernel's memories lie, and which element each lane of an access means. memory.hpp then moves them.
#pragma once

#include <utility>
#include <vector>

#include "backends/cpu/fields.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/cpu/widened.hpp"

namespace weft::backends::cpu {

/// Widens the loads, stores, atomics and prefetches of a kernel's body.
class Accesses {
 public:
  Accesses(const ir::Kernel& kernel, const ir::Divergence& divergence, const Processor& processor,
           WidenedValues& values, Writer& out)
      : kernel_(kernel),
        function_(kernel.main),
        divergence_(divergence),
        lanes_(kernel.group[0]),
        values_(values),
        out_(out),
        memory_(out, processor),
        is_amd_(processor.is_amd()) {}

  /// Comes before all else. Gives the bytes of scratch memory that a thread needs.
  std::int64_t begin();

  /// Lets accesses to the fields of a record be done as one, which needs the body to be one function.
  void merge_records();
  /// Says that the instructions before `id` are in another function.
  void cut_at(ir::Id id) {
    cut_ = id;
    memory_.start_function();
  }

  /// `active` has the lanes that reach the instruction.
  void write(ir::Id id, const Mask& active);

  /// A pointer to each memory.
  const std::vector<Operand>& bases() const { return bases_; }
  bool streams() const { return streams_; }

 private:
  bool may_stream() const;
  bool needs_prefetch(ir::Id id) const;
  void prefetch_ahead(const Address& at);
  void prefetch(const Operand& pointer, Bits level);
  std::pair<ir::Id, std::int64_t> split_constant(ir::Id index) const;
  Operand pointer_to(const Operand& base, const Type& element, ir::Id index);
  Address address(const ir::Inst& inst, std::int64_t lanes);
  void load_record(ir::Id id, const std::vector<ir::Id>& group, Address at, const Mask& mask);

  const ir::Kernel& kernel_;
  const ir::Function& function_;
  const ir::Divergence& divergence_;
  std::int64_t lanes_;
  WidenedValues& values_;
  Writer& out_;
  MemoryWriter memory_;
  bool is_amd_;
  std::vector<Operand> bases_;
  RecordStores records_;
  RecordLoads record_loads_;
  bool streams_ = false;
  ir::Id cut_ = 0;
};

}  // namespace weft::backends::cpu
