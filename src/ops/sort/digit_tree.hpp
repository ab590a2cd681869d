// The counts of a radix sort's digits, kept so that a pass needs no running total between its two kernels.
//
// Each tile has a node with its own counts, and every 16 nodes have a parent with their sums. The kernel that counts
// adds to a tile's ancestors. The one that moves adds up their earlier siblings. No group waits for another.
#pragma once

#include "ops/sort/sort.hpp"

namespace weft::ops {

class DigitTree {
 public:
  static constexpr std::int64_t digits = 256;

  /// For rows of so many tiles. The job's indices are i32.
  DigitTree(const SortJob& job, std::int64_t tiles, std::int64_t passes);

  /// One pass's tree as a kernel is given it. Axis 0 of the grid counts the tiles, and axis 1 the rows.
  class Slots {
   public:
    Slots(Launch& launch, const DigitTree& tree, std::int64_t pass);

    // In the body.
    void add(const Value& digit, const Value& count) const;
    struct Counts {
      Value in_tile, in_earlier_tiles, in_row;
    };
    Counts of(const Value& digit) const;

   private:
    struct Level {
      BufferSlot counts;
      NumberSlot start, nodes;  // those of one row

      Value place(const Value& node, const Value& digit) const {
        return *start + (group_id(1) * *nodes + node) * digits + digit;
      }
    };
    std::vector<Level> levels_;
  };

 private:
  std::int64_t rows_;
  Shape nodes_;  // of each level, the tiles' first
  Array leaves_;
  Array sums_;  // [passes, counts], where there is more than one level
};

}  // namespace weft::ops
