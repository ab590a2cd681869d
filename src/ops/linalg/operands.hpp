// What the public functions do with their operands before the work, and with their results after it.
#pragma once

#include "graph/primitive.hpp"
#include "ops/linalg/factor.hpp"

namespace weft::ops {

/// Throws ShapeError below rank 2.
Matrices checked_matrices(std::string_view operation, const Array& x);
/// Also unless they are square.
Matrices checked_squares(std::string_view operation, const Array& x);
/// Also if their rows cannot be counted in i32.
Matrices checked_for_factoring(std::string_view operation, const Array& x);

/// The type of the result that an operand of `type` gives.
inline DType inexact(DType type) { return is_inexact(type) ? type : f32; }
/// The type in which that is computed, and `x` in it.
inline DType computed_type(DType type) { return accumulator_type(inexact(type)); }
Array widened(const Array& x);
/// `x` in row-major order, and in the type that an operand of `type` gives.
Array as_result(const Array& x, DType type);
/// The same for real numbers, such as norms.
inline Array as_real_result(const Array& x, DType type) { return as_result(x, real_type(inexact(type))); }

/// For matrices like `x`, from an operand of `type`.
Workspace space_for(std::string_view operation, const Matrices& x, DType type);

/// For `infer`: the form of a result of `x`'s batch, with these further extents.
graph::Form form_over(const Matrices& x, std::initializer_list<std::int64_t> extents, DType type);

/// Row less column, as a pending matrix of i32 with the extents of those of `like`.
Array depth_below_diagonal(const Array& like);

/// The conjugate transpose.
Array adjoint(const Array& x);

/// The reciprocals of singular values, with 0 for those that are no more than `tolerance` times the largest.
Array inverses_above(const Array& s, const Array& tolerance);

}  // namespace weft::ops
