// Short rows on a CPU, such as points in space or the scores of ten classes. Each lane takes a row, and each column is
// a vector.
#pragma once

#include <span>

#include "schedule/choice.hpp"
#include "schedule/rows.hpp"

namespace weft::ops {

class ShortRows {
 public:
  using Point = FusedCode::Point;

  /// The width is fixed in the kernel, so only a large array, or a plan, repays it. `reducer` is the kernel's own, if
  /// it folds each row.
  static Candidate candidate(const DeviceState& device, const Fusion& fusion, const array::Reducer* reducer = nullptr);

  ShortRows(Launch& launch, const FusedCode& code);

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
  Extent extent() const;

  // In the body.
  Value first_row() const { return group_id(0, code_.index()) * lanes_; }
  Point on_row(const Value& row, const Value& column) const;
  /// The group's rows of a packed stream fill `width_` vectors. This is the lane's place in one, if there is one.
  std::pair<Point, Value> packed(std::int64_t vector) const;
  void visit_row(FunctionRef<void(std::span<Point>)> body) const;
  void store_packed(std::size_t stream, const Values& columns, ir::StoreHint hint) const;

  Launch& launch_;
  const FusedCode& code_;
  std::size_t last_;
  std::int64_t width_, lanes_;
  FlatAxes outer_;
  NumberSlot rows_;
};

}  // namespace weft::ops
