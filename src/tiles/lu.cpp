// LU with partial pivoting, right-looking. One task factors a whole column of tiles, so the pivots are those of LAPACK.
//
// Which rows move is known only when the tasks run, but where they can move is not: the top tile of a column may get
// rows from any tile below it, and those get rows from the top tile alone.
#include <algorithm>
#include <map>
#include <span>
#include <weft/creation.hpp>
#include <weft/kernel.hpp>
#include <weft/manipulation.hpp>

#include "tiles/workspace.hpp"

namespace weft::tiles {
namespace {

using namespace detail;
using Rows = std::vector<std::int32_t>;

/// A factored column of tiles. Its rows and tiles are counted from the diagonal.
struct Panel {
  std::int64_t k, edge;
  Future permutation;
  std::vector<Future> l;
};

Panel factor_panel(Engine& engine, Workspace& a, std::int64_t k) {
  const std::int64_t count = a.tiles().grid[0] - k, edge = a.tiles().tile[0];
  Task task{"lu", Shape{k, k}, a.place({k, k}), {}, {}, BodyKind::plain, Turn::urgent};
  for (std::int64_t i = 0; i < count; ++i) task.inputs.push_back(a.at(k + i, k));
  const auto factor = [edge](const Arrays& column) {
    const auto [permutation, l, u] = weft::lu(weft::concat(column));
    Arrays parts{permutation, u};
    for (std::int64_t top = 0; top < l.shape()[0]; top += edge) parts.push_back(l(slice(top, top + edge)));
    return parts;
  };
  const std::vector<Future> parts = engine.submit_many(std::move(task), static_cast<int>(2 + count), factor);
  Panel panel{k, edge, parts[0], {}};
  // Each tile goes home first, so that the ranks of a whole column share the sending.
  for (std::int64_t i = 0; i < count; ++i) {
    const Shape index{k + i, k};
    panel.l.push_back(engine.submit({"lu: return",
                                     index,
                                     a.place(index),
                                     [](const Arrays& in) { return in[0].copy(); },
                                     {parts[2 + i]},
                                     BodyKind::plain,
                                     Turn::urgent}));
    a.set(index, i == 0 ? parts[1] : panel.l.back());
  }
  return panel;
}

/// Rows to be copied from one matrix to another.
struct Moves {
  void add(std::int64_t source_row, std::int64_t target_row) {
    from.push_back(static_cast<std::int32_t>(source_row));
    to.push_back(static_cast<std::int32_t>(target_row));
  }

  /// In one pass, where `take` and an assignment would make two.
  void copy(const Array& source, const Array& target) const {
    static const auto* const kernel = new Kernel("move_rows", [](Ref out, Ref out_rows, Ref in, Ref in_rows) {
      const Value column = global_id(0), move = global_id(1);
      out(out_rows(move), column) = in(in_rows(move), column);
    });
    if (!to.empty()) (*kernel)({{source.shape()[1], std::ssize(to)}}, target, asarray(to), source, asarray(from));
  }

  Rows from, to;
};

/// The matrix that the moves fill, each from its own source.
Array assembled(std::span<const Array> sources, const std::vector<Moves>& moves, std::int64_t rows) {
  Array whole = empty({rows, sources[0].shape()[1]}, sources[0].dtype());
  for (std::size_t i = 0; i < sources.size(); ++i) moves[i].copy(sources[i], whole);
  return whole;
}

/// The rows that become those of the top tile.
Rows pivots_of(const Array& permutation, std::int64_t edge) {
  return permutation(slice(0, edge)).to_vector<std::int32_t>();
}

/// Those that lie in the `tiles`, in the top tile's order. The inputs are the permutation, and then the tiles.
Array pivot_rows(const Arrays& in, const std::vector<std::int64_t>& tiles, std::int64_t edge) {
  std::vector<Moves> moves(tiles.size());
  std::int64_t count = 0;
  for (const std::int32_t row : pivots_of(in[0], edge)) {
    const auto tile = std::ranges::lower_bound(tiles, row / edge);
    if (tile != tiles.end() && *tile == row / edge) moves[tile - tiles.begin()].add(row % edge, count++);
  }
  return assembled(std::span(in).subspan(1), moves, count);
}

/// The top tile, from what `pivot_rows` gave for each group. Tile i is of group `group_of[i]`.
Array new_top(const Array& permutation, std::span<const Array> groups, const std::vector<std::size_t>& group_of,
              std::int64_t edge) {
  if (groups.size() == 1) return groups[0];
  std::vector<Moves> moves(groups.size());
  std::int64_t count = 0;
  for (const std::int32_t row : pivots_of(permutation, edge)) {
    Moves& group = moves[group_of[row / edge]];
    group.add(std::ssize(group.from), count++);
  }
  return assembled(groups, moves, count);
}

/// Writes the rows of the old top tile that move into the tile that starts at row `first`.
void take_displaced(const Array& tile, const Array& permutation, const Array& old_top, std::int64_t first) {
  const Rows sources = permutation(slice(first, first + tile.shape()[0])).to_vector<std::int32_t>();
  Moves moves;
  for (std::int64_t row = 0; row < std::ssize(sources); ++row) {
    if (sources[row] != first + row) moves.add(sources[row], row);
  }
  moves.copy(old_top, tile);
}

enum class Work : std::uint8_t { swap, eliminate };

/// Repeats the panel's exchanges of rows in column j of `x`, and if asked its elimination too.
void follow(Engine& engine, const Panel& panel, Workspace& x, std::int64_t j, Work work, Turn turn = Turn::in_order) {
  const std::int64_t k = panel.k, edge = panel.edge, count = std::ssize(panel.l);
  std::map<Place, std::vector<std::int64_t>> groups;
  for (std::int64_t i = 0; i < count; ++i) groups[x.place({k + i, j})].push_back(i);
  std::vector<std::size_t> group_of(count);
  std::vector<Future> inputs{panel.permutation, panel.l[0]};
  for (const auto& [place, tiles] : groups) {
    Body body = [edge, own = tiles](const Arrays& in) { return pivot_rows(in, own, edge); };
    Task task{"lu: pivots", Shape{k, j}, place, std::move(body), {panel.permutation}, BodyKind::plain, turn};
    for (const std::int64_t i : tiles) {
      task.inputs.push_back(x.at(k + i, j));
      group_of[i] = inputs.size() - 2;
    }
    inputs.push_back(engine.submit(std::move(task)));
  }
  const Future old_top = x.at(k, j);
  Body top = [=](const Arrays& in) {
    Array rows = new_top(in[0], std::span(in).subspan(2), group_of, edge);
    return work == Work::swap ? rows : weft::solve_triangular(in[1], rows, {.unit_diagonal = true});
  };
  x.set({k, j}, engine.submit({"lu: solve", Shape{k, j}, x.place({k, j}), std::move(top), std::move(inputs),
                               BodyKind::plain, turn}));
  for (std::int64_t i = 1; i < count; ++i) {
    std::vector<Future> others{panel.permutation, old_top};
    if (work == Work::eliminate) others.insert(others.end(), {panel.l[i], x.at(k, j)});
    const auto write = [first = i * edge](const Arrays& in) {
      take_displaced(in[0], in[1], in[2], first);
      if (in.size() > 3) matmul_into(in[0], in[3], in[4], -1, 1);
    };
    x.update("lu: update", {k + i, j}, std::move(others), write, turn);
  }
}

/// Leaves `u` in the tiles on and above the diagonal of `a`, and hands each panel to `use`.
void eliminate(Workspace& a, const std::function<void(Engine&, const Panel&)>& use) {
  for (std::int64_t k = 0, n = a.tiles().grid[0]; k < n; ++k) {
    const Engine::Operation open("lu");
    const Panel panel = factor_panel(open.engine, a, k);
    // The next panel is factored while the rest of this step is under way.
    for (std::int64_t j = k + 1; j < n; ++j)
      follow(open.engine, panel, a, j, Work::eliminate, j == k + 1 ? Turn::urgent : Turn::in_order);
    use(open.engine, panel);
  }
}

}  // namespace

LUResult lu(const TiledArray& x) {
  const DType type = inexact(operand_of("lu", x).type);
  const TiledArray matrix = square_matrix("lu", x, accumulator(type));
  Workspace u("lu", matrix), l("lu", matrix);
  Workspace order("lu", rearranged(tiles::arange(x.shape()[0], i32, {matrix.tile_shape()[0]}), {0, -1}));
  eliminate(u, [&](Engine& engine, const Panel& panel) {
    const std::int64_t k = panel.k;
    follow(engine, panel, order, 0, Work::swap);
    for (std::int64_t j = 0; j < k; ++j) follow(engine, panel, l, j, Work::swap);
    for (std::int64_t i = 0; i < std::ssize(panel.l); ++i) {
      l.set({k + i, k}, panel.l[i]);
      if (i == 0) continue;
      l.clear({k, k + i});
      u.clear({k + i, k});
    }
  });
  return {rearranged(std::move(order).result(), 0), rounded(std::move(l).result(), type),
          rounded(std::move(u).result(), type)};
}

TiledArray solve(const TiledArray& a, const TiledArray& b) {
  check_right_side("solve", a, b);
  if (b.ndim() == 1) return rearranged(solve(a, rearranged(b, {0, -1})), 0);
  const DType type = inexact(result_type(a.dtype(), b.dtype()));
  Workspace u("solve", square_matrix("solve", a, accumulator(type)));
  Workspace y("solve", conformed(b, {u.tiles().tile[0], b.tile_shape()[1]}, accumulator(type)));
  eliminate(u, [&](Engine& engine, const Panel& panel) {
    for (std::int64_t j = 0; j < y.tiles().grid[1]; ++j) follow(engine, panel, y, j, Work::eliminate);
    for (std::int64_t i = 1; i < std::ssize(panel.l); ++i) u.set({panel.k + i, panel.k}, {});
  });
  return rounded(substitute("solve", u.tiles(), std::move(y).result(), {.upper = true}), type);
}

}  // namespace weft::tiles
