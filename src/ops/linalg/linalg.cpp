// The public factorisations and solves: their checks, and the copies that they work on.
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>

#include "base/text.hpp"
#include "ops/linalg/derivatives.hpp"
#include "ops/linalg/operands.hpp"
#include "ops/linalg/team_launch.hpp"

namespace weft::linalg {
namespace {

using array::view_of;
using ops::as_result;
using ops::checked_for_factoring;
using ops::checked_squares;
using ops::inexact;
using ops::Matrices;
using ops::space_for;
using ops::throw_known_faults;
using ops::Working;
using ops::Workspace;

Matrices over_batch(Matrices x, const Shape& batch) {
  x.view.layout = x.view.layout.broadcast(ops::with_matrix(batch, x.rows(), x.columns()));
  return x;
}

/// The operands of a solve, checked.
struct System {
  System(std::string_view operation, const Array& matrix, const Array& given, bool right)
      : a(checked_squares(operation, matrix)),
        is_vector(view_of(given, operation).layout.rank() == 1),
        type(result_type(a.view.type, given.dtype())) {
    array::check_device(operation, a.device(), view_of(given));
    const auto refuse = [&](const auto&... why) {
      fail<ShapeError>(operation, ": shapes ", matrix.shape(), " and ", given.shape(), " do not fit: ", why...);
    };
    if (given.ndim() == 0) refuse("the right-hand side needs an axis");
    b = Matrices::of(is_vector ? expand_dims(given, right ? 0 : 1) : given);
    const std::int64_t length = right ? b.columns() : b.rows();
    if (length != a.rows()) refuse("the matrix has ", a.rows(), " rows, and the right-hand side needs ", length);
    try {
      b = over_batch(b, broadcast_together(operation, a.batch(), b.batch()));
    } catch (const ShapeError&) {
      refuse("their leading axes do not broadcast");
    }
  }

  Array finish(const Matrices& x, bool right) const {
    throw_known_faults(a.device());
    return is_vector ? squeeze(as_result(x.array(), type), right ? -2 : -1) : as_result(x.array(), type);
  }

  Matrices a;
  bool is_vector;
  DType type;
  Matrices b{};  // with the batch axes of the result
};

/// `x` computed and of `type`.
Matrices ready(const Matrices& x, DType type) {
  return Matrices::of((x.view.type == type ? x.array() : x.array().astype(type)).eval());
}

Array solve_by_lu(std::string_view operation, const Array& a, const Array& b, std::uint32_t singular) {
  const System system(operation, a, b, false);
  Matrices x{};
  {
    const Working working(system.a.device());
    const Workspace space = space_for(operation, system.a, system.type);
    const Matrices factors = space.copy(a);
    const ops::Pivots pivots = ops::factor_lu(space, factors);
    const Shape batch = system.b.batch();
    x = space_for(operation, system.b, system.type).allocate(system.b.rows(), system.b.columns());
    array::for_reading(b);
    ops::gather_rows(x, system.b, over_batch(pivots.permutation, batch));
    ops::substitute({.matrices = over_batch(factors, batch), .unit_diagonal = true}, x);
    ops::substitute({.matrices = over_batch(factors, batch), .upper = true, .singular = singular}, x);
  }
  return system.finish(x, false);
}

}  // namespace

Array cholesky(const Array& x, bool upper) {
  const Matrices given = checked_squares("cholesky", x);
  if (array::is_recorded(x)) return ops::recorded_cholesky(x, upper);
  Matrices l{};
  {
    const Working working(given.device());
    l = space_for("cholesky", given, x.dtype()).copy(upper ? x.T() : x);
    ops::factor_cholesky(l);
  }
  throw_known_faults(given.device());
  return as_result((upper ? l.T() : l).array(), x.dtype());
}

LUResult lu(const Array& x) {
  const Matrices given = checked_for_factoring("lu", x);
  if (array::is_recorded(x)) return ops::recorded_lu(x);
  const Working working(given.device());
  const Workspace space = space_for("lu", given, x.dtype());
  const Matrices factors = space.copy(x);
  const Array permutation = squeeze(ops::factor_lu(space, factors).permutation.array(), -2);
  const std::int64_t k = std::min(given.rows(), given.columns());
  const Array l = factors.columns(0, k).array(), u = factors.rows(0, k).array(), below = ops::depth_below_diagonal(l);
  const DType type = inexact(x.dtype());
  return {permutation.astype(i32), where(below > 0, l, (below == 0).astype(l.dtype())).astype(type),
          where(ops::depth_below_diagonal(u) > 0, 0, u).astype(type)};
}

QRResult qr(const Array& x, QRMode mode) {
  const Matrices given = checked_for_factoring("qr", x);
  if (array::is_recorded(x)) return ops::recorded_qr(x, mode);
  const Working working(given.device());
  const std::int64_t k = mode == QRMode::complete ? given.rows() : std::min(given.rows(), given.columns());
  const auto [q, r] = ops::factor_qr(space_for("qr", given, x.dtype()), x, k);
  return {as_result(q.array(), x.dtype()), as_result(r.array(), x.dtype())};
}

Array solve_triangular(const Array& a, const Array& b, const TriangularOptions& options) {
  static const std::uint32_t singular =
      ops::check_site("solve_triangular: the matrix is singular: its diagonal is 0 in row ");
  const System system("solve_triangular", a, b, options.right);
  if (array::is_recorded(a, b)) return ops::recorded_solve_triangular(a, b, options);
  Matrices x{};
  {
    const Working working(system.a.device());
    x = space_for("solve_triangular", system.b, system.type).copy(system.b.array());
    const Workspace space = space_for("solve_triangular", system.a, system.type);
    const Matrices t = over_batch(space.interleaves() ? space.copy(a) : ready(system.a, x.view.type), x.batch());
    ops::substitute({options.right ? t.T() : t, options.upper != options.right, options.unit_diagonal, singular},
                    options.right ? x.T() : x);
  }
  return system.finish(x, options.right);
}

Array solve(const Array& a, const Array& b) {
  static const std::uint32_t singular =
      ops::check_site("solve: the matrix is singular: elimination finds no pivot in column ");
  if (array::is_recorded(a, b)) return ops::recorded_solve(a, b);
  return solve_by_lu("solve", a, b, singular);
}

Array inv(const Array& x) {
  static const std::uint32_t singular =
      ops::check_site("inv: the matrix is singular: elimination finds no pivot in column ");
  const std::int64_t n = checked_squares("inv", x).rows();
  if (array::is_recorded(x)) return ops::recorded_inv(x);
  return solve_by_lu("inv", x, eye(n, inexact(x.dtype()), x.device()), singular);
}

}  // namespace weft::linalg
