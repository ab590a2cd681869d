// QR, a column of tiles at a time. Each is factored by a tree: Demmel, Grigori, Hoemmen and Langou,
// "Communication-optimal parallel and sequential QR and LU factorizations" (2012). Its q then gives one block reflector
// for the other columns: Schreiber and Parlett, "Block reflectors: theory and computation" (1988).
#include <algorithm>
#include <weft/creation.hpp>
#include <weft/manipulation.hpp>

#include "tiles/text.hpp"
#include "tiles/workspace.hpp"

namespace weft::tiles {
namespace {

using namespace detail;

Array product_of(const Arrays& in) { return weft::matmul(in[0], in[1]); }

/// A factorisation of a tile, or of the triangles of two others.
struct Branch {
  Future q, r;
  std::int64_t rows;  // of r
  Place place;
  std::vector<Branch> children = {};
};

/// Reflects the columns of `q` onto the rows from `top` on. With the singular values of q's square block there,
/// `u diag(values) vh`, it is `1 - y weights y'`, where y is q less `image` in that block, `image` is `-u vh`, and
/// `weights` is `vh' diag(1 / (1 + values)) vh`. The sign keeps y far from 0, whatever the matrix.
class Reflector {
 public:
  /// Factors column k of `a`, from the diagonal down.
  Reflector(Engine& engine, const Workspace& a, std::int64_t k) : engine_(engine), k_(k) {
    const Tiles& tiles = a.tiles();
    const std::int64_t top = k * tiles.tile[1], width = tiles.block({0, k}).shape[1];
    first_ = top / tiles.tile[0];
    offset_ = top % tiles.tile[0];
    std::vector<Branch> level;
    for (std::int64_t i = first_; i < tiles.grid[0]; ++i) {
      const std::int64_t rows = tiles.block({i, k}).shape[0] - skipped(i);
      level.push_back(factor(a.place({i, k}), {a.at(i, k)}, skipped(i), std::min(rows, width)));
    }
    while (level.size() > 1) level = joined(std::move(level), width);
    r = level[0].r;
    square_ = slice(offset_, offset_ + level[0].rows);
    descend(level[0], level[0].q);
  }

  /// Needed only if there are more columns to factor.
  void complete() {
    const auto body = [rows = square_.stop.value_or(0) - offset_](const Arrays& in) {
      const auto [u, values, vh] = weft::svd(in[0](slice(0, rows)));
      return Arrays{-weft::matmul(u, vh), weft::matmul(adjoint(vh) / (1 + values), vh)};
    };
    const std::vector<Future> made =
        engine_.submit_many(task("qr: reflector", Access::node(q_[0])->place, {}, {q_[0]}), 2, body);
    image_ = made[0];
    weights_ = made[1];
  }

  /// `q'` times column j of `x`.
  Future project(const Workspace& x, std::int64_t j, Place place) const {
    std::vector<Future> parts;
    for (std::int64_t i = first_; i < x.tiles().grid[0]; ++i) {
      Body body = [from = skipped(i)](const Arrays& in) {
        return weft::matmul(adjoint(in[0]), in[1](slice(from, none)));
      };
      parts.push_back(
          engine_.submit(task("qr: project", x.place({i, j}), std::move(body), {q_[i - first_], x.at(i, j)})));
    }
    return combine_all(engine_, "qr: project", {k_, j}, std::move(parts), place, weft::add,
                       [](const Array& sum) { return sum; });
  }

  /// Reflects column j of `x`, given what `project` makes of it.
  void apply(Workspace& x, std::int64_t j, const Future& projection) const {
    const Body weigh = [square = square_](const Arrays& in) {
      return weft::matmul(in[0], in[1] - weft::matmul(adjoint(in[2]), in[3](square)));
    };
    const Future amounts =
        engine_.submit(task("qr: weigh", x.place({first_, j}), weigh, {weights_, projection, image_, x.at(first_, j)}));
    for (std::int64_t i = first_; i < x.tiles().grid[0]; ++i) {
      std::vector<Future> others{q_[i - first_], amounts};
      if (i == first_) others.push_back(image_);
      x.update("qr: update", {i, j}, std::move(others), [from = skipped(i), square = square_](const Arrays& in) {
        matmul_into(in[0](slice(from, none)), in[1], in[2], -1, 1);
        if (in.size() > 3) matmul_into(in[0](square), in[3], in[2], 1, 1);
      });
    }
  }

  /// Writes `q` into its own column of `x`, which holds zeros.
  void write_column(Workspace& x) const {
    for (std::int64_t i = first_; i < x.tiles().grid[0]; ++i) {
      x.update("qr: form", {i, k_}, {q_[i - first_]},
               [from = skipped(i)](const Arrays& in) { in[0](slice(from, none)).assign(in[1]); });
    }
  }

  Future r;

 private:
  /// The rows of a tile that lie above the diagonal.
  std::int64_t skipped(std::int64_t i) const { return i == first_ ? offset_ : 0; }

  Task task(const char* name, Place place, Body body, std::vector<Future> inputs) const {
    return {name, Shape{k_, k_}, place, std::move(body), std::move(inputs), BodyKind::plain, Turn::in_order};
  }

  Branch factor(Place place, std::vector<Future> stacked, std::int64_t from, std::int64_t rows) const {
    const auto body = [from](const Arrays& in) {
      const auto [q, triangle] = weft::qr(in.size() == 1 ? in[0](slice(from, none)) : weft::concat(in));
      return Arrays{q, triangle};
    };
    const std::vector<Future> made = engine_.submit_many(task("qr", place, {}, std::move(stacked)), 2, body);
    return {made[0], made[1], rows, place};
  }

  std::vector<Branch> joined(std::vector<Branch> level, std::int64_t width) const {
    std::vector<Branch> next;
    for (std::size_t i = 0; i + 1 < level.size(); i += 2) {
      Branch &upper = level[i], &lower = level[i + 1];
      next.push_back(factor(upper.place, {upper.r, lower.r}, 0, std::min(upper.rows + lower.rows, width)));
      next.back().children = {std::move(upper), std::move(lower)};
    }
    if (level.size() % 2 == 1) next.push_back(std::move(level.back()));
    return next;
  }

  /// `q` is the branch's own, times its rows of those of all above it.
  void descend(const Branch& branch, const Future& q) {
    if (branch.children.empty()) q_.push_back(q);
    std::int64_t top = 0;
    for (const Branch& child : branch.children) {
      Body cut = [rows = slice(top, top + child.rows)](const Arrays& in) { return in[0](rows); };
      const Future part = engine_.submit(task("qr: cut", branch.place, std::move(cut), {q}));
      descend(child, engine_.submit(task("qr: expand", child.place, product_of, {child.q, part})));
      top += child.rows;
    }
  }

  Engine& engine_;
  std::int64_t k_, first_ = 0, offset_ = 0;  // the diagonal starts so many rows into that tile
  Slice square_;
  std::vector<Future> q_;  // for each tile from the first down
  Future image_, weights_;
};

/// The square on the diagonal of each column of tiles must lie within one tile.
Shape tile_for_qr(const Tiles& x) {
  const std::int64_t width = std::clamp<std::int64_t>(x.shape[1], 1, x.tile[1]), height = x.tile[0];
  if (height >= x.shape[0]) return {height, width};
  return {std::max(width, x.grid[1] == 1 ? height : height / width * width), width};
}

}  // namespace

QRResult qr(const TiledArray& x) {
  const Tiles& given = operand_of("qr", x);
  if (x.ndim() != 2) refuse<ShapeError>("qr", "it needs one matrix, and the shape is ", given.shape);
  const DType type = inexact(given.type), wide = accumulator(type);
  const Shape tile = tile_for_qr(given);
  const std::int64_t rank = std::ranges::min(given.shape);
  Workspace a("qr", conformed(x, tile, wide)), r("qr", tiles::zeros({rank, given.shape[1]}, wide, {tile[1], tile[1]}));
  const std::int64_t panels = r.tiles().grid[0];
  std::vector<Reflector> reflectors;
  reflectors.reserve(panels);
  for (std::int64_t k = 0; k < panels; ++k) {
    const Engine::Operation open("qr");
    Reflector& reflector = reflectors.emplace_back(open.engine, a, k);
    r.replace("qr: return", {k, k}, {reflector.r}, [](const Arrays& in) { return in[1]; });
    if (k + 1 < panels) reflector.complete();
    for (std::int64_t j = k + 1; j < a.tiles().grid[1]; ++j) {
      r.set({k, j}, reflector.project(a, j, r.place({k, j})));
      if (k + 1 < panels) reflector.apply(a, j, r.at(k, j));
    }
    for (std::int64_t i = 0; i < a.tiles().grid[0]; ++i) a.set({i, k}, {});
  }
  Workspace q("qr", tiles::zeros({given.shape[0], rank}, wide, tile));
  for (; !reflectors.empty(); reflectors.pop_back()) {
    const Engine::Operation open("qr");
    const Reflector& reflector = reflectors.back();
    for (std::int64_t j = std::ssize(reflectors); j < panels; ++j)
      reflector.apply(q, j, reflector.project(q, j, q.place({0, j})));
    reflector.write_column(q);
  }
  return {rounded(std::move(q).result(), type), rounded(std::move(r).result(), type)};
}

}  // namespace weft::tiles
