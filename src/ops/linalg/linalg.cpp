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
#include "runtime/faults.hpp"

namespace weft::linalg {
namespace {

using array::Arrays;
using array::view_of;
using graph::Call;
using graph::Forms;
using graph::Keep;
using ops::as_result;
using ops::checked_for_factoring;
using ops::checked_squares;
using ops::form_over;
using ops::inexact;
using ops::Matrices;
using ops::space_for;
using ops::Workspace;
using runtime::throw_known_faults;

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
    const runtime::Lock lock = system.a.device().lock();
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

Forms infer_square(const Call& call) {
  const Matrices given = checked_squares(call.name(), call.inputs[0]);
  return {form_over(given, {given.rows(), given.rows()}, inexact(given.view.type))};
}

Arrays run_cholesky(Call& call) {
  const Array& x = call.inputs[0];
  const Matrices given = Matrices::of(x);
  const bool upper = call.attributes.numbers[0] != 0;
  const runtime::Lock lock = given.device().lock();
  const Matrices l = space_for("cholesky", given, x.dtype()).copy(upper ? x.T() : x);
  ops::factor_cholesky(l);
  throw_known_faults(given.device());
  return graph::only(as_result((upper ? l.T() : l).array(), x.dtype()));
}

Forms infer_lu(const Call& call) {
  const Matrices given = checked_for_factoring("lu", call.inputs[0]);
  const std::int64_t m = given.rows(), n = given.columns(), k = std::min(m, n);
  const DType type = inexact(given.view.type);
  return {form_over(given, {m}, i32), form_over(given, {m, k}, type), form_over(given, {k, n}, type)};
}

Arrays run_lu(Call& call) {
  const Array& x = call.inputs[0];
  const Matrices given = Matrices::of(x);
  const runtime::Lock lock = given.device().lock();
  const Workspace space = space_for("lu", given, x.dtype());
  const Matrices factors = space.copy(x);
  const Array permutation = squeeze(ops::factor_lu(space, factors).permutation.array(), -2);
  const std::int64_t k = std::min(given.rows(), given.columns());
  const Array l = factors.columns(0, k).array(), u = factors.rows(0, k).array(), below = ops::depth_below_diagonal(l);
  const DType type = inexact(x.dtype());
  return {permutation.astype(i32), where(below > 0, l, (below == 0).astype(l.dtype())).astype(type),
          where(ops::depth_below_diagonal(u) > 0, 0, u).astype(type)};
}

Forms infer_qr(const Call& call) {
  const Matrices given = checked_for_factoring("qr", call.inputs[0]);
  const std::int64_t m = given.rows(), n = given.columns();
  const std::int64_t k = static_cast<QRMode>(call.attributes.numbers[0]) == QRMode::complete ? m : std::min(m, n);
  return {form_over(given, {m, k}, inexact(given.view.type)), form_over(given, {k, n}, inexact(given.view.type))};
}

Arrays run_qr(Call& call) {
  const Array& x = call.inputs[0];
  const runtime::Lock lock = call.view(0).device().lock();
  const auto [q, r] = ops::factor_qr(space_for("qr", Matrices::of(x), x.dtype()), x, call.results[0].shape.back());
  return {as_result(q.array(), x.dtype()), as_result(r.array(), x.dtype())};
}

Forms infer_solve(const Call& call) {
  const bool right = ops::triangular_options(call.attributes).right;
  const System system(call.name(), call.inputs[0], call.inputs[1], right);
  const Matrices& b = system.b;
  const DType type = inexact(system.type);
  return {system.is_vector ? form_over(b, {system.a.rows()}, type) : form_over(b, {b.rows(), b.columns()}, type)};
}

Arrays run_solve_triangular(Call& call) {
  static const std::uint32_t singular =
      ops::check_site("solve_triangular: the matrix is singular: its diagonal is 0 in row ");
  const TriangularOptions options = ops::triangular_options(call.attributes);
  const Array& a = call.inputs[0];
  const System system("solve_triangular", a, call.inputs[1], options.right);
  const runtime::Lock lock = system.a.device().lock();
  const Matrices x = space_for("solve_triangular", system.b, system.type).copy(system.b.array());
  const Workspace space = space_for("solve_triangular", system.a, system.type);
  const Matrices t = over_batch(space.interleaves() ? space.copy(a) : ready(system.a, x.view.type), x.batch());
  ops::substitute({options.right ? t.T() : t, options.upper != options.right, options.unit_diagonal, singular},
                  options.right ? x.T() : x);
  return graph::only(system.finish(x, options.right));
}

Arrays run_solve(Call& call) {
  static const std::uint32_t singular =
      ops::check_site("solve: the matrix is singular: elimination finds no pivot in column ");
  return graph::only(solve_by_lu("solve", call.inputs[0], call.inputs[1], singular));
}

Arrays batch_solve(const graph::Batched& batch) {
  const Call& call = batch.call;
  graph::Batched matrices = batch;
  if (call.view(1).layout.rank() == 1)
    matrices.inputs[1] = expand_dims(batch.inputs[1], ops::triangular_options(call.attributes).right ? -2 : -1);
  const std::size_t rank = std::max(call.view(0).layout.rank(), call.view(1).layout.rank());
  Array solved =
      graph::apply_one(*call.primitive, call.attributes, {matrices.aligned(0, rank), matrices.aligned(1, rank)});
  return graph::only(std::move(solved).reshape(batch.with_batch(call.results[0].shape)));
}

Arrays run_inv(Call& call) {
  static const std::uint32_t singular =
      ops::check_site("inv: the matrix is singular: elimination finds no pivot in column ");
  const Array& x = call.inputs[0];
  return graph::only(solve_by_lu("inv", x, eye(x.shape().back(), inexact(x.dtype()), x.device()), singular));
}

constexpr graph::Traits traits{.replays = true, .checks = true};

/// Its number says whether the factor is the upper one.
const graph::Primitive cholesky_primitive({.name = "cholesky",
                                           .infer = infer_square,
                                           .run = run_cholesky,
                                           .vjp = ops::pull_cholesky,
                                           .keep = Keep::outputs,
                                           .batch = graph::over_leading_axes,
                                           .traits = traits});
const graph::Primitive lu_primitive({.name = "lu",
                                     .infer = infer_lu,
                                     .run = run_lu,
                                     .vjp = ops::pull_lu,
                                     .keep = Keep::outputs,
                                     .batch = graph::over_leading_axes,
                                     .traits = traits});
/// Its number is the mode.
const graph::Primitive qr_primitive({.name = "qr",
                                     .infer = infer_qr,
                                     .run = run_qr,
                                     .vjp = ops::pull_qr,
                                     .keep = Keep::outputs,
                                     .batch = graph::over_leading_axes,
                                     .traits = traits});
// The numbers of both solves are the TriangularOptions.
const graph::Primitive solve_triangular_primitive({.name = "solve_triangular",
                                                   .infer = infer_solve,
                                                   .run = run_solve_triangular,
                                                   .vjp = ops::pull_solve_triangular,
                                                   .batch = batch_solve,
                                                   .traits = traits});
const graph::Primitive solve_primitive({.name = "solve",
                                        .infer = infer_solve,
                                        .run = run_solve,
                                        .vjp = ops::pull_solve,
                                        .batch = batch_solve,
                                        .traits = traits});
const graph::Primitive inv_primitive({.name = "inv",
                                      .infer = infer_square,
                                      .run = run_inv,
                                      .vjp = ops::pull_inv,
                                      .keep = Keep::outputs,
                                      .batch = graph::over_leading_axes,
                                      .traits = traits});

}  // namespace

Array cholesky(const Array& x, bool upper) { return graph::apply_one(cholesky_primitive, {{upper}}, {x}); }

LUResult lu(const Array& x) {
  const Arrays made = graph::apply(lu_primitive, {}, {x});
  return {made[0], made[1], made[2]};
}

QRResult qr(const Array& x, QRMode mode) {
  const Arrays made = graph::apply(qr_primitive, {{static_cast<std::int64_t>(mode)}}, {x});
  return {made[0], made[1]};
}

Array solve_triangular(const Array& a, const Array& b, const TriangularOptions& options) {
  return graph::apply_one(solve_triangular_primitive, {{options.upper, options.unit_diagonal, options.right}}, {a, b});
}

Array solve(const Array& a, const Array& b) { return graph::apply_one(solve_primitive, {{0, 0, 0}}, {a, b}); }

Array inv(const Array& x) { return graph::apply_one(inv_primitive, {}, {x}); }

}  // namespace weft::linalg
