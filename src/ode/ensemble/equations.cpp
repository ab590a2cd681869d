#include "ode/ensemble/equations.hpp"

#include "ode/ensemble/tables.hpp"
#include "ode/lists.hpp"

namespace weft::ode {
namespace {

using weft::detail::Tangents;

// Beyond these the values no longer stay in registers, and unrolled code only takes longer to compile.
constexpr int most_unrolled = 16, most_unrolled_stiff = 8, most_held_parameters = 16;
constexpr std::size_t most_unrolled_instructions = 600;

}  // namespace

Equations::Equations(const Program& solved, const Arguments& given, const Value& its_row)
    : program(solved),
      arguments(given),
      tableau(*solved.tableau),
      unrolled(program.states <= (tableau.is_implicit() ? most_unrolled_stiff : most_unrolled)),
      unrolls_stages(unrolled && program.f->instructions() <= most_unrolled_instructions),
      row(its_row),
      direction(number(1)),
      bounds{{direction, direction},
             {direction, direction},
             number(given.dt),
             number(given.max_dt),
             given.max_steps.astype(i32)} {
  if (given.mode == Mode::forward || given.mode == Mode::sensitivities) tangents_.emplace(Tangents::Reach::kernel);
  load_span();
  if (program.parameters <= most_held_parameters || program.changes_parameters()) held_parameters = load_parameters();
  for (int i = 0; unrolled && i < 2 * program.states; ++i) held_tolerances_.push_back((*given[Slot::settings])(i));
}

void Equations::load_span() {
  direction = number(1);
  direction = where(instant(Slot::span, 1).since(instant(Slot::span, 0)) < 0, -1, number(1));
  bounds.t0 = instant(Slot::span, 0);
  bounds.t1 = instant(Slot::span, 1);
}

void Equations::move_to(const Value& next_row) {
  // What all trajectories share is left alone, so that it stays the same in every lane.
  row = next_row;
  if (arguments[Slot::span]->ndim() > rank_of(Slot::span)) load_span();
  if (held_parameters && program.parameters > 0 && (arguments[Slot::p]->ndim() == 2 || program.changes_parameters()))
    *held_parameters = load_parameters();
}

Equations Equations::unrolled_with(const Values& p) const {
  Equations other = *this;
  other.unrolled = true;
  other.held_parameters.emplace(p);
  return other;
}

std::vector<Vector> Equations::vectors(std::size_t count) const {
  std::vector<Vector> out;
  out.reserve(count);
  while (out.size() < count) out.push_back(vector());
  return out;
}

Ref::Element Equations::element(const std::optional<Ref>& array, const Values& index) const {
  if (std::ssize(index) == array->ndim()) return array->at(index);
  Values whole{row};
  for (const Value& each : index) whole.push_back(each);
  return array->at(whole);
}

Value Equations::element_or_zero(const std::optional<Ref>& array, const Values& index) const {
  return array ? number(element(array, index)) : number(0);
}

Value Equations::input(Slot slot, const Values& index) const {
  const Value value = number(element(arguments[slot], index));
  return tangents_ ? tangents_->with(value, element_or_zero(arguments.derivative(slot), index)) : value;
}

void Equations::output(Slot slot, const Values& index, const Value& value) const {
  if (arguments.mode != Mode::reverse && arguments[slot]) element(arguments[slot], index) = value;
  if (tangents_ && arguments.derivative(slot)) element(arguments.derivative(slot), index) = tangent(value);
}

Instant<Value> Equations::instant(Slot slot, const Value& position) const {
  Value low = number(0);
  if (program.type == f32)
    if_(arguments.has_low_parts, [&] { low = direction * element(arguments[slot], {position, 1}); });
  return {direction * element(arguments[slot], {position, 0}), low};
}

Values Equations::load_parameters() const {
  Values p;
  p.reserve(static_cast<std::size_t>(program.parameters));
  for (int i = 0; i < program.parameters; ++i) p.push_back(input(Slot::p, {i}));
  return p;
}

Function Equations::function(const RecordedFunction& recorded) const {
  return [&recorded, &tables = arguments.tables](const Values& u, const Values& p, const Moment& at) {
    return recorded(joined(joined(u, p), {at.t}),
                    [&](std::size_t which, const Value& x, std::optional<std::size_t> argument) {
                      return interpolate(tables[which], x, argument == u.size() + p.size() ? at.rest : Value(0));
                    });
  };
}

void Equations::evaluate(const RecordedFunction& recorded, const Vector& u, const Moment& at, Vector& out) const {
  out.assign(function(recorded)(u.values(), parameters(), at));
}

std::pair<Values, Values> Equations::along(const Function& f, const Values& u, const Values& p, const Moment& at,
                                           const Values& du, const Value& dt) {
  const auto of_both = [&](const Values& x) { return f(Values(x.begin(), x.end() - 1), p, {x.back(), at.rest}); };
  return jvp(of_both, joined(u, {at.t}), joined(du, {dt}));
}

Value Equations::time_to_next_point(const Vector& u, const Moment& at) const {
  Values given = joined(joined(u.values(), parameters()), {at.t});
  Value least = number(infinity);
  const Tangents rates(Tangents::Reach::uses);
  given.back() = rates.with(at.t, direction);
  (*program.f)(given, [&](std::size_t which, const Value& x, std::optional<std::size_t> argument) {
    const bool is_time = argument == given.size() - 1;
    const Ref& table = arguments.tables[which];
    const Value rest = is_time ? at.rest : Value(0), rate = rates.of(x);
    const Value blur = is_time ? abs(rest) : abs(x) + abs(rate * at.t);
    least = smaller(ode::time_to_next_point(table, x, rest, rate, blur, program.epsilon()), least);
    return interpolate(table, x, rest);
  });
  return least;
}

Value Equations::matrix_entry(int which, const Index& i, const Index& j) const {
  const int n = program.states;
  return (*arguments[Slot::settings])((i * n + j + (2 * n + program.folded + which * n * n)).value());
}

Value Equations::mass_times(const Vector& x, const Index& i, bool transposed) const {
  if (program.mass == Mass::identity) return x[i];
  return x.dot([&](const Index& j) { return transposed ? matrix_entry(0, j, i) : matrix_entry(0, i, j); });
}

void Equations::project_on_constraints(Vector& x) const {
  Vector given = vector();
  given.assign(x);
  x.fill([&](const Index& i) { return given.dot([&](const Index& j) { return matrix_entry(1, i, j); }); });
}

/// An infinite slope, as that of a root at 0, would freeze the state. The checks at a step's end see what this omits.
Value Equations::finite_or_zero(const Value& x) const {
  const Value kept = where(isfinite(x), x, 0);
  return tangents_ ? with_tangent(kept, where(isfinite(tangent(kept)), tangent(kept), 0)) : kept;
}

Linearization Equations::linearize(const Vector& u, const Moment& at, const Value& scale, bool of_constraints) const {
  const int n = program.states;
  const Value inverse = 1 / scale;
  Vector matrix(n * n, program.type, unrolled), slope = vector(), column = vector();
  // Time is the last input, so its derivative is what is left in `column`.
  each(unrolled, 0, tableau.family == Family::rosenbrock ? n + 1 : n, [&](const Index& j) {
    const auto is = [&](int i) { return unrolled ? Value(j.fixed() == i) : j.value() == i; };
    Values du;
    for (int i = 0; i < n; ++i) du.push_back(is(i));
    const auto [value, derivative] = along(function(*program.f), u.values(), parameters(), at, du, is(n));
    slope.assign(value);
    column.assign(derivative);
    column.fill([&](const Index& i) { return finite_or_zero(column[i]); });
    if (unrolled && j.fixed() == n) return;
    if_(j.value() < n, [&] {
      if (of_constraints) project_on_constraints(column);
      each_state([&](const Index& i) {
        matrix.set(i * n + j,
                   program.mass == Mass::identity ? -column[i] : matrix_entry(0, i, j) * inverse - column[i]);
      });
      if (program.mass == Mass::identity) matrix.set(j * n + j, inverse - column[j]);
    });
  });
  if (of_constraints) project_on_constraints(slope);
  return {Lu(std::move(matrix), n), std::move(slope), std::move(column)};
}

// With Q the projection, (mass - Q J) x = Q f holds just if mass x = 0 and Q (f + J x) = 0.
void Equations::settle(Vector& u, const Moment& at) const {
  if (program.mass != Mass::singular) return;
  constexpr int most_rounds = 100;
  Vector guess = vector();
  guess.assign(u);
  Value change(infinity, f32), rounds(0, i32), going(true, boolean);
  while_([&] { return going; },
         [&] {
           Linearization linear = linearize(guess, at, number(1), true);
           linear.matrix.solve(linear.slope);
           guess.add(1, linear.slope);
           const Value last = change;
           change = error_norm([&](const Index& i) { return linear.slope[i]; }, guess, guess);
           rounds += 1;
           going = change > 1e-12 && (change > 1e-2 || change < last) && rounds < most_rounds;
         });
  if_(change <= 1, [&] { u.assign(guess); });
}

Value Equations::tolerance(const Index& i, const Value& a, const Value& b) const {
  const auto setting = [&](const Index& at) {
    return held_tolerances_.empty() ? Value((*arguments[Slot::settings])(at.value())) : held_tolerances_[at.fixed()];
  };
  return setting(i) + setting(i + program.states) * larger(abs(a), abs(b));
}

Value Equations::error_norm(const std::function<Value(const Index&)>& error, const Vector& a, const Vector& b) const {
  const bool counts_tangents = arguments.mode == Mode::sensitivities;
  Value sum = number(0);
  each_state([&](const Index& i) {
    const Value own = error(i);
    sum += square(own / tolerance(i, a[i], b[i]));
    if (counts_tangents) sum += square(tangent(own) / tolerance(i, tangent(a[i]), tangent(b[i])));
  });
  return with_tangent(sum, 0).astype(f32) * ((counts_tangents ? 0.5 : 1.0) / program.states);
}

}  // namespace weft::ode
