// A packet's loads, stores and atomics, each in the cheapest form that its addresses and the processor allow.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/llvm_text.hpp"
#include "backends/cpu/processor.hpp"
#include "ir/ir.hpp"

namespace weft::backends::cpu {

/// The lanes that take part. None is all of them, and a scalar is all or none.
using Mask = std::optional<Operand>;

/// The lanes of the mask, which is none or a vector, in which the condition holds.
Mask narrowed(Writer& out, const Mask& mask, const Operand& condition);

/// Where each lane's element is.
struct Address {
  DType type;
  std::int64_t lanes;
  /// With a stride, the first lane's element and the step in elements from lane to lane.
  Operand pointer;
  std::optional<std::int64_t> stride;
  /// Without, each lane's index from `pointer`.
  Operand indices = {};
  bool is_volatile = false;
  /// A constant that is added to each of `indices`, such as the place of a field in its record.
  std::int64_t field = 0;
};

class MemoryWriter {
 public:
  MemoryWriter(Writer& out, const Processor& processor) : out_(out), processor_(processor) {}

  /// A lane that takes no part gets 0.
  Operand load(const Address& at, const Mask& mask);
  /// Loads two or four neighbouring elements from each lane's index, and gives a vector of each.
  std::vector<Operand> load_fields(const Address& at, std::int64_t count, const Mask& mask);
  void store(const Address& at, const Operand& value, const Mask& mask, ir::StoreHint hint);
  /// Stores each value one element after the one before. A short stride is as long as they are, which leaves no gaps.
  void store_fields(const Address& at, std::span<const Operand> values, const Mask& mask, ir::StoreHint hint);
  Operand atomic(const Address& at, ir::Atomic operation, const Operand& value, const Operand& expected,
                 const Mask& mask);

  /// Says that what follows is in another function.
  void start_function() { dummy_.reset(); }

 private:
  Operand lanes_of(const Mask& mask, std::int64_t lanes);
  Operand origin(const Address& at);
  Operand pointers(const Address& at);
  /// The same as scalars, but the lanes outside the mask point to a dummy on the stack.
  std::vector<Operand> diverted(const Address& at, const Mask& mask);
  void scatter_fields(const Address& at, std::span<const Operand> values, const Mask& mask);
  Operand spill(const Operand& vector);
  Operand spilled_lane(const Type& type, const Operand& spilled, const Operand& lane);
  Address reversed(const Address& at);
  Operand reverse(const Operand& vector);
  Operand spread(const Address& at, const Operand& vector);
  Operand load_with_gaps(const Address& at);
  void store_each(const Address& at, const Operand& value);
  Operand masked_load(const Address& at, const Operand& mask);
  void masked_store(const Address& at, const Operand& value, const Operand& mask);
  /// Runs `each` for the lanes in the mask with their element's pointer, and collects what it gives, if `gives`.
  Operand lane_by_lane(const Address& at, const Mask& mask, bool gives,
                       FunctionRef<Operand(const Operand& pointer, const Operand& lane)> each);

  Writer& out_;
  const Processor& processor_;
  std::optional<Operand> dummy_;
};

}  // namespace weft::backends::cpu
