// Where the groups of a running total in one pass tell each other their totals.
#pragma once

#include <weft/creation.hpp>

#include "schedule/indexing.hpp"

namespace weft::ops {

/// Word 0 counts the tickets. Each half of a total has a word with a flag above it, so that a
/// reader needs no fence.
class Board {
 public:
  /// The words for so many totals.
  static Array blank(runtime::DeviceState& device, std::int64_t nodes, DType type) {
    return zeros({1 + nodes * itemsize(type) / 4}, u64, detail::Access::device(device)).eval();
  }

  // The rest is for the kernel's body.
  Board(const trace::Memory& words, DType type) : words_(words), type_(type), halves_(itemsize(type) / 4) {}

  Value take_ticket() const { return words_.atomic(ir::Atomic::add, 0, 1); }

  void publish(const Value& node, const Value& total) const {
    const Value bits = total.reinterpret(unsigned_type(itemsize(type_))).astype(u64);
    for (int k = 0; k < halves_; ++k)
      words_.atomic(ir::Atomic::exchange, 1 + node * halves_ + k, (bits >> (32 * k) & 0xFFFFFFFF) | flag);
  }

  Value await(const Value& node) const {
    Value bits = trace::constant(0, u64);
    for (int k = 0; k < halves_; ++k) {
      Value word = trace::constant(0, u64);
      while_([&] { return word < flag; }, [&] { word = words_.atomic(ir::Atomic::add, 1 + node * halves_ + k, 0); });
      bits |= (word - flag) << (32 * k);
    }
    return bits.astype(unsigned_type(itemsize(type_))).reinterpret(type_);
  }

 private:
  static constexpr std::int64_t flag = std::int64_t{1} << 32;

  trace::Memory words_;
  DType type_;
  int halves_;
};

}  // namespace weft::ops
