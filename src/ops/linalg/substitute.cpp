// Triangular systems, by substitution with a work item for each column.
#include "ops/linalg/factor.hpp"
#include "ops/linalg/team_launch.hpp"
#include "ops/matmul/gemm.hpp"

namespace weft::ops {
namespace {

Value minus_product(const Target& target, const Value& from, const Value& x, const Value& y) {
  return target.fuses(real_type(from.dtype())) ? fma(x, -y, from) : from - x * y;
}

/// Column 0 of `x`, a few rows at a time: each known element is loaded once for all of them.
void substitute_column(const Target& target, const Matrix& t, const Matrix& x, const Value& n, bool unit_diagonal) {
  const std::int64_t at_once = is_complex(x.type) || !target.fuses(x.type) ? 4 : 8;
  loop(0, n, at_once, [&](const Value& top) {
    Values rows, sums;  // rows past the last repeat it, and are not stored
    for (std::int64_t i = 0; i < at_once; ++i) {
      rows.push_back(minimum(top + i, n - 1));
      sums.push_back(x.load(rows.back(), 0));
    }
    loop(0, top, 1, [&](const Value& j) {
      const Value known = x.load(j, 0);
      for (std::size_t i = 0; i < rows.size(); ++i) sums[i] = minus_product(target, sums[i], t.load(rows[i], j), known);
    });
    for (std::size_t j = 0; j < rows.size(); ++j) {
      if (!unit_diagonal) {
        const Value divisor = t.load(rows[j], rows[j]);
        sums[j] /= where(divisor == 0, not_a_number(x.type), divisor);
      }
      x.store(rows[j], 0, sums[j], top + j < n);
      for (std::size_t i = j + 1; i < rows.size(); ++i)
        sums[i] = minus_product(target, sums[i], t.load(rows[i], rows[j]), sums[j]);
    }
  });
}

/// `first` is the block's place in the whole triangle.
void substitute_block(const Triangle& triangle, const Matrices& x, std::int64_t first) {
  // Read backwards, an upper triangle is a lower one.
  const Matrices t = triangle.upper ? triangle.matrices.upside_down().T().upside_down().T() : triangle.matrices;
  const Matrices unknowns = triangle.upper ? x.upside_down() : x;
  TeamLaunch launch("substitute", {&unknowns, &t}, std::min<std::int64_t>(x.columns(), 32));
  const std::int64_t size = launch.team_size(), most = substitution_width(x);
  const NumberSlot n = launch.extent(x.rows()), columns = launch.extent(x.columns());
  const NumberSlot origin = launch.extent(triangle.upper ? first + x.rows() - 1 : first);
  const bool checks = triangle.singular != 0 && !triangle.unit_diagonal;
  const std::optional<Check> check = checks ? std::optional(Check(launch, triangle.singular)) : std::nullopt;
  launch.depends_on(triangle.upper, triangle.unit_diagonal, checks);

  const std::int64_t each = x.rows() * (x.rows() + 16) * x.columns() / 16;
  launch.run_teams(ceil_div(x.columns(), size), each, [&](const TeamLaunch::Work& work) {
    const Team& team = work.team;
    const Value left = work.share * size, width = minimum(*columns - left, size);
    const Matrix given = work.operands[0].from(0, left);
    const bool stages_x = size > 1, stages_t = stages_x && !launch.target().is_cpu;
    const std::int64_t pitch = launch.target().is_cpu ? size : size + 1;
    const Matrix near_x = stages_x ? Matrix::local(most, pitch, given.type, launch.index) : given;
    const Matrix near_t = stages_t ? Matrix::local(most, most + 1, given.type, launch.index) : work.operands[1];
    if (stages_x) team.copy(given, near_x, *n, width);
    if (stages_t) team.copy(work.operands[1], near_t, *n, *n);
    team.barrier();
    if (check) {
      if_(work.share == 0, [&] {
        team.share(0, *n, [&](const Value& i) {
          if_(near_t.load(i, i) == 0, [&] { check->fail(work, triangle.upper ? *origin - i : *origin + i); });
        });
      });
    }
    if_(team.is_among(width),
        [&] { substitute_column(launch.target(), near_t, near_x.from(0, team.lane()), *n, triangle.unit_diagonal); });
    team.barrier();
    if (stages_x) team.copy(near_x, given, *n, width);
  });
}

void substitute_halves(const Triangle& t, const Matrices& x, std::int64_t first) {
  const std::int64_t n = x.rows();
  if (n <= substitution_width(x)) {
    substitute_block(t, x, first);
    return;
  }
  const auto solve = [&](std::int64_t begin, std::int64_t end) {
    substitute_halves({t.matrices.block(begin, end, begin, end), t.upper, t.unit_diagonal, t.singular},
                      x.rows(begin, end), first + begin);
  };
  const std::int64_t cut = first_part(n);
  if (t.upper) {
    solve(cut, n);
    multiply({x.rows(0, cut), t.matrices.block(0, cut, cut, n), x.rows(cut, n), -1, 1});
    solve(0, cut);
  } else {
    solve(0, cut);
    multiply({x.rows(cut, n), t.matrices.block(cut, n, 0, cut), x.rows(0, cut), -1, 1});
    solve(cut, n);
  }
}

}  // namespace

std::int64_t substitution_width(const Matrices& x) {
  const std::int64_t bytes = itemsize(x.view.type);
  if (x.device().target.is_cpu) return bytes <= 8 ? 128 : 64;
  return bytes <= 8 ? 32 : 16;  // the triangle and the columns of a group fit in 32 KiB
}

void substitute(Triangle t, Matrices x) {
  if (x.view.layout.size() == 0) return;
  merge_batches({&x, &t.matrices});
  substitute_halves(t, x, 0);
}

}  // namespace weft::ops
