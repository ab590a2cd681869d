// How a GPU's group sorts a tile of elements in its local memory: stably, by digits of 4 bits.
#pragma once

#include "ops/sort/sort.hpp"

namespace weft::ops {

struct TileShape {
  std::int64_t items;
  /// The consecutive elements that each item ranks: an odd number, so that the items' runs start in different banks.
  std::int64_t run;

  /// The smallest that holds `least` elements and keeps the device's cores from being crowded; else the largest.
  static TileShape choose(const SortJob& job, std::int64_t least);

  std::int64_t size() const { return items * run; }
};

/// In a kernel's body. All items of the group make each call.
class TileSort {
 public:
  /// Loads `count` elements, at most the tile's size. Positions and counts are i32.
  TileSort(const TileShape& shape, DType type, const Value& count,
           FunctionRef<Value(const Value& position, const Value& present)> load);

  /// Sorts by the bits [begin, end) of the elements' keys. `begin` is a multiple of 4, and `end` is rounded up to one.
  void by_key(const Value& begin, const Value& end) const;
  /// Sorts by the lowest `bits` of a number that belongs to each position.
  void by_number(const Value& bits, FunctionRef<Value(const Value& position)> number) const;

  /// Neighbouring items get neighbouring ranks.
  void for_each(FunctionRef<void(const Value& rank, const Value& position, const Value& element)> body) const;

 private:
  using Digit = FunctionRef<Value(const Value& position, const Value& bit)>;
  void by_digits(const Value& begin, const Value& end, Digit digit) const;
  void add_up_counters() const;

  TileShape shape_;
  Value count_;
  trace::Memory elements_, order_, counters_;
};

}  // namespace weft::ops
