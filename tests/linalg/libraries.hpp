// Matrices that are large enough for LAPACK, cuSOLVER or rocSOLVER, checked by products on the host.
#pragma once

#include "linalg/on_host.hpp"

namespace weft::test {

inline void expect_large_spectra(DType type) {
  using H = HostMatrices;
  const double tolerance = 1000 * epsilon_of(type);
  const H tall = H::random(2, 41, 35, type), square = H::random(2, 35, 35, type), hermitian = square + square.H();
  for (const bool complete : {false, true}) {
    const auto [u, s, vh] = svd(laid(tall, type, Lay::stepped), complete);
    EXPECT_LE(distance(H::of(u) * H::on_diagonal(s, u.shape().back(), 35) * H::of(vh), tall), tolerance);
    EXPECT_LE(distance(H::of(u).H() * H::of(u), H::identity(complete ? 41 : 35)), tolerance);
    EXPECT_LE(distance(H::on_diagonal(svdvals(tall.array(type).T()), 35, 35), H::on_diagonal(s, 35, 35)), tolerance);
  }
  const auto [values, vectors] = eigh(hermitian.lower(NAN).array(type));
  EXPECT_LE(distance(H::of(vectors) * H::on_diagonal(values, 35, 35) * H::of(vectors).H(), hermitian), tolerance);
  EXPECT_LE(distance(H::on_diagonal(eigvalsh(hermitian.array(type)), 35, 35), H::on_diagonal(values, 35, 35)),
            tolerance);
  H spoilt = square;
  spoilt.elements.back() = INFINITY;
  EXPECT_THAT([&] { svdvals(spoilt.array(type)).to_vector<double>(); },
              ThrowsWith<LinAlgError>("infinity", "matrix 1"));
}

inline void expect_large_factorisations(DType type) {
  using H = HostMatrices;
  constexpr std::int64_t n = 130;
  const double tolerance = 2000 * epsilon_of(type);
  const H tall = H::random(1, n + 3, n, type), square = H::random(1, n, n, type);
  H definite = (1.0 / n) * (square + square.H()) + H::identity(n);
  const H l = H::of(cholesky(definite.lower(NAN).array(type)));
  EXPECT_LE(distance(l * l.H(), definite), tolerance);
  definite.elements[definite.place(0, 77, 77)] = -1;
  EXPECT_THAT([&] { cholesky(definite.array(type)).to_vector<Complex>(); }, ThrowsWith<LinAlgError>("row 77"));
  const auto [order, lower, upper] = lu(tall.array(type));
  EXPECT_LE(distance(H::of(lower) * H::of(upper), H::of(take(tall.array(type), order, 0))), tolerance);
  const auto [q, r] = qr(tall.array(type), QRMode::complete);
  EXPECT_LE(distance(H::of(q) * H::of(r), tall), tolerance);
  EXPECT_LE(distance(H::of(q).H() * H::of(q), H::identity(n + 3)), tolerance);
}

}  // namespace weft::test
