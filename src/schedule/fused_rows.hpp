// The kernel of a fusion that takes in reductions along its rows. It sweeps each row several times, and each sweep
// folds all the reductions that wait only for earlier ones.
//
// Within one short row, each sweep would wait for the totals of the last, and for the divisions and roots that follow
// them. So a CPU's team takes a block of rows, and makes one sweep of them all before the next. In between, each of its
// items does the work on the totals of one row.
#pragma once

#include "schedule/rows.hpp"

namespace weft::ops {

class FusedRows {
 public:
  using Point = FusedCode::Point;
  /// It is given a row whose points know the reductions. A team that does not own its row must store nothing.
  using Finish = FunctionRef<void(RowSweep& row, const Value& is_own)>;

  FusedRows(Launch& launch, const FusedCode& code, const RowTeam& team);

  /// Launches the kernel. Every sweep prefetches the streams that `finish` writes, so that memory is always busy.
  void run(Finish finish, std::span<const std::size_t> written = {}) const;

 private:
  class Body;

  Launch& launch_;
  const FusedCode& code_;
  RowTeam team_;
  FlatAxes outer_;
  std::int64_t block_rows_;  // or 0 for a team that takes no blocks
  RowTeamGrid grid_;
  NumberSlot width_, block_{}, rows_{};
};

}  // namespace weft::ops
