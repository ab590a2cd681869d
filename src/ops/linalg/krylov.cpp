// Saad, "Iterative methods for sparse linear systems" (2003), algorithms 9.1 and 9.5.
#include "ops/linalg/krylov.hpp"

#include <weft/creation.hpp>
#include <weft/detail/hessenberg.hpp>
#include <weft/elementwise.hpp>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>

#include "base/types.hpp"

namespace weft::ops {
namespace {

using Complex = std::complex<double>;

Array real_dot(const Array& a, const Array& b) { return sum(real(conj(a) * b)); }

Array vector_like(const Array& like, const std::vector<Complex>& numbers) {
  const Array wide = asarray(numbers, cpu());
  return (is_complex(like.dtype()) ? wide : real(wide)).astype(like.dtype()).to(like.device());
}

}  // namespace

KrylovOutcome conjugate_gradients(const KrylovProblem& problem, Array x) {
  Array r = (problem.b - problem.times(x)).eval(), direction, before;
  for (std::int64_t iterations = 0;; ++iterations) {
    const double residual = vector_norm(r).item<double>();
    if (!(residual > problem.goal) || iterations >= problem.most_iterations) return {x, residual, iterations};
    const Array z = problem.precondition(r), now = real_dot(r, z).eval();
    direction = (iterations == 0 ? z : z + now / before * direction).eval();
    const Array image = problem.times(direction).eval(), step = (now / real_dot(direction, image)).eval();
    x = x + step * direction;
    r = r - step * image;
    eval_together({x, r});
    before = now;
  }
}

// The basis is kept orthonormal by two passes of the classical Gram-Schmidt method, which are products.
KrylovOutcome minimal_residuals(const KrylovProblem& problem, Array x) {
  const Shape shape = x.shape();
  const std::int64_t restart = std::min({problem.restart, problem.most_iterations, x.size()});
  const Array basis = empty({restart + 1, x.size()}, x.dtype(), x.device());
  for (std::int64_t iterations = 0;;) {
    const Array r = (problem.b - problem.times(x)).eval();
    const double residual = vector_norm(r).item<double>();
    if (!(residual > problem.goal) || iterations >= problem.most_iterations) return {x, residual, iterations};
    basis(0) = r.reshape({-1}) / residual;
    detail::Hessenberg<Complex> small(residual);
    for (; small.size() < restart && small.residual() > problem.goal && iterations < problem.most_iterations;
         ++iterations) {
      const Array known = basis(slice(0, small.size() + 1));
      Array w = problem.times(problem.precondition(known(-1).reshape(shape))).reshape({-1}).eval();
      Array parts = zeros({small.size() + 1}, x.dtype(), x.device());
      for (int pass = 0; pass < 2; ++pass) {
        const Array found = conj(matmul(known, conj(w))).eval();
        w = (w - matmul(found, known)).eval();
        parts = parts + found;
      }
      const Array length = vector_norm(w).eval();
      basis(small.size() + 1) = w / where(length > 0, length, 1);
      std::vector<Complex> column = parts.to_vector<Complex>();
      column.emplace_back(length.item<double>());
      small.add(std::move(column));
    }
    const Array step = matmul(vector_like(x, small.solution()), basis(slice(0, small.size())));
    x = (x + problem.precondition(step.reshape(shape))).eval();
    if (!(small.residual() > problem.goal)) return {x, small.residual(), iterations};
  }
}

}  // namespace weft::ops
