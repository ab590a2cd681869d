// Short rows on a CPU, such as points in space or the scores of ten classes. Each lane takes a row, and each column is
// a vector. A row may also be all the elements of a small matrix.
#pragma once

#include <span>

#include "schedule/choice.hpp"
#include "schedule/rows.hpp"

namespace weft::ops {

class ShortRows {
 public:
  using Point = FusedCode::Point;

  /// The width is fixed in the kernel, so only a large array, or a plan, repays it. A kernel that `folds` has one
  /// result for each row.
  static Candidate candidate(const DeviceState& device, const Fusion& fusion, bool folds = false);
  /// For running totals along the rows, whose other schedule takes one element at a time.
  static Candidate scan_candidate(const Target& target, const Fusion& fusion);
  /// For elementwise work on rows of two axes, whose other schedules would gather.
  static Candidate matrices_candidate(const Target& target, const Fusion& fusion);

  /// A row is the last `row_rank` axes: 1 or 2.
  ShortRows(Launch& launch, const FusedCode& code, std::size_t row_rank = 1);

  /// Launches the kernel in which `body` is given each row's points, with the fusion's row steps computed.
  void for_each(FunctionRef<void(std::span<Point>)> body);

  /// The same for a kernel that stores a value at each point of a stream, and some of the fusion's steps in others.
  /// `value` is given a row's points in order.
  void fill(std::size_t output, ir::StoreHint hint, FunctionRef<Value(Point&)> value,
            std::span<const Fusion::Output> others = {});

  /// In the body: folds a row's states, with the bits that a RowTeam would give. `step` takes in a later state.
  Values fold(std::span<Point> columns, const Values& neutral, RowSweep::State state, Combine step,
              const array::Reducer& reducer) const;

 private:
  /// How many elements each row has in the stream, if there are several and all follow without gaps. Otherwise 0.
  std::int64_t packed_width(std::size_t stream) const;
  /// Where a column lies among those.
  std::int64_t field_of(std::size_t stream, std::int64_t column) const;
  Extent extent() const;

  // In the body.
  Value first_row() const { return group_id(0, code_.index()) * lanes_; }
  Point on_row(const Value& row, std::int64_t column) const;
  /// The group's rows of a packed stream fill some vectors. This is the lane's place in one, if there is one.
  std::pair<Point, Value> packed(std::size_t stream, std::int64_t vector) const;
  void visit_row(FunctionRef<void(std::span<Point>)> body) const;
  void store_packed(std::size_t stream, const Values& columns, ir::StoreHint hint) const;

  Launch& launch_;
  const FusedCode& code_;
  std::size_t last_, down_;  // the second counts the rows
  std::int64_t width_, lanes_;
  FlatAxes outer_;
  NumberSlot rows_;
};

}  // namespace weft::ops
