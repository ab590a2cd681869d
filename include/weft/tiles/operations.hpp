// Operations on tiled arrays. They mean what they do for arrays, and throw the same errors for shapes and types at
// once. Operands may have unlike tiles.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>
#include <weft/linalg.hpp>
#include <weft/map.hpp>
#include <weft/tiles/tiled_array.hpp>

namespace weft::tiles {

// Elementwise functions, with broadcasting. The result has the tiles of the largest operand, in the same places.
#define WEFT_UNARY(name) TiledArray name(const TiledArray& x);
#define WEFT_BINARY(name)                                    \
  TiledArray name(const TiledArray& x, const TiledArray& y); \
  TiledArray name(const TiledArray& x, Scalar y);            \
  TiledArray name(Scalar x, const TiledArray& y);
#include <weft/detail/elementwise_functions.inc>

inline TiledArray operator+(const TiledArray& x) { return positive(x); }
inline TiledArray operator-(const TiledArray& x) { return negative(x); }
inline TiledArray operator~(const TiledArray& x) { return bitwise_invert(x); }
inline TiledArray operator!(const TiledArray& x) { return logical_not(x); }

#define WEFT_OPERATOR(symbol, name)                                                                  \
  inline TiledArray operator symbol(const TiledArray& x, const TiledArray& y) { return name(x, y); } \
  inline TiledArray operator symbol(const TiledArray& x, Scalar y) { return name(x, y); }            \
  inline TiledArray operator symbol(Scalar x, const TiledArray& y) { return name(x, y); }
WEFT_OPERATOR(+, add)
WEFT_OPERATOR(-, subtract)
WEFT_OPERATOR(*, multiply)
WEFT_OPERATOR(/, divide)
WEFT_OPERATOR(%, remainder)
WEFT_OPERATOR(==, equal)
WEFT_OPERATOR(!=, not_equal)
WEFT_OPERATOR(<, less)
WEFT_OPERATOR(<=, less_equal)
WEFT_OPERATOR(>, greater)
WEFT_OPERATOR(>=, greater_equal)
WEFT_OPERATOR(&, bitwise_and)
WEFT_OPERATOR(|, bitwise_or)
WEFT_OPERATOR(^, bitwise_xor)
WEFT_OPERATOR(<<, bitwise_left_shift)
WEFT_OPERATOR(>>, bitwise_right_shift)
WEFT_OPERATOR(&&, logical_and)
WEFT_OPERATOR(||, logical_or)
#undef WEFT_OPERATOR

/// `x` where `condition` is not zero, else `y`.
TiledArray where(const TiledArray& condition, const TiledArray& x, const TiledArray& y);
TiledArray where(const TiledArray& condition, const TiledArray& x, Scalar y);
TiledArray where(const TiledArray& condition, Scalar x, const TiledArray& y);
TiledArray where(const TiledArray& condition, Scalar x, Scalar y);

namespace detail {

template <class T>
concept Operand = std::is_same_v<T, TiledArray> || std::is_convertible_v<T, Scalar>;

Axes every_axis(const TiledArray& x);

/// `f` of matching blocks of the operands.
TiledArray elementwise(const char* name, const std::vector<TiledArray>& operands,
                       std::function<Array(const std::vector<Array>&)> f);

/// Puts a tiled operand among `arrays`, and gives a function that picks it from their blocks.
inline auto enlist(const TiledArray& operand, std::vector<TiledArray>& arrays) {
  arrays.push_back(operand);
  return [at = arrays.size() - 1](const std::vector<Array>& blocks) { return blocks[at]; };
}
inline auto enlist(Scalar operand, std::vector<TiledArray>& /*arrays*/) {
  return [operand](const std::vector<Array>& /*blocks*/) { return operand; };
}

/// `f` takes an Array for each tiled operand and a Scalar for each number.
template <class F, Operand... Operands>
TiledArray lift(const char* name, F f, const Operands&... operands) {
  std::vector<TiledArray> arrays;
  auto of_blocks = [f = std::move(f), ... pick = enlist(operands, arrays)](const std::vector<Array>& blocks) {
    return f(pick(blocks)...);
  };
  return elementwise(name, arrays, std::move(of_blocks));
}

}  // namespace detail

/// `x` brought within `low` and `high`, which are tiled arrays, numbers, or `none` for no bound.
template <detail::Operand Low, detail::Operand High>
TiledArray clip(const TiledArray& x, const Low& low, const High& high) {
  return detail::lift("clip", [](const auto&... each) { return weft::clip(each...); }, x, low, high);
}
template <detail::Operand Low>
TiledArray clip(const TiledArray& x, const Low& low, std::nullopt_t = none) {
  return maximum(x, low);
}
template <detail::Operand High>
TiledArray clip(const TiledArray& x, std::nullopt_t, const High& high) {
  return minimum(x, high);
}

/// `f` of the operands' elements, in one task and one kernel for each tile. The tasks trace copies of `f` later, so let
/// it capture by value.
template <class F, detail::Operand... Operands>
  requires(std::is_same_v<Operands, TiledArray> || ...)
TiledArray map(F f, const Operands&... operands) {
  return detail::lift("map", [f = std::move(f)](const auto&... each) { return weft::map(f, each...); }, operands...);
}

// Reductions. Each tile is reduced where it is, and the results meet in a tree that does not depend on the ranks.
#define WEFT_TOTAL(name)                                                                                           \
  TiledArray name(const TiledArray& x, const Axes& axes, bool keepdims = false);                                   \
  TiledArray name(const TiledArray& x, const Axes& axes, bool keepdims, DType type);                               \
  inline TiledArray name(const TiledArray& x, const Axes& axes, DType type) { return name(x, axes, false, type); } \
  template <std::same_as<DType> Type> /* a template, so that `{}` means no axis and not a type */                  \
  TiledArray name(const TiledArray& x, Type type) {                                                                \
    return name(x, detail::every_axis(x), false, type);                                                            \
  }
WEFT_TOTAL(sum)
WEFT_TOTAL(prod)
#undef WEFT_TOTAL

TiledArray max(const TiledArray& x, const Axes& axes, bool keepdims = false);
TiledArray min(const TiledArray& x, const Axes& axes, bool keepdims = false);
TiledArray all(const TiledArray& x, const Axes& axes, bool keepdims = false);
TiledArray any(const TiledArray& x, const Axes& axes, bool keepdims = false);
TiledArray mean(const TiledArray& x, const Axes& axes, bool keepdims = false);
TiledArray var(const TiledArray& x, const Axes& axes, bool keepdims = false, double correction = 0);
/// Since a namespace has the same name, call it as `tiles::std`.
TiledArray std(const TiledArray& x, const Axes& axes, bool keepdims = false, double correction = 0);
TiledArray count_nonzero(const TiledArray& x, const Axes& axes, bool keepdims = false, DType type = i64);

// Without `axes`, or with `none`, a reduction covers them all.
#define WEFT_OVER_EVERY_AXIS(name)                                                       \
  inline TiledArray name(const TiledArray& x) { return name(x, detail::every_axis(x)); } \
  template <class... Options>                                                            \
  TiledArray name(const TiledArray& x, std::nullopt_t, Options... options) {             \
    return name(x, detail::every_axis(x), options...);                                   \
  }
WEFT_OVER_EVERY_AXIS(sum)
WEFT_OVER_EVERY_AXIS(prod)
WEFT_OVER_EVERY_AXIS(max)
WEFT_OVER_EVERY_AXIS(min)
WEFT_OVER_EVERY_AXIS(all)
WEFT_OVER_EVERY_AXIS(any)
WEFT_OVER_EVERY_AXIS(mean)
WEFT_OVER_EVERY_AXIS(var)
WEFT_OVER_EVERY_AXIS(std)
WEFT_OVER_EVERY_AXIS(count_nonzero)
#undef WEFT_OVER_EVERY_AXIS

// `keepdims` follows an axis.
#define WEFT_POSITION(name)                                                                           \
  TiledArray name(const TiledArray& x, DType type = i64);                                             \
  TiledArray name(const TiledArray& x, int axis, DType type = i64);                                   \
  TiledArray name(const TiledArray& x, int axis, bool keepdims, DType type = i64);                    \
  TiledArray name(const TiledArray& x, std::nullopt_t axis, bool keepdims = false, DType type = i64); \
  TiledArray name(const TiledArray& x, std::same_as<bool> auto keepdims, DType type = i64) = delete;
WEFT_POSITION(argmax)
WEFT_POSITION(argmin)
#undef WEFT_POSITION

/// What a halo holds beyond the edges of `a b c d`. The names are those of NumPy's `pad`.
enum class Boundary : std::uint8_t {
  constant,  ///< 0 0 | a b c d | 0 0, or another `fill`
  edge,      ///< a a | a b c d | d d
  reflect,   ///< c b | a b c d | c b
  wrap,      ///< c d | a b c d | a b
};

struct StencilOptions {
  Boundary boundary = Boundary::constant;
  Scalar fill = 0;
  std::optional<DType> type = {};  ///< of the result; that of the operand if there is none
};

/// An array like `x`, each of whose tiles `f` computes in a task. `f` gets the tile of `x` with `halo[axis]` more
/// elements on both sides of each axis, and gives an array of the tile's own shape. Only the halos move.
TiledArray stencil(std::function<Array(const Array&)> f, const TiledArray& x, const Shape& halo,
                   const StencilOptions& options = {});

/// The matrix product, of vectors, matrices and batches of them.
TiledArray matmul(const TiledArray& a, const TiledArray& b);

/// The lower Cholesky factor of one matrix, of which the lower triangle is read, in square tiles and with zeros above
/// the diagonal. With `upper`, its conjugate transpose, read from the upper triangle. If the matrix is not positive
/// definite, the task of the first tile that shows it fails.
TiledArray cholesky(const TiledArray& x, bool upper = false);

/// The `x` of `matmul(a, x) = b` for one triangular matrix `a`, and a vector or matrix `b`.
TiledArray solve_triangular(const TiledArray& a, const TiledArray& b, const TriangularOptions& options = {});

/// The same for a positive definite `a`, by its Cholesky factor.
TiledArray solve_positive_definite(const TiledArray& a, const TiledArray& b);

/// The same for any square `a`, by LU with partial pivoting across tiles. A task fails if a pivot is exactly 0.
TiledArray solve(const TiledArray& a, const TiledArray& b);

struct LUResult {
  TiledArray permutation;  ///< i32: row i of `matmul(l, u)` is row `permutation(i)` of the matrix
  TiledArray l, u;
};
/// Of one square matrix, which may be singular. A column of tiles must fit one device.
LUResult lu(const TiledArray& x);

struct QRResult {
  TiledArray q, r;  ///< reduced
};
/// Of one matrix of any shape and rank.
QRResult qr(const TiledArray& x);

/// The `x` that makes `matmul(a, x) - b` least, for at least as many rows as columns. A task fails unless `a` has full
/// rank.
TiledArray lstsq(const TiledArray& a, const TiledArray& b);

struct SVDResult {
  TiledArray u, s, vh;  ///< reduced
};
/// For a tall or wide matrix whose shorter side, squared, fits one device.
SVDResult svd(const TiledArray& x);

struct RandomizedOptions {
  std::int64_t oversampling = 10;  ///< further directions, which are dropped at the end
  int iterations = 2;              ///< each takes two more products, and helps where the values fall slowly
};
/// Nearly the `rank` largest singular values and their vectors, for a matrix of any size.
SVDResult randomized_svd(Rng& rng, const TiledArray& x, std::int64_t rank, const RandomizedOptions& options = {});

/// The result has the tiles of the largest.
TiledArray concat(const std::vector<TiledArray>& arrays, int axis = 0);

inline TiledArray reshape(const TiledArray& x, const Shape& shape, const Shape& tile = auto_tiles) {
  return x.reshape(shape, tile);
}

/// Lines may be of any length. The order of equal elements, such as 0 and -0, may change.
TiledArray sort(const TiledArray& x, int axis = -1);

TiledArray cumulative_sum(const TiledArray& x, int axis);

/// As those of `fft`, over all axes or over `axes`. One line along each must fit a device.
TiledArray fftn(const TiledArray& x);
TiledArray fftn(const TiledArray& x, const Axes& axes);
TiledArray ifftn(const TiledArray& x);
TiledArray ifftn(const TiledArray& x, const Axes& axes);

}  // namespace weft::tiles
