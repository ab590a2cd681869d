// The factorisations, in place. Each halves its columns until a kernel can take them, and leaves the bulk of the work
// to the matrix product. Operands have the same batch axes and one inexact type, and the caller holds the device's
// lock.
#pragma once

#include "ops/linalg/matrices.hpp"

namespace weft::ops {

/// Makes the matrices that an operation works on.
class Workspace {
 public:
  /// For matrices with no extent above `largest`. Many small ones are interleaved.
  Workspace(std::string_view operation, runtime::DeviceState& device, DType type, Shape batch, std::int64_t largest);

  bool interleaves() const { return interleaves_; }

  /// With dense rows, unless they are interleaved. The elements are not set.
  Matrices allocate(std::int64_t rows, std::int64_t columns, DType type) const;
  Matrices allocate(std::int64_t rows, std::int64_t columns) const { return allocate(rows, columns, type_); }
  /// The same with the elements of `x`, broadcast and converted.
  Matrices copy(const Array& x) const;

  /// The same kind for operands whose batches have been merged.
  Workspace merged() const;

 private:
  std::string_view operation_;
  runtime::DeviceState& device_;
  DType type_;
  Shape batch_;
  bool interleaves_;
};

struct Triangle {
  Matrices matrices;
  bool upper = false, unit_diagonal = false;
  /// From `check_site`: what to report for a 0 on the diagonal, or 0 if there can be none.
  std::uint32_t singular = 0;
};

/// Replaces `x` by the y of `t y = x`.
void substitute(Triangle t, Matrices x);

/// The most rows that one kernel substitutes.
std::int64_t substitution_width(const Matrices& x);

/// The `check_site` of a matrix that is not positive definite.
std::uint32_t indefinite_site();

/// Replaces `a` by its lower Cholesky factor, reading its lower triangle alone.
void factor_cholesky(Matrices a);

/// What elimination did with the rows, as matrices of one row of i32.
struct Pivots {
  Matrices swaps;        // step i exchanged row i with this one
  Matrices permutation;  // row i of the result was this one
};

/// Replaces `a` by its two factors, without the ones of the lower.
Pivots factor_lu(const Workspace& space, Matrices a);

/// Row i of `to` becomes row `permutation(0, i)` of `from`.
void gather_rows(Matrices to, Matrices from, Matrices permutation);

struct QRFactors {
  Matrices q, r;
};

/// Of a copy of `x`. Of q it forms no columns, or at least as many as the less of the extents.
QRFactors factor_qr(const Workspace& space, const Array& x, std::int64_t q_columns);

}  // namespace weft::ops
