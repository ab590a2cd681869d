// A QR factorisation whose factors are both formed.
#include <weft/elementwise.hpp>

#include "ops/linalg/by_library.hpp"
#include "ops/linalg/operands.hpp"
#include "ops/linalg/reflections.hpp"

namespace weft::ops {

QRFactors factor_qr(const Workspace& space, const Array& x, std::int64_t q_columns) {
  if (std::optional<QRFactors> found = qr_by_library(widened(x), q_columns)) return *std::move(found);
  const Matrices a = space.copy(x.T()).T();
  const std::int64_t m = a.rows(), n = a.columns();
  const QRFactors factors{space.allocate(m, q_columns), space.allocate(n, std::max(std::min(m, n), q_columns)).T()};
  const auto& [q, r] = factors;
  if (q.view.layout.size() > 0) q.array().assign(depth_below_diagonal(q.array()) == 0);
  r.array().assign(0);
  if (x.size() == 0) return factors;
  const Reflections reflections(space, a, r);
  if (q_columns > 0) reflections.form(q);
  return factors;
}

}  // namespace weft::ops
