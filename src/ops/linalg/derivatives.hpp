// The reverse derivatives of the factorisations and solves. Their forward ones are these, transposed.
#pragma once

#include <weft/linalg.hpp>

#include "graph/primitive.hpp"

namespace weft::ops {

array::Arrays pull_cholesky(const graph::Backward& back);
array::Arrays pull_lu(const graph::Backward& back);
array::Arrays pull_qr(const graph::Backward& back);
array::Arrays pull_solve_triangular(const graph::Backward& back);
array::Arrays pull_solve(const graph::Backward& back);
array::Arrays pull_inv(const graph::Backward& back);
array::Arrays pull_det(const graph::Backward& back);
array::Arrays pull_slogdet(const graph::Backward& back);
array::Arrays pull_svd(const graph::Backward& back);
array::Arrays pull_eigh(const graph::Backward& back);
array::Arrays pull_eig(const graph::Backward& back);
array::Arrays pull_pinv(const graph::Backward& back);

/// Those that are the numbers of a solve's call.
inline TriangularOptions triangular_options(const graph::Attributes& attributes) {
  return {attributes.numbers[0] != 0, attributes.numbers[1] != 0, attributes.numbers[2] != 0};
}

}  // namespace weft::ops
