// Jacobi's method, with rotations that touch only two rows each: Hestenes, "Inversion of matrices by
// biorthogonalization and related results" (1958). A rotation clears one element of a Hermitian matrix that is never
// stored. For singular values that holds the inner products of the rows. For eigenvalues the rows are the matrix times
// the vectors of a basis that turns with them, and it holds the inner products of the one kind with the other.
//
// A sweep takes each pair once. The rows are cut into blocks, and round r of a sweep gives a team to each two blocks
// whose numbers add up to r, modulo their count. That is the order by rows, run as a wave: Luk and Park, "On parallel
// Jacobi orderings" (1989).
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/type_info.hpp>

#include "ops/linalg/operands.hpp"
#include "ops/linalg/spectrum.hpp"
#include "ops/linalg/squares.hpp"
#include "runtime/faults.hpp"

namespace weft::ops {
namespace {

/// Takes x and y to `c x - conj(s) y` and `s x + c y`. It holds 1 - c, since a c that is rounded to 1 would lengthen
/// the rows a little each time: Rutishauser, "The Jacobi method for real symmetric matrices" (1966).
struct Rotation {
  Value s, one_less_c;

  /// The smaller of the two that clear `off`, of magnitude about `size`, where the diagonal rises by twice `half_gap`.
  static Rotation clearing(const Value& half_gap, const Value& off, const Value& size) {
    const Value unit = reciprocal(abs(half_gap) + size), gap = abs(half_gap) * unit, g = times(off, unit);
    const Value squared = real(conj(g) * g), radius = sqrt(square(gap) + squared), adjacent = gap + radius;
    const Value hypotenuse = sqrt(2 * radius * adjacent);
    return {divided(g, where(half_gap < 0, -hypotenuse, hypotenuse)), squared / (hypotenuse * (hypotenuse + adjacent))};
  }

  std::array<Value, 2> operator()(const Value& x, const Value& y) const {
    return {x - (conj(s) * y + times(x, one_less_c)), y + (s * x - times(y, one_less_c))};
  }
};

/// In a kernel: the rows of one matrix. Each item keeps to its own columns.
struct Rows {
  const Team& team;
  const Matrix &rows, *basis;
  Value length;
  bool is_padded;  // so that `length` is a multiple of the team's size

  void along(FunctionRef<void(const Value&)> body) const {
    if (!is_padded) return team.share(0, length, body);
    loop(0, length, team.size(), [&](const Value& first) { body(first + team.lane()); });
  }

  /// Elements (p, p), (q, q) and (p, q) of the Hermitian matrix.
  Values elements(const Value& p, const Value& q) const {
    const Value zero = trace::constant(0, real_type(rows.type));
    Values sums{zero, zero, zero.astype(rows.type)};
    along([&](const Value& i) {
      const Value x = rows.load(p, i), y = rows.load(q, i);
      const Value u = conj(basis != nullptr ? basis->load(p, i) : x), v = basis != nullptr ? basis->load(q, i) : y;
      sums[0] += real(u * x);
      sums[1] += real(conj(v) * y);
      // Rounding leaves (p, q) and (q, p) a little apart, and only their mean can be cleared.
      sums[2] += basis != nullptr ? u * y + conj(x) * v : u * y;
    });
    if (basis != nullptr) sums[2] = times(sums[2], 0.5);
    return team.sum(sums);
  }

  /// Clears element (p, q), and returns whether it was more than rounding explains, which is `noise` times the
  /// diagonal. If so the value that is further from 0 comes first, since sorted rows need fewer sweeps.
  Value rotate(const Value& p, const Value& q, const Value& noise) const {
    const double eps = finfo(rows.type).eps;
    const Values h = elements(p, q);
    const Value size = rough_size(h[2]);
    // What is a rounding error of a rounding error is left alone. It could shrink until its square underflowed.
    const Value least = eps * length.astype(noise.dtype());
    const Value diagonal = basis != nullptr ? abs(h[0]) + abs(h[1]) + least
                                            : sqrt(maximum(h[0], h[1])) * (sqrt(minimum(h[0], h[1])) + least);
    const Value matters = size > noise * diagonal;
    if_(size > eps / 2 * diagonal, [&] {
      const Value half_gap = (h[1] - h[0]) * 0.5;
      // Values of opposite signs never tie, or two clusters would be dealt into each other.
      const Value higher_first = maximum(h[0], h[1]) + 0.9 * minimum(h[0], h[1]) >= 0;
      const Value swaps = matters && (half_gap >= 0) == higher_first;
      const Rotation rotation = Rotation::clearing(half_gap, h[2], size);
      along([&](const Value& i) {
        for (const Matrix* each : {&rows, basis}) {
          if (each == nullptr) continue;
          const auto [x, y] = rotation(each->load(p, i), each->load(q, i));
          each->store(p, i, where(swaps, y, x));
          each->store(q, i, where(swaps, x, y));
        }
      });
    });
    return matters;
  }
};

/// Rows that a team takes against as many others. One that has the whole matrix needs no launch for each round.
std::int64_t block_height(const Matrices& rows) {
  const std::int64_t n = rows.rows();
  if (rows.is_interleaved()) return n;
  if (rows.device().target.is_cpu) return n <= 96 ? n : 16;
  const std::int64_t height = std::clamp<std::int64_t>(rows.count() * n / 8192, 2, 16);  // some 4096 teams
  return n <= std::max<std::int64_t>(2 * height, 16) ? n : height;
}

class Sweeps {
 public:
  /// The operands have one batch axis at most. Without a basis of their own, the rows are given twice.
  Sweeps(const Workspace& space, Matrices rows, Matrices basis)
      : rows_(std::move(rows)),
        basis_(std::move(basis)),
        has_basis_(rows_.view.layout.offset != basis_.view.layout.offset),
        due_(space.allocate(1, 2, i32)),
        height_(block_height(rows_)),
        blocks_(ceil_div(rows_.rows(), height_)) {
    due_.array().assign(0);
  }

  void run() const {
    // Only the smallest matrices get several sweeps in a launch, since some drivers cut a long kernel short.
    const std::int64_t at_once = blocks_ == 1 && height_ <= 16 ? 4 : 1;
    Poll poll;
    for (std::int64_t sweep = 0; sweep < most_sweeps(); sweep += at_once) {
      if (!poll.may_equal(due_.columns(sweep % 2, sweep % 2 + 1), sweep)) break;
      for (std::int64_t round = 0; round < blocks_; ++round, poll.count_launch())
        launch_round(sweep, sweep + at_once, round);
    }
  }

  /// Sets the one column of `values`.
  void measure(std::string_view operation, const Matrices& values) const {
    TeamLaunch launch("jacobi_values", {&rows_, &basis_, &due_, &values}, items());
    const NumberSlot n = launch.extent(rows_.rows()), end = launch.integer(most_sweeps(), i32);
    const SpectrumChecks checks(launch, operation);
    launch.depends_on(has_basis_);
    launch.run_teams(rows_.rows(), rows_.rows() * rows_.rows(), [&](const TeamLaunch::Work& work) {
      const Value value = has_basis_ ? eigenvalue(work, *n) : singular_value(work, *n);
      const Value is_unfinished = work.operands[2].load(0, 0) == *end;
      work.team.once([&] { work.operands[3].store(work.share, 0, checks.checked(work, value, is_unfinished)); });
    });
  }

 private:
  /// A multiple of 4, and about twice what the hardest matrices take, whose values spread over every magnitude.
  std::int64_t most_sweeps() const { return 24 + 4 * std::bit_width(static_cast<std::uint32_t>(rows_.rows())); }

  /// An item takes several elements of a row, since each pair ends in a fold.
  std::int64_t items() const { return ceil_div(rows_.columns(), 4) + 1; }

  void launch_round(std::int64_t first_sweep, std::int64_t end_sweep, std::int64_t round) const {
    const DType type = real_type(rows_.view.type);
    const double rounding = finfo(type).eps * (2 + std::sqrt(rows_.rows()));
    TeamLaunch launch("jacobi", {&rows_, &basis_, &due_}, items());
    const NumberSlot n = launch.extent(rows_.rows()), length = launch.extent(rows_.columns()),
                     height = launch.extent(height_), blocks = launch.extent(blocks_), sum = launch.extent(round),
                     first = launch.integer(first_sweep, i32), end = launch.integer(end_sweep, i32),
                     noise = launch.number(encode(rounding, type), type);
    launch.depends_on(has_basis_);
    const std::int64_t each = rows_.rows() * height_ * (rows_.columns() + 64) * (end_sweep - first_sweep) / 2;
    launch.run_teams((blocks_ - round % 2) / 2 + 1, each, [&](const TeamLaunch::Work& work) {
      const Team& team = work.team;
      const Rows rows{team, work.operands[0], has_basis_ ? &work.operands[1] : nullptr, *length,
                      launch.target().is_cpu};
      const Matrix& due = work.operands[2];
      const Value up = ((*sum + 1) >> 1) + work.share, down = (*sum >> 1) - work.share;
      const Value one = where(up < *blocks, up, up - *blocks), other = where(down < 0, down + *blocks, down);
      const Value top = minimum(one, other) * *height, lower_top = maximum(one, other) * *height;
      Value sweep = *first;
      while_([&] { return due.load(0, sweep & 1, sweep < *end) == sweep; },
             [&] {
               Value goes_on = trace::constant(false, boolean);
               loop(top, minimum(top + *height, *n), 1, [&](const Value& p) {
                 loop(maximum(lower_top, p + 1), minimum(lower_top + *height, *n), 1,
                      [&](const Value& q) { goes_on = goes_on || rows.rotate(p, q, *noise); });
               });
               sweep += 1;
               team.once([&] { due.store(0, sweep & 1, sweep, goes_on); });
               team.barrier();
             });
    });
  }

  static Value singular_value(const TeamLaunch::Work& work, const Value& n) {
    const auto [scaled, scale] = SumOfSquares(work.team, work.operands[0].from(work.share, 0), 0, n).length();
    return scaled / scale;
  }

  static Value eigenvalue(const TeamLaunch::Work& work, const Value& n) {
    Values sums(2, trace::constant(0, real_type(work.operands[0].type)));
    work.team.share(0, n, [&](const Value& i) {
      const Value v = work.operands[1].load(work.share, i);
      sums[0] += real(conj(v) * work.operands[0].load(work.share, i));
      sums[1] += real(conj(v) * v);
    });
    const Values total = work.team.sum(sums);
    return total[0] / total[1];
  }

  Matrices rows_, basis_;
  bool has_basis_;
  /// Sweep s of a matrix runs if element s % 2 is s. So the teams of one sweep read one element and write the other.
  Matrices due_;
  std::int64_t height_, blocks_;
};

Spectrum spectrum(std::string_view operation, const Array& x, bool has_basis) {
  const Matrices given = Matrices::of(x);
  const Target& target = given.device().target;
  const std::int64_t n = given.rows();
  Spectrum found;
  {
    const runtime::Lock lock = given.device().lock();
    const Workspace space = space_for(operation, given, x.dtype());
    // On a CPU, zeros fill each row up to whole vectors. The basis lies below the rows, which saves a kernel a buffer.
    const std::int64_t lanes = target.is_cpu && !space.interleaves() ? register_lanes(target, x.dtype()) : 1;
    const Matrices both = space.allocate(has_basis ? 2 * n : n, round_up(n, lanes));
    Matrices rows = both.rows(0, n), basis = has_basis ? both.rows(n, 2 * n) : rows;
    if (both.columns() > n) both.array().assign(0);
    rows.columns(0, n).array().assign(x);
    if (has_basis) basis.columns(0, n).array().assign(depth_below_diagonal(x) == 0);
    Matrices values = space.allocate(n, 1, real_type(x.dtype()));
    found = {squeeze(values.array(), -1), basis.columns(0, n).array()};
    if (x.size() == 0) return found;
    merge_batches({&rows, &basis, &values});
    const Sweeps sweeps(space.merged(), rows, basis);
    sweeps.run();
    sweeps.measure(operation, values);
  }
  runtime::throw_known_faults(given.device());
  return found;
}

}  // namespace

Spectrum orthogonalise_rows(std::string_view operation, const Array& x) { return spectrum(operation, x, false); }

Spectrum diagonalise(std::string_view operation, const Array& x) { return spectrum(operation, x.T(), true); }

}  // namespace weft::ops
