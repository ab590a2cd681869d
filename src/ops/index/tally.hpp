// Many keys that take few values, on a CPU. Each core takes a tile of the keys, and keeps a table with an entry for
// each value. One pass then gives exact totals, and a second one a counting sort.
#pragma once

#include <weft/array.hpp>

#include "schedule/choice.hpp"
#include "schedule/indexing.hpp"

namespace weft::ops {

/// The caller holds the device's lock.
class Tally {
 public:
  /// `keys` is a computed row-major vector of numbers below `values`.
  Tally(const Array& keys, std::int64_t values);

  Candidate candidate() const;

  /// For each value, the sum of the `terms` whose key it is. They are integers, which any order adds alike.
  Array totals(const Array& terms, DType type) const;

  struct Sorted {
    Array payload;
    /// Where each value's run begins and ends, side by side.
    Array bounds;
  };
  /// The vector `payload` in the order of a stable sort of the keys. If there is none, their positions take its place.
  Sorted sort(const Array& payload, DType index) const;

 private:
  /// In a kernel: a key's place among the entries of all the tables, and its term.
  using Visit = FunctionRef<void(const Value& entry, const Value& term)>;

  /// A row for each tile.
  Array tables_of(const Array& terms, DType type) const;
  void for_each_key(Launch& launch, const Array& terms, Visit visit) const;

  Array keys_;
  runtime::DeviceState& device_;
  std::int64_t values_, pitch_, tiles_;
};

}  // namespace weft::ops
