// A team of items that runs along one line of a fusion, with neighbouring items on neighbouring elements.
#pragma once

#include "schedule/fused_code.hpp"
#include "schedule/subgroup.hpp"

namespace weft::ops {

/// The most elements that one item adds up in a row. With this bound, sums are as accurate as pairwise ones.
inline constexpr std::int64_t longest_run = 128;

/// Rows longer than this would leave a CPU's second cache between sweeps.
inline constexpr std::int64_t longest_fused_row = 1 << 16;

/// The items that share a line, and how many such teams make a group. Both are powers of two.
struct RowTeam {
  std::int64_t items;
  std::int64_t per_group = 1;
  /// If not 0, the team folds its line a chunk at a time, and then their totals as a team of so many would. That gives
  /// the bits of a reduction that takes a second kernel for the totals.
  std::int64_t items_for_chunks = 0;

  /// For a fold whose bits depend on its order. The team fixes that order, so it goes by the line's length alone.
  static RowTeam for_rounding(const Target& target, std::int64_t length);

  /// For any other, the one that is quickest with `lanes` in a CPU's register.
  static RowTeam for_speed(const Target& target, std::int64_t length, std::int64_t lanes, std::int64_t registers = 4);

  /// Whichever the fusion's row steps need. `rounds` says that the caller has a fold of the first kind too.
  static RowTeam choose(const Target& target, const Fusion& fusion, std::int64_t length, bool rounds = false);
};

/// In a kernel: folds the states of a team's items, and gives each of them the result.
Values fold_team(const Target& target, const RowTeam& team, const array::Reducer& reducer, const Values& state);

/// The grid that gives each of some lines a team.
class RowTeamGrid {
 public:
  RowTeamGrid(Launch& launch, const RowTeam& team, std::int64_t lines, DType index);

  Extent extent(std::int64_t elements) const;

  /// In the body. A team that has no line repeats the last one, so that it joins the shuffles, and must store nothing.
  Value line() const;
  Value has_line() const;

 private:
  bool has_spare_teams() const { return team_.items > 1 && team_.per_group > 1; }
  Value team_number() const;

  RowTeam team_;
  std::int64_t lines_;
  DType index_;
  NumberSlot last_line_{};
};

/// The longest row that a reduction folds whole, and not in chunks.
std::int64_t longest_row(const Target& target);

/// Whether reductions along the last axis of this shape may join the kernel that uses them.
bool rows_may_fuse(const Target& target, const Shape& shape);

/// In a kernel's body: the part of a line from `begin` to `end`.
class RowSweep {
 public:
  using Point = FusedCode::Point;
  using State = FunctionRef<Values(Point&)>;

  RowSweep(const Target& target, const FusedCode& code, const Point& start, std::size_t axis, const RowTeam& team,
           const Value& begin, const Value& end);

  /// Has the sweep prefetch a stream that it or a later one writes.
  void will_write(std::size_t stream) { outputs_.push_back(stream); }

  /// Has the points read a step from `memory`, where an earlier sweep has left the line's values from `offset` on.
  void recall(Fusion::StepId step, const trace::Memory& memory, const Value& offset) {
    recalled_.push_back({step, memory, offset});
  }

  /// Folds `state` over the line, and gives every item the result. Each item takes its own elements with `step`.
  Values fold(const Values& neutral, State state, Combine step, const array::Reducer& reducer);
  /// The same for a state that has no positions.
  Values fold(const Values& neutral, State state, Combine combine);

  /// The line's first point.
  Point start() const { return start_; }

  /// The item's place in its team.
  Value member() const;

  void for_each(FunctionRef<void(Point&)> body);

 private:
  struct Recalled {
    Fusion::StepId step;
    trace::Memory memory;
    Value offset;
  };

  Point at(const Value& position) const;
  void for_each(const Value& begin, const Value& end, FunctionRef<void(Point&)> body);
  Values fold(const Values& neutral, State state, Combine step, Combine combine,
              FunctionRef<Values(const Values&)> fold_items);

  const Target& target_;
  const FusedCode& code_;
  Point start_;
  std::size_t axis_;
  RowTeam team_;
  Value begin_, end_;
  std::vector<std::size_t> outputs_;
  std::vector<Recalled> recalled_;
};

}  // namespace weft::ops
