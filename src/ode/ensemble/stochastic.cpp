// The steppers for SDEs, and their noise.
#include <array>
#include <numbers>

#include "ode/ensemble/step.hpp"

namespace weft::ode {
namespace {

using Words = std::array<Value, 4>;

/// Philox4x32-10: Salmon, Moraes, Dror and Shaw (2011), "Parallel random numbers: as easy as 1, 2, 3".
Words philox(Words x, Value key_low, Value key_high) {
  const Value first(0xD2511F53U, u32), second(0xCD9E8D57U, u32);
  for (int round = 0; round < 10; ++round) {
    x = {multiply_high(second, x[2]) ^ x[1] ^ key_low, second * x[2], multiply_high(first, x[0]) ^ x[3] ^ key_high,
         first * x[0]};
    key_low += 0x9E3779B9U;
    key_high += 0xBB67AE85U;
  }
  return x;
}

/// Four normal numbers, which depend on the seed, the trajectory and the two words. They are drawn in f32, so that both
/// types follow the same path.
Words normals(const Equations& equations, const Value& first_word, const Value& second_word, const Value& node) {
  const Arguments& given = equations.arguments;
  const Value first = given.first_low.astype(u32), low = first + equations.row.astype(u32);
  const Value high = given.first_high.astype(u32) + (low < first).astype(u32), period = given.period.astype(u32);
  const Words bits =
      philox({where(period != 0, low % period, low), high, first_word.astype(u32), second_word.astype(u32)},
             given.seed_low.astype(u32), given.seed_high.astype(u32) + node.astype(u32) * 0x9E3779B1U);
  Words out;
  for (int pair = 0; pair < 4; pair += 2) {  // Box and Muller's transform
    const Value radius = sqrt(-2 * log((bits[pair].astype(f32) + 0.5) * 0x1p-32));
    const Value angle = bits[pair + 1].reinterpret(i32).astype(f32) * (std::numbers::pi * 0x1p-31);
    out[pair] = equations.number(radius * cos(angle));
    out[pair + 1] = equations.number(radius * sin(angle));
  }
  return out;
}

/// At least `count` increments of Wiener processes.
Vector increments(const Origin& from, int count, bool unrolled) {
  const int blocks = (count + 3) / 4;
  const Value root = sqrt(abs(from.h));
  Vector out(4 * blocks, from.equations.program.type, unrolled);
  each(unrolled, 0, blocks, [&](const Index& block) {
    const Words drawn = normals(from.equations, from.stride.root, block.value(), 0);
    for (int k = 0; k < 4; ++k) out.set(block * 4 + k, root * drawn[k]);
  });
  return out;
}

/// For each state, the increment of its Wiener process over the step and then its space-time Levy area, both over the
/// root of the step's length. Each half of an interval follows from the whole by the rule of Foster, Lyons and
/// Oberhauser (2020), SIAM Journal on Numerical Analysis 58(3), 1393-1421, so steps of any length see one path.
Vector increments_and_areas(const Origin& from) {
  const Equations& equations = from.equations;
  const Stride<Traced>& stride = from.stride;
  const int blocks = (equations.program.states + 1) / 2;
  const double area_scale = std::sqrt(1.0 / 12);
  Vector out(4 * blocks, equations.program.type, equations.unrolled);
  each(equations.unrolled, 0, blocks, [&](const Index& block) {
    Words path = normals(equations, stride.root, block.value(), 0);
    for (const int area : {1, 3}) path[area] *= area_scale;
    for_(0, stride.level, [&](const Value& level) {
      const Value parent = (stride.index >> (stride.level - level)) + (Value(1, i32) << level);
      const Value side = equations.number(1 - 2 * ((stride.index >> (stride.level - level - 1)) & 1));
      const Words drawn = normals(equations, stride.root, block.value(), parent);
      for (const int k : {0, 2}) {
        const Value bend = drawn[k] / 4, area = path[k + 1];
        path[k] = std::numbers::sqrt2 * (path[k] / 2 + side * (1.5 * area + bend));
        path[k + 1] = std::numbers::sqrt2 * (area / 4 - bend / 2 + side * drawn[k + 1] * (area_scale / 2));
      }
    });
    for (int k = 0; k < 4; ++k) out.set(block * 4 + k, path[k]);
  });
  return out;
}

void euler_maruyama(const Origin& from, const Vector& drift, Vector& change) {
  constexpr int most_unrolled = 64;
  const Equations& equations = from.equations;
  const int states = equations.program.states, noises = equations.program.noises;
  const bool unrolled = equations.unrolled && (noises <= most_unrolled || equations.arguments.mode == Mode::reverse);
  const Vector dw = increments(from, noises == 0 ? states : noises, unrolled);
  Vector g(states * std::max(noises, 1), equations.program.type, unrolled);
  equations.evaluate(*equations.program.g, from.u, from.at(0), g);
  change.fill([&](const Index& i) {
    Value sum = drift[i] * from.h;
    if (noises == 0) return sum + g[i] * dw[i];
    each(unrolled, 0, noises, [&](const Index& j) { sum += g[i * noises + j] * dw[j]; });
    return sum;
  });
}

/// The function's value where the state has changed so, at a fraction of the step.
Vector at_stage(const Origin& from, const RecordedFunction& function, double fraction,
                const std::function<Value(const Index&)>& change) {
  Vector point = from.equations.vector();
  point.fill([&](const Index& i) { return from.u[i] + change(i); });
  from.equations.evaluate(function, point, from.at(fraction), point);
  return point;
}

Vector at_start(const Origin& from, const RecordedFunction& function) {
  Vector out = from.equations.vector();
  from.equations.evaluate(function, from.u, from.at(0), out);
  return out;
}

/// Tocino and Vigo-Aguiar (2002), SIAM Journal on Scientific Computing 24(2), 507-523: their improved Euler scheme A.
void siea(const Origin& from, const Vector& drift, Vector& change) {
  const Program& program = from.equations.program;
  const Vector dw = increments(from, program.states, from.equations.unrolled), g = at_start(from, *program.g);
  const Value root = sqrt(abs(from.h));
  const Vector drift_at_end =
      at_stage(from, *program.f, 1, [&](const Index& i) { return drift[i] * from.h + g[i] * dw[i]; });
  const Vector above = at_stage(from, *program.g, 1, [&](const Index& i) { return drift[i] * from.h + g[i] * root; });
  const Vector below = at_stage(from, *program.g, 1, [&](const Index& i) { return drift[i] * from.h - g[i] * root; });
  change.fill([&](const Index& i) {
    return (drift[i] + drift_at_end[i]) * (from.h / 2) + (2 * g[i] + above[i] + below[i]) * (dw[i] / 4) +
           (above[i] - below[i]) * ((square(dw[i]) / root - root) / 4);
  });
}

/// Roessler (2010), SIAM Journal on Numerical Analysis 48(3), 922-952, with the numbers as StochasticDiffEq.jl
/// tabulates them. The error is what it adds to the method of strong order 1 that its first two weights of the noise
/// make.
void sriw1(const Origin& from, const Vector& drift, Vector& change, Vector& error) {
  const Program& program = from.equations.program;
  const Vector path = increments_and_areas(from), g1 = at_start(from, *program.g);
  const Value root = sqrt(abs(from.h)), h = from.h;
  const auto mean = [&](const Index& i) { return root * (path[i * 2] / 2 + path[i * 2 + 1]); };  // of W within the step
  const Vector f2 =
      at_stage(from, *program.f, 0.75, [&](const Index& i) { return 0.75 * h * drift[i] + 1.5 * g1[i] * mean(i); });
  const Vector g2 =
      at_stage(from, *program.g, 0.25, [&](const Index& i) { return h * drift[i] / 4 + root * g1[i] / 2; });
  const Vector g3 = at_stage(from, *program.g, 1, [&](const Index& i) { return h * drift[i] - root * g1[i]; });
  const Vector g4 = at_stage(from, *program.g, 0.25, [&](const Index& i) {
    return h * drift[i] / 4 + root * (3 * g2[i] - 5 * g1[i] + g3[i] / 2);
  });
  from.equations.each_state([&](const Index& i) {
    const Value w = path[i * 2], second = (g2[i] - g1[i]) / 3, third = (g3[i] - g1[i]) / 3;
    const Value first_order =
        h * drift[i] + root * (w * (g1[i] + 4 * second + 2 * third) + (w * w - 1) / 2 * (4 * second - third));
    const Value of_drift = 2 * h * (f2[i] - drift[i]) / 3;
    const Value of_noise =
        root * w * (w * w - 3) / 6 * (5 * second - 2 * third + g4[i] - g1[i]) - mean(i) * (4 * second + 2 * third);
    change.set(i, first_order + of_drift + of_noise);
    error.set(i, abs(of_drift) + abs(of_noise));
  });
}

}  // namespace

Step stochastic_step(const Origin& from) {
  const Equations& equations = from.equations;
  const Family family = equations.tableau.family;
  Step step{equations.vector(), equations.vectors(1), equations.number(1), Value(0, f32)};
  const Vector drift = at_start(from, *equations.program.f);
  Vector error = equations.vector();
  family == Family::sriw1 ? sriw1(from, drift, step.k[0], error)
                          : (family == Family::siea ? siea : euler_maruyama)(from, drift, step.k[0]);
  step.next.fill([&](const Index& i) { return from.u[i] + step.k[0][i]; });
  if (equations.program.adaptive)
    step.error = equations.error_norm([&](const Index& i) { return error[i]; }, from.u, step.next);
  return step;
}

}  // namespace weft::ode
