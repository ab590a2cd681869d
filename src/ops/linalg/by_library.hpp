// Factorisations and spectra by the device's library. Each gives false, or nothing, where there is no such library or
// Weft's own kernels suit the matrices better.
#pragma once

#include <optional>
#include <weft/linalg.hpp>

#include "ops/linalg/factor.hpp"

namespace weft::ops {

// As their namesakes in factor.hpp.
bool cholesky_by_library(const Matrices& a);
/// The permutation comes in order.
bool lu_by_library(const Matrices& a, const Pivots& pivots);
std::optional<QRFactors> qr_by_library(const Array& x, std::int64_t q_columns);

// These take matrices as those of spectrum.hpp do, and fail as they do. Vectors that are not wanted are `Array()`.

/// With no `u_columns`, the values alone.
std::optional<SVDResult> svd_by_library(std::string_view operation, const Array& tall, std::int64_t u_columns);
/// Reads the lower triangle.
std::optional<EighResult> eigh_by_library(std::string_view operation, const Array& x, bool wants_vectors);
/// `x` may be real.
std::optional<EigResult> eig_by_library(std::string_view operation, const Array& x, bool wants_vectors);

}  // namespace weft::ops
