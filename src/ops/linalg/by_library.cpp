#include "ops/linalg/by_library.hpp"

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/map.hpp>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>

#include "base/float_mode.hpp"
#include "ops/linalg/divide_and_conquer.hpp"
#include "ops/linalg/operands.hpp"
#include "ops/linalg/spectrum.hpp"
#include "runtime/counters.hpp"
#include "runtime/faults.hpp"
#include "runtime/recording.hpp"

namespace weft::ops {
namespace {

using Kind = runtime::Factoring::Kind;

/// A library takes one matrix at a time, so on a GPU a batch must be short beside the order. Its counts are of 32 bits.
bool suits_library(Kind kind, const Matrices& x, std::int64_t vectors) {
  const Target& target = x.device().target;
  const std::int64_t order = std::min(x.rows(), x.columns());
  const bool is_spectrum = kind >= Kind::svd;
  if (order <= (kind == Kind::eig ? 16 : is_spectrum ? 32 : 128) || x.count() == 0) return false;
  if (real_type(x.view.type) == f64 && !target.f64) return false;
  if (target.is_cpu ? !is_spectrum : x.count() * (is_spectrum ? 8 : 64) > order) return false;
  const auto rows = static_cast<double>(x.rows()), widest = static_cast<double>(std::max(x.columns(), vectors));
  return rows * widest + (is_spectrum ? (rows + 4 * static_cast<double>(order)) * static_cast<double>(order) : 0) <
         0x1p31;
}

/// The calls for one batch. It holds the device's lock.
class Calls {
 public:
  static runtime::SolverLibrary* library_for(Kind kind, const Matrices& x, std::int64_t vectors = 0) {
    if (!suits_library(kind, x, vectors)) return nullptr;
    const runtime::Lock lock = x.device().lock();
    runtime::SolverLibrary* const library = x.device().driver().solvers();
    if (library == nullptr || !library->has(kind)) return nullptr;
    if (runtime::Recording::on(x.device()) != nullptr) throw runtime::Recording::Refused();
    return library;
  }

  Calls(std::string_view operation, runtime::SolverLibrary& library, const Matrices& x)
      : operation_(operation),
        library_(library),
        device_(x.device()),
        lock_(device_.lock()),
        batch_(x.batch()),
        type_(x.view.type),
        info_(allocate(1, 1, i32)) {
    info_.assign(0);
  }

  /// With dense columns, and one to spare, since some of OpenBLAS's kernels read past the last.
  Array allocate(std::int64_t rows, std::int64_t columns, std::optional<DType> type = none) const {
    const Shape shape = with_matrix(batch_, columns + 1, rows);
    return array::allocate(operation_, shape, type.value_or(type_), device_).T()(ellipsis, slice(0, columns));
  }
  Array vector(std::int64_t length, DType type) const { return squeeze(allocate(length, 1, type), -1); }

  Array copy(const Array& x) const {
    const Matrices like = Matrices::of(x);
    Array made = allocate(like.rows(), like.columns());
    made.assign(x);
    return made;
  }

  /// The same for a spectrum. A library may abort or hang on a matrix of NaN, so it gets zeros in its place.
  Array finite_copy(const Array& x) {
    Array made = copy(x);
    marks_ = allocate(1, 1, real_type(type_));
    marks_.assign(where(isnan(made(ellipsis, slice(0, 1), slice(0, 1))), NAN, 0.0));
    made.assign(where(isnan(marks_), 0, made));
    return made;
  }

  void run(Kind kind, const Array& a, std::int64_t vectors, const Array& values = {}, const Array& left = {},
           const Array& right = {}) const {
    const Matrices x = Matrices::of(a);
    Array scratch;
    const auto reserve = [&](std::int64_t bytes) {
      if (!scratch.has_value() || scratch.size() < bytes)
        scratch = array::allocate(operation_, {bytes + 1}, u8, device_);
      return array::for_writing(operation_, scratch).handle;
    };
    for (std::int64_t i = 0; i < x.count(); ++i) {
      const runtime::Factoring problem{kind,
                                       type_,
                                       static_cast<int>(x.rows()),
                                       static_cast<int>(x.columns()),
                                       static_cast<int>(vectors),
                                       address(a, i),
                                       address(values, i),
                                       address(left, i),
                                       address(right, i),
                                       address(info_, i)};
      const std::shared_ptr<const void> current = device_.driver().make_current();
      library_.run(problem, reserve);
      runtime::counters.launches.add(1);
    }
  }

  const Array& info() const { return info_; }

  /// Reports the spectra that have failed. Gives matrices of one element, which is NaN for those and 0 for the others.
  Array failures() const {
    Matrices marks = Matrices::of(marks_), info = Matrices::of(info_);
    array::for_writing(operation_, marks_);
    merge_batches({&marks, &info});
    TeamLaunch launch("check_spectra", {&marks, &info}, 1);
    const SpectrumChecks checks(launch, operation_);
    launch.run_teams(1, 1, [&](const TeamLaunch::Work& work) {
      const Matrix& mark = work.operands[0];
      work.team.once(
          [&] { mark.store(0, 0, checks.checked(work, mark.load(0, 0), work.operands[1].load(0, 0) != 0)); });
    });
    runtime::throw_known_faults(device_);
    return marks_;
  }

 private:
  /// Of one matrix of what `allocate` gave, which starts where its storage does.
  void* address(const Array& x, std::int64_t which) const {
    if (!x.has_value()) return nullptr;
    const std::int64_t stride = batch_.empty() ? 0 : x.strides()[batch_.size() - 1];
    return static_cast<std::byte*>(array::for_writing(operation_, x).handle) + which * stride * itemsize(x.dtype());
  }

  std::string_view operation_;
  runtime::SolverLibrary& library_;
  runtime::DeviceState& device_;
  runtime::Lock lock_;
  Shape batch_;
  DType type_;
  Array info_, marks_;
};

Array complex_of(const Array& real_part, const Array& imaginary_part) {
  return map([](const Value& x, const Value& y) { return make_complex(x, y); }, real_part, imaginary_part);
}

/// Multiplies `z` by the reflections that stand below the diagonal of `a`, in blocks as reflections.cpp does.
/// LAPACK's own blocks are too narrow for a fast product.
void reflect(const Array& a, const Array& factors, const Array& z) {
  constexpr std::int64_t width = 128;
  const std::int64_t count = std::min(a.shape()[-2], a.shape()[-1]);
  for (std::int64_t first = (count - 1) / width * width; first >= 0; first -= width) {
    const Slice columns = slice(first, std::min(first + width, count)), rows = slice(first, none);
    const Array tau = expand_dims(factors(ellipsis, columns), -2), part = a(ellipsis, rows, columns);
    const Array v = tril(where(depth_below_diagonal(part) == 0, tau != 0, part)).eval();
    const Array products = matmul(adjoint(v), v), x = z(ellipsis, rows, all());
    const Array s = where(depth_below_diagonal(products) == 0, reciprocal(where(tau == 0, 1, tau)), products);
    const Array t = solve_triangular(s, eye(s.shape().back(), s.dtype(), s.device()), {.upper = true});
    matmul_into(x, v, matmul(t, matmul(adjoint(v), x)), -1, 1);
  }
}

Array without_first_row(const Array& x) { return x(ellipsis, slice(1, none), all()); }

SVDResult whole_svd(std::string_view operation, runtime::SolverLibrary& library, const Array& tall,
                    std::int64_t u_columns) {
  const Matrices given = Matrices::of(tall);
  Calls calls(operation, library, given);
  const std::int64_t n = given.columns();
  const Array a = calls.finite_copy(tall), s = calls.vector(n, real_type(tall.dtype()));
  const Array u = calls.allocate(given.rows(), u_columns), vh = calls.allocate(n, std::min(n, u_columns));
  calls.run(Kind::svd, a, u_columns, s, u, vh);
  const Array failures = calls.failures(), values = s + squeeze(failures, -1);
  return u_columns == 0 ? SVDResult{{}, values, {}} : SVDResult{u + failures, values, vh + failures};
}

EighResult whole_eigh(std::string_view operation, runtime::SolverLibrary& library, const Array& x, bool wants_vectors) {
  const Matrices given = Matrices::of(x);
  Calls calls(operation, library, given);
  const Array a = calls.finite_copy(x), values = calls.vector(given.rows(), real_type(x.dtype()));
  calls.run(Kind::eigh, a, wants_vectors ? 1 : 0, values);
  const Array failures = calls.failures();
  return {values + squeeze(failures, -1), wants_vectors ? a + failures : Array()};
}

/// Whether the library only reduces the matrices to two diagonals. That does not pay for the first kernels of a smaller
/// one, and a taller one is better reduced to a triangle first.
bool divides(const runtime::SolverLibrary& library, Kind kind, const Matrices& x) {
  constexpr std::int64_t least_order = 300;
  return library.has(kind) && x.device().target.f64 && x.columns() >= least_order && 2 * x.rows() <= 3 * x.columns();
}

/// Calls `solve` for each matrix of a batch, with its place in the batch.
void for_each_band(const Array& bands, FunctionRef<void(std::int64_t, const Band&)> solve) {
  const DefaultFloatMode mode;  // the merges compute on the host too
  const std::vector<double> all = bands.to_vector<double>();
  const auto order = static_cast<std::size_t>(bands.shape().back() / 2);
  for (std::int64_t i = 0; i * bands.shape().back() < bands.size(); ++i) {
    const std::span<const double> own = std::span(all).subspan(static_cast<std::size_t>(i) * 2 * order);
    solve(i, {own.first(order), own.subspan(order, order - 1), bands.dtype(), bands.device()});
  }
}

/// Of a dense batch.
Array matrix_at(const Array& x, std::int64_t i) { return x.reshape({-1, x.shape()[-2], x.shape()[-1]})(i); }

SVDResult svd_in_parts(std::string_view operation, runtime::SolverLibrary& library, const Array& tall,
                       std::int64_t u_columns) {
  const Matrices given = Matrices::of(tall);
  Calls calls(operation, library, given);
  const std::int64_t m = given.rows(), n = given.columns();
  const DType type = tall.dtype();
  const Array a = calls.finite_copy(tall), bands = calls.vector(2 * n, real_type(type));
  const Array left = calls.vector(n, type), right = calls.vector(n, type);
  calls.run(Kind::bidiagonal, a, 0, bands, left, right);
  const Array failures = calls.failures(), values = empty(with_matrix(given.batch(), 1, n), bands.dtype(), a.device());
  const Array u = (eye(m, u_columns, 0, type, a.device()) + failures).eval(),
              v = empty(with_matrix(given.batch(), n, n), type, a.device());
  for_each_band(bands, [&](std::int64_t i, const Band& band) {
    const SVDResult found =
        bidiagonal_svd(band, [&](const Array& leaf) { return whole_svd(operation, library, leaf, leaf.shape()[0]); });
    matrix_at(values, i).assign(found.s + matrix_at(failures, i));
    matrix_at(u, i)(slice(0, n), slice(0, n)).assign(found.u + matrix_at(failures, i));
    matrix_at(v, i).assign(found.vh.T() + matrix_at(failures, i));
  });
  reflect(a, left, u);
  reflect(without_first_row(adjoint(a(ellipsis, slice(0, n), all()))), right, without_first_row(v));
  return {u, squeeze(values, -2), adjoint(v)};
}

EighResult eigh_in_parts(std::string_view operation, runtime::SolverLibrary& library, const Array& x) {
  const Matrices given = Matrices::of(x);
  Calls calls(operation, library, given);
  const std::int64_t n = given.rows();
  const Array a = calls.finite_copy(x), bands = calls.vector(2 * n, real_type(x.dtype()));
  const Array factors = calls.vector(n, x.dtype());
  calls.run(Kind::tridiagonal, a, 0, bands, factors);
  const Array failures = calls.failures(), values = empty(with_matrix(given.batch(), 1, n), bands.dtype(), a.device());
  const Array vectors = empty(x.shape(), x.dtype(), a.device());
  for_each_band(bands, [&](std::int64_t i, const Band& band) {
    const EighResult found =
        tridiagonal_eigh(band, [&](const Array& leaf) { return whole_eigh(operation, library, leaf, true); });
    matrix_at(values, i).assign(found.eigenvalues + matrix_at(failures, i));
    matrix_at(vectors, i).assign(found.eigenvectors + matrix_at(failures, i));
  });
  reflect(without_first_row(a), factors, without_first_row(vectors));
  return {squeeze(values, -2), vectors};
}

}  // namespace

bool cholesky_by_library(const Matrices& a) {
  runtime::SolverLibrary* const library = Calls::library_for(Kind::cholesky, a);
  if (library == nullptr) return false;
  const Calls calls("cholesky", *library, a);
  const Array l = calls.copy(a.array());
  calls.run(Kind::cholesky, l, 0);

  // A library need not take a NaN for a failure.
  Matrices factor = Matrices::of(l), info = Matrices::of(calls.info());
  merge_batches({&factor, &info});
  TeamLaunch launch("check_cholesky", {&factor, &info}, a.rows());
  const NumberSlot n = launch.extent(a.rows());
  const Check check(launch, indefinite_site());
  launch.run_teams(1, a.rows(), [&](const TeamLaunch::Work& work) {
    const Value reported = work.operands[1].load(0, 0), none_failed = (*n).astype(i32);
    Value first = where(reported > 0, reported - 1, none_failed);
    work.team.share(0, *n, [&](const Value& i) {
      first = where(real(work.operands[0].load(i, i)) > 0, first, minimum(first, i.astype(i32)));
    });
    const Value row =
        work.team.fold({first}, [](const Values& x, const Values& y) { return Values{minimum(x[0], y[0])}; })[0];
    work.team.once([&] {
      if_(row < none_failed, [&] { check.fail(work, row); });
      work.operands[1].store(0, 0, row < none_failed);
    });
  });
  a.array().assign(tril(where(calls.info() == 0, l, NAN)));
  return true;
}

bool lu_by_library(const Matrices& a, const Pivots& pivots) {
  runtime::SolverLibrary* const library = Calls::library_for(Kind::lu, a);
  if (library == nullptr) return false;
  const Calls calls("lu", *library, a);
  const Array factors = calls.copy(a.array()), rows = calls.vector(pivots.swaps.columns(), i32);
  calls.run(Kind::lu, factors, 0, rows);
  a.array().assign(factors);
  pivots.swaps.array().assign(expand_dims(rows, -2) - 1);

  auto [swaps, permutation] = pivots;
  merge_batches({&swaps, &permutation});
  TeamLaunch launch("permutation_of_swaps", {&swaps, &permutation}, 1);
  const NumberSlot count = launch.extent(swaps.columns());
  launch.run_teams(1, swaps.columns(), [&](const TeamLaunch::Work& work) {
    const Matrix& order = work.operands[1];
    work.team.once([&] {
      loop(0, *count, 1, [&](const Value& i) {
        const Value other = work.operands[0].load(0, i).astype(launch.index), moved = order.load(0, i);
        order.store(0, i, order.load(0, other));
        order.store(0, other, moved);
      });
    });
  });
  return true;
}

std::optional<QRFactors> qr_by_library(const Array& x, std::int64_t q_columns) {
  const Matrices given = Matrices::of(x);
  runtime::SolverLibrary* const library = Calls::library_for(Kind::qr, given, q_columns);
  if (library == nullptr) return std::nullopt;
  const std::int64_t m = given.rows(), n = given.columns(), k = std::min(m, n);
  const Calls calls("qr", *library, given);
  const Array room = calls.allocate(m, std::max(n, q_columns)), factors = calls.vector(k, x.dtype());
  const Array a = room(ellipsis, slice(0, n)), q = room(ellipsis, slice(0, q_columns));
  a.assign(x);
  calls.run(Kind::qr, a, 0, factors);
  const Array r = triu(a(ellipsis, slice(0, std::max(k, q_columns)), all())).eval();
  if (q_columns > 0) calls.run(Kind::form_q, q, k, factors);
  return QRFactors{Matrices::of(q), Matrices::of(r)};
}

std::optional<SVDResult> svd_by_library(std::string_view operation, const Array& tall, std::int64_t u_columns) {
  const Matrices given = Matrices::of(tall);
  runtime::SolverLibrary* const library = Calls::library_for(Kind::svd, given, u_columns);
  if (library == nullptr) return std::nullopt;
  return u_columns > 0 && divides(*library, Kind::bidiagonal, given)
             ? svd_in_parts(operation, *library, tall, u_columns)
             : whole_svd(operation, *library, tall, u_columns);
}

std::optional<EighResult> eigh_by_library(std::string_view operation, const Array& x, bool wants_vectors) {
  const Matrices given = Matrices::of(x);
  runtime::SolverLibrary* const library = Calls::library_for(Kind::eigh, given);
  if (library == nullptr) return std::nullopt;
  return wants_vectors && divides(*library, Kind::tridiagonal, given)
             ? eigh_in_parts(operation, *library, x)
             : whole_eigh(operation, *library, x, wants_vectors);
}

std::optional<EigResult> eig_by_library(std::string_view operation, const Array& x, bool wants_vectors) {
  const Matrices given = Matrices::of(x);
  runtime::SolverLibrary* const library = Calls::library_for(Kind::eig, given);
  if (library == nullptr) return std::nullopt;
  Calls calls(operation, *library, given);
  const std::int64_t n = given.rows();
  const bool is_real = !is_complex(x.dtype());
  const Array a = calls.finite_copy(x);
  Array values = calls.vector(is_real ? 2 * n : n, x.dtype()), vectors = calls.allocate(n, wants_vectors ? n : 0);
  calls.run(Kind::eig, a, wants_vectors ? 1 : 0, values, {}, vectors);
  const Array failures = calls.failures();
  if (is_real) {
    values = complex_of(values(ellipsis, slice(0, n)), values(ellipsis, slice(n, none)));
    // The columns of a conjugate pair are the real and the imaginary part of the first one's vector.
    const Array side = expand_dims(imag(values), -2);
    if (wants_vectors) {
      vectors = complex_of(where(side < 0, roll(vectors, 1, -1), vectors),
                           where(side > 0, roll(vectors, -1, -1), where(side < 0, -vectors, 0)));
    }
  }
  return EigResult{values + squeeze(failures, -1), wants_vectors ? vectors + failures : Array()};
}

}  // namespace weft::ops
