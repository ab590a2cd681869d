// Gustavson, "Recursion leads to automatic variable blocking for dense linear-algebra algorithms" (1997).
#include "ops/linalg/by_library.hpp"
#include "ops/linalg/team_launch.hpp"
#include "ops/matmul/gemm.hpp"

namespace weft::ops {
namespace {

constexpr std::int64_t block_width = 32;

/// A square on the diagonal, from row `first` of the whole: each column in turn, from those to its left.
void factor_block(const Matrices& a, std::int64_t first) {
  TeamLaunch launch("cholesky", {&a}, block_width);
  const NumberSlot n = launch.extent(a.rows()), origin = launch.extent(first);
  const Check check(launch, indefinite_site());
  launch.run_teams(1, a.rows() * a.rows() * 8, [&](const TeamLaunch::Work& work) {
    const Team& team = work.team;
    const Matrix& given = work.operands[0];
    const bool stages = team.size() > 1;
    const Matrix l = stages ? Matrix::local(block_width, block_width + 1, given.type, launch.index).T() : given;
    if (stages) team.copy(given, l, *n, *n);
    team.barrier();
    loop(0, *n, 1, [&](const Value& j) {
      team.share(j, *n, [&](const Value& i) {
        Value rest = l.load(i, j);
        loop(0, j, 1, [&](const Value& k) { rest -= l.load(i, k) * conj(l.load(j, k)); });
        l.store(i, j, rest);
      });
      team.barrier();
      const Value pivot = real(l.load(j, j)), root = where(pivot > 0, sqrt(pivot), not_a_number(pivot.dtype()));
      if_(!(pivot > 0), [&] { team.once([&] { check.fail(work, *origin + j); }); });
      team.barrier();
      team.share(0, j, [&](const Value& i) { l.store(i, j, 0); });
      team.share(j, *n, [&](const Value& i) { l.store(i, j, where(i == j, root, divided(l.load(i, j), root))); });
      team.barrier();
    });
    if (stages) team.copy(l, given, *n, *n);
  });
}

/// The columns of `a`, whose top is on the diagonal.
void factor_columns(const Matrices& a, std::int64_t first) {
  const std::int64_t m = a.rows(), n = a.columns();
  if (m > n && n <= substitution_width(a)) {
    const Matrices top = a.rows(0, n);
    factor_columns(top, first);
    substitute({top.H().T()}, a.rows(n, m).T());
  } else if (m == n && n <= block_width) {
    factor_block(a, first);
  } else {
    const std::int64_t cut = first_part(n);
    const Matrices rest = a.block(cut, m, cut, n), done = a.block(cut, m, 0, cut);
    factor_columns(a.columns(0, cut), first);
    multiply({.c = rest, .a = done, .b = done.rows(0, n - cut).H(), .alpha = -1, .beta = 1, .lower = true});
    factor_columns(rest, first + cut);
  }
}

void clear_above_diagonal(const Matrices& a) {
  TeamLaunch launch("clear_triangle", {&a}, 128);
  const NumberSlot n = launch.extent(a.rows());
  launch.run_teams(a.rows(), a.rows() * a.rows() / 2, [&](const TeamLaunch::Work& work) {
    work.team.share(work.share + 1, *n, [&](const Value& j) { work.operands[0].store(work.share, j, 0); });
  });
}

}  // namespace

std::uint32_t indefinite_site() {
  static const std::uint32_t site =
      check_site("cholesky: the matrix is not positive definite: no positive pivot is left in row ");
  return site;
}

void factor_cholesky(Matrices a) {
  if (a.view.layout.size() == 0 || cholesky_by_library(a)) return;
  merge_batches({&a});
  factor_columns(a, 0);
  if (a.rows() > block_width) clear_above_diagonal(a);
}

}  // namespace weft::ops
