// Eigenvalues of any matrix: it is balanced, brought to Hessenberg form, and made triangular by the QR iteration with
// one implicit shift, all by plane rotations in complex numbers. Golub and Van Loan, "Matrix computations", chapter 7.
// One team has a whole matrix.
#include <weft/elementwise.hpp>
#include <weft/linalg.hpp>
#include <weft/matrices.hpp>
#include <weft/type_info.hpp>

#include "ops/linalg/operands.hpp"
#include "ops/linalg/spectrum.hpp"
#include "runtime/faults.hpp"

namespace weft::ops {
namespace {

/// What counts as 0 beside elements near 1. A quotient by it does not overflow.
double tiny(DType type) { return finfo(type).smallest_normal / finfo(type).eps; }

/// In a kernel: a matrix h that is similar to the operand, and as rows the basis in which it is.
struct Similar {
  const Team& team;
  const Matrix &h, &basis;
  Value n;
  bool turns_basis;

  /// Brings the size of each column nearer to that of its row, by a power of two. The basis is still diagonal. Parlett
  /// and Reinsch, "Balancing a matrix for calculation of eigenvalues and eigenvectors" (1969).
  void balance() const {
    const double most = real_type(h.type) == f32 ? 0x1p40 : 0x1p400;  // so that an eigenvector's squares are in range
    loop(0, n, 1, [&](const Value& i) {
      const Value length = real(basis.load(i, i));
      Values sums(2, trace::constant(0, length.dtype()));
      team.share(0, n, [&](const Value& j) {
        sums[0] += rough_size(h.load(j, i));
        sums[1] += rough_size(h.load(i, j));
      });
      const Values sizes = team.sum(sums);
      const Value less = minimum(sizes[0], sizes[1]);
      if_(less > 0 && maximum(sizes[0], sizes[1]) > 4 * less, [&] {
        const Value wanted = exp2(round((log2(sizes[1]) - log2(sizes[0])) * 0.5));
        const Value factor = clip(length * wanted, 1 / most, most) / length;
        team.share(0, n, [&](const Value& j) {
          h.store(j, i, times(h.load(j, i), factor), j != i);
          h.store(i, j, divided(h.load(i, j), factor), j != i);
        });
        team.once([&] { basis.store(i, i, length * factor); });
      });
      team.barrier();
    });
  }

  /// Clears column j beneath the subdiagonal.
  void reduce(const Value& j) const {
    loop(j + 1, n - 1, 1, [&](const Value& i) { rotate(n - 1 + j - i, j, 0, n); });
  }

  /// Works on the block that ends at row `last` and has no 0 on its subdiagonal. If that is one eigenvalue it moves
  /// `last` up, and else it counts one more of the `tries`.
  void iterate(Value& last, Value& tries) const {
    // Elements of very unequal sizes can make a shift underflow on its way down. Then the small ones are given up.
    const Value least = where(tries < 40, Value(tiny(h.type), real_type(h.type)), finfo(h.type).eps);
    Value first = last;
    while_([&] { return is_coupled(first, least); }, [&] { first -= 1; });
    team.barrier();
    team.once([&] { h.store(first, first - 1, 0, first > 0); });
    const Value is_found = first == last;
    tries = where(is_found, 0, tries + 1);
    if_(!is_found, [&] {
      // Some matrices, such as permutations, would keep the usual shift from making any change.
      const Value shift =
          where(tries % 10 == 0, h.load(last, last) + 0.75 * rough_size(h.load(last, last - 1)), corner_value(last));
      loop(first, last, 1, [&](const Value& k) {
        rotate(k, maximum(k - 1, first), where(k == first, shift, 0), minimum(k + 3, last + 1));
      });
    });
    last = where(is_found, last - 1, last);
  }

  /// Whether the element to the left of the diagonal in this row is more than `least` and a rounding error.
  Value is_coupled(const Value& row, const Value& least) const {
    const Value above = maximum(row - 1, 0), diagonal = rough_size(h.load(above, above)) + rough_size(h.load(row, row));
    return row > 0 && rough_size(h.load(row, above)) > finfo(h.type).eps / 2 * diagonal + least;
  }

  /// Wilkinson's shift: that eigenvalue of the last two rows and columns which is nearer to the last element.
  Value corner_value(const Value& last) const {
    const Value corner = h.load(last, last), gap = h.load(last - 1, last - 1) - corner;
    const Value above = h.load(last - 1, last), beside = h.load(last, last - 1);
    const Value size = rough_size(gap) + rough_size(above) + rough_size(beside);
    const Value half = divided(gap, 2 * size), product = divided(above, size) * divided(beside, size);
    const Value root = sqrt(half * half + product), divisor = half + where(real(conj(half) * root) < 0, -root, root);
    return corner - times(product / where(divisor == 0, 1, divisor), size);
  }

  /// The rotation in the plane of k and k + 1 that would clear row k + 1 of `column`, were `shift` taken from its row
  /// k. Those rows hold zeros before that column, and those columns from row `end` on.
  void rotate(const Value& k, const Value& column, const Value& shift, const Value& end) const {
    const Value upper = h.load(k, column) - shift, lower = h.load(k + 1, column);
    if_(rough_size(lower) > tiny(h.type), [&] {
      const Value length = hypot(abs(upper), abs(lower)), a = divided(upper, length), b = divided(lower, length);
      const auto turn = [&](const Matrix& x, const Value& j, const Value& c, const Value& s, const Value& clears) {
        const Value one = x.load(k, j), other = x.load(k + 1, j);
        x.store(k, j, c * one + s * other);
        x.store(k + 1, j, where(clears, 0, conj(c) * other - conj(s) * one));
      };
      team.barrier();
      team.share(column, n, [&](const Value& j) { turn(h, j, conj(a), conj(b), j < k && j == column); });
      if (turns_basis) team.share(0, n, [&](const Value& j) { turn(basis, j, a, b, false); });
      team.barrier();
      team.share(0, end, [&](const Value& i) { turn(h.T(), i, a, b, false); });
      team.barrier();
    });
  }
};

class Schur {
 public:
  /// The operands have one batch axis at most.
  Schur(const Workspace& space, Matrices h, Matrices basis, bool turns_basis)
      : h_(std::move(h)),
        basis_(std::move(basis)),
        progress_(space.allocate(1, 3, i32)),
        turns_basis_(turns_basis),
        at_once_(std::max<std::int64_t>(4096 / h_.rows() / h_.rows(), 1)) {
    progress_.array().assign(0);
  }

  void run(std::string_view operation) const {
    const std::int64_t n = h_.rows(), most_steps = 30 * std::max<std::int64_t>(n, 10);
    repeat("balance", 16, [](const Similar& similar, const Value&) { similar.balance(); });
    repeat("hessenberg", n - 2, [](const Similar& similar, const Value& j) { similar.reduce(j); });
    const Matrices done = progress_.columns(is_done, is_done + 1);
    Poll poll;
    for (std::int64_t step = 0; step < most_steps && poll.may_equal(done, 0); step += at_once_, poll.count_launch())
      iterate(operation, step + at_once_ >= most_steps);
  }

 private:
  /// The columns of `progress_`.
  static constexpr std::int64_t found = 0, tries = 1, is_done = 2;

  void launch_teams(TeamLaunch& launch, FunctionRef<void(const TeamLaunch::Work&, const Similar&)> body) const {
    const NumberSlot n = launch.extent(h_.rows());
    launch.depends_on(turns_basis_);
    launch.run_teams(1, at_once_ * h_.rows() * h_.rows(), [&](const TeamLaunch::Work& work) {
      body(work, {work.team, work.operands[0], work.operands[1], *n, turns_basis_});
    });
  }

  void repeat(std::string_view name, std::int64_t count, FunctionRef<void(const Similar&, const Value&)> step) const {
    for (std::int64_t first = 0; first < count; first += at_once_) {
      TeamLaunch launch(name, {&h_, &basis_}, h_.rows());
      const NumberSlot begin = launch.extent(first), end = launch.extent(std::min(first + at_once_, count));
      launch_teams(launch, [&](const TeamLaunch::Work&, const Similar& similar) {
        loop(*begin, *end, 1, [&](const Value& i) { step(similar, i); });
      });
    }
  }

  void iterate(std::string_view operation, bool is_last) const {
    TeamLaunch launch("schur", {&h_, &basis_, &progress_}, h_.rows());
    const NumberSlot steps = launch.integer(at_once_, i32), gives_up = launch.integer(is_last ? 1 : 0, i32);
    const SpectrumChecks checks(launch, operation);
    launch_teams(launch, [&](const TeamLaunch::Work& work, const Similar& similar) {
      const Matrix& progress = work.operands[2];
      Value last = similar.n - 1 - progress.load(0, found), tried = progress.load(0, tries), left = *steps;
      while_([&] { return left > 0 && last > 0; },
             [&] {
               similar.iterate(last, tried);
               left -= 1;
             });
      work.team.barrier();
      work.team.once([&] {
        progress.store(0, found, similar.n - 1 - last);
        progress.store(0, tries, tried);
        progress.store(0, is_done, last == 0);
        similar.h.store(0, 0, checks.checked(work, similar.h.load(0, 0), last > 0 && *gives_up != 0));
      });
    });
  }

  Matrices h_, basis_, progress_;
  bool turns_basis_;
  std::int64_t at_once_;  // steps of about n * n operations in a launch, since some drivers cut a long kernel short
};

/// Row k of `rows`, which comes as the identity, becomes an eigenvector of the upper triangle of `t` for its element
/// (k, k). It is found by substitution, and shrunk whenever an element passes 1.
void substitute_eigenvectors(const Matrices& t, const Matrices& rows) {
  TeamLaunch launch("eigenvectors", {&rows, &t}, t.rows());
  launch.run_teams(t.rows(), t.rows() * t.rows() * t.rows() / 2, [&](const TeamLaunch::Work& work) {
    const Matrix x = work.operands[0].from(work.share, 0), &triangle = work.operands[1];
    const Value &k = work.share, value = triangle.load(k, k);
    const Value least = finfo(x.type).eps * rough_size(value) + tiny(x.type);
    loop(0, k + 1, 1, [&](const Value& back) {
      const Value i = k - back, gap = triangle.load(i, i) - value;
      const Value solved = x.load(0, i) / where(i == k, 1, where(rough_size(gap) < least, least, gap));
      const Value factor = reciprocal(maximum(rough_size(solved), 1)), known = times(solved, factor);
      work.team.barrier();
      work.team.share(0, k + 1, [&](const Value& j) {
        x.store(0, j, where(j == i, known, times(x.load(0, j), factor) - triangle.load(j, i, j < i) * known));
      });
      work.team.barrier();
    });
  });
}

}  // namespace

Spectrum triangularise(std::string_view operation, const Array& x, bool wants_vectors) {
  const Matrices given = Matrices::of(x);
  Spectrum found;
  {
    const runtime::Lock lock = given.device().lock();
    const Workspace space = space_for(operation, given, x.dtype());
    const Array identity = depth_below_diagonal(x) == 0;
    Matrices h = space.copy(x), basis = space.copy(identity), rows = wants_vectors ? space.copy(identity) : basis;
    const Array triangles = h.array(), bases = basis.array(), weights = rows.array();
    if (x.size() > 0) {
      merge_batches({&h, &basis, &rows});
      Schur(space.merged(), h, basis, wants_vectors).run(operation);
      if (wants_vectors) substitute_eigenvectors(h, rows);
    }
    found = {diagonal(triangles), wants_vectors ? matmul(weights, bases) : Array()};
  }
  runtime::throw_known_faults(given.device());
  return found;
}

}  // namespace weft::ops
