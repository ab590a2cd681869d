// Least squares and singular values, by way of QR.
#include <cmath>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>
#include <weft/type_info.hpp>

#include "tiles/text.hpp"
#include "tiles/workspace.hpp"

namespace weft::tiles {
namespace {

using namespace detail;

/// `r`, whose tiles on the diagonal fail where a column has no more than rounding errors beside those before it.
TiledArray of_full_rank(const TiledArray& r) {
  const Engine::Operation open("lstsq");
  const TiledArray sizes = max(abs(r), 0);
  const double noise = finfo(r.dtype()).eps * (16 + 8 * std::sqrt(r.shape()[0]));
  Workspace checked("lstsq", r);
  for (std::int64_t k = 0; k < checked.tiles().grid[0]; ++k) {
    checked.replace("lstsq", {k, k}, {sizes.tile({k})},
                    [=, first = checked.tiles().block({k, k}).start[0]](const Arrays& in) {
                      const Array is_lost = weft::abs(diagonal(in[0])) <= noise * in[1];
                      if (!weft::any(is_lost).item<bool>()) return in[0];
                      throw LinAlgError(cat("the matrix is rank-deficient: its column ",
                                            first + weft::argmax(is_lost, i32).item<int>(),
                                            " depends on those before it; svd shows its rank"));
                    });
  }
  return std::move(checked).result();
}

const Tiles& matrix_of(const char* operation, const TiledArray& x) {
  const Tiles& tiles = operand_of(operation, x);
  if (x.ndim() != 2) refuse<ShapeError>(operation, "it needs one matrix, and the shape is ", tiles.shape);
  return tiles;
}

DType real_part(DType type) { return type == c64 ? f32 : type == c128 ? f64 : type; }

SVDResult rounded(const SVDResult& found, DType type) {
  return {detail::rounded(found.u, type), detail::rounded(found.s, real_part(type)), detail::rounded(found.vh, type)};
}

TiledArray widened(const TiledArray& x) { return detail::rounded(x, accumulator(inexact(x.dtype()))); }

}  // namespace

TiledArray lstsq(const TiledArray& a, const TiledArray& b) {
  check_right_side("lstsq", a, b);
  if (a.shape()[0] < a.shape()[1])
    refuse<ShapeError>("lstsq", "the matrix needs at least as many rows as columns, and its shape is ", a.shape());
  const DType type = inexact(result_type(a.dtype(), b.dtype())), wide = accumulator(type);
  const auto [q, r] = qr(detail::rounded(a, wide));
  const TiledArray y = matmul(adjoint(q), detail::rounded(b, wide));
  return detail::rounded(r.size() == 0 ? y : solve_triangular(of_full_rank(r), y, {.upper = true}), type);
}

SVDResult svd(const TiledArray& x) {
  const Shape& shape = matrix_of("svd", x).shape;
  if (shape[0] < shape[1]) {
    const SVDResult turned = svd(x.T());
    return {turned.vh.T(), turned.s, turned.u.T()};
  }
  const auto [q, r] = qr(widened(x));
  const std::int64_t n = shape[1], edge = r.tile_shape()[0];
  const DType type = r.dtype();
  if (n == 0) return rounded({q, tiles::zeros({0}, real_part(type)), r}, inexact(x.dtype()));
  const Future whole = r.retile({n, n}).tile({0, 0});
  const auto body = [](const Arrays& in) {
    const auto [u, s, vh] = weft::svd(in[0]);
    return Arrays{u, s, vh};
  };
  const std::vector<Future> parts =
      Engine::current("svd").submit_many({"svd", Shape{0, 0}, Access::node(whole)->place, {}, {whole}}, 3, body);
  const Tiling square("svd", {n, n}, {n, n});
  return rounded({matmul(q, make_array(square, type, {parts[0]}).retile({edge, edge})),
                  make_array(Tiling("svd", {n}, {n}), real_part(type), {parts[1]}).retile({edge}),
                  make_array(square, type, {parts[2]}).retile({edge, edge})},
                 inexact(x.dtype()));
}

// Halko, Martinsson and Tropp, "Finding structure with randomness" (2011), algorithms 4.4 and 5.1.
SVDResult randomized_svd(Rng& rng, const TiledArray& x, std::int64_t rank, const RandomizedOptions& options) {
  const Tiles& tiles = matrix_of("randomized_svd", x);
  const std::int64_t most = std::ranges::min(tiles.shape);
  if (rank < 1 || rank > most)
    refuse<ValueError>("randomized_svd", "a matrix of shape ", tiles.shape, " has no ", rank,
                       " singular values to give");
  if (options.oversampling < 0 || options.iterations < 0)
    refuse<ValueError>("randomized_svd", "oversampling and iterations must not be negative");
  const TiledArray a = widened(x);
  const std::int64_t width = rank + std::min(options.oversampling, most - rank);
  const TiledArray probes = normal(rng, {tiles.shape[1], width}, real_part(a.dtype()), {tiles.tile[1], width});
  TiledArray range = qr(matmul(a, probes)).q;
  for (int round = 0; round < options.iterations; ++round)
    range = qr(matmul(a, qr(adjoint(matmul(adjoint(range), a))).q)).q;
  const auto [u, s, vh] = svd(matmul(adjoint(range), a));
  const Slice kept = slice(0, rank);
  return rounded({matmul(range, u(Slice(), kept)), s(kept), vh(kept)}, inexact(x.dtype()));
}

}  // namespace weft::tiles
