// Toledo, "Locality of reference in LU decomposition with partial pivoting" (1997).
#include <limits>
#include <weft/creation.hpp>

#include "ops/linalg/by_library.hpp"
#include "ops/linalg/team_launch.hpp"
#include "ops/matmul/gemm.hpp"

namespace weft::ops {
namespace {

constexpr std::int64_t panel_width = 16;

/// What pivots are chosen by. A NaN wins, so that it spreads and is not taken for a singularity.
Value weight(const Value& x) {
  const Value size = rough_size(x);
  return where(isnan(size), std::numeric_limits<double>::infinity(), size);
}

/// Of two pairs of a weight and a row, the heavier or else the first.
Values better(const Values& a, const Values& b) {
  const Value second = b[0] > a[0] || (b[0] == a[0] && b[1] < a[1]);
  return {where(second, b[0], a[0]), where(second, b[1], a[1])};
}

void swap_elements(const Matrix& a, const Value& row, const Value& other, const Value& column) {
  const Value first = a.load(row, column), second = a.load(other, column);
  a.store(other, column, first);
  a.store(row, column, second);
}

/// Crout's order, which writes each element twice at most: a column, its pivot, and then a row.
void eliminate(const Team& team, const Matrix& a, const Value& m, const Value& n,
               FunctionRef<void(const Value& row, const Value& pivot)> note_swap) {
  const auto update = [&](const Value& i, const Value& j, const Value& steps) {
    Value rest = a.load(i, j);
    loop(0, steps, 1, [&](const Value& k) { rest -= a.load(i, k) * a.load(k, j); });
    a.store(i, j, rest);
    return rest;
  };
  loop(0, n, 1, [&](const Value& j) {
    Values best{trace::constant(-1, real_type(a.type)), j.astype(i32)};
    team.share(j, m, [&](const Value& i) { best = better(best, {weight(update(i, j, j)), i.astype(i32)}); });
    const Value chosen = team.fold(best, &better)[1].astype(j.dtype());
    team.once([&] { note_swap(j, chosen); });
    if_(chosen != j, [&] { team.share(0, n, [&](const Value& column) { swap_elements(a, j, chosen, column); }); });
    team.barrier();
    const Value pivot = a.load(j, j), divisor = where(pivot == 0, 1, pivot);  // only zeros lie under a pivot of 0
    team.share(j + 1, m, [&](const Value& i) { a.store(i, j, a.load(i, j) / divisor); });
    team.share(j + 1, n, [&](const Value& column) { update(j, column, j); });
    team.barrier();
  });
}

class Elimination {
 public:
  /// `scratch` has room for a panel with dense columns, or is `a` itself if that is interleaved.
  Elimination(Matrices a, Pivots pivots, Matrices scratch)
      : a_(std::move(a)), pivots_(std::move(pivots)), scratch_(std::move(scratch)) {}

  void run() const {
    const std::int64_t k = std::min(a_.rows(), a_.columns());
    factor(0, k);
    update(0, k, a_.columns());
  }

 private:
  void factor(std::int64_t left, std::int64_t right) const {
    if (right - left <= panel_width || a_.is_interleaved()) {
      factor_panel(left, right);
      if (right - left < a_.columns()) swap_rows(left, right);
      return;
    }
    const std::int64_t cut = left + first_part(right - left);
    factor(left, cut);
    update(left, cut, right);
    factor(cut, right);
  }

  /// Applies the steps from `left` to `cut` to the columns from there to `right`.
  void update(std::int64_t left, std::int64_t cut, std::int64_t right) const {
    const Matrices u = a_.block(left, cut, cut, right);
    substitute({.matrices = a_.block(left, cut, left, cut), .unit_diagonal = true}, u);
    multiply({a_.block(cut, a_.rows(), cut, right), a_.block(cut, a_.rows(), left, cut), u, -1, 1});
  }

  void factor_panel(std::int64_t left, std::int64_t right) const {
    const Matrices panel = a_.block(left, a_.rows(), left, right), swaps = pivots_.swaps.columns(left, right),
                   permutation = pivots_.permutation.columns(left, a_.rows());
    TeamLaunch launch("lu", {&panel, &scratch_, &swaps, &permutation}, std::max<std::int64_t>(panel.rows(), 2));
    const NumberSlot m = launch.extent(panel.rows()), n = launch.extent(panel.columns()), first = launch.extent(left);
    launch.run_teams(1, panel.rows() * panel.columns() * 8, [&](const TeamLaunch::Work& work) {
      const Team& team = work.team;
      const bool stages = team.size() > 1;
      const Matrix &given = work.operands[0], &near = work.operands[stages ? 1 : 0];
      if (stages) team.copy(given, near, *m, *n);
      team.barrier();
      eliminate(team, near, *m, *n, [&](const Value& row, const Value& pivot) {
        work.operands[2].store(0, row, *first + pivot);
        swap_elements(work.operands[3].T(), row, pivot, 0);
      });
      if (stages) team.copy(near, given, *m, *n);
    });
  }

  /// Repeats a panel's swaps in all the other columns.
  void swap_rows(std::int64_t left, std::int64_t right) const {
    TeamLaunch launch("swap_rows", {&a_, &pivots_.swaps}, 128);
    const NumberSlot begin = launch.extent(left), end = launch.extent(right), n = launch.extent(a_.columns());
    // A CPU's team takes a run of each row, which its caches fetch ahead.
    const std::int64_t run = launch.team_size() * (launch.target().is_cpu && !a_.is_interleaved() ? 16 : 1);
    launch.run_teams(ceil_div(a_.columns(), run), (right - left) * a_.columns(), [&](const TeamLaunch::Work& work) {
      const Value first = work.share * run;
      loop(*begin, *end, 1, [&](const Value& row) {
        const Value other = work.operands[1].load(0, row).astype(launch.index);
        work.team.share(first, where(other == row, first, minimum(first + run, *n)), [&](const Value& column) {
          if_(column < *begin || column >= *end, [&] { swap_elements(work.operands[0], row, other, column); });
        });
      });
    });
  }

  Matrices a_;
  Pivots pivots_;
  Matrices scratch_;
};

}  // namespace

Pivots factor_lu(const Workspace& space, Matrices a) {
  const std::int64_t m = a.rows(), k = std::min(m, a.columns());
  const Pivots pivots{space.allocate(1, k, i32), space.allocate(1, m, i32)};
  const Array order = pivots.permutation.array();
  order.assign(arange(m, i32, order.device()));
  if (a.view.layout.size() == 0 || lu_by_library(a, pivots)) return pivots;
  Pivots merged = pivots;
  Matrices scratch = space.interleaves() ? a : space.allocate(std::min(k, panel_width), (ceil_div(m, 16) | 1) * 16).T();
  merge_batches({&a, &merged.swaps, &merged.permutation, &scratch});
  Elimination(std::move(a), std::move(merged), std::move(scratch)).run();
  return pivots;
}

void gather_rows(Matrices to, Matrices from, Matrices permutation) {
  if (to.view.layout.size() == 0) return;
  merge_batches({&to, &from, &permutation});
  TeamLaunch launch("gather_rows", {&to, &from, &permutation}, std::min<std::int64_t>(to.columns(), 128));
  const NumberSlot n = launch.extent(to.columns());
  launch.run_teams(to.rows(), to.rows() * to.columns(), [&](const TeamLaunch::Work& work) {
    const Value source = work.operands[2].load(0, work.share).astype(launch.index);
    work.team.share(0, *n,
                    [&](const Value& j) { work.operands[0].store(work.share, j, work.operands[1].load(source, j)); });
  });
}

}  // namespace weft::ops
