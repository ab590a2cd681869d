// The work items that share one matrix.
#pragma once

#include "ops/linalg/matrices.hpp"
#include "schedule/subgroup.hpp"

namespace weft::ops {

/// In a kernel: a whole group, whose size is a power of two, or one item on its own. The same code then serves a large
/// matrix with lanes along its rows, and a batch of small ones with a lane for each.
class Team {
 public:
  Team(const Target& target, std::int64_t size, DType index);

  std::int64_t size() const { return size_; }
  /// The item's place in the team.
  const Value& lane() const { return lane_; }
  /// Whether that place is below `count`, which may be any index.
  Value is_among(const Value& count) const;

  /// Deals a range out to the items.
  void share(const Value& begin, const Value& end, FunctionRef<void(const Value&)> body) const;
  /// Runs `body` in one item.
  void once(FunctionRef<void()> body) const;
  /// Makes what each item has written visible to the others.
  void barrier() const;
  /// As `fold_group`, and then they meet.
  Values fold(const Values& state, Combine combine) const;
  /// The same by addition.
  Values sum(const Values& terms) const;

  /// Is given the element of `row` and `column + lane`. On a CPU `column` is the same for all, and a multiple of their
  /// number.
  using Store = FunctionRef<void(const Value& row, const Value& column, const Value& lane, const Value& element,
                                 const Value& present)>;
  /// Reads a block along whichever axis is dense, and hands it over along its rows. On a CPU the team is one vector.
  void read(const Matrix& from, const Value& rows, const Value& columns, Store store) const;
  void copy(const Matrix& from, const Matrix& to, const Value& rows, const Value& columns) const;

 private:
  void read_flat(const Matrix& from, const Value& rows, const Value& columns, Store store) const;
  void read_rows(const Matrix& from, const Value& rows, const Value& columns, Store store) const;
  void read_squares(const Matrix& from, const Value& rows, const Value& columns, Store store) const;

  const Target& target_;
  std::int64_t size_;
  Value lane_;
};

}  // namespace weft::ops
