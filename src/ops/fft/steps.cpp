#include "ops/fft/steps.hpp"

#include "base/text.hpp"

namespace weft::ops::fourier {
namespace {

using Form = Step::Form;
using Read = FunctionRef<Complex(const Value&)>;

/// Neither is negative. Without a sign, a power of two divides by a shift.
Value quotient(const Value& n, const Value& divisor) {
  return trace::unguarded_quotient(n.astype(unsigned_type(itemsize(n.dtype()))), divisor).astype(n.dtype());
}

Complex table_entry(const Context& context, const Value& start, const Value& j) {
  const Value position = start + j * 2;
  return {context.tables.numbers.load(position), context.tables.numbers.load(position + 1)};
}

Complex twiddle_factor(const StepCode& step, const Context& context, const Value& j) {
  const Value turn = context.first_turn.astype(j.dtype()), row = quotient(turn, step.span);
  const Value fine = step.numbers + j * 2 * step.span + (turn - row * step.span) + context.turn_lane;
  return Complex{context.tables.numbers.load(fine), context.tables.numbers.load(fine + step.span)} *
         table_entry(context, step.numbers + 2 * step.length * step.span, row * step.length + j);
}

Complex pointwise(const StepCode& step, const Context& context, const Value& j, const Line& from) {
  switch (step.form) {
    case Form::modulate:
      return from.load(j, j < step.span) * table_entry(context, step.numbers, j);
    case Form::modulate_conjugate:
      return conjugate(from.load(j, true)) * table_entry(context, step.numbers, j);
    case Form::twiddle:
      return from.load(j, true) * twiddle_factor(step, context, j);
    case Form::widen:
      return {from.load_real(j), trace::constant(0, context.tables.numbers.dtype())};
    case Form::mirror: {
      const Value first_half = j * 2 < step.length;
      const Complex z = from.load(where(first_half, j, step.length - j), true);
      return {z.re, where(j == 0, 0, where(first_half, -z.im, z.im))};
    }
    default:
      return from.load(j, true);
  }
}

void mix(const StepCode& step, const Context& context, const Value& r, const Line& from, const Line& to) {
  const auto term = [&](const Value& entry) {
    return from.load_real(context.tables.indices.load(step.indices + entry).astype(r.dtype())) *
           context.tables.numbers.load(step.numbers + entry);
  };
  const Value first = term(r);
  to.store_real(r, first + term(r + step.length));
}

void split(const StepCode& step, const Context& context, const Value& k, const Line& from, const Line& to) {
  const Complex a = from.load(k, true), other = from.load(step.length - k, k > 0);
  const Complex b{where(k > 0, other.re, a.re), where(k > 0, other.im, a.im)};
  const Complex even = Complex{a.re + b.re, a.im - b.im} * 0.5;
  const Complex odd = Complex{a.re - b.re, a.im + b.im} * table_entry(context, step.numbers, k);
  to.store(k, even + odd, true);
  to.store(step.length - k, {even.re - odd.re, odd.im - even.im}, true);
}

void join(const StepCode& step, const Context& context, const Value& k, const Line& from, const Line& to) {
  const Complex a = from.load(k, true), b = from.load(step.length - k, true);
  // The first frequency and the last are real, whatever the line holds.
  const Complex even{a.re + b.re, where(k > 0, a.im - b.im, 0)};
  const Complex odd = Complex{a.re - b.re, where(k > 0, a.im + b.im, 0)} * table_entry(context, step.numbers, k);
  to.store(k, {even.re - odd.re, odd.im - even.im}, true);
  to.store(step.length - k, even + odd, k > 0);
}

/// `root(j)` is the twiddle factor of input `j`.
void twiddled_butterfly(const StepCode& step, const Value& round, FunctionRef<Complex(int j)> root, Read read,
                        Phase::Write write) {
  const Value apart = quotient(step.length, step.radix);
  const auto twiddled = [&](int j) {
    const Complex z = read(round + apart * j);
    return j == 0 || step.is_first_stage ? z : z * root(j);
  };
  butterfly(step.radix, twiddled, write);
}

void butterflies(const StepCode& step, const Context& context, const Value& round, Read read, const Line& to) {
  const Value block = quotient(round, step.span) * step.span, k = round - block;
  const Value first = block * step.radix + k;
  const auto root = [&](int j) { return table_entry(context, step.numbers, k + step.span * (j - 1)); };
  twiddled_butterfly(step, round, root, read,
                     [&](int j, const Complex& z) { to.store(first + step.span * j, z, true); });
}

}  // namespace

Complex StridedLine::load(const Value& j, const Value& wanted) const {
  const Value position = place_.start + j * place_.pair, active = present_ && wanted;
  return place_.scaled({place_.memory.load(position, active), place_.memory.load(position + place_.part, active)});
}

void StridedLine::store(const Value& j, const Complex& z, const Value& wanted) const {
  const Value position = place_.start + j * place_.pair, active = present_ && wanted;
  const Complex scaled = place_.scaled(z);
  place_.memory.store(position, scaled.re, active);
  place_.memory.store(position + place_.part, scaled.im, active);
}

Value StridedLine::load_real(const Value& r) const {
  return place_.memory.load(place_.start + r * place_.part, present_) * place_.factors.re;
}

void StridedLine::store_real(const Value& r, const Value& x) const {
  place_.memory.store(place_.start + r * place_.part, x * place_.factors.re, present_);
}

StepCode StepCode::fixed(const Step& step, DType index) {
  const auto constant = [&](std::int64_t number) { return trace::constant(number, index); };
  return {step.form,
          step.radix,
          constant(step.length),
          constant(step.span),
          constant(step.numbers),
          constant(step.indices),
          step.span == 1};
}

void run_round(const StepCode& step, const Context& context, const Value& round, const Line& from, const Line& to) {
  switch (step.form) {
    case Form::narrow:
      to.store_real(round, from.load(round, true).re);
      break;
    case Form::mix:
      mix(step, context, round, from, to);
      break;
    case Form::split:
      split(step, context, round, from, to);
      break;
    case Form::join:
      join(step, context, round, from, to);
      break;
    case Form::butterflies:
      butterflies(step, context, round, [&](const Value& j) { return from.load(j, true); }, to);
      break;
    case Form::transform:
      internal_error("a whole transform is not a step of a kernel");
    default:
      to.store(round, pointwise(step, context, round, from), true);
  }
}

void Phase::run_round(const Context& context, const Value& round, const Line& from, const Line& to) const {
  const StepCode code = StepCode::fixed(step, round.dtype());
  if (!before) {
    fourier::run_round(code, context, round, from, to);
    return;
  }
  const StepCode first = StepCode::fixed(*before, round.dtype());
  butterflies(code, context, round, [&](const Value& j) { return pointwise(first, context, j, from); }, to);
}

void Phase::run_butterfly(const Context& context, const Value& round, const Value& k, const Line& from,
                          Write write) const {
  const auto read = [&](const Value& j) {
    return before ? pointwise(StepCode::fixed(*before, round.dtype()), context, j, from) : from.load(j, true);
  };
  const auto root = [&](int j) {
    const Value position = k + (step.numbers + step.span * 2 * (j - 1));
    return Complex{context.tables.numbers.load(position), context.tables.numbers.load(position + step.span)};
  };
  twiddled_butterfly(StepCode::fixed(step, round.dtype()), round, root, read, write);
}

std::vector<Phase> phases_of(const Plan& plan) {
  std::vector<Phase> phases;
  for (const Step& step : plan.steps) {
    if (step.form == Form::butterflies && !phases.empty() && phases.back().step.is_pointwise()) {
      phases.back() = {phases.back().step, step};
    } else {
      phases.push_back({std::nullopt, step});
    }
  }
  return phases;
}

std::int64_t buffer_before(const std::vector<Phase>& phases, std::size_t phase) {
  const auto moves = [](const Step& step) {
    if (step.form == Form::butterflies) return step.span * step.radix < step.length;
    return step.form >= Form::widen && step.form <= Form::mix;
  };
  return std::ranges::count_if(
             std::span(phases).first(phase),
             [&](const Phase& each) { return moves(each.step) || (each.before && moves(*each.before)); }) %
         2;
}

}  // namespace weft::ops::fourier
