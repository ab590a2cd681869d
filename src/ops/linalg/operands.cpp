#include "ops/linalg/operands.hpp"

#include <limits>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/type_info.hpp>

#include "base/text.hpp"

namespace weft::ops {

Matrices checked_matrices(std::string_view operation, const Array& x) {
  const array::View& view = array::view_of(x, operation);
  if (view.layout.rank() < 2) fail<ShapeError>(operation, ": an array of shape ", view.shape(), " is no matrix");
  return {view};
}

Matrices checked_squares(std::string_view operation, const Array& x) {
  Matrices given = checked_matrices(operation, x);
  if (given.rows() != given.columns())
    fail<ShapeError>(operation, ": matrices of shape ", given.view.shape(), " are not square");
  return given;
}

Matrices checked_for_factoring(std::string_view operation, const Array& x) {
  Matrices given = checked_matrices(operation, x);
  if (given.rows() > std::numeric_limits<std::int32_t>::max())
    fail<ShapeError>(operation, ": matrices of shape ", given.view.shape(), " have more than 2^31 - 1 rows");
  return given;
}

Array widened(const Array& x) { return astype(x, computed_type(x.dtype()), false); }

Array as_result(const Array& x, DType type) { return astype(x, inexact(type), !array::view_of(x).layout.is_dense()); }

Workspace space_for(std::string_view operation, const Matrices& x, DType type) {
  return {operation, x.device(), computed_type(type), x.batch(), std::max(x.rows(), x.columns())};
}

graph::Form form_over(const Matrices& x, std::initializer_list<std::int64_t> extents, DType type) {
  Shape shape = x.batch();
  shape.insert(shape.end(), extents.begin(), extents.end());
  return {shape, type, &x.device()};
}

Array depth_below_diagonal(const Array& like) {
  const Matrices x = Matrices::of(like);
  return expand_dims(arange(x.rows(), i32, like.device()), 1) - arange(x.columns(), i32, like.device());
}

Array adjoint(const Array& x) { return is_complex(x.dtype()) ? conj(x).T() : x.T(); }

Array inverses_above(const Array& s, const Array& tolerance) {
  if (s.size() == 0) return s;
  const Array is_dropped = s <= tolerance * max(s, -1, true) || s == 0;
  return where(is_dropped, 0, reciprocal(where(is_dropped, 1, s)));
}

}  // namespace weft::ops
