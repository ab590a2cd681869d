// Householder reflections, halved as in Elmroth and Gustavson, "Applying recursion to serial and parallel QR
// factorization leads to better performance" (2000). A block of them is I - v inv(s) v', where s is the upper triangle
// of v' v with its own diagonal: Joffrain et al., "Accumulating Householder transformations, revisited" (2006).
#include "ops/linalg/reflections.hpp"

#include "ops/linalg/squares.hpp"
#include "ops/linalg/team_launch.hpp"
#include "ops/matmul/gemm.hpp"

namespace weft::ops {
namespace {

constexpr std::int64_t panel_width = 16, block_width = 128;

/// The kernel of a panel, whose columns are whole: what lies above the diagonal moves to r.
struct Panel {
  const Team& team;
  const Matrix &v, &r, &s;
  Value m, n, first;

  void factor() const {
    loop(0, n, 1, [&](const Value& j) {
      const Value tau = make_reflector(j);
      loop(0, n, at_once, [&](const Value& left) { reflect_columns(j, tau, left); });
      team.barrier();
    });
  }

  static constexpr std::int64_t at_once = 4;  // columns that share a fold

  /// Turns column j into the vector of a reflection I - tau v v'. One that has nothing to clear becomes 0.
  Value make_reflector(const Value& j) const {
    const Value top = first + j, head = v.load(top, j);
    SumOfSquares squares(team, v.from(0, j).T(), top + 1, m);
    const Value reflects = is_complex(v.type) ? !squares.is_zero() || imag(head) != 0 : !squares.is_zero();
    squares.add(head);
    // A length that is subnormal, or a divisor that overflows, would not give a reflection.
    const SumOfSquares::Length length = squares.length();
    const Value image = -copysign(length.scaled, real(head)),
                diagonal = where(reflects, image / length.scale, real(head));
    const Value divisor = where(reflects, times(head, length.scale) - image, 1);
    const Value tau = where(reflects, divided(-divisor, image), 1);
    team.share(0, top + 1, [&](const Value& i) {
      r.store(i, j, where(i == top, diagonal, v.load(i, j)));
      v.store(i, j, i == top && reflects);
    });
    team.share(top + 1, m, [&](const Value& i) { v.store(i, j, times(v.load(i, j), length.scale) / divisor); });
    team.once([&] { s.store(j, j, reciprocal(tau)); });
    team.barrier();
    return tau;
  }

  /// Reflects the columns after j, and notes in s how those before it meet it.
  void reflect_columns(const Value& j, const Value& tau, const Value& left) const {
    Values sums(at_once, trace::constant(0, v.type));
    team.share(first + j, m, [&](const Value& i) {
      const Value element = conj(v.load(i, j));
      for (std::size_t c = 0; c < sums.size(); ++c) sums[c] += element * v.load(i, minimum(left + c, n - 1));
    });
    const Values dots = team.sum(sums);
    team.once([&] {
      for (std::size_t c = 0; c < dots.size(); ++c) s.store(left + c, j, conj(dots[c]), left + c < j);
    });
    team.share(first + j, where(left + at_once > j + 1, m, 0), [&](const Value& i) {
      const Value element = v.load(i, j) * conj(tau);
      for (std::size_t c = 0; c < dots.size(); ++c) {
        if_(left + c > j && left + c < n, [&] { v.store(i, left + c, v.load(i, left + c) - element * dots[c]); });
      }
    });
  }
};

}  // namespace

Reflections::Reflections(const Workspace& space, Matrices a, Matrices r)
    : space_(space.merged()), v_(std::move(a)), r_(std::move(r)), count_(std::min(v_.rows(), v_.columns())) {
  merge_batches({&v_, &r_});
  s_ = space_.allocate(std::min(count_, block_width), count_);
  const std::int64_t n = v_.columns();
  for (std::int64_t left = 0; left < count_; left += block_width) {
    const std::int64_t right = std::min(left + block_width, count_);
    factor(left, right);
    reflect(left, right, v_.columns(right, n), true);
  }
  if (n > count_) r_.columns(count_, n).array().assign(v_.columns(count_, n).array());
}

// Backwards, a block meets none of the identity's columns before its own.
void Reflections::form(Matrices q) const {
  merge_batches({&q});
  for (std::int64_t left = last_block(); left >= 0; left -= block_width)
    reflect(left, std::min(left + block_width, count_), q.columns(left, q.columns()), false);
}

void Reflections::expand(Matrices x) const {
  merge_batches({&x});
  reflect(last_block(), count_, x, false, count_);
  for (std::int64_t left = last_block() - block_width; left >= 0; left -= block_width)
    reflect(left, left + block_width, x, false);
}

void Reflections::project(Matrices x) const {
  merge_batches({&x});
  for (std::int64_t left = 0; left < last_block(); left += block_width) reflect(left, left + block_width, x, true);
  reflect(last_block(), count_, x, true, count_);
}

std::int64_t Reflections::last_block() const { return (count_ - 1) / block_width * block_width; }

/// Rows and columns of s are counted as the reflections are, and lie in one block.
Matrices Reflections::s(std::int64_t top, std::int64_t bottom, std::int64_t left, std::int64_t right) const {
  return s_.block(top % block_width, top % block_width + bottom - top, left, right);
}

void Reflections::factor(std::int64_t left, std::int64_t right) const {
  if (right - left <= panel_width || v_.is_interleaved()) {
    factor_panel(left, right);
    return;
  }
  const std::int64_t cut = left + first_part(right - left), m = v_.rows();
  factor(left, cut);
  reflect(left, cut, v_.columns(cut, right), true);
  factor(cut, right);
  multiply({s(left, cut, cut, right), v_.block(cut, m, left, cut).H(), v_.block(cut, m, cut, right)});
}

void Reflections::factor_panel(std::int64_t left, std::int64_t right) const {
  const Matrices v = v_.columns(left, right), r = r_.columns(left, right), triangle = s(left, right, left, right);
  TeamLaunch launch("qr", {&v, &r, &triangle}, v.rows());
  const NumberSlot m = launch.extent(v.rows()), n = launch.extent(v.columns()), first = launch.extent(left);
  launch.run_teams(1, v.rows() * v.columns() * 16, [&](const TeamLaunch::Work& work) {
    Panel{work.team, work.operands[0], work.operands[1], work.operands[2], *m, *n, *first}.factor();
  });
}

/// Multiplies whole columns by the reflections from `left` to `right`, or by their adjoint. From the row `bottom` on,
/// the columns are zero beforehand, or for the adjoint are not wanted afterwards.
void Reflections::reflect(std::int64_t left, std::int64_t right, const Matrices& columns, bool adjoint,
                          std::optional<std::int64_t> bottom) const {
  if (columns.columns() == 0) return;
  const std::int64_t m = v_.rows(), read = adjoint ? m : bottom.value_or(m), written = adjoint ? bottom.value_or(m) : m;
  const Matrices v = v_.columns(left, right), triangle = s(left, right, left, right),
                 weights = space_.allocate(right - left, columns.columns());
  multiply({weights, v.rows(left, read).H(), columns.rows(left, read)});
  substitute({.matrices = adjoint ? triangle.H() : triangle, .upper = !adjoint}, weights);
  multiply({columns.rows(left, written), v.rows(left, written), weights, -1, 1});
}

}  // namespace weft::ops
