// Cholesky and triangular solves, right-looking, as in Buttari, Langou, Kurzak and Dongarra, "A class of parallel tiled
// linear algebra algorithms for multicore architectures" (2009).
#include "tiles/text.hpp"
#include "tiles/workspace.hpp"

namespace weft::tiles {
namespace {

using namespace detail;

void subtract_product(const Array& c, const Array& a, const Array& b) { matmul_into(c, a, b, -1, 1); }

void subtract_outer(const Array& c, const Array& a, const Array& b) { subtract_product(c, a, adjoint(b)); }

/// The same where only the lower triangle matters: of each half, the part to the right is left out.
void subtract_outer_below(const Array& c, const Array& a, const Array& b) {
  constexpr std::int64_t least_halved = 256;
  const std::int64_t n = c.shape()[0];
  if (n < least_halved) return subtract_outer(c, a, b);
  const Slice top = slice(0, n / 128 * 64), bottom = slice(top.stop, none);
  subtract_outer_below(c(top, top), a(top), b(top));
  subtract_outer(c(bottom, top), a(bottom), b(top));
  subtract_outer_below(c(bottom, bottom), a(bottom), b(bottom));
}

/// Runs `factor`, and tells where in the whole matrix its error lies. A GPU reports one only when it is waited for.
template <class Factor>
Array on_diagonal(const char* fault, const Block& block, const Factor& factor) {
  try {
    Array result = factor().eval();
    result.device().synchronize();
    return result;
  } catch (const LinAlgError&) {
    throw LinAlgError(cat("the matrix ", fault, ", as its rows ", block.start[0], " to ",
                          block.start[0] + block.shape[0] - 1, " show"));
  }
}

}  // namespace

TiledArray detail::substitute(const char* step, const Tiles& a, const TiledArray& b, const TriangularOptions& options) {
  Workspace x(step, b);
  const std::int64_t rows = x.tiles().grid[0], columns = x.tiles().grid[1];
  const auto row_at = [&](std::int64_t count) { return options.upper ? rows - 1 - count : count; };
  const std::string update = cat(step, ": update");
  for (std::int64_t done = 0; done < rows; ++done) {
    const Engine::Operation open(step);
    const std::int64_t k = row_at(done);
    const auto solve = [options, block = a.block({k, k})](const Arrays& in) {
      return on_diagonal("is singular", block, [&] { return weft::solve_triangular(in[1], in[0], options); });
    };
    for (std::int64_t j = 0; j < columns; ++j) x.replace(step, {k, j}, {a.at({k, k})}, solve);
    for (std::int64_t later = done + 1; later < rows; ++later) {
      const std::int64_t i = row_at(later);
      for (std::int64_t j = 0; j < columns; ++j) {
        x.update(update.c_str(), {i, j}, {a.at({i, k}), x.at(k, j)},
                 [](const Arrays& in) { subtract_product(in[0], in[1], in[2]); });
      }
    }
  }
  return std::move(x).result();
}

TiledArray cholesky(const TiledArray& x, bool upper) {
  const DType type = inexact(operand_of("cholesky", x).type);
  const TiledArray matrix = square_matrix("cholesky", x, accumulator(type));
  // The transpose is the conjugate, so its factor is the conjugate of the lower one.
  Workspace l("cholesky", upper ? matrix.T() : matrix);
  const auto solve = [](const Arrays& in) {
    return weft::solve_triangular(adjoint(in[1]), in[0], {.upper = true, .right = true});
  };
  const std::int64_t n = l.tiles().grid[0];
  for (std::int64_t k = 0; k < n; ++k) {
    const Engine::Operation open("cholesky");  // so that the copies of a column go when its updates have ended
    const auto factor = [block = l.tiles().block({k, k})](const Arrays& in) {
      return on_diagonal("is not positive definite", block, [&] { return weft::cholesky(in[0]); });
    };
    l.replace("cholesky", {k, k}, {}, factor);
    for (std::int64_t i = k + 1; i < n; ++i) l.replace("cholesky: solve", {i, k}, {l.at(k, k)}, solve);
    for (std::int64_t j = k + 1; j < n; ++j) {
      for (std::int64_t i = j; i < n; ++i) {
        l.update(
            "cholesky: update", {i, j}, {l.at(i, k), l.at(j, k)},
            [write = i == j ? subtract_outer_below : subtract_outer](const Arrays& in) { write(in[0], in[1], in[2]); });
      }
      l.clear({k, j});
    }
  }
  const TiledArray lower = rounded(std::move(l).result(), type);
  return upper ? lower.T() : lower;
}

TiledArray solve_triangular(const TiledArray& a, const TiledArray& b, const TriangularOptions& options) {
  check_right_side("solve_triangular", a, b, options.right);
  if (options.right) return solve_triangular(a.T(), b.T(), {!options.upper, options.unit_diagonal}).T();
  if (b.ndim() == 1) return rearranged(solve_triangular(a, rearranged(b, {0, -1}), options), 0);
  const DType type = inexact(result_type(a.dtype(), b.dtype()));
  const TiledArray matrix = square_matrix("solve_triangular", a, accumulator(type));
  const TiledArray right_side = conformed(b, {matrix.tile_shape()[0], b.tile_shape()[1]}, accumulator(type));
  return rounded(substitute("solve_triangular", tiles_of("solve_triangular", matrix), right_side, options), type);
}

TiledArray solve_positive_definite(const TiledArray& a, const TiledArray& b) {
  check_right_side("solve_positive_definite", a, b, false);
  const DType type = inexact(result_type(a.dtype(), b.dtype()));
  const TiledArray l = cholesky(square_matrix("solve_positive_definite", a, accumulator(type)));
  return rounded(solve_triangular(adjoint(l), solve_triangular(l, b), {.upper = true}), type);
}

}  // namespace weft::tiles
