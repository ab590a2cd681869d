// In a CPU's kernel: sorted runs of integer keys, one for each lane, and where to cut them so that they merge in parts.
#pragma once

#include "schedule/subgroup.hpp"

namespace weft::ops {

/// What is left of a sorted run.
struct Run {
  Value next, end;
};

class SortedRuns {
 public:
  /// Where `present` is false it may give anything.
  using Load = FunctionRef<Value(const Value& i, const Value& present)>;

  SortedRuns(const Target& target, std::int64_t lanes, DType key, Load load, const Run& own)
      : target_(target), lanes_(lanes), key_(key), load_(load), own_(own) {}

  /// Passes over the `count` least keys of all the runs.
  void skip(Value count);

  /// Each lane's part of some of the least keys, and how many those are in all.
  struct Chunk {
    Run own;
    Value size;
  };

  /// No part has more than `most` keys. One has so many, unless they are all that are left.
  Chunk take(std::int64_t most);

 private:
  /// The place after the last key of a run that is at most `limit`.
  Value end_of(const Run& run, const Value& limit) const;

  const Target& target_;
  std::int64_t lanes_;
  DType key_;
  Load load_;
  Run own_;
};

}  // namespace weft::ops
