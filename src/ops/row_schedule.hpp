// A group that runs along one line of a fusion, with neighbouring items on neighbouring elements.
#pragma once

#include "ops/fused_code.hpp"

namespace weft::ops {

/// The most elements that one item adds up in a row. With this bound, sums are as accurate as pairwise ones.
inline constexpr std::int64_t longest_run = 128;

/// The items that share a line of `length` elements.
std::int64_t row_group(const Target& target, const Fusion& fusion, std::int64_t length);

/// Whether reductions along the last axis of this shape may join the kernel that uses them.
bool rows_may_fuse(const Target& target, const Shape& shape);

/// In a kernel's body: the part of a line from `begin` to `end`.
class RowSweep {
 public:
  using Point = FusedCode::Point;
  using State = FunctionRef<Values(Point&)>;

  RowSweep(const Target& target, const FusedCode& code, const Point& start, std::size_t axis, std::int64_t group,
           const Value& begin, const Value& end);

  /// Computes the fusion's row steps, for all later sweeps to use.
  void fold_row_steps();

  /// Folds `state` over the line, and gives every item the result.
  Values fold(const array::Reducer& reducer, const Values& neutral, State state);

  void for_each(FunctionRef<void(Point&)> body);

 private:
  Point at(const Value& position) const;
  bool worth_keeping(Fusion::StepId step, std::size_t row_step) const;

  const Target& target_;
  const FusedCode& code_;
  Point start_;
  std::size_t axis_;
  std::int64_t group_;
  Value begin_, end_;
  std::vector<std::pair<Fusion::StepId, trace::Memory>> kept_;
};

}  // namespace weft::ops
