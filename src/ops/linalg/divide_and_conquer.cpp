// A matrix is two halves and a change of rank one, so its vectors are the halves' times those of a `Merge`: Cuppen,
// "A divide and conquer method for the symmetric tridiagonal eigenproblem" (1981).
#include "ops/linalg/divide_and_conquer.hpp"

#include <cmath>
#include <weft/creation.hpp>

#include "ops/linalg/secular.hpp"

namespace weft::ops {
namespace {

constexpr std::size_t largest_leaf = 32;

Band part(Band band, std::size_t first, std::size_t count, std::size_t count_beside) {
  band.diagonal = band.diagonal.subspan(first, count);
  band.beside = band.beside.subspan(first, count_beside);
  return band;
}

/// With `beside` below the diagonal.
Array dense_transpose(const Band& band) {
  const std::size_t columns = band.diagonal.size(), rows = band.beside.size() + 1;
  std::vector<double> elements(rows * columns);
  for (std::size_t i = 0; i < columns; ++i) elements[i * columns + i] = band.diagonal[i];
  for (std::size_t i = 1; i < rows; ++i) elements[i * columns + i - 1] = band.beside[i - 1];
  return asarray(elements, {std::ssize(band.beside) + 1, std::ssize(band.diagonal)}, band.device).astype(band.type);
}

void append(std::vector<double>& list, const Array& more, double factor = 1) {
  for (const double each : more.to_vector<double>()) list.push_back(factor * each);
}

/// The product of `x` and the matrix that has `first` and `last` in its corners, and ones on the diagonal between them.
Array in_halves(const Array& first, const Array& last, const Array& x) {
  const std::int64_t begin = first.shape()[0], end = x.shape()[0] - last.shape()[0];
  const Array product = empty(x.shape(), x.dtype(), x.device());
  matmul_into(product(slice(0, begin)), first, x(slice(0, begin)));
  product(slice(begin, end)).assign(x(slice(begin, end)));
  matmul_into(product(slice(end, none)), last, x(slice(end, none)));
  return product;
}

Array values_of(const Merge& merge, const Band& band) {
  return asarray(merge.values(), {std::ssize(band.diagonal)}, band.device).astype(band.type);
}

}  // namespace

EighResult tridiagonal_eigh(const Band& band, FunctionRef<EighResult(const Array&)> of_small) {
  const std::size_t order = band.diagonal.size(), half = order / 2;
  if (order <= largest_leaf) return of_small(dense_transpose(band));
  const double link = band.beside[half - 1], root = std::sqrt(std::abs(link));
  std::vector<double> diagonal(band.diagonal.begin(), band.diagonal.end()), d, z;
  diagonal[half - 1] -= std::abs(link);
  diagonal[half] -= std::abs(link);
  const Band cut{diagonal, band.beside, band.type, band.device};
  const EighResult first = tridiagonal_eigh(part(cut, 0, half, half - 1), of_small),
                   last = tridiagonal_eigh(part(cut, half, order - half, order - half - 1), of_small);
  append(d, first.eigenvalues);
  append(d, last.eigenvalues);
  append(z, first.eigenvectors(-1), root);
  append(z, last.eigenvectors(0), std::copysign(root, link));
  const Merge merge(std::move(d), std::move(z), std::nullopt, band.type, band.device);
  return {values_of(merge, band), in_halves(first.eigenvectors, last.eigenvectors, merge.right_vectors())};
}

SVDResult bidiagonal_svd(const Band& band, FunctionRef<SVDResult(const Array&)> of_small) {
  const std::size_t order = band.diagonal.size(), half = order / 2;
  if (order <= largest_leaf) {
    const auto [u, s, vh] = of_small(dense_transpose(band));
    return {vh.T(), s, u.T()};
  }
  // Row `half` links the two parts.
  const SVDResult first = bidiagonal_svd(part(band, 0, half, half), of_small),
                  last =
                      bidiagonal_svd(part(band, half + 1, order - half - 1, band.beside.size() - half - 1), of_small);
  std::vector<double> d, z;
  append(d, first.s);
  d.push_back(0);
  append(d, last.s);
  append(z, first.vh.T()(-1), band.diagonal[half]);
  append(z, last.vh.T()(0), band.beside[half]);
  const Merge merge(std::move(d), std::move(z), half, band.type, band.device);
  return {in_halves(first.u, last.u, merge.left_vectors()), values_of(merge, band),
          in_halves(first.vh.T(), last.vh.T(), merge.right_vectors()).T()};
}

}  // namespace weft::ops
