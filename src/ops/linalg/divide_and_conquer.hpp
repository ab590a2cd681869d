// The spectra of real matrices that have two diagonals. LAPACK has the same method, but runs most of it on one thread
// and without vectors.
#pragma once

#include <span>
#include <weft/linalg.hpp>

#include "base/function_ref.hpp"

namespace weft::ops {

/// A matrix's diagonal and the elements just above it, and the type and device of its vectors.
struct Band {
  std::span<const double> diagonal, beside;
  DType type;
  Device device;
};

/// Of a symmetric tridiagonal matrix. `of_small` solves the smallest parts, from their lower triangles.
EighResult tridiagonal_eigh(const Band& band, FunctionRef<EighResult(const Array&)> of_small);

/// Of an upper bidiagonal matrix, which has a further column if `beside` is as long as `diagonal`. `of_small` gives the
/// complete SVD of a matrix with at least as many rows as columns.
SVDResult bidiagonal_svd(const Band& band, FunctionRef<SVDResult(const Array&)> of_small);

}  // namespace weft::ops
